/* Small allreduce for many ranks, where all reading all would move ranks^2 cache lines.
 *
 * In the first step a rank waits for its children, and shows the reduction of its subtree. In the
 * second it waits for its informant, and passes the result on. The vector must fit in one slot. */
#include "node/allreduce.h"

static const struct tt_family *family_of(const struct tt_node_op *op)
{
    return &op->channel->families[!op->keeps_order];
}

static struct tt_sources children_then_informant(const struct tt_node_op *op)
{
    const struct tt_family *family = family_of(op);
    if (op->step > 0)
        return (struct tt_sources){0, family->informant >= 0, &family->informant};
    int generations = family->generations;
    return (struct tt_sources){0, generations > 0 ? family->ends[generations - 1] : 0,
                               family->children};
}

static void show_subtree(const struct tt_node_op *op, char *payload)
{
    const struct tt_family *family = family_of(op);
    if (family->generations == 0)
        memcpy(payload, op->in, tt_block_bytes(&op->blocks, 0, 1));
    for (int i = 0, first = 0; i < family->generations; first = family->ends[i++]) {
        struct tt_operands subtrees = tt_node_operands(op, 0, 0, i == 0 ? op->in : payload);
        subtrees.count = 1 + family->ends[i] - first;
        subtrees.own = 0;
        subtrees.packed = true;
        subtrees.positions = family->children + first;
        bool is_last = family->informant < 0 && i + 1 == family->generations;
        tt_reduce(op->reduction, payload, &subtrees, op->blocks.total, is_last ? op->divisor : 1);
    }
}

static const char *result(const struct tt_node_op *op)
{
    int informant = family_of(op)->informant;
    return informant < 0 ? tt_node_payload(op, op->channel->rank, 1)
                         : tt_node_payload(op, informant, 0);
}

static void write_step(const struct tt_node_op *op, char *payload)
{
    if (op->blocks.total > 0 && op->step == 0)
        show_subtree(op, payload);
    else if (op->blocks.total > 0 && family_of(op)->informs)
        memcpy(payload, result(op), tt_block_bytes(&op->blocks, 0, 1));
}

static void take_result(const struct tt_node_op *op)
{
    if (op->step > 0 && op->blocks.total > 0)
        memcpy(op->out, result(op), tt_block_bytes(&op->blocks, 0, 1));
}

void tt_node_start_tree(struct tt_node_op *op, size_t bytes)
{
    static const struct tt_node_pattern pattern = {"tree",      write_step, children_then_informant,
                                                   take_result, true,       .waits_first = true};
    tt_node_begin_flow(op, &pattern, bytes, 1);
    op->steps = 2;
}
