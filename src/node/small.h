/* The commonest calls, of a few KiB at most, with all but their own work folded away.
 *
 * Each takes the very step that its pattern would, so the ranks of one call may differ in which
 * they use, and one that has waited too long here can hand over to the pattern. */
#ifndef TT_NODE_SMALL_H
#define TT_NODE_SMALL_H

#include "mem/streaming.h"
#include "node/node.h"

struct tt_small_call {
    struct tt_signature signature;
    const char *in;
    char *out;
    size_t bytes; /* of a block */
    tt_combine_fn *combine;
    size_t unit;
    size_t elements;
    int root; /* in the channel, or -1 */
    struct tt_reduction_scratch *scratch;
};

/* Where a step's data lies. */
struct tt_small_step {
    size_t pitch; /* from one rank's share of a payload to the next's */
    size_t drift; /* 0 in the slot itself */
    bool trades;
    bool replies;
};

static inline bool tt_small_deals(enum tt_collective collective)
{
    return collective == TT_ALLTOALL || collective == TT_REDUCE_SCATTER_BLOCK;
}

/* A block must have fewer bytes than this. It is 0 for the collectives that have no such path. */
static inline size_t tt_small_limit(enum tt_collective collective, int ranks)
{
    size_t most = TT_WORTH_OFFERING - 1;
    if (tt_small_deals(collective))
        most = tt_min(most, TT_BULK_PAYLOAD / (size_t)ranks / TT_CACHE_LINE * TT_CACHE_LINE);
    else if (collective == TT_REDUCE)
        most = tt_min(most, tt_most_for_root_alone(ranks));
    else if ((collective == TT_BARRIER || collective == TT_ALLREDUCE) && ranks <= TT_NODE_FAN_IN)
        most = tt_min(most, tt_most_to_exchange(ranks));
    else if (collective != TT_BCAST && collective != TT_ALLGATHER)
        return 0;
    return most + 1;
}

TT_FOLDED size_t tt_small_payload_bytes(enum tt_collective collective, size_t bytes,
                                        const struct tt_channel *channel)
{
    return bytes * (tt_small_deals(collective) ? (size_t)channel->size : 1);
}

TT_FOLDED bool tt_small_trades(enum tt_collective collective, size_t bytes,
                               const struct tt_channel *channel)
{
    return !tt_shapes[collective].has_root &&
           tt_channel_trades(channel, tt_small_deals(collective), bytes);
}

TT_FOLDED bool tt_small_replies(enum tt_collective collective, const struct tt_small_call *call,
                                const struct tt_channel *channel)
{
    int writer = collective == TT_BCAST ? call->root : !call->root;
    return tt_shapes[collective].has_root && tt_channel_replies(channel, writer, call->bytes);
}

TT_FOLDED bool tt_small_is_bulk(enum tt_collective collective, const struct tt_small_call *call,
                                const struct tt_channel *channel)
{
    return tt_small_payload_bytes(collective, call->bytes, channel) > TT_SLOT_PAYLOAD ||
           (call->bytes > TT_SLOT_SHARE && (tt_small_trades(collective, call->bytes, channel) ||
                                            tt_small_replies(collective, call, channel)));
}

/* What `writer` shows to `reader`. */
TT_FOLDED char *tt_small_share(enum tt_collective collective, const struct tt_channel *channel,
                               struct tt_small_step step, int writer, int reader)
{
    if (step.trades)
        return tt_channel_cell(channel, writer, reader);
    if (step.replies)
        return channel->reply_cell;
    return tt_channel_payload(channel, writer, channel->step, step.drift) +
           (tt_small_deals(collective) ? (size_t)reader * step.pitch : 0);
}

TT_FOLDED void tt_small_write(enum tt_collective collective, const struct tt_small_call *call,
                              const struct tt_channel *channel, struct tt_small_step step)
{
    bool is_root = call->root == channel->rank;
    if (collective == TT_BARRIER || (collective == TT_BCAST ? !is_root : is_root))
        return;
    bool goes_far = step.drift > 0 && !step.trades && !step.replies &&
                    tt_channel_goes_far(channel, call->bytes);
    bool is_for_each = tt_small_deals(collective) || step.trades;
    for (int reader = 0; reader < (is_for_each ? channel->size : 1); reader++) {
        if (is_for_each && reader == channel->rank)
            continue;
        char *to = tt_small_share(collective, channel, step, channel->rank, reader);
        const char *from =
            call->in + (tt_small_deals(collective) ? (size_t)reader * call->bytes : 0);
        if (goes_far)
            tt_far_copy(to, from, call->bytes);
        else
            tt_copy_small(to, from, call->bytes);
    }
    if (goes_far)
        tt_streaming_fence();
}

TT_FOLDED void tt_small_keep_own(enum tt_collective collective, const struct tt_small_call *call,
                                 int rank)
{
    size_t own_block = (size_t)rank * call->bytes;
    const char *from = call->in + (collective == TT_ALLTOALL ? own_block : 0);
    if ((collective == TT_ALLGATHER || collective == TT_ALLTOALL) && from != call->out + own_block)
        tt_copy_small(call->out + own_block, from, call->bytes);
}

TT_FOLDED void tt_small_combine(const struct tt_small_call *call, char *out,
                                struct tt_operands operands, size_t elements)
{
    if (operands.count != 2) {
        struct tt_operands escaping = operands; /* so that two stay in registers */
        tt_reduce(
            &(struct tt_reduction){call->combine, .unit = call->unit, .scratch = call->scratch},
            out, &escaping, elements, 1);
    } else if (operands.own == 0) {
        call->combine(out, operands.own_data,
                      operands.first + (operands.packed ? 0 : operands.stride), elements, NULL);
    } else {
        call->combine(out, operands.first, operands.own_data, elements, NULL);
    }
}

TT_FOLDED void tt_small_reduce(const struct tt_small_call *call, const struct tt_channel *channel,
                               struct tt_small_step step, size_t share)
{
    struct tt_operands all = {channel->size, channel->rank, call->in + share * call->bytes,
                              tt_channel_payload(channel, 0, channel->step, step.drift) +
                                  share * step.pitch,
                              .stride = tt_channel_rank_stride(step.drift > 0)};
    if (step.trades)
        all = tt_cell_operands(channel, all.own_data);
    if (step.replies) {
        all.first = channel->reply_cell;
        all.stride = 0;
    }
    tt_small_combine(call, call->out, all, call->elements);
}

TT_FOLDED void tt_small_read(enum tt_collective collective, const struct tt_small_call *call,
                             const struct tt_channel *channel, struct tt_small_step step)
{
    int root = call->root;
    size_t share = tt_small_deals(collective) ? (size_t)channel->rank : 0;
    if (collective == TT_BCAST && root != channel->rank)
        tt_copy_small(call->out, tt_small_share(collective, channel, step, root, channel->rank),
                      call->bytes);
    if (collective == TT_ALLREDUCE || collective == TT_REDUCE_SCATTER_BLOCK ||
        (collective == TT_REDUCE && root == channel->rank))
        tt_small_reduce(call, channel, step, share);
    if (collective != TT_ALLGATHER && collective != TT_ALLTOALL)
        return;
    for (int rank = 0; rank < channel->size; rank++) {
        if (rank == channel->rank)
            continue;
        char *to = call->out + (size_t)rank * call->bytes;
        const char *from = tt_small_share(collective, channel, step, rank, channel->rank);
        if (step.trades && tt_channel_keeps_to_cache(channel))
            tt_taking_copy(to, from, call->bytes);
        else
            tt_copy_small(to, from, call->bytes);
    }
}

/* The channel must have room. */
TT_FOLDED struct tt_small_step tt_small_publish(enum tt_collective collective,
                                                const struct tt_small_call *call,
                                                struct tt_channel *channel, bool bulk)
{
    struct tt_small_step step = {call->bytes, 0, false, false};
    if (bulk) {
        step.pitch = tt_round_up(call->bytes, TT_CACHE_LINE);
        step.drift = tt_drift_of(channel, tt_small_payload_bytes(collective, step.pitch, channel));
        step.trades = tt_small_trades(collective, call->bytes, channel);
        step.replies = tt_small_replies(collective, call, channel);
    }
    tt_small_write(collective, call, channel, step);
    tt_channel_publish(channel, &call->signature);
    return step;
}

/* False if a rank is late or disagrees. */
TT_FOLDED bool tt_small_finish(enum tt_collective collective, const struct tt_small_call *call,
                               struct tt_channel *channel, struct tt_small_step step)
{
    int rank = channel->rank;
    int root = call->root;
    tt_small_keep_own(collective, call, rank);

    bool reads_all = collective != TT_BCAST && (collective != TT_REDUCE || root == rank);
    int first = collective == TT_BCAST ? root : 0;
    int end = reads_all ? channel->size : collective == TT_BCAST ? root + 1 : 0;
    enum tt_wait_kind kind = reads_all ? TT_FOR_SHORT_STEP_OF_ALL : TT_FOR_ANY_STEP;
    for (int source = first; source < end; source++) {
        const struct tt_slot *slot = tt_channel_slot(channel, source, channel->step);
        if (source != rank && TT_UNLIKELY(!tt_channel_await(channel, source, channel->step, kind) ||
                                          !tt_signature_equal(&slot->signature, &call->signature)))
            return false;
    }
    tt_small_read(collective, call, channel, step);
    if (reads_all || (channel->size == 2 && collective == TT_BCAST && root != rank))
        channel->horizon = channel->step;
    channel->trades += step.trades;
    channel->replier ^= step.replies;
    tt_channel_end_step(
        channel, step.drift > 0 ? 0 : tt_small_payload_bytes(collective, call->bytes, channel));
    return true;
}

#endif
