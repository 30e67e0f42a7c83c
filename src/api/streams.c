/* Orders a call after the work in a CUDA stream. */
#include "api/check.h"
#include "gpu/cuda/events.h"

static tutti_status record_event(tt_cuda_stream stream, tutti_comm *comm)
{
    if (!tt_cuda_is_loaded())
        return TT_REFUSE("this process has not loaded the CUDA driver");
    tt_cuda_context owner = NULL;
    int is_capturing = 0;
    if (tt_cuda_check("cuStreamGetCtx", tt_cuda.cuStreamGetCtx(stream, &owner)) != TUTTI_OK ||
        TT_CUDA(owner, cuStreamIsCapturing, stream, &is_capturing) != TUTTI_OK)
        return TUTTI_ERR_ARGUMENT;
    if (is_capturing)
        return TT_REFUSE("the stream is being captured, and a graph cannot hold a call of Tutti's");
    tt_engine_lock(comm->context.engine);
    tutti_status status = tt_events_add(&comm->gpu.events, owner, stream, 0);
    comm->gpu.has_events = !tt_list_is_empty(&comm->gpu.events);
    tt_engine_unlock(comm->context.engine);
    return status;
}

tutti_status tutti_after_stream(void *stream, tutti_comm *comm)
{
    if (!comm)
        return TT_NULL_ARGUMENT("tutti_after_stream", "comm");
    TT_TRY(tt_check_process(comm, "tutti_after_stream"));
    tutti_status status = record_event(stream, comm);
    return status == TUTTI_OK ? status
                              : TT_FAIL(status, "tutti_after_stream: %s", tutti_last_error());
}
