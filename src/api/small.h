/* The inlined small call: a blocking collective of a few KiB whose ranks all share a node. It takes
 * only arguments that are plainly right, and leaves all others, errors too, to the general path. */
#ifndef TT_API_SMALL_H
#define TT_API_SMALL_H

#include "api/collectives.h"
#include "shm/small.h"

TT_FOLDED bool tt_small_buffers_fit(const struct tt_arguments *arguments, size_t bytes,
                                    const tutti_comm *comm)
{
    const struct tt_shape *shape = &tt_shapes[arguments->collective];
    size_t all = bytes * (size_t)comm->context.layout.size;
    uintptr_t in = (uintptr_t)arguments->in;
    uintptr_t out = (uintptr_t)arguments->out;
    if (arguments->collective == TT_BARRIER)
        return true;
    if (shape->has_root && arguments->collective != TT_BCAST &&
        arguments->root != comm->context.rank)
        return (arguments->collective == TT_SCATTER ? out : in) && bytes > 0;
    return in && out && bytes > 0 &&
           ((in == out && shape->out != TT_OWN_BLOCK) ||
            (shape->in == TT_OWN_BLOCK && in == out + bytes * (size_t)comm->context.rank) ||
            in >= out + (shape->out == TT_ALL_BLOCKS ? all : bytes) ||
            out >= in + (shape->in == TT_ALL_BLOCKS ? all : bytes));
}

TT_FOLDED bool tt_small_describe(const struct tt_arguments *arguments, const tutti_comm *comm,
                                 struct tt_small_call *call)
{
    enum tt_collective collective = arguments->collective;
    const struct tt_shape *shape = &tt_shapes[collective];
    const struct tt_kernels *kernels = comm->job->kernels;
    tutti_type type = arguments->type;
    tutti_op op = arguments->op;
    size_t unit = tt_type_size(type);
    if (tt_small_limit(collective, 2) == 0 || arguments->count >= TT_ZERO_COPY_FROM)
        return false;
    size_t bytes = arguments->count * unit;
    if (bytes >= comm->small_limits[collective] || !tt_small_buffers_fit(arguments, bytes, comm) ||
        (shape->has_root && (unsigned)arguments->root >= (unsigned)comm->context.layout.size))
        return false;
    const struct tt_user_op *users = shape->reduces && op >= TT_OPS ? tt_find_user_op(op) : NULL;
    if (shape->reduces && !users &&
        ((unsigned)op >= TT_OPS || op == TUTTI_AVG || type >= TT_TYPES ||
         !kernels->combine[type][op]))
        return false;
    tt_combine_fn *combine = users            ? users->function
                             : shape->reduces ? kernels->combine[type][op]
                                              : NULL;
    op = users ? users->in_signature : op;
    int root = shape->has_root ? arguments->root : -1;
    /* With any field left out, the compiler would first clear them all in memory. */
    *call = (struct tt_small_call){{shape->reduces ? arguments->count : bytes, .call = 0, root,
                                    (uint8_t)collective, shape->reduces ? (uint8_t)op : 0,
                                    shape->reduces ? (uint16_t)type : 0, .past = 0},
                                   arguments->in,
                                   arguments->out,
                                   bytes,
                                   combine,
                                   users ? users->context : NULL,
                                   users != NULL,
                                   unit,
                                   arguments->count,
                                   root,
                                   comm->context.scratch};
    if (shape->in == TT_OWN_BLOCK && call->in == call->out &&
        (root < 0 || root == comm->context.rank))
        call->in += bytes * (size_t)comm->context.rank;
    return true;
}

TT_FOLDED bool tt_small_needs_gpu(const struct tt_arguments *arguments, const tutti_comm *comm)
{
    if (!TT_UNLIKELY(!tt_is_surely_host(arguments->in) || !tt_is_surely_host(arguments->out)))
        return false;
    return comm->gpu.has_events || tt_is_on_gpu(arguments->in) || tt_is_on_gpu(arguments->out);
}

/* The signature comes by value, so that the caller's can stay in registers. */
static __attribute__((noinline)) void
tt_time_small(const tutti_comm *comm, struct tt_signature signature, size_t bytes, int64_t entered)
{
    struct tt_timing timing = tt_timing_since(entered);
    tt_profile_add(comm, &signature, bytes, &timing);
}

/* The bookkeeping is done while the data is on its way. */
TT_FOLDED tutti_status tt_run_small(enum tt_collective collective, struct tt_small_call *call,
                                    tutti_comm *comm, struct tt_payloads payloads)
{
    struct tt_context *context = &comm->context;
    struct tt_channel *channel = &context->channel;
    int64_t entered = TT_UNLIKELY(comm->is_timed) ? tt_now() : 0;
    tt_history_number(&context->history, &call->signature);
    tt_small_publish(collective, call, channel, payloads);
    tt_history_record(&context->history, &call->signature);
    context->last_pattern = "small";
    comm->served[TT_BLOCKING][collective].calls++;
    comm->served[TT_BLOCKING][collective].bytes +=
        call->bytes * (tt_has_blocks(collective) ? (size_t)channel->size : 1);
    tt_small_keep_own(collective, call, channel->rank);
    struct tt_ranks sources = tt_small_sources(collective, call, channel);
    if (TT_UNLIKELY(!tt_small_await(call, channel, sources)))
        TT_TRY(tt_await_small_step(&comm->queue, sources.first, sources.end));
    tt_small_finish(collective, call, channel, payloads);
    atomic_store_explicit(&context->finished, call->signature.call, memory_order_release);
    if (TT_UNLIKELY(entered != 0))
        tt_time_small(comm, call->signature, call->bytes, entered);
    return TUTTI_OK;
}

/* Returns false, having done nothing, if the call must take the general path. */
TT_FOLDED bool tt_try_small(const struct tt_arguments *arguments, tutti_comm *comm,
                            tutti_status *status)
{
    enum tt_collective collective = arguments->collective;
    struct tt_small_call call;
    if (!comm || tt_is_inherited(comm) || !tt_small_describe(arguments, comm, &call) ||
        tt_small_needs_gpu(arguments, comm) ||
        atomic_load_explicit(&comm->context.is_busy, memory_order_acquire) ||
        !tt_channel_find_room(&comm->context.channel))
        return false;
    struct tt_payloads payloads = tt_small_lay_out(collective, &call, &comm->context.channel);
    if (payloads.area == TT_PLACED)
        return false;
    /* The commonest case is inlined separately, so that the compiler can drop the other cases from
     * it. */
    if (payloads.area == TT_IN_SLOT)
        *status = tt_run_small(collective, &call, comm,
                               (struct tt_payloads){TT_IN_SLOT, payloads.piece, payloads.in_slot});
    else
        *status = tt_run_small(collective, &call, comm, payloads);
    return true;
}

#endif
