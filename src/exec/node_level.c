#include "exec/node_level.h"

static void start_pattern(struct tt_node_op *op, enum tt_collective collective)
{
    switch (tt_shapes[collective].pattern) {
    case TT_BCAST:
        op->first_owner = op->root;
        tt_node_start_allgather(op);
        break;
    case TT_REDUCE:
        tt_node_start_rooted_reduce(op);
        break;
    case TT_SCAN:
    case TT_EXSCAN:
        tt_node_start_scan(op, collective == TT_SCAN);
        break;
    case TT_ALLGATHER:
        tt_node_start_allgather(op);
        break;
    case TT_GATHER:
        (collective == TT_GATHERV ? tt_node_start_gatherv : tt_node_start_gather)(op);
        break;
    case TT_SCATTER:
        (collective == TT_SCATTERV ? tt_node_start_scatterv : tt_node_start_scatter)(op);
        break;
    case TT_ALLTOALL:
        (collective == TT_ALLTOALLV ? tt_node_start_scatterv : tt_node_start_alltoall)(op);
        break;
    case TT_REDUCE_SCATTER_BLOCK:
        tt_node_start_reduce(op);
        break;
    case TT_HALO:
        tt_node_start_halo(op);
        break;
    default:
        tt_node_start_allreduce(op);
    }
}

void tt_start_direct_call(struct tt_execution *execution)
{
    struct tt_context *context = execution->context;
    const struct tt_call *call = execution->stage;
    struct tt_node_op *op = &execution->node;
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
    op->is_whole_call = true;
    op->in_blocks = &call->in_blocks;
    op->graph = &context->node_graph;
    op->owner_list = NULL;
    op->first_owner = 0;
    op->owners = tt_has_blocks(call->problem.collective) ? context->channel.size : 1;
    start_pattern(op, call->problem.collective);
    execution->in_node = true;
}

void tt_start_node_move(struct tt_execution *execution, const struct tt_move *move, char *to,
                        const char *from)
{
    const struct tt_call *call = execution->stage;
    struct tt_node_op *op = &execution->node;
    size_t unit = call->blocks.unit;
    if (move->kind == TT_STEP_NODE_HALO) {
        tt_start_direct_call(execution);
        return;
    }
    *op = (struct tt_node_op){
        .channel = &execution->context->channel,
        .signature = &call->signature,
        .reduction = &call->reduction,
        .divisor = 1,
        .in = from,
        .blocks = {unit, move->bytes / unit, .total = move->total_bytes / unit},
        .first_owner = move->peer,
        .owners = move->width,
        .root = -1,
        .keeps_order = call->problem.order != TT_ANY_ORDER,
        .heap = &execution->context->engine->heap,
    };
    op->out = to;
    if (move->peer == TT_DOMAIN_LEADERS) {
        const struct tt_layout *layout = &execution->context->layout;
        op->owner_list =
            tt_layout_domain_leaders(layout, layout->node_of[execution->context->rank]);
    }
    if (move->kind >= TT_STEP_NODE_GATHER) {
        op->root = move->peer;
        op->first_owner = 0;
    }
    if (move->kind == TT_STEP_NODE_REDUCE)
        tt_node_start_reduce(op);
    else if (move->kind == TT_STEP_NODE_ALLGATHER)
        tt_node_start_allgather(op);
    else if (move->kind == TT_STEP_NODE_SCAN)
        tt_node_start_scan(op, call->problem.collective == TT_SCAN);
    else if (move->kind == TT_STEP_NODE_GATHER)
        tt_node_start_gather(op);
    else
        tt_node_start_scatter(op);
    execution->in_node = true;
}

tutti_status tt_advance_in_node(struct tt_execution *execution)
{
    struct tt_context *context = execution->context;
    struct tt_node_op *op = &execution->node;
    if (!tt_node_can_advance(op))
        return TUTTI_OK;
    uint64_t before = context->channel.step + op->at.part;
    tt_begin_computing(context);
    enum tt_node_state state = tt_node_advance(op);
    tt_end_computing(context);
    context->activity += context->channel.step + op->at.part != before;
    if (state == TT_NODE_FAILED)
        return TUTTI_ERR_RESOURCE;
    if (state == TT_NODE_MISMATCH) {
        execution->cause = (struct tt_cause){tt_context_neighbour(context, op->awaited),
                                             *tt_node_their_signature(op), op->sent, op->expected};
        return TUTTI_ERR_MISMATCH;
    }
    execution->in_node = state == TT_NODE_WAITING;
    return TUTTI_OK;
}
