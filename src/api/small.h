/* The inlined small call: a collective of a few KiB whose ranks all share a node. It takes only
 * arguments that are plainly right, and leaves all others, errors too, to the general path.
 *
 * It may also give up once it has published its step: if it is non-blocking and a peer is not there
 * yet, or if a peer's blocks turn out to be large. The general path then goes on from there. */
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
    if (shape->counts != TT_EVEN_COUNTS || arguments->count >= TT_ZERO_COPY_FROM)
        return false;
    size_t bytes = arguments->count * unit;
    if (bytes >= comm->small_limits[collective] || !tt_small_buffers_fit(arguments, bytes, comm) ||
        (shape->has_root && (unsigned)arguments->root >= (unsigned)comm->context.layout.size))
        return false;
    const struct tt_user_op *users = shape->reduces && op >= TT_OPS ? tt_find_user_op(op) : NULL;
    if (users && !users->function)
        return false;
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

TT_FOLDED bool tt_small_may_begin(const struct tt_arguments *arguments, tutti_comm *comm)
{
    return !tt_small_needs_gpu(arguments, comm) &&
           !atomic_load_explicit(&comm->context.is_busy, memory_order_acquire) &&
           tt_channel_find_room(&comm->context.channel);
}

TT_FOLDED void tt_small_begin(tutti_comm *comm, struct tt_signature *signature)
{
    if (TT_UNLIKELY(comm->is_timed))
        comm->entered_at = tt_now();
    tt_history_number(&comm->context.history, signature);
}

/* `bytes` is for the report, and counts all blocks. */
TT_FOLDED void tt_small_record(tutti_comm *comm, enum tt_form form,
                               const struct tt_signature *signature, size_t bytes)
{
    tt_history_record(&comm->context.history, signature);
    comm->context.last_pattern = "small";
    comm->served[form][signature->collective].calls++;
    comm->served[form][signature->collective].bytes += bytes;
}

TT_FOLDED void tt_small_end(tutti_comm *comm, const struct tt_signature *signature, size_t longest)
{
    atomic_store_explicit(&comm->context.finished, signature->call, memory_order_release);
    if (TT_UNLIKELY(comm->is_timed))
        tt_time_small(comm, *signature, longest, comm->entered_at);
}

/* A blocking call does its bookkeeping while the data is on its way. */
TT_FOLDED bool tt_run_small(enum tt_collective collective, struct tt_small_call *call,
                            tutti_comm *comm, struct tt_payloads payloads, enum tt_form form,
                            tutti_status *status)
{
    struct tt_channel *channel = &comm->context.channel;
    size_t bytes = call->bytes * (tt_has_blocks(collective) ? (size_t)channel->size : 1);
    tt_small_begin(comm, &call->signature);
    tt_small_publish(collective, call, channel, payloads);
    if (form == TT_BLOCKING)
        tt_small_record(comm, form, &call->signature, bytes);
    tt_small_keep_own(collective, call, channel->rank);
    struct tt_ranks sources = tt_small_sources(collective, call->root, channel);
    if (TT_UNLIKELY(!tt_small_await(&call->signature, channel, sources, form == TT_BLOCKING))) {
        channel->is_published = form != TT_BLOCKING;
        if (form != TT_BLOCKING)
            return false;
        *status = tt_await_small_step(&comm->queue, sources.first, sources.end);
        if (*status != TUTTI_OK)
            return true;
    }
    if (form != TT_BLOCKING)
        tt_small_record(comm, form, &call->signature, bytes);
    tt_small_finish(collective, call, channel, payloads);
    tt_small_end(comm, &call->signature, call->bytes);
    return true;
}

/* Returns false if the call must take the general path. `status` is set only if it fails. */
TT_FOLDED bool tt_try_small(const struct tt_arguments *arguments, tutti_comm *comm,
                            enum tt_form form, tutti_status *status)
{
    enum tt_collective collective = arguments->collective;
    struct tt_small_call call;
    if (!comm || tt_is_inherited(comm) || !tt_small_describe(arguments, comm, &call) ||
        !tt_small_may_begin(arguments, comm))
        return false;
    struct tt_payloads payloads = tt_small_lay_out(collective, &call, &comm->context.channel);
    if (payloads.area == TT_PLACED)
        return false;
    /* The commonest case is inlined separately, so that the compiler can drop the other cases from
     * it. */
    if (payloads.area == TT_IN_SLOT && form == TT_BLOCKING)
        return tt_run_small(collective, &call, comm,
                            (struct tt_payloads){TT_IN_SLOT, payloads.piece, payloads.in_slot},
                            form, status);
    return tt_run_small(collective, &call, comm, payloads, form, status);
}

#endif
