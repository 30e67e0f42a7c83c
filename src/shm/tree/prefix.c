/* Scans on the tree of consecutive ranks, with a phase for each level.
 *
 * In each phase, the last member of every subgroup publishes that subgroup's total. A rank puts the
 * totals of the earlier subgroups in front of its prefix. So no rank waits for a later one, and the
 * bits are those of the pairwise order. */
#include "shm/tree/tree.h"

static const struct tt_tree_level *level_of(const struct tt_node_op *op, int height)
{
    return &tt_tree_of(op)->level[height];
}

static int last_member(const struct tt_tree_level *level, int subgroup)
{
    return level->starts[subgroup + 1] - 1;
}

static struct tt_ranks earlier_subgroups(const struct tt_node_op *op)
{
    const struct tt_tree_level *level = level_of(op, op->at.phase);
    int *list = tt_source_list(op);
    for (int i = 0; i < level->own; i++)
        list[i] = last_member(level, i);
    return (struct tt_ranks){0, level->own, list};
}

/* A rank counts among its own readers, since it may need the total for the next level's. */
static struct tt_ranks rest_of_group(const struct tt_node_op *op)
{
    const struct tt_tree_level *level = level_of(op, op->at.phase);
    int rank = op->channel->rank;
    if (rank != last_member(level, level->own) || rank + 1 == op->channel->size)
        return TT_NOBODY;
    return (struct tt_ranks){rank, level->starts[level->count], NULL};
}

static void list_totals(const struct tt_node_op *op, int count, unsigned steps_ago)
{
    const struct tt_tree_level *level = level_of(op, op->at.phase - (int)steps_ago);
    for (int i = 0; i < count; i++)
        tt_node_set_operand(op, i, tt_node_payload(op, last_member(level, i), steps_ago));
}

static void reduce_listed(const struct tt_node_op *op, char *to, int count)
{
    struct tt_operands operands = tt_node_listed_operands(op, count, count - 1);
    tt_reduce(op->reduction, to, &operands, tt_node_piece(op, 0).bytes / op->blocks.unit, 1);
}

static void publish_total(const struct tt_node_op *op)
{
    if (op->blocks.total == 0 || !tt_node_has_readers(op))
        return;
    if (op->at.phase == 0) {
        tt_node_copy_in_vector(op);
        return;
    }
    int count = level_of(op, op->at.phase - 1)->count;
    list_totals(op, count, 1);
    reduce_listed(op, tt_node_payload(op, op->channel->rank, 0), count);
}

static void extend_prefix(const struct tt_node_op *op, bool includes_own)
{
    const struct tt_tree_level *level = level_of(op, op->at.phase);
    bool starts_with_input = includes_own && op->at.phase == 0;
    if (op->blocks.total == 0 || (level->own == 0 && !starts_with_input))
        return;
    size_t offset = tt_node_piece(op, 0).in_buffer;
    bool has_prefix = includes_own || op->channel->rank > level->starts[level->own];
    list_totals(op, level->own, 0);
    if (has_prefix)
        tt_node_set_operand(op, level->own, (starts_with_input ? op->in : op->out) + offset);
    reduce_listed(op, op->out + offset, level->own + has_prefix);
}

static void extend_with_own(const struct tt_node_op *op)
{
    extend_prefix(op, true);
}

static void extend_without_own(const struct tt_node_op *op)
{
    extend_prefix(op, false);
}

void tt_tree_start_scan(struct tt_node_op *op, bool includes_own)
{
    static const struct tt_node_pattern patterns[] = {
        {"tree", publish_total, earlier_subgroups, extend_without_own, .readers = rest_of_group},
        {"tree", publish_total, earlier_subgroups, extend_with_own, .readers = rest_of_group},
    };
    op->keeps_order = true;
    tt_node_begin(op, &patterns[includes_own], TT_ONE_WAY, 1, -1);
    op->phases = tt_tree_of(op)->levels;
}
