/* Reduce and reduce-scatter: a slot has a share for each owner, who reduces that share of all. */
#include "node/pattern.h"

void tt_node_show_share(const struct tt_node_op *op, int block)
{
    struct tt_piece piece = tt_node_piece(op, &op->blocks, block);
    if (block == tt_node_own_block(op) || piece.bytes == 0)
        return;
    char *share = tt_node_share(op, op->channel->rank, block);
    /* With fewer owners, another rank may own this block in the next call. */
    if (op->owners == op->channel->size)
        tt_node_show_to(op, block, share, op->in + piece.in_buffer, piece.bytes);
    else
        tt_node_show(op, share, op->in + piece.in_buffer, piece.bytes);
}

void tt_node_show_shares(const struct tt_node_op *op, char *payload)
{
    (void)payload;
    for (int block = 0; block < op->owners; block++)
        tt_node_show_share(op, block);
}

static void reduce_own_share(const struct tt_node_op *op)
{
    int own = tt_node_own_block(op);
    if (own < 0)
        return;
    struct tt_piece piece = tt_node_piece(op, &op->blocks, own);
    if (piece.bytes == 0)
        return;
    struct tt_operands all =
        tt_node_operands(op, 0, (size_t)own * op->piece, op->in + piece.in_buffer);
    tt_node_reduce(op, op->out + piece.in_block, NULL, all, piece.bytes);
}

void tt_node_start_reduce(struct tt_node_op *op)
{
    static const struct tt_node_pattern pattern = {"reduce", tt_node_show_shares,
                                                   tt_node_everyone_if_owner, reduce_own_share,
                                                   .synchronizes = false};
    tt_node_begin_by_owners(op, &pattern, op->owners, !op->first_owner);
    if (op->owners == op->channel->size)
        tt_node_offer_buffers(op, &tt_reduce_scatter_in_heap);
}
