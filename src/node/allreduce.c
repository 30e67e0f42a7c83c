#include "node/allreduce.h"

/* Once their exchange takes a second step, slices take no more, and halve the arithmetic. That
 * saves a tenth, unless the exchange claims its lines as it reduces them. */
static bool two_had_better_slice(const struct tt_channel *channel, size_t bytes)
{
    return channel->size == 2 && bytes > channel->cell_bytes && !tt_channel_keeps_to_cache(channel);
}

static void start_on_few(struct tt_node_op *op, size_t bytes)
{
    bool can_exchange = bytes <= tt_most_to_exchange(op->channel->size);
    bool prefers_slices = !can_exchange || two_had_better_slice(op->channel, bytes);
    if (prefers_slices && tt_node_start_traded_slices(op, bytes))
        return;
    if (can_exchange)
        tt_node_start_exchange(op, bytes);
    else
        tt_node_start_sliced(op, bytes);
}

void tt_node_start_allreduce(struct tt_node_op *op)
{
    size_t bytes = op->blocks.total * op->blocks.unit;
    op->root = -1;
    if (op->channel->size <= TT_NODE_FAN_IN)
        start_on_few(op, bytes);
    else if (bytes <= TT_WORTH_A_STEP)
        tt_node_start_tree(op, bytes);
    else
        tt_node_start_sliced(op, bytes);
    tt_node_offer_buffers(op, &tt_allreduce_in_heap);
}

/* Few cores cannot give the root much help, and each step of that would cost a turn of every rank.
 * Without it, the others leave at once, as long as their vector fits in their free slots. */
static bool is_for_root_alone(const struct tt_channel *channel, size_t bytes)
{
    return bytes <= tt_most_for_root_alone(channel->size) ||
           bytes <= tt_min(tt_most_for_root_alone(channel->cores),
                           (size_t)TT_SLOTS / 2 * TT_BULK_PAYLOAD);
}

void tt_node_start_rooted_reduce(struct tt_node_op *op)
{
    size_t bytes = op->blocks.total * op->blocks.unit;
    op->first_owner = op->root;
    op->owners = 1;
    if (is_for_root_alone(op->channel, bytes))
        tt_node_start_reduce(op);
    else
        tt_node_start_sliced(op, bytes);
}
