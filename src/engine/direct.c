/* A call whose ranks all share a node is a single node operation. */
#include "engine/engine.h"

void tt_direct_start(struct tt_request *request)
{
    struct tt_context *context = request->context;
    const struct tt_call *call = &request->call;
    struct tt_node_op *op = &request->node;
    op->channel = &context->channel;
    op->signature = &call->signature;
    op->reduction = &call->reduction;
    op->divisor = context->channel.size;
    op->in = call->in;
    op->out = call->out;
    op->blocks = tt_one_block(call->count, call->unit);
    op->first_owner = call->signature.root;
    op->owners = 1;
    if (call->signature.collective == TT_BCAST)
        tt_node_start_share(op);
    else
        tt_node_start_allreduce(op);
    request->in_node = true;
    context->last_pattern = op->pattern->name;
}
