/* Broadcast, allgather and gather: the owners show their blocks, and others copy them out. */
#include "node/pattern.h"

static void show_own_block(const struct tt_node_op *op, char *payload)
{
    int own = tt_node_own_block(op);
    if (own < 0)
        return;
    struct tt_piece piece = tt_node_piece(op, &op->blocks, own);
    if (piece.bytes == 0)
        return;
    if (op->owners == 1)
        tt_node_broadcast(op, payload, op->in + piece.in_block, piece.bytes);
    else
        tt_node_show(op, payload, op->in + piece.in_block, piece.bytes);
}

static void copy_own_block(const struct tt_node_op *op)
{
    int own = tt_node_own_block(op);
    struct tt_piece piece = own < 0 ? (struct tt_piece){0} : tt_node_piece(op, &op->blocks, own);
    if (piece.bytes > 0)
        tt_node_deliver(op, op->out + piece.in_buffer, op->in + piece.in_block, piece.bytes);
}

static void copy_others_blocks(const struct tt_node_op *op)
{
    int own = tt_node_own_block(op);
    for (int block = 0; block < op->owners; block++) {
        struct tt_piece piece = tt_node_piece(op, &op->blocks, block);
        if (block != own && piece.bytes > 0)
            tt_node_take(op, op->out + piece.in_buffer,
                         tt_node_payload(op, op->first_owner + block, 0), piece.bytes);
    }
}

static void copy_both_blocks(const struct tt_node_op *op)
{
    int rank = op->channel->rank;
    struct tt_piece own = tt_node_piece(op, &op->blocks, rank);
    struct tt_piece theirs = tt_node_piece(op, &op->blocks, !rank);
    tt_copy_side_by_side(
        (struct tt_copy){op->out + theirs.in_buffer, tt_node_payload(op, !rank, 0)},
        (struct tt_copy){op->out + own.in_buffer, op->in + own.in_block}, own.bytes);
}

void tt_node_start_share(struct tt_node_op *op)
{
    static const struct tt_node_pattern pattern = {"share", show_own_block, tt_node_the_owners,
                                                   copy_others_blocks, .meanwhile = copy_own_block};
    static const struct tt_node_pattern side_by_side = {"share", show_own_block, tt_node_the_owners,
                                                        copy_both_blocks, .synchronizes = false};
    tt_node_begin_by_owners(op, &pattern, 1, op->first_owner);
    if (tt_node_goes_side_by_side(op) &&
        op->in != op->out + tt_block_offset(&op->blocks, op->channel->rank))
        op->pattern = &side_by_side;
    tt_node_offer_buffers(op, &tt_share_in_heap);
}

static bool is_root(const struct tt_node_op *op)
{
    return op->channel->rank == op->root;
}

static void show_to_root(const struct tt_node_op *op, char *payload)
{
    if (!is_root(op))
        show_own_block(op, payload);
}

static struct tt_sources everyone_if_root(const struct tt_node_op *op)
{
    return is_root(op) ? tt_node_everyone(op) : TT_NOBODY;
}

static void copy_if_root(const struct tt_node_op *op)
{
    if (!is_root(op))
        return;
    copy_own_block(op);
    copy_others_blocks(op);
}

void tt_node_start_gather(struct tt_node_op *op)
{
    static const struct tt_node_pattern pattern = {"gather", show_to_root, everyone_if_root,
                                                   copy_if_root, .synchronizes = false};
    tt_node_begin_reply(op, &pattern, op->blocks.each * op->blocks.unit, !op->root);
}
