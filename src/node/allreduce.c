#include "node/allreduce.h"

/* Reading this much more from other cores takes about as long as one more step. */
#define WORTH_A_STEP (4 * TT_KIB)

void tt_node_start_allreduce(struct tt_node_op *op)
{
    size_t bytes = op->blocks.total * op->blocks.unit;
    size_t ranks = (size_t)op->channel->size;
    bool few = ranks <= TT_NODE_FAN_IN;
    op->root = -1;
    /* A rank reads ranks - 1 vectors in the exchange, and fewer than two in slices. */
    if (ranks == 2 || (few && bytes <= WORTH_A_STEP && (ranks - 2) * bytes <= WORTH_A_STEP))
        tt_node_start_exchange(op, bytes);
    else if (!few && bytes <= WORTH_A_STEP)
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
    /* The root reads ranks - 1 vectors by itself, and about three with the others' help. */
    if (op->channel->size > 4 && bytes > WORTH_A_STEP)
        tt_node_start_sliced(op, bytes);
    else
        tt_node_start_reduce(op);
}
