/* Reduce and reduce-scatter. A payload has a share for each owner, and the owner reduces that share
 * of all payloads. */
#include "shm/pattern.h"

static struct tt_sources everyone_if_owner(const struct tt_node_op *op)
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
    struct tt_operands all =
        tt_node_operands(op, 0, (size_t)own * op->payloads.piece, op->in + piece.in_buffer);
    tt_node_reduce(op, op->out + piece.in_block, NULL, all, piece.bytes);
}

void tt_node_start_reduce(struct tt_node_op *op)
{
    static const struct tt_node_pattern pattern = {"reduce", tt_node_copy_in_shares,
                                                   everyone_if_owner, reduce_own_share,
                                                   .synchronizes = false};
    tt_node_begin_by_owners(op, &pattern, op->owners, !op->first_owner);
    if (op->owners == op->channel->size)
        tt_node_allow_zero_copy(op, &tt_zero_copy_reduce_scatter);
}
