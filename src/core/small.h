/* The short ways for small blocking calls. They take only what is plainly right, and leave all
 * else, errors too, to the usual way. */
#ifndef TT_CORE_SMALL_H
#define TT_CORE_SMALL_H

#include "core/collectives.h"
#include "node/small.h"

TT_FOLDED bool tt_small_buffers_fit(const struct tt_arguments *arguments, size_t bytes,
                                    const tutti_comm *comm)
{
    const struct tt_shape *shape = &tt_shapes[arguments->collective];
    size_t all = bytes * (size_t)comm->context.layout.size;
    uintptr_t in = (uintptr_t)arguments->in;
    uintptr_t out = (uintptr_t)arguments->out;
    if (arguments->collective == TT_BARRIER)
        return true;
    if (arguments->collective == TT_REDUCE && arguments->root != comm->context.rank)
        return in && bytes > 0;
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
    if (tt_small_limit(collective, 2) == 0 || (unsigned)type >= TT_TYPES ||
        arguments->count >= TT_WORTH_OFFERING)
        return false;
    size_t bytes = arguments->count * tt_type_sizes[type];
    if (bytes >= comm->small_limits[collective] || !tt_small_buffers_fit(arguments, bytes, comm) ||
        (shape->has_root && (unsigned)arguments->root >= (unsigned)comm->context.layout.size) ||
        (shape->reduces &&
         ((unsigned)op >= TT_OPS || op == TUTTI_AVG || !kernels->combine[type][op])))
        return false;
    int root = shape->has_root ? arguments->root : -1;
    /* With any field left out, the compiler would first clear them all in memory. */
    *call = (struct tt_small_call){{shape->reduces ? arguments->count : bytes, .call = 0, root,
                                    (uint8_t)collective, shape->reduces ? (uint8_t)op : 0,
                                    shape->reduces ? (uint16_t)type : 0, .past = 0},
                                   arguments->in,
                                   arguments->out,
                                   bytes,
                                   kernels->combine[type][shape->reduces ? op : 0],
                                   tt_type_sizes[type],
                                   arguments->count,
                                   root,
                                   comm->context.scratch};
    if (shape->in == TT_OWN_BLOCK && call->in == call->out)
        call->in += bytes * (size_t)comm->context.rank;
    return true;
}

TT_FOLDED bool tt_small_needs_gpu(const struct tt_arguments *arguments, const tutti_comm *comm)
{
    if (!TT_UNLIKELY(!tt_is_surely_host(arguments->in) || !tt_is_surely_host(arguments->out)))
        return false;
    return comm->context.has_marks || tt_is_on_gpu(arguments->in) || tt_is_on_gpu(arguments->out);
}

enum tt_small_outcome {
    TT_NOT_SMALL,
    TT_SMALL_DONE,
    TT_SMALL_BEGUN, /* it has its number, and may have sent its data */
};

/* The books are kept while the data is on its way. */
TT_FOLDED enum tt_small_outcome tt_run_in_node(enum tt_collective collective,
                                               struct tt_small_call *call,
                                               struct tt_context *context, bool bulk)
{
    tt_history_number(&context->history, &call->signature);
    struct tt_small_step step = tt_small_publish(collective, call, &context->channel, bulk);
    tt_history_record(&context->history, &call->signature);
    context->last_pattern = "small";
    if (!tt_small_finish(collective, call, &context->channel, step))
        return TT_SMALL_BEGUN;
    atomic_store_explicit(&context->finished, call->signature.call, memory_order_release);
    return TT_SMALL_DONE;
}

TT_FOLDED enum tt_small_outcome tt_try_in_node(enum tt_collective collective,
                                               struct tt_small_call *call,
                                               struct tt_context *context)
{
    struct tt_channel *channel = &context->channel;
    bool bulk = tt_small_is_bulk(collective, call, channel);
    if ((bulk && tt_channel_is_gauging(channel, call->bytes)) || !tt_channel_find_room(channel))
        return TT_NOT_SMALL;
    return bulk ? tt_run_in_node(collective, call, context, true)
                : tt_run_in_node(collective, call, context, false);
}

TT_FOLDED enum tt_small_outcome tt_try_small(const struct tt_arguments *arguments, tutti_comm *comm)
{
    enum tt_collective collective = arguments->collective;
    struct tt_small_call call;
    if (!comm || tt_is_inherited(comm) || !tt_small_describe(arguments, comm, &call) ||
        tt_small_needs_gpu(arguments, comm) ||
        atomic_load_explicit(&comm->context.is_busy, memory_order_acquire))
        return TT_NOT_SMALL;
    struct tt_context *context = &comm->context;
    enum tt_small_outcome outcome = TT_SMALL_BEGUN;
    if (context->is_direct[collective])
        outcome = tt_try_in_node(collective, &call, context);
    else if (tt_routine_run(context, call))
        outcome = TT_SMALL_DONE;
    if (outcome == TT_SMALL_DONE) {
        comm->served[collective].calls++;
        comm->served[collective].bytes +=
            call.bytes * (tt_has_blocks(collective) ? (size_t)context->layout.size : 1);
    }
    return outcome;
}

#endif
