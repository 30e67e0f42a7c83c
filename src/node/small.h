/* The commonest calls, whose data fits in a slot, with all but their own work folded away.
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
};

/* A block must have fewer bytes than this. It is 0 for the collectives that have no such path. */
static inline size_t tt_small_limit(enum tt_collective collective, int ranks)
{
    if (collective == TT_ALLTOALL || collective == TT_REDUCE_SCATTER_BLOCK)
        return TT_SLOT_PAYLOAD / (size_t)ranks + 1;
    if (collective == TT_BARRIER || collective == TT_ALLREDUCE)
        return ranks <= TT_NODE_FAN_IN ? tt_min(TT_SLOT_PAYLOAD, tt_most_to_exchange(ranks)) + 1
                                       : 0;
    return collective == TT_BCAST || collective == TT_REDUCE || collective == TT_ALLGATHER
               ? TT_SLOT_PAYLOAD + 1
               : 0;
}

/* A call to memcpy would cost as much as all the rest. */
TT_FOLDED void tt_copy_small(char *to, const char *from, size_t bytes)
{
    if (bytes >= 8 && bytes <= 16) {
        memcpy(to, from, 8);
        memcpy(to + bytes - 8, from + bytes - 8, 8);
    } else if (bytes == 4) {
        memcpy(to, from, 4);
    } else {
        memcpy(to, from, bytes);
    }
}

/* Returns how much of the payload it has left in this core's cache. */
TT_FOLDED size_t tt_small_write(enum tt_collective collective, const struct tt_small_call *call,
                                const struct tt_channel *channel, char *payload)
{
    bool deals = collective == TT_ALLTOALL || collective == TT_REDUCE_SCATTER_BLOCK;
    size_t bytes = deals ? call->bytes * (size_t)channel->size : call->bytes;
    bool is_root = call->signature.root == channel->rank;
    if (collective == TT_BARRIER || (collective == TT_BCAST ? !is_root : is_root))
        return bytes;
    if (TT_UNLIKELY(tt_channel_goes_by_memory(channel, bytes))) {
        tt_stream_copy(payload, call->in, bytes);
        tt_streaming_fence();
        return 0;
    }
    tt_copy_small(payload, call->in, bytes);
    return bytes;
}

TT_FOLDED void tt_small_reduce(const struct tt_small_call *call, const struct tt_channel *channel,
                               size_t offset)
{
    const char *own = call->in + offset;
    if (channel->size == 2) {
        const char *other =
            tt_channel_slot(channel, !channel->rank, channel->step)->payload + offset;
        call->combine(call->out, channel->rank ? other : own, channel->rank ? own : other,
                      call->signature.count, NULL);
        return;
    }
    tt_reduce(&(struct tt_reduction){call->combine, .unit = call->unit}, call->out,
              &(struct tt_operands){channel->size, channel->rank, own,
                                    tt_channel_slot(channel, 0, channel->step)->payload + offset,
                                    .stride = TT_SLOTS * sizeof(struct tt_slot)},
              call->signature.count, 1);
}

TT_FOLDED void tt_small_read(enum tt_collective collective, const struct tt_small_call *call,
                             const struct tt_channel *channel)
{
    int root = call->signature.root;
    size_t own_block = (size_t)channel->rank * call->bytes;
    if (collective == TT_BCAST && root != channel->rank)
        tt_copy_small(call->out, tt_channel_slot(channel, root, channel->step)->payload,
                      call->bytes);
    if (collective == TT_ALLREDUCE || (collective == TT_REDUCE && root == channel->rank))
        tt_small_reduce(call, channel, 0);
    if (collective == TT_REDUCE_SCATTER_BLOCK)
        tt_small_reduce(call, channel, own_block);
    for (int rank = 0;
         (collective == TT_ALLGATHER || collective == TT_ALLTOALL) && rank < channel->size;
         rank++) {
        const char *from = rank == channel->rank
                               ? call->in
                               : tt_channel_slot(channel, rank, channel->step)->payload;
        tt_copy_small(call->out + (size_t)rank * call->bytes,
                      from + (collective == TT_ALLTOALL ? own_block : 0), call->bytes);
    }
}

/* The channel must have room. False, with its slot published, if a rank is late or disagrees. */
TT_FOLDED bool tt_small_run(enum tt_collective collective, const struct tt_small_call *call,
                            struct tt_channel *channel)
{
    int rank = channel->rank;
    int root = call->signature.root;
    uint64_t step = channel->step;
    size_t used =
        tt_small_write(collective, call, channel, tt_channel_slot(channel, rank, step)->payload);
    tt_channel_publish(channel, &call->signature);

    /* The next call is likely to be of this size. Its first line is left, as others will poll that.
     */
    const char *next = (const char *)tt_channel_slot(channel, rank, step + 1);
    for (size_t at = TT_CACHE_LINE; at < offsetof(struct tt_slot, payload) + used;
         at += TT_CACHE_LINE)
        tt_prefetch_for_writing(next + at);

    bool reads_all = collective != TT_BCAST && (collective != TT_REDUCE || root == rank);
    int first = collective == TT_BCAST ? root : 0;
    int end = reads_all ? channel->size : collective == TT_BCAST ? root + 1 : 0;
    for (int source = first; source < end; source++) {
        const struct tt_slot *slot = tt_channel_slot(channel, source, step);
        if (source != rank && TT_UNLIKELY(!tt_await_slot(slot, step, channel->is_crowded) ||
                                          !tt_signature_equal(&slot->signature, &call->signature)))
            return false;
    }
    tt_small_read(collective, call, channel);
    if (reads_all || (channel->size == 2 && collective == TT_BCAST && root != rank))
        channel->horizon = step;
    channel->step = step + 1;
    return true;
}

#endif
