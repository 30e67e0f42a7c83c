/* The node's part of the inlined small call: the commonest collectives, of a few KiB at most.
 *
 * Each takes the one step that its pattern would, with the same layout. The collective is a
 * constant wherever these functions are called, so the compiler folds away all but that one's own
 * work. */
#ifndef TT_SHM_SMALL_H
#define TT_SHM_SMALL_H

#include "base/shape.h"
#include "shm/node.h"

struct tt_small_call {
    struct tt_signature signature;
    const char *in;
    char *out;
    size_t bytes; /* of a block */
    tt_combine_fn *combine;
    void *context; /* these two are for a user's op */
    bool is_users_op;
    size_t unit;
    size_t elements;
    int root; /* or -1 */
    struct tt_reduction_scratch *scratch;
};

#define TT_ONLY_STEP ((struct tt_payload_time){0, 0})

/* Whether a payload has a share for each rank. */
static inline bool tt_small_scatters(enum tt_collective collective)
{
    return collective == TT_ALLTOALL || collective == TT_REDUCE_SCATTER_BLOCK ||
           collective == TT_SCATTER;
}

/* Whether only the root writes a payload. */
static inline bool tt_small_leaves_root(enum tt_collective collective)
{
    return collective == TT_BCAST || tt_shapes[collective].pattern == TT_SCATTER;
}

/* A block must have fewer bytes than this, since a longer one takes more steps or another pattern.
 * It is 0 for the collectives that are never inlined, and among ranks that need a tree. */
static inline size_t tt_small_limit(enum tt_collective collective, int ranks)
{
    size_t most = TT_ZERO_COPY_FROM - 1;
    if (ranks > TT_NODE_FAN_IN)
        return 0;
    if (collective == TT_REDUCE)
        most = tt_min(most, tt_most_for_root_alone(ranks));
    else if (collective == TT_BARRIER || collective == TT_ALLREDUCE)
        most = tt_min(most, tt_most_to_exchange(ranks));
    else if (collective == TT_REDUCE_SCATTER || tt_is_halo(collective))
        return 0;
    return most + 1;
}

TT_FOLDED struct tt_payloads tt_small_lay_out(enum tt_collective collective,
                                              const struct tt_small_call *call,
                                              struct tt_channel *channel)
{
    bool has_root = tt_shapes[collective].has_root;
    enum tt_traffic traffic = has_root || tt_is_scan(collective) ? TT_ONE_WAY : TT_LOCKSTEP_NOW;
    int writer = collective == TT_BCAST ? call->root : !call->root;
    return tt_lay_out(
        channel, (struct tt_demand){traffic, call->bytes, call->unit,
                                    tt_small_scatters(collective) ? channel->size : 1,
                                    has_root && collective != TT_SCATTER ? writer : -1, false});
}

TT_FOLDED bool tt_small_writes(enum tt_collective collective, const struct tt_small_call *call,
                               const struct tt_channel *channel)
{
    if (tt_is_scan(collective))
        return channel->rank + 1 < channel->size;
    return collective != TT_BARRIER &&
           (call->root == channel->rank) == tt_small_leaves_root(collective);
}

/* The channel must have room. */
TT_FOLDED void tt_small_publish(enum tt_collective collective, const struct tt_small_call *call,
                                struct tt_channel *channel, struct tt_payloads payloads)
{
    int rank = channel->rank;
    bool writes = tt_small_writes(collective, call, channel);
    if (writes && tt_small_scatters(collective)) {
        for (int reader = 0; reader < channel->size; reader++)
            if (reader != rank)
                tt_copy_small(tt_share_at(channel, payloads, rank, reader, TT_ONLY_STEP),
                              call->in + (size_t)reader * call->bytes, call->bytes);
    } else if (writes) {
        tt_copy_small(tt_payload_at(channel, payloads, rank, TT_ONLY_STEP), call->in, call->bytes);
    }
    tt_channel_publish(channel, &call->signature);
}

TT_FOLDED void tt_small_keep_own(enum tt_collective collective, const struct tt_small_call *call,
                                 int rank)
{
    size_t own_block = (size_t)rank * call->bytes;
    if (!tt_has_blocks(collective) || tt_shapes[collective].reduces ||
        (call->root >= 0 && call->root != rank))
        return;
    const char *from = call->in + (tt_small_scatters(collective) ? own_block : 0);
    char *to = call->out + (collective == TT_SCATTER ? 0 : own_block);
    if (from != to)
        tt_copy_small(to, from, call->bytes);
}

TT_FOLDED struct tt_ranks tt_small_sources(enum tt_collective collective, int root,
                                           const struct tt_channel *channel)
{
    if (tt_small_leaves_root(collective))
        return (struct tt_ranks){root, root + 1, NULL};
    if (tt_is_scan(collective))
        return (struct tt_ranks){0, channel->rank, NULL};
    bool reads = !tt_shapes[collective].has_root || root == channel->rank;
    return (struct tt_ranks){0, reads ? channel->size : 0, NULL};
}

/* Returns false if one of the sources is late or disagrees. */
TT_FOLDED bool tt_small_await(const struct tt_signature *signature,
                              const struct tt_channel *channel, struct tt_ranks sources,
                              bool may_wait)
{
    bool needs_all = sources.end - sources.first == channel->size;
    for (int source = sources.first; source < sources.end; source++) {
        const struct tt_slot *slot = tt_channel_slot(channel, source, channel->step);
        if (source == channel->rank)
            continue;
        /* A scan's lower ranks wait for no higher one. So a source that has come first may be
         * several calls ahead, and its next slot is then worth fetching meanwhile. */
        if (tt_is_scan(signature->collective) && tt_has_reached(&slot->step, channel->step))
            __builtin_prefetch(tt_channel_slot(channel, source, channel->step + 1));
        bool has_come = may_wait ? tt_channel_await(channel, &slot->step, channel->step, needs_all)
                                 : tt_channel_glance(channel, &slot->step, channel->step);
        if (TT_UNLIKELY(!has_come || !tt_signature_equal(&slot->signature, signature)))
            return false;
    }
    return true;
}

TT_FOLDED void tt_small_end_step(struct tt_channel *channel, struct tt_ranks sources,
                                 struct tt_payloads payloads)
{
    bool includes_me = sources.first <= channel->rank && channel->rank < sources.end;
    if (sources.end - sources.first + !includes_me == channel->size)
        channel->horizon = channel->step;
    tt_end_step(channel, payloads, true);
}

/* Returns what `writer` has published for this rank. */
TT_FOLDED const char *tt_small_data_from(enum tt_collective collective,
                                         const struct tt_channel *channel,
                                         struct tt_payloads payloads, int writer)
{
    if (tt_small_scatters(collective))
        return tt_share_at(channel, payloads, writer, channel->rank, TT_ONLY_STEP);
    return tt_payload_at(channel, payloads, writer, TT_ONLY_STEP);
}

TT_FOLDED void tt_small_reduce(enum tt_collective collective, const struct tt_small_call *call,
                               const struct tt_channel *channel, struct tt_payloads payloads)
{
    size_t share = tt_small_scatters(collective) ? (size_t)channel->rank : 0;
    const char *own = call->in + share * call->bytes;
    int count = tt_is_scan(collective) ? channel->rank + (collective == TT_SCAN) : channel->size;
    if (count == 0)
        return;
    if (count == 2 && channel->size == 2 && (!call->is_users_op || call->out != own)) {
        const char *other = tt_small_data_from(collective, channel, payloads, !channel->rank);
        // NOLINTNEXTLINE(clang-analyzer-core.CallAndMessage): every reduction has one
        call->combine(call->out, channel->rank == 0 ? own : other, channel->rank == 0 ? other : own,
                      call->elements, call->context);
        return;
    }
    struct tt_operands all =
        tt_operands_at(channel, payloads, share * payloads.piece, own, TT_ONLY_STEP);
    all.count = count;
    tt_reduce(&(struct tt_reduction){call->combine, call->context, .unit = call->unit,
                                     .needs_own_output = call->is_users_op,
                                     .scratch = call->scratch},
              call->out, &all, call->elements, 1);
}

TT_FOLDED void tt_small_collect(enum tt_collective collective, const struct tt_small_call *call,
                                const struct tt_channel *channel, struct tt_payloads payloads)
{
    for (int writer = 0; writer < channel->size; writer++) {
        if (writer == channel->rank)
            continue;
        char *to = call->out + (size_t)writer * call->bytes;
        const char *from = tt_small_data_from(collective, channel, payloads, writer);
        if (payloads.area == TT_IN_SWAP_BUFFERS)
            tt_swap_copy(to, from, call->bytes);
        else
            tt_copy_small(to, from, call->bytes);
    }
}

/* Reads the sources' payloads, which must be there, and ends the step. */
TT_FOLDED void tt_small_finish(enum tt_collective collective, const struct tt_small_call *call,
                               struct tt_channel *channel, struct tt_payloads payloads)
{
    bool is_root = call->root == channel->rank;
    bool has_output =
        !tt_shapes[collective].has_root || is_root != tt_small_leaves_root(collective);
    if (has_output && tt_small_leaves_root(collective))
        tt_copy_small(call->out, tt_small_data_from(collective, channel, payloads, call->root),
                      call->bytes);
    else if (has_output && tt_shapes[collective].reduces)
        tt_small_reduce(collective, call, channel, payloads);
    else if (has_output && tt_has_blocks(collective))
        tt_small_collect(collective, call, channel, payloads);
    tt_small_end_step(channel, tt_small_sources(collective, call->root, channel), payloads);
}

#endif
