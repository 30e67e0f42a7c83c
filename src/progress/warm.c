#include "progress/warm.h"

#include <stdlib.h>

#include "base/clock.h"

/* A warm call polls the network alone, and keeps the lock. So it does that only for about as long
 * as a few crossings take. */
#define LONGEST_SPIN (20 * TT_MICROSECOND)
#define MOST_MEMORY (64 * TT_KIB)

enum {
    POLLS_BEFORE_CLOCK = 16
};

static bool qualifies(const struct tt_pipeline *pipeline)
{
    return pipeline->chunks == 1 && pipeline->cached->compiled->shape.unit != 0 &&
           pipeline->tables.iov_len + pipeline->scratch.iov_len <= MOST_MEMORY;
}

static bool equip(struct tt_warm_call *warm)
{
    struct tt_execution *execution = &warm->request.collective.execution;
    struct tt_context *context = execution->context;
    /* A barrier by counters is counted as its pipeline begins. */
    if (context->is_busy || context->counters.sets || !tt_runs_one_schedule(execution))
        return false;
    execution->stage = &execution->call;
    bool has_begun = tt_pipeline_begin_kept(execution) == TUTTI_OK;
    warm->pipeline = execution->pipeline;
    if (!has_begun || !qualifies(warm->pipeline))
        return false;
    warm->cache_drops = context->cache.drops;
    warm->compiled = warm->pipeline->cached->compiled;
    warm->shape = warm->compiled->shape;
    return true;
}

struct tt_warm_call *tt_warm_call_make(const struct tt_request *model)
{
    struct tt_context *context = model->queue->context;
    struct tt_warm_call *warm = calloc(1, sizeof *warm);
    if (!warm)
        return NULL;
    warm->request.queue = model->queue;
    warm->request.collective.execution.call = model->collective.execution.call;
    tt_execution_reset(&warm->request.collective.execution, context);
    tt_engine_lock(context->engine);
    bool is_equipped = equip(warm);
    tt_engine_unlock(context->engine);
    if (is_equipped)
        return warm;
    tt_warm_call_free(warm);
    return NULL;
}

void tt_warm_call_free(struct tt_warm_call *warm)
{
    if (warm && warm->pipeline)
        tt_pipeline_free(warm->pipeline);
    free(warm);
}

/* Other calls and the watchdog's messages get their turns only on the general path. */
static bool may_run(const struct tt_warm_call *warm, const struct tt_context *context)
{
    const struct tt_progress *progress = warm->request.queue->progress;
    return !atomic_load_explicit(&context->is_busy, memory_order_relaxed) &&
           tt_list_is_empty(&progress->active) && tt_warm_call_is_current(warm) &&
           !tt_net_has_unhandled(context->engine->net);
}

/* Returns whether the call has ended well. A failure shows again once the call is in the queue. */
static bool spin(struct tt_execution *execution, struct tt_fragment *fragment)
{
    const struct tt_engine *engine = execution->context->engine;
    int64_t deadline = 0;
    for (unsigned polls = 1; tt_fragment_advance(execution, fragment) == TUTTI_OK; polls++) {
        if (fragment->move == fragment->end)
            return true;
        if (tt_net_progress(engine->net) && polls < POLLS_BEFORE_CLOCK)
            continue;
        if (engine->node.is_oversubscribed || (deadline != 0 && tt_now() > deadline))
            break;
        if (deadline == 0 && polls >= POLLS_BEFORE_CLOCK)
            deadline = tt_now() + LONGEST_SPIN;
        tt_relax();
    }
    return false;
}

bool tt_warm_call_run(struct tt_warm_call *warm, tutti_status *status)
{
    struct tt_execution *execution = &warm->request.collective.execution;
    struct tt_context *context = execution->context;
    struct tt_pipeline *pipeline = warm->pipeline;
    tt_engine_lock(context->engine);
    if (TT_UNLIKELY(!may_run(warm, context))) {
        tt_engine_unlock(context->engine);
        return false;
    }
    tt_history_add(&context->history, &execution->call.signature);
    execution->pipeline = pipeline;
    tt_pipeline_rewind(pipeline, warm->compiled, &execution->call.signature);
    context->last_pattern = NULL;
    context->last_plan = *pipeline->cached->plan;
    if (TT_UNLIKELY(!spin(execution, pipeline->fragments))) {
        tt_engine_unlock(context->engine);
        *status = tt_request_resume(&warm->request);
        return true;
    }
    atomic_store_explicit(&context->finished, execution->call.signature.call, memory_order_release);
    tt_engine_unlock(context->engine);
    return true;
}
