/* The broadcast, and short gathers, scatters and allgathers, on the leaders of the tree.
 *
 * In all but the broadcast, a leader's payload has the blocks of its subtree, in the order of their
 * owners' positions. */
#include "shm/tree/tree.h"

static bool is_root(const struct tt_node_op *op)
{
    return op->channel->rank == op->root;
}

static const char *input_if_root(const struct tt_node_op *op)
{
    return is_root(op) ? op->in + tt_node_piece(op, 0).in_block : NULL;
}

static const char *piece_from_above(const struct tt_node_op *op)
{
    return is_root(op) ? input_if_root(op) : tt_node_payload(op, tt_tree_parent(op), 0);
}

static void pass_piece_on(const struct tt_node_op *op)
{
    size_t bytes = tt_node_piece(op, 0).bytes;
    if (bytes > 0 && tt_node_has_readers(op))
        tt_plain_copy(tt_node_payload(op, op->channel->rank, 0), piece_from_above(op), bytes);
}

static void take_piece(const struct tt_node_op *op)
{
    struct tt_piece piece = tt_node_piece(op, 0);
    if (piece.bytes > 0)
        tt_node_deliver(op, op->out + piece.in_buffer, piece_from_above(op), piece.bytes);
}

void tt_tree_start_bcast(struct tt_node_op *op)
{
    static const struct tt_node_pattern pattern = {
        "tree",          pass_piece_on,       tt_sources_down,       take_piece,
        tt_readers_down, .waits_first = true, .input = input_if_root};
    tt_node_begin(op, &pattern, TT_ONE_WAY, 1, -1);
}

static size_t bytes_between(const struct tt_node_op *op, int first, int end)
{
    if (!op->blocks.counts)
        return (size_t)(end - first) * op->blocks.each * op->blocks.unit;
    size_t bytes = 0;
    for (int position = first; position < end; position++)
        bytes += tt_block_bytes(&op->blocks, tt_tree_of(op)->ranks[position], 1);
    return bytes;
}

static struct tt_members own_subtree(const struct tt_node_op *op)
{
    return tt_tree_group(tt_tree_of(op), tt_tree_own_reach(op) - 1);
}

static size_t subtree_or_all_bytes(const struct tt_node_op *op)
{
    struct tt_members run =
        op->at.phase == 0 ? own_subtree(op) : (struct tt_members){0, op->channel->size};
    return bytes_between(op, run.first, run.end);
}

static void gather_subtree(const struct tt_node_op *op, char *payload)
{
    const struct tt_tree *tree = tt_tree_of(op);
    int rank = op->channel->rank;
    int first = own_subtree(op).first;
    tt_plain_copy(payload + bytes_between(op, first, tree->positions[rank]), op->in,
                  tt_block_bytes(&op->blocks, rank, 1));
    const struct tt_tree_level *end = tree->level + tt_tree_own_reach(op);
    for (const struct tt_tree_level *level = tree->level; level < end; level++) {
        for (int i = 0; i < level->count; i++) {
            struct tt_members child = tt_subgroup(level, i);
            if (i != level->own)
                tt_plain_copy(payload + bytes_between(op, first, child.first),
                              tt_node_payload(op, tt_tree_leader(tree, child, op->root), 0),
                              bytes_between(op, child.first, child.end));
        }
    }
}

static void gather_or_pass_on(const struct tt_node_op *op)
{
    char *payload = tt_node_payload(op, op->channel->rank, 0);
    if (op->at.phase == 0)
        gather_subtree(op, payload);
    else if (tt_node_has_readers(op))
        tt_plain_copy(payload, tt_payload_from_above(op), subtree_or_all_bytes(op));
}

static void sort_into_output(const struct tt_node_op *op)
{
    if (op->root < 0 ? op->at.phase == 0 : !is_root(op))
        return;
    const char *from = tt_tree_result(op);
    for (int position = 0; position < op->channel->size; position++) {
        int rank = tt_tree_of(op)->ranks[position];
        size_t bytes = tt_block_bytes(&op->blocks, rank, 1);
        if (bytes > 0)
            tt_copy_small(op->out + tt_block_offset(&op->blocks, rank), from, bytes);
        from += bytes;
    }
}

void tt_tree_start_short_gather(struct tt_node_op *op)
{
    static const struct tt_node_pattern patterns[] = {
        {"tree", gather_or_pass_on, tt_sources_up_then_down, sort_into_output,
         tt_readers_up_then_down, .waits_first = true, .payload_bytes = subtree_or_all_bytes},
        {"tree", gather_or_pass_on, tt_sources_up_then_down, sort_into_output,
         tt_readers_up_then_down, .waits_first = true, .payload_bytes = subtree_or_all_bytes,
         .synchronizes = true},
    };
    bool comes_down = op->root < 0;
    tt_node_begin_placed(op, &patterns[comes_down], 0, comes_down ? 2 : 1);
}

/* Returns where the blocks from a position of this rank's subtree on lie in its parent's payload.
 */
static const char *blocks_from_parent(const struct tt_node_op *op, int position)
{
    const struct tt_tree *tree = tt_tree_of(op);
    int parent = tt_tree_parent(op);
    int reach = tt_tree_reach(tree, parent, op->root, tt_tree_own_reach(op));
    return tt_node_payload(op, parent, 0) +
           bytes_between(op, tt_tree_group(tree, reach - 1).first, position);
}

static void scatter_subtree(const struct tt_node_op *op)
{
    if (op->blocks.total == 0 || !tt_node_has_readers(op))
        return;
    char *payload = tt_node_payload(op, op->channel->rank, 0);
    size_t bytes = tt_block_bytes(&op->blocks, 0, 1);
    if (!is_root(op))
        tt_plain_copy(payload, blocks_from_parent(op, own_subtree(op).first),
                      subtree_or_all_bytes(op));
    for (int position = 0; is_root(op) && position < op->channel->size; position++)
        tt_copy_small(payload + (size_t)position * bytes,
                      op->in + (size_t)tt_tree_of(op)->ranks[position] * bytes, bytes);
}

static void take_own_block(const struct tt_node_op *op)
{
    int rank = op->channel->rank;
    size_t bytes = tt_block_bytes(&op->blocks, rank, 1);
    if (bytes == 0)
        return;
    const char *from = is_root(op) ? op->in + (size_t)rank * bytes
                                   : blocks_from_parent(op, tt_tree_of(op)->positions[rank]);
    tt_node_deliver(op, op->out, from, bytes);
}

void tt_tree_start_short_scatter(struct tt_node_op *op)
{
    static const struct tt_node_pattern pattern = {"tree",
                                                   scatter_subtree,
                                                   tt_sources_down,
                                                   take_own_block,
                                                   tt_readers_down,
                                                   .waits_first = true,
                                                   .payload_bytes = subtree_or_all_bytes};
    tt_node_begin_placed(op, &pattern, 0, 1);
}
