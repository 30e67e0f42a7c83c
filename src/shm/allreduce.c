/* Chooses among the ways to reduce one vector, and has the simplest of them, the exchange. In that,
 * every rank publishes its vector, and reduces all of them for itself. */
#include "shm/tree/tree.h"

static void reduce_piece(const struct tt_node_op *op)
{
    struct tt_piece piece = tt_node_piece(op, 0);
    if (piece.bytes == 0)
        return;
    struct tt_operands all =
        tt_node_operands(op, op->channel->size, 0, 0, op->in + piece.in_buffer);
    tt_node_reduce(op, op->out + piece.in_buffer, NULL, all, piece.bytes);
}

/* Two ranks move no more in an exchange than in slices. But once it takes several steps anyway,
 * slices halve their arithmetic. */
static void start_on_few_ranks(struct tt_node_op *op, size_t bytes)
{
    static const struct tt_node_pattern exchange = {
        "exchange", tt_node_copy_in_vector, tt_node_everyone, reduce_piece, .synchronizes = true};
    bool may_exchange = bytes <= tt_most_to_exchange(op->channel->size);
    if ((!may_exchange || bytes > TT_BULK_PAYLOAD) && tt_node_start_swapped_slices(op))
        return;
    if (may_exchange)
        tt_node_begin(op, &exchange, TT_LOCKSTEP_NOW, 1, -1);
    else
        tt_node_start_sliced(op);
}

void tt_node_start_allreduce(struct tt_node_op *op)
{
    size_t bytes = op->blocks.total * op->blocks.unit;
    op->root = -1;
    op->is_for_all = true;
    if (op->channel->large) {
        (bytes <= TT_WORTH_A_STEP ? tt_tree_start_short_reduce : tt_tree_start_long_reduce)(op);
        return;
    }
    start_on_few_ranks(op, bytes);
    tt_node_allow_zero_copy(op, &tt_zero_copy_allreduce);
}

/* Ranks on a few shared cores cannot give the root much help, and each step of that would cost a
 * turn of every rank. Without it they leave at once, as long as their vector fits in their free
 * slots. */
static bool is_for_root_alone(const struct tt_channel *channel, size_t bytes)
{
    return bytes <= tt_most_for_root_alone(channel->size) ||
           bytes <= tt_min(tt_most_for_root_alone(channel->node.cores),
                           (size_t)TT_SLOTS / 2 * TT_BULK_PAYLOAD);
}

void tt_node_start_rooted_reduce(struct tt_node_op *op)
{
    op->first_owner = op->root;
    op->owners = 1;
    if (op->channel->large || is_for_root_alone(op->channel, op->blocks.total * op->blocks.unit))
        tt_node_start_reduce(op);
    else
        tt_node_start_sliced(op);
}
