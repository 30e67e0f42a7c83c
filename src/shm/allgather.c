/* Broadcast, allgather and gather. The owners publish their blocks, and others copy them out. */
#include "shm/tree/tree.h"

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
                             tt_node_payload(op, tt_node_owner(op, block), 0), piece.bytes);
    }
}

static struct tt_ranks everyone_if_owner(const struct tt_node_op *op)
{
    return tt_node_own_block(op) >= 0 ? tt_node_everyone(op) : TT_NOBODY;
}

/* Under one L3, long data is best read where it is first published. Returns whether it starts the
 * op. */
static bool start_on_tree(struct tt_node_op *op)
{
    size_t bytes = op->blocks.total * op->blocks.unit;
    bool is_short = bytes <= (op->owners == 1 ? TT_WORTH_A_STEP : TT_SHORT_GATHER);
    bool has_all_blocks =
        op->owners == op->channel->size && !op->owner_list &&
        (op->blocks.counts || op->blocks.total == op->blocks.each * (size_t)op->owners);
    if (!is_short && tt_tree_of(op)->has_one_place)
        return false;
    if (op->owners == 1)
        tt_tree_start_bcast(op);
    else if (bytes == 0 || (is_short && has_all_blocks))
        tt_tree_start_short_gather(op);
    else
        tt_tree_start_long_allgather(op);
    return true;
}

void tt_node_start_allgather(struct tt_node_op *op)
{
    static const struct tt_node_pattern patterns[] = {
        {"bcast", copy_in_own_block, tt_node_the_owners, copy_out_others_blocks, everyone_if_owner,
         .meanwhile = deliver_own_block},
        {"allgather", copy_in_own_block, tt_node_the_owners, copy_out_others_blocks,
         everyone_if_owner, .meanwhile = deliver_own_block},
    };
    op->root = op->owners == 1 ? tt_node_owner(op, 0) : -1;
    op->keeps_order = false;
    if (op->channel->large && start_on_tree(op))
        return;
    tt_node_begin_by_owners(op, &patterns[op->owners > 1], 1, op->root);
    if (op->owners == 1 || op->owners == op->channel->size)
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

static void copy_out_if_root(const struct tt_node_op *op)
{
    if (!is_root(op))
        return;
    deliver_own_block(op);
    copy_out_others_blocks(op);
}

void tt_node_start_gather(struct tt_node_op *op)
{
    static const struct tt_node_pattern pattern = {"gather", copy_in_unless_root,
                                                   tt_node_everyone_if_root, copy_out_if_root,
                                                   .readers = tt_node_root_unless_root};
    if (op->channel->large && op->blocks.total * op->blocks.unit <= TT_SHORT_GATHER)
        tt_tree_start_short_gather(op);
    else
        tt_node_begin(op, &pattern, TT_ONE_WAY, 1, !op->root);
}
