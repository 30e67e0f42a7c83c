/* Who reads whom, when data moves between the leaders of the tree's groups. */
#include "shm/tree/tree.h"

int tt_tree_own_reach(const struct tt_node_op *op)
{
    return tt_tree_reach(tt_tree_of(op), op->channel->rank, op->root, 0);
}

int tt_tree_parent(const struct tt_node_op *op)
{
    const struct tt_tree *tree = tt_tree_of(op);
    int reach = tt_tree_own_reach(op);
    return reach < tree->levels ? tt_tree_leader(tree, tt_tree_group(tree, reach), op->root) : -1;
}

static struct tt_ranks list_children(const struct tt_node_op *op, int *list)
{
    const struct tt_tree *tree = tt_tree_of(op);
    const struct tt_tree_level *end = tree->level + tt_tree_own_reach(op);
    int count = 0;
    for (const struct tt_tree_level *level = tree->level; level < end; level++)
        for (int i = 0; i < level->count; i++)
            if (i != level->own)
                list[count++] = tt_tree_leader(tree, tt_subgroup(level, i), op->root);
    return (struct tt_ranks){0, count, list};
}

static struct tt_ranks parent_or_self(const struct tt_node_op *op)
{
    int parent = tt_tree_parent(op);
    return tt_one_rank(parent < 0 ? op->channel->rank : parent);
}

struct tt_ranks tt_sources_down(const struct tt_node_op *op)
{
    return parent_or_self(op);
}

struct tt_ranks tt_readers_down(const struct tt_node_op *op)
{
    return list_children(op, tt_reader_list(op));
}

struct tt_ranks tt_sources_up_then_down(const struct tt_node_op *op)
{
    return op->at.phase == 0 ? list_children(op, tt_source_list(op)) : tt_sources_down(op);
}

struct tt_ranks tt_readers_up_then_down(const struct tt_node_op *op)
{
    return op->at.phase == 0 ? parent_or_self(op) : tt_readers_down(op);
}

const char *tt_payload_from_above(const struct tt_node_op *op)
{
    int parent = tt_tree_parent(op);
    return tt_node_payload(op, parent < 0 ? op->channel->rank : parent, parent < 0);
}

const char *tt_tree_result(const struct tt_node_op *op)
{
    return tt_node_payload(op, parent_or_self(op).first, 0);
}
