/* Reduce and reduce-scatter. A payload has a share for each owner, and the owner reduces that share
 * of all payloads. */
#include "shm/tree/tree.h"

static struct tt_ranks everyone_if_owner(const struct tt_node_op *op)
{
    return tt_node_own_block(op) >= 0 ? tt_node_everyone(op) : TT_NOBODY;
}

static void reduce_own_share(const struct tt_node_op *op)
{
    int own = tt_node_own_block(op);
    if (own < 0)
        return;
    struct tt_piece piece = tt_node_piece(op, own);
    if (piece.bytes == 0)
        return;
    struct tt_operands all = tt_node_operands(
        op, op->channel->size, 0, (size_t)own * op->payloads.piece, op->in + piece.in_buffer);
    tt_node_reduce(op, op->out + piece.in_block, NULL, all, piece.bytes);
}

static struct tt_ranks other_owners(const struct tt_node_op *op)
{
    return op->owners == 1 && tt_node_own_block(op) == 0 ? TT_NOBODY : tt_node_the_owners(op);
}

static const char *only_share(const struct tt_node_op *op)
{
    return op->owners == 1 ? op->in + tt_node_piece(op, 0).in_buffer : NULL;
}

void tt_node_start_reduce(struct tt_node_op *op)
{
    static const struct tt_node_pattern pattern = {"reduce",          tt_node_copy_in_shares,
                                                   everyone_if_owner, reduce_own_share,
                                                   other_owners,      .input = only_share};
    op->is_for_all = false;
    if (op->channel->large) {
        bool is_short = op->blocks.total * op->blocks.unit <= TT_WORTH_A_STEP;
        (is_short ? tt_tree_start_short_reduce : tt_tree_start_long_reduce)(op);
        return;
    }
    tt_node_begin_by_owners(op, &pattern, op->owners, !tt_node_owner(op, 0));
    if (op->owners == op->channel->size)
        tt_node_allow_zero_copy(op, &tt_zero_copy_reduce_scatter);
}
