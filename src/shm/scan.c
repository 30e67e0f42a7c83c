/* Scans. Each rank publishes its vector, and reduces those of the ranks before it. */
#include "shm/tree/tree.h"

static void copy_in_unless_last(const struct tt_node_op *op)
{
    if (op->channel->rank + 1 < op->channel->size)
        tt_node_copy_in_vector(op);
}

static struct tt_ranks those_before(const struct tt_node_op *op)
{
    return (struct tt_ranks){0, op->channel->rank, NULL};
}

static struct tt_ranks those_after(const struct tt_node_op *op)
{
    return (struct tt_ranks){op->channel->rank + 1, op->channel->size, NULL};
}

static void reduce_first(const struct tt_node_op *op, int ranks)
{
    struct tt_piece piece = tt_node_piece(op, 0);
    if (piece.bytes == 0 || ranks == 0)
        return;
    struct tt_operands operands = tt_node_operands(op, ranks, 0, 0, op->in + piece.in_buffer);
    tt_reduce(op->reduction, op->out + piece.in_buffer, &operands, piece.bytes / op->blocks.unit,
              1);
}

static void reduce_with_own(const struct tt_node_op *op)
{
    reduce_first(op, op->channel->rank + 1);
}

static void reduce_without_own(const struct tt_node_op *op)
{
    reduce_first(op, op->channel->rank);
}

void tt_node_start_scan(struct tt_node_op *op, bool includes_own)
{
    static const struct tt_node_pattern patterns[] = {
        {"exscan", copy_in_unless_last, those_before, reduce_without_own, .readers = those_after},
        {"scan", copy_in_unless_last, those_before, reduce_with_own, .readers = those_after},
    };
    if (op->channel->large)
        tt_tree_start_scan(op, includes_own);
    else
        tt_node_begin(op, &patterns[includes_own], TT_ONE_WAY, 1, -1);
}
