/* Broadcast and allgather: the owners show their blocks, and everyone copies them out. */
#include "node/pattern.h"

static void show_own_block(const struct tt_node_op *op, char *payload)
{
    int own = tt_node_own_block(op);
    if (own < 0)
        return;
    struct tt_piece piece = tt_node_piece(op, &op->blocks, own);
    if (piece.bytes > 0)
        memcpy(payload, op->in + piece.in_block, piece.bytes);
}

static void copy_blocks(const struct tt_node_op *op)
{
    int own = tt_node_own_block(op);
    for (int block = 0; block < op->owners; block++) {
        struct tt_piece piece = tt_node_piece(op, &op->blocks, block);
        if (piece.bytes == 0)
            continue;
        const char *from = block == own ? op->in + piece.in_block
                                        : tt_node_payload(op, op->first_owner + block, 0);
        if (from != op->out + piece.in_buffer)
            memcpy(op->out + piece.in_buffer, from, piece.bytes);
    }
}

void tt_node_start_share(struct tt_node_op *op)
{
    static const struct tt_node_pattern pattern = {"share", show_own_block, tt_node_the_owners,
                                                   copy_blocks, false};
    size_t bytes = op->blocks.each * op->blocks.unit;
    tt_node_begin_stream(op, &pattern, bytes, 1);
}
