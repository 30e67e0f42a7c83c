#include "exec/execution.h"

#include "exec/node_level.h"
#include "exec/pipeline.h"

tutti_status tt_execution_advance_stage(struct tt_execution *execution, bool *is_over)
{
    if (tt_context_is_direct(execution->context, execution->stage)) {
        if (!execution->in_node)
            tt_start_direct_call(execution);
        TT_TRY(tt_advance_in_node(execution));
        execution->context->last_pattern = tt_node_pattern_name(&execution->node);
        *is_over = !execution->in_node;
        return TUTTI_OK;
    }
    if (!execution->pipeline)
        TT_TRY(tt_pipeline_begin(execution));
    TT_TRY(tt_pipeline_advance(execution, is_over));
    if (*is_over)
        tt_pipeline_end(execution);
    return TUTTI_OK;
}

tutti_status tt_execution_advance(struct tt_execution *execution, bool *is_over)
{
    if (!execution->stage)
        execution->stage = tt_padding_first_stage(execution);
    while (execution->stage) {
        TT_TRY(tt_execution_advance_stage(execution, is_over));
        if (!*is_over || execution->stage == &execution->call)
            break;
        TT_TRY(tt_padding_next_stage(execution));
    }
    return TUTTI_OK;
}

void tt_execution_cancel(struct tt_execution *execution)
{
    if (execution->in_node)
        tt_node_withdraw(&execution->node);
    if (execution->pipeline)
        tt_pipeline_end(execution);
}

bool tt_runs_one_schedule(struct tt_execution *execution)
{
    return !tt_context_is_direct(execution->context, &execution->call) &&
           tt_padding_first_stage(execution) == &execution->call;
}

bool tt_execution_run_directly(struct tt_execution *execution)
{
    struct tt_node_op *op = &execution->node;
    execution->stage = &execution->call;
    tt_start_direct_call(execution);
    enum tt_node_state state = tt_node_advance(op);
    while (state == TT_NODE_WAITING && tt_node_await(op))
        state = tt_node_advance(op);
    execution->context->last_pattern = tt_node_pattern_name(op);
    return state == TT_NODE_DONE;
}

void tt_execution_start_waiting(struct tt_execution *execution, int first, int end)
{
    struct tt_context *context = execution->context;
    struct tt_call *call = &execution->call;
    tt_history_find(&context->history, tt_history_calls(&context->history), &call->signature);
    call->problem = (struct tt_problem){.collective = call->signature.collective};
    execution->stage = call;
    execution->node = (struct tt_node_op){&context->channel, &call->signature, .first_owner = first,
                                          .owners = end - first};
    tt_node_start_waiting(&execution->node);
    execution->in_node = true;
}
