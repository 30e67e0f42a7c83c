/* Allreduce in one step: every rank shows its vector, and reduces all of them for itself. */
#include "node/allreduce.h"

void tt_node_show_piece(const struct tt_node_op *op, char *payload)
{
    struct tt_piece piece = tt_node_piece(op, &op->blocks, 0);
    if (piece.bytes > 0)
        tt_node_show(op, payload, op->in + piece.in_buffer, piece.bytes);
}

static void reduce_piece(const struct tt_node_op *op)
{
    struct tt_piece piece = tt_node_piece(op, &op->blocks, 0);
    if (piece.bytes == 0)
        return;
    struct tt_operands all = tt_node_operands(op, 0, 0, op->in + piece.in_buffer);
    tt_node_reduce(op, op->out + piece.in_buffer, NULL, all, piece.bytes);
}

void tt_node_start_exchange(struct tt_node_op *op, size_t bytes)
{
    static const struct tt_node_pattern pattern = {"exchange", tt_node_show_piece, tt_node_everyone,
                                                   reduce_piece, .synchronizes = true};
    tt_node_begin_trade(op, &pattern, bytes, 1);
}
