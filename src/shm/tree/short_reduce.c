/* Short reductions and the barrier, on the leaders of the tree.
 *
 * In the first phase, a rank waits for its children and publishes the reduction of its subtree. If
 * more than one rank wants the result, then in a second phase each waits for that from its parent
 * and passes it on. */
#include "shm/tree/tree.h"

static size_t vector_bytes(const struct tt_node_op *op)
{
    return op->blocks.total * op->blocks.unit;
}

static void reduce_subtree(const struct tt_node_op *op, char *payload)
{
    const struct tt_tree *tree = tt_tree_of(op);
    int reach = tt_tree_own_reach(op);
    if (reach == 0)
        tt_copy_small(payload, op->in, vector_bytes(op));
    for (int height = 0; height < reach; height++) {
        const struct tt_tree_level *level = &tree->level[height];
        for (int i = 0; i < level->count; i++) {
            int leader = tt_tree_leader(tree, tt_subgroup(level, i), op->root);
            tt_node_set_operand(op, i, tt_node_payload(op, leader, 0));
        }
        if (height == 0)
            tt_node_set_operand(op, level->own, op->in);
        struct tt_operands subtrees = tt_node_listed_operands(op, level->count, level->own);
        tt_reduce(op->reduction, payload, &subtrees, op->blocks.total,
                  height + 1 == tree->levels ? op->divisor : 1);
    }
}

static void write_step(const struct tt_node_op *op)
{
    if (op->blocks.total == 0)
        return;
    char *payload = tt_node_payload(op, op->channel->rank, 0);
    if (op->at.phase == 0)
        reduce_subtree(op, payload);
    else if (tt_node_has_readers(op))
        tt_copy_small(payload, tt_payload_from_above(op), vector_bytes(op));
}

static void take_result(const struct tt_node_op *op)
{
    struct tt_piece wanted = tt_node_wanted(op);
    if (op->at.phase + 1 == op->phases && wanted.bytes > 0)
        tt_copy_small(op->out, tt_tree_result(op) + wanted.in_buffer, wanted.bytes);
}

void tt_tree_start_short_reduce(struct tt_node_op *op)
{
    static const struct tt_node_pattern patterns[] = {
        {"tree", write_step, tt_sources_up_then_down, take_result, tt_readers_up_then_down,
         .waits_first = true},
        {"tree", write_step, tt_sources_up_then_down, take_result, tt_readers_up_then_down,
         .waits_first = true, .synchronizes = true},
    };
    bool comes_down = op->is_for_all || op->owners > 1;
    op->root = comes_down ? -1 : tt_node_owner(op, 0);
    tt_node_begin_on(op, &patterns[comes_down],
                     (struct tt_demand){TT_ONE_WAY, vector_bytes(op), .shares = 1});
    op->phases = comes_down ? 2 : 1;
}
