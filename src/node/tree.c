/* Small allreduce for many ranks, where all reading all would move ranks^2 cache lines.
 *
 * In step s the ranks that are multiples of FAN_IN^s show the reduction of their subtree. The last
 * step's is the result, which all read from rank 0. The vector must fit in one slot. */
#include "node/allreduce.h"

/* How far apart the ranks are that write in `step`. */
static int spacing(size_t step)
{
    int ranks = 1;
    while (step-- > 0)
        ranks *= TT_NODE_FAN_IN;
    return ranks;
}

static bool is_last(const struct tt_node_op *op)
{
    return op->step + 1 == op->steps;
}

/* The ranks whose payloads of `step` this rank reduces, itself first. */
static struct tt_sources children(const struct tt_node_op *op, size_t step)
{
    int rank = op->channel->rank;
    if (rank % spacing(step + 1) != 0)
        return TT_NOBODY;
    int end = tt_min_int(rank + spacing(step + 1), op->channel->size);
    return (struct tt_sources){rank, end, spacing(step)};
}

static void show_subtree(const struct tt_node_op *op, char *payload)
{
    if (op->blocks.total == 0)
        return;
    if (op->step == 0) {
        memcpy(payload, op->in, tt_block_bytes(&op->blocks, 0, 1));
        return;
    }
    struct tt_sources below = children(op, op->step - 1);
    if (below.first == below.end)
        return;
    struct tt_operands subtrees = {
        .count = (below.end - below.first + below.stride - 1) / below.stride,
        .own = -1,
        .first = tt_node_payload(op, below.first, 1),
        .stride = (size_t)below.stride * tt_node_rank_stride(op),
    };
    tt_reduce(op->reduction, payload, &subtrees, op->blocks.total, is_last(op) ? op->divisor : 1);
}

static struct tt_sources children_then_top(const struct tt_node_op *op)
{
    return is_last(op) ? (struct tt_sources){0, 1, 1} : children(op, op->step);
}

static void take_result(const struct tt_node_op *op)
{
    if (is_last(op) && op->blocks.total > 0)
        memcpy(op->out, tt_node_payload(op, 0, 0), tt_block_bytes(&op->blocks, 0, 1));
}

void tt_node_start_tree(struct tt_node_op *op, size_t bytes)
{
    static const struct tt_node_pattern pattern = {"tree", show_subtree, children_then_top,
                                                   take_result, true};
    tt_node_begin(op, &pattern, bytes, 1, TT_BULK_PAYLOAD);
    while (spacing(op->steps - 1) < op->channel->size)
        op->steps++;
}
