/* A small allreduce on many ranks, where an exchange would move a cache line for each pair.
 *
 * In the first step, a rank waits for its children and publishes the reduction of its subtree. In
 * the second, it waits for the result from its parent and passes that on. The vector must fit in
 * one payload. */
#include "shm/pattern.h"

static const struct tt_tree_shape *tree_of(const struct tt_node_op *op)
{
    return &op->channel->trees[!op->keeps_order];
}

static struct tt_sources children_then_parent(const struct tt_node_op *op)
{
    const struct tt_tree_shape *tree = tree_of(op);
    if (op->step > 0)
        return (struct tt_sources){0, tree->parent >= 0, &tree->parent};
    int levels = tree->levels;
    return (struct tt_sources){0, levels > 0 ? tree->ends[levels - 1] : 0, tree->children};
}

static void reduce_subtree(const struct tt_node_op *op, char *payload)
{
    const struct tt_tree_shape *tree = tree_of(op);
    if (tree->levels == 0)
        memcpy(payload, op->in, tt_block_bytes(&op->blocks, 0, 1));
    for (int i = 0, first = 0; i < tree->levels; first = tree->ends[i++]) {
        struct tt_operands subtrees = tt_node_operands(op, 0, 0, i == 0 ? op->in : payload);
        subtrees.count = 1 + tree->ends[i] - first;
        subtrees.own = 0;
        subtrees.packed = true;
        subtrees.positions = tree->children + first;
        bool is_last = tree->parent < 0 && i + 1 == tree->levels;
        tt_reduce(op->reduction, payload, &subtrees, op->blocks.total, is_last ? op->divisor : 1);
    }
}

static const char *result(const struct tt_node_op *op)
{
    int parent = tree_of(op)->parent;
    return parent < 0 ? tt_node_payload(op, op->channel->rank, 1) : tt_node_payload(op, parent, 0);
}

static void write_step(const struct tt_node_op *op)
{
    char *payload = tt_node_payload(op, op->channel->rank, 0);
    if (op->blocks.total > 0 && op->step == 0)
        reduce_subtree(op, payload);
    else if (op->blocks.total > 0 && tree_of(op)->forwards)
        memcpy(payload, result(op), tt_block_bytes(&op->blocks, 0, 1));
}

static void take_result(const struct tt_node_op *op)
{
    if (op->step > 0 && op->blocks.total > 0)
        memcpy(op->out, result(op), tt_block_bytes(&op->blocks, 0, 1));
}

void tt_node_start_tree(struct tt_node_op *op)
{
    static const struct tt_node_pattern pattern = {"tree",      write_step, children_then_parent,
                                                   take_result, true,       .waits_first = true};
    tt_node_begin(op, &pattern, TT_ONE_WAY, 1, -1);
    op->steps = 2;
}
