#include "node/allreduce.h"

void tt_node_start_allreduce(struct tt_node_op *op)
{
    size_t bytes = op->blocks.total * op->blocks.unit;
    bool few = op->channel->size <= TT_NODE_FAN_IN;
    op->root = -1;
    if (few && bytes <= tt_most_to_exchange(op->channel->size))
        tt_node_start_exchange(op, bytes);
    else if (!few && bytes <= TT_WORTH_A_STEP)
        tt_node_start_tree(op, bytes);
    else
        tt_node_start_sliced(op, bytes);
    tt_node_offer_buffers(op, &tt_allreduce_in_heap);
}

void tt_node_start_rooted_reduce(struct tt_node_op *op)
{
    size_t bytes = op->blocks.total * op->blocks.unit;
    op->first_owner = op->root;
    op->owners = 1;
    if (bytes > tt_most_for_root_alone(op->channel->size))
        tt_node_start_sliced(op, bytes);
    else
        tt_node_start_reduce(op);
}
