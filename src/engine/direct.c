/* A call whose ranks all share a node is a single node operation. */
#include "engine/engine.h"

static void start_pattern(struct tt_node_op *op, enum tt_collective collective)
{
    switch (tt_shapes[collective].pattern) {
    case TT_BCAST:
        op->first_owner = op->root;
        tt_node_start_share(op);
        break;
    case TT_REDUCE:
        tt_node_start_rooted_reduce(op);
        break;
    case TT_SCAN:
    case TT_EXSCAN:
        tt_node_start_scan(op, collective == TT_SCAN);
        break;
    case TT_ALLGATHER:
        tt_node_start_share(op);
        break;
    case TT_GATHER:
        tt_node_start_gather(op);
        break;
    case TT_SCATTER:
        tt_node_start_scatter(op);
        break;
    case TT_ALLTOALL:
        tt_node_start_alltoall(op);
        break;
    case TT_REDUCE_SCATTER_BLOCK:
        tt_node_start_reduce(op);
        break;
    default:
        tt_node_start_allreduce(op);
    }
}

void tt_direct_start(struct tt_request *request)
{
    struct tt_context *context = request->context;
    const struct tt_call *call = request->stage;
    struct tt_node_op *op = &request->node;
    op->channel = &context->channel;
    op->signature = &call->signature;
    op->reduction = &call->reduction;
    op->divisor = context->channel.size;
    op->in = call->in;
    op->out = call->out;
    op->blocks = call->blocks;
    op->root = call->signature.root;
    op->keeps_order = call->problem.order != TT_ANY_ORDER;
    op->heap = &context->engine->heap;
    op->first_owner = 0;
    op->owners = tt_has_blocks(call->problem.collective) ? context->channel.size : 1;
    start_pattern(op, call->problem.collective);
    request->in_node = true;
}
