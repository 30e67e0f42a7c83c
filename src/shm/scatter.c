/* Scatter and alltoall. A payload has a share for each rank, which that rank copies out. */
#include "shm/tree/tree.h"

/* Copies this step's piece of what `writer` has for this rank to `block`. */
static void copy_out_share(const struct tt_node_op *op, int writer, char *block)
{
    int rank = op->channel->rank;
    struct tt_piece piece = tt_node_piece(op, rank);
    if (writer == rank)
        tt_node_deliver(op, block + piece.in_block, op->in + piece.in_buffer, piece.bytes);
    else
        tt_node_copy_out(op, block + piece.in_block, tt_node_share(op, writer, rank), piece.bytes);
}

static void copy_in_if_root(const struct tt_node_op *op)
{
    if (op->channel->rank == op->root)
        tt_node_copy_in_shares(op);
}

static struct tt_ranks the_root(const struct tt_node_op *op)
{
    return tt_one_rank(op->root);
}

static void copy_from_root(const struct tt_node_op *op)
{
    if (op->blocks.total > 0)
        copy_out_share(op, op->root, op->out);
}

void tt_node_start_scatter(struct tt_node_op *op)
{
    static const struct tt_node_pattern pattern = {
        "scatter", copy_in_if_root, the_root, copy_from_root, .readers = tt_node_everyone_if_root};
    if (op->channel->large && op->blocks.total * op->blocks.unit <= TT_SHORT_GATHER) {
        tt_tree_start_short_scatter(op);
        return;
    }
    tt_node_begin(op, &pattern, TT_ONE_WAY, op->owners, -1);
    tt_node_allow_zero_copy(op, &tt_zero_copy_scatter);
}

static void copy_from_others(const struct tt_node_op *op)
{
    /* Each rank starts at a different neighbour, so that they do not all pull from one cache. */
    for (int i = 1; i < op->channel->size && op->blocks.total > 0; i++) {
        int writer = (op->channel->rank + i) % op->channel->size;
        copy_out_share(op, writer, op->out + tt_block_offset(&op->blocks, writer));
    }
}

static void copy_from_self(const struct tt_node_op *op)
{
    int rank = op->channel->rank;
    if (op->blocks.total > 0)
        copy_out_share(op, rank, op->out + tt_block_offset(&op->blocks, rank));
}

void tt_node_start_alltoall(struct tt_node_op *op)
{
    static const struct tt_node_pattern pattern = {
        "alltoall",       tt_node_copy_in_shares, tt_node_everyone,
        copy_from_others, .synchronizes = true,   .meanwhile = copy_from_self};
    size_t bytes = op->blocks.each * op->blocks.unit;
    if (op->channel->large && bytes > 0 && bytes <= TT_SHORT_ALLTOALL &&
        op->channel->size <= TT_MOST_LISTED * TT_NODE_FAN_IN) {
        tt_tree_start_short_alltoall(op);
        return;
    }
    tt_node_begin(op, &pattern, TT_LOCKSTEP_NOW, op->owners, -1);
    tt_node_allow_zero_copy(op, &tt_zero_copy_scatter);
}
