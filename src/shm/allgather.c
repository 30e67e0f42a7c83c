/* Broadcast, allgather and gather. The owners publish their blocks, and others copy them out. */
#include "shm/pattern.h"

static struct tt_piece own_piece(const struct tt_node_op *op)
{
    int own = tt_node_own_block(op);
    return own < 0 ? (struct tt_piece){0, 0, 0} : tt_node_piece(op, own);
}

static void copy_in_own_block(const struct tt_node_op *op)
{
    struct tt_piece piece = own_piece(op);
    if (piece.bytes > 0)
        tt_node_copy_in(op, TT_ALL_OTHERS, tt_node_payload(op, op->channel->rank, 0),
                        op->in + piece.in_block, piece.bytes);
}

static void deliver_own_block(const struct tt_node_op *op)
{
    struct tt_piece piece = own_piece(op);
    if (piece.bytes > 0)
        tt_node_deliver(op, op->out + piece.in_buffer, op->in + piece.in_block, piece.bytes);
}

static void copy_out_others_blocks(const struct tt_node_op *op)
{
    int own = tt_node_own_block(op);
    for (int block = 0; block < op->owners; block++) {
        struct tt_piece piece = tt_node_piece(op, block);
        if (block != own && piece.bytes > 0)
            tt_node_copy_out(op, op->out + piece.in_buffer,
                             tt_node_payload(op, op->first_owner + block, 0), piece.bytes);
    }
}

void tt_node_start_allgather(struct tt_node_op *op)
{
    static const struct tt_node_pattern patterns[] = {
        {"bcast", copy_in_own_block, tt_node_the_owners, copy_out_others_blocks,
         .meanwhile = deliver_own_block},
        {"allgather", copy_in_own_block, tt_node_the_owners, copy_out_others_blocks,
         .meanwhile = deliver_own_block},
    };
    tt_node_begin_by_owners(op, &patterns[op->owners > 1], 1, op->first_owner);
    tt_node_allow_zero_copy(op, &tt_zero_copy_allgather);
}

static bool is_root(const struct tt_node_op *op)
{
    return op->channel->rank == op->root;
}

static void copy_in_unless_root(const struct tt_node_op *op)
{
    if (!is_root(op))
        copy_in_own_block(op);
}

static struct tt_sources everyone_if_root(const struct tt_node_op *op)
{
    return is_root(op) ? tt_node_everyone(op) : TT_NOBODY;
}

static void copy_out_if_root(const struct tt_node_op *op)
{
    if (!is_root(op))
        return;
    deliver_own_block(op);
    copy_out_others_blocks(op);
}

void tt_node_start_gather(struct tt_node_op *op)
{
    static const struct tt_node_pattern pattern = {"gather", copy_in_unless_root, everyone_if_root,
                                                   copy_out_if_root, .synchronizes = false};
    tt_node_begin(op, &pattern, TT_ONE_WAY, 1, !op->root);
}
