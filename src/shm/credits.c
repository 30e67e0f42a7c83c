/* When a rank may write its next slot, and where that step's payload goes.
 *
 * A slot's credits come back when its readers publish the step after it. Among few ranks, all count
 * as readers. Among many, a slot remembers who read it, so its credits travel the edges of the tree
 * that its data took. */
#include "shm/pattern.h"

/* Moves the horizon on to `step`, or leaves a rank that has yet to publish that in `awaited`. */
static bool await_everyone(struct tt_node_op *op, uint64_t step)
{
    for (int rank = 0; rank < op->channel->size; rank++)
        if (!tt_node_has_published(op, rank, step))
            return false;
    op->channel->horizon = step;
    return true;
}

/* A look at a later step than it needs spares the next few steps from looking at all. */
static bool has_credits(struct tt_node_op *op, int reader)
{
    const struct tt_channel *channel = op->channel;
    uint64_t *known = &channel->large->published[reader];
    uint64_t needed = channel->step - TT_STEPS_AHEAD;
    if (reader == channel->rank || *known >= needed)
        return true;
    uint64_t wanted = tt_channel_next_horizon(channel);
    if (tt_node_has_published(op, reader, wanted))
        *known = wanted;
    else if (tt_channel_has_published(channel, reader, needed))
        *known = needed;
    return *known >= needed;
}

bool tt_node_find_room(struct tt_node_op *op)
{
    struct tt_channel *channel = op->channel;
    if (!channel->large)
        return tt_channel_find_room(channel) ||
               await_everyone(op, tt_channel_next_horizon(channel));
    if (channel->step < channel->horizon + TT_SLOTS)
        return true;
    struct tt_ranks readers = channel->large->readers[channel->step % TT_SLOTS];
    for (int i = readers.first; i < readers.end; i++)
        if (!has_credits(op, tt_rank_at(readers, i)))
            return false;
    return true;
}

static bool lease(struct tt_channel *channel, size_t bytes)
{
    struct tt_bulk *bulk = &channel->memory->bulk;
    struct tt_lease lease = {
        .slots = channel->slots, channel->rank, channel->size, .step = channel->step};
    uint64_t reused = channel->step > TT_STEPS_AHEAD ? channel->step - TT_STEPS_AHEAD : 0;
    if (!tt_bulk_lease(bulk, &lease, bytes, reused > channel->horizon ? reused : channel->horizon))
        return false;
    tt_channel_set_address(channel, TT_HOME_BULK, bulk->offset + lease.start);
    return true;
}

/* Without room, a rank waits for this channel's readers. It never waits for another channel's,
 * which may need this call to end first. If their payloads fill its bulk memory, it takes turns on
 * two buffers of the channel's own. */
static enum tt_node_state place_in_bulk(struct tt_node_op *op, size_t bytes)
{
    struct tt_channel *channel = op->channel;
    if (lease(channel, bytes))
        return TT_NODE_DONE;
    if (channel->horizon + 1 < channel->step) {
        if (!await_everyone(op, channel->step - 1))
            return TT_NODE_WAITING;
        if (lease(channel, bytes))
            return TT_NODE_DONE;
    }
    if (!channel->homes[TT_HOME_OVERFLOW] &&
        tt_channel_map_home(channel, TT_HOME_OVERFLOW) != TUTTI_OK)
        return TT_NODE_FAILED;
    size_t buffer =
        (size_t)channel->rank * TT_OVERFLOW_BUFFERS + channel->step % TT_OVERFLOW_BUFFERS;
    tt_channel_set_address(channel, TT_HOME_OVERFLOW, buffer * channel->widest);
    return TT_NODE_DONE;
}

static bool lend_input(struct tt_node_op *op)
{
    if (!op->pattern->input || !op->heap || op->blocks.total * op->blocks.unit < TT_ZERO_COPY_FROM)
        return false;
    uint64_t offset = tt_heap_offset(op->heap, op->pattern->input(op));
    if (offset == 0)
        return false;
    op->channel->homes[TT_HOME_HEAP] = op->heap->base;
    op->at.has_lent_input = true;
    op->at.is_zero_copy = true;
    tt_channel_set_address(op->channel, TT_HOME_HEAP, offset);
    return true;
}

enum tt_node_state tt_node_place_payload(struct tt_node_op *op, bool *must_write)
{
    struct tt_channel *channel = op->channel;
    const struct tt_node_pattern *pattern = op->pattern;
    struct tt_ranks readers = pattern->readers ? pattern->readers(op) : tt_node_everyone(op);
    if (channel->large)
        channel->large->readers[channel->step % TT_SLOTS] = readers;
    if (op->payloads.area != TT_PLACED)
        return TT_NODE_DONE;

    size_t bytes = 0;
    if (*must_write && readers.first < readers.end) {
        *must_write = !lend_input(op);
        if (!*must_write)
            return TT_NODE_DONE;
        bytes = pattern->payload_bytes ? pattern->payload_bytes(op) : op->payload_bytes;
    }
    if (bytes > TT_SLOT_PAYLOAD)
        return place_in_bulk(op, bytes);
    tt_channel_place_in_slot(channel, op->zero_copy ? sizeof(struct tt_heap_buffers) : 0);
    return TT_NODE_DONE;
}

tutti_status tt_node_reach_payload(struct tt_node_op *op, int writer)
{
    struct tt_channel *channel = op->channel;
    enum tt_home home = tt_channel_slot(channel, writer, channel->step)->address % TT_HOMES;
    op->at.has_borrowed |= home == TT_HOME_HEAP;
    op->at.is_zero_copy |= home == TT_HOME_HEAP;
    return channel->homes[home] ? TUTTI_OK : tt_channel_map_home(channel, home);
}
