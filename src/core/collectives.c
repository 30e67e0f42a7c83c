/* The collective calls: each checks its arguments, describes itself, and goes to the engine. */
#include "core/check.h"

static void describe_move(struct tt_call *call, size_t bytes)
{
    call->count = bytes;
    call->unit = 1;
    call->signature.count = bytes;
    call->reduction.divide = NULL;
}

static tutti_status describe_bcast(struct tt_call *call, void *buffer, size_t count,
                                   tutti_type type, int root, const tutti_comm *comm)
{
    size_t bytes = 0;
    TT_TRY(tt_check_count(count, type, &bytes));
    TT_TRY(tt_check_buffer(buffer, bytes, "data"));
    TT_TRY(tt_check_rank(root, "root", comm));
    describe_move(call, bytes);
    call->signature.root = root;
    call->in = call->out = buffer;
    return TUTTI_OK;
}

static tutti_status describe_allreduce(struct tt_call *call, const void *in, void *out,
                                       size_t count, tutti_type type, tutti_op op,
                                       const tutti_comm *comm)
{
    size_t bytes = 0;
    TT_TRY(tt_check_count(count, type, &bytes));
    TT_TRY(tt_check_op(type, op, comm, &call->reduction));
    TT_TRY(tt_check_buffers(in, bytes, out, bytes));
    call->signature.count = count;
    call->signature.type = (uint16_t)type;
    call->signature.op = (uint32_t)op;
    call->in = in;
    call->out = out;
    call->count = count;
    call->unit = call->reduction.unit;
    return TUTTI_OK;
}

static tutti_status begin(struct tt_request *request, enum tt_collective collective,
                          tutti_comm *comm)
{
    if (TT_UNLIKELY(!comm))
        return TT_NULL_ARGUMENT(tt_collective_names[collective], "the communicator");
    request->context = &comm->context;
    request->call.signature = (struct tt_signature){.root = -1, .collective = collective};
    return TUTTI_OK;
}

static tutti_status run(struct tt_request *request, tutti_status checked, tutti_comm *comm)
{
    enum tt_collective collective = request->call.signature.collective;
    if (TT_UNLIKELY(checked != TUTTI_OK)) {
        tt_set_error("%s: %s", tt_collective_names[collective], tutti_last_error());
        return tt_engine_refuse(&comm->context, checked);
    }
    comm->served[collective].calls++;
    comm->served[collective].bytes += request->call.count * request->call.unit;
    return tt_engine_run(request);
}

tutti_status tutti_barrier(tutti_comm *comm)
{
    struct tt_request request;
    TT_TRY(begin(&request, TT_BARRIER, comm));
    describe_move(&request.call, 0);
    request.call.in = request.call.out = NULL;
    return run(&request, TUTTI_OK, comm);
}

tutti_status tutti_bcast(void *buffer, size_t count, tutti_type type, int root, tutti_comm *comm)
{
    struct tt_request request;
    TT_TRY(begin(&request, TT_BCAST, comm));
    return run(&request, describe_bcast(&request.call, buffer, count, type, root, comm), comm);
}

tutti_status tutti_allreduce(const void *in, void *out, size_t count, tutti_type type, tutti_op op,
                             tutti_comm *comm)
{
    struct tt_request request;
    TT_TRY(begin(&request, TT_ALLREDUCE, comm));
    return run(&request, describe_allreduce(&request.call, in, out, count, type, op, comm), comm);
}
