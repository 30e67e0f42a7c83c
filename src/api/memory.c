/* tutti_alloc gives memory that the node's ranks and the NIC reach without a copy. */
#include "api/check.h"

tutti_status tutti_alloc(size_t bytes, tutti_comm *comm, void **memory)
{
    if (memory)
        *memory = NULL;
    if (!comm || !memory)
        return TT_NULL_ARGUMENT("tutti_alloc", comm ? "the place for the memory" : "comm");
    TT_TRY(tt_check_process(comm, "tutti_alloc"));
    tutti_status status = tt_heap_alloc(&comm->job->engine.heap, bytes, memory);
    return status == TUTTI_OK ? status : TT_FAIL(status, "tutti_alloc: %s", tutti_last_error());
}

tutti_status tutti_free(void *memory, tutti_comm *comm)
{
    if (!comm)
        return TT_NULL_ARGUMENT("tutti_free", "comm");
    TT_TRY(tt_check_process(comm, "tutti_free"));
    struct tt_engine *engine = &comm->job->engine;
    size_t bytes = tt_heap_block_bytes(&engine->heap, memory);
    if (bytes == 0)
        return memory ? TT_REFUSE("tutti_free: %p is no block from tutti_alloc", memory) : TUTTI_OK;
    struct tt_transport *remote = tt_net_remote(engine->net);
    tt_engine_lock(engine);
    if (remote && remote->ops->forget)
        remote->ops->forget(remote, (struct iovec){memory, bytes});
    tt_engine_unlock(engine);
    tt_heap_free(&engine->heap, memory);
    return TUTTI_OK;
}
