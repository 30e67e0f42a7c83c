/* The queues, and progress. */
#include "engine/engine.h"

#include <stdlib.h>

#include "engine/agreement.h"
#include "engine/blame.h"
#include "engine/device.h"
#include "engine/notices.h"
#include "engine/run.h"
#include "engine/suspects.h"
#include "engine/window.h"

void tt_engine_init(struct tt_engine *engine)
{
    pthread_mutex_init(&engine->lock, NULL);
    pthread_condattr_t monotonic;
    pthread_condattr_init(&monotonic);
    pthread_condattr_setclock(&monotonic, CLOCK_MONOTONIC);
    pthread_cond_init(&engine->helper_is_needed, &monotonic);
    pthread_condattr_destroy(&monotonic);
    tt_list_init(&engine->contexts);
    tt_list_init(&engine->active);
    tt_list_init(&engine->spare_runs);
    tt_list_init(&engine->spare_device_calls);
    tt_list_init(&engine->gpus);
    tt_list_init(&engine->windows);
    tt_list_init(&engine->suspects);
    tt_list_init(&engine->agreements);
    engine->lifeline.fd = -1;
}

void tt_engine_destroy(struct tt_engine *engine)
{
    tt_run_free_spares(engine);
    tt_net_destroy(engine->net);
    tt_device_free_spares(engine);
    tt_gpus_close(&engine->gpus);
    tt_windows_free(engine);
    tt_suspects_free(engine);
    tt_agreements_free(engine);
    tt_lifeline_close(&engine->lifeline);
    free(engine->census);
    free(engine->has_left);
    pthread_cond_destroy(&engine->helper_is_needed);
    pthread_mutex_destroy(&engine->lock);
}

static void finish(struct tt_request *request, tutti_status status)
{
    struct tt_context *context = request->context;
    request->status = status;
    if (status != TUTTI_OK && request->in_node)
        tt_node_withdraw(&request->node);
    if (request->run)
        tt_run_end(request);
    if (TT_UNLIKELY(request->device))
        tt_device_end(request);
    tt_list_remove(&request->link);
    context->moves++;
    if (status == TUTTI_OK)
        atomic_store_explicit(&context->finished, request->call.signature.call,
                              memory_order_release);
    if (tt_list_is_empty(&context->queue)) {
        tt_list_remove(&context->active_link);
        atomic_store_explicit(&context->is_busy, status != TUTTI_OK, memory_order_release);
    }
    request->is_done = true;
}

void tt_context_fail(struct tt_context *context, tutti_status status)
{
    if (context->failure.status == TUTTI_OK) {
        tt_failure_keep(&context->failure, status);
        context->failed_call = atomic_load_explicit(&context->finished, memory_order_acquire) + 1;
        tt_spread_failure(context);
    }
    atomic_store_explicit(&context->is_busy, true, memory_order_release);
    TT_FOR_EACH (at, &context->queue)
        finish(TT_CONTAINER(at, struct tt_request, link), context->failure.status);
}

void tt_context_lose(struct tt_context *context, int peer, tutti_status status)
{
    if (context->failure.status == TUTTI_OK && tt_net_has_died(context->engine->net, peer))
        context->dead_rank = peer;
    tt_context_fail(context, status);
}

struct tt_context *tt_context_find(struct tt_engine *engine, uint64_t id)
{
    TT_FOR_EACH (at, &engine->contexts) {
        struct tt_context *context = TT_CONTAINER(at, struct tt_context, link);
        if (context->id == id)
            return context;
    }
    return NULL;
}

void tt_engine_abort(struct tt_context *context, const char *reason)
{
    struct tt_failure earlier;
    char comm[TT_COMM_TEXT];
    char me[TT_RANK_TEXT];
    tt_failure_keep(&earlier, TUTTI_OK);
    tt_engine_lock(context->engine);
    tt_context_fail(context, TT_FAIL(TUTTI_ERR_ABORTED, "%s aborted %s: %s",
                                     tt_rank_text(context, context->engine->rank, me),
                                     tt_comm_text(context, comm), reason));
    tt_engine_unlock(context->engine);
    tt_failure_raise(&earlier);
}

tutti_status tt_advance_stage(struct tt_request *request, bool *is_over)
{
    if (!tt_context_is_direct(request->context, request->stage)) {
        if (!request->run)
            TT_TRY(tt_run_begin(request));
        return tt_run_advance(request, is_over);
    }
    if (!request->in_node)
        tt_direct_start(request);
    TT_TRY(tt_advance_node_op(request));
    request->context->last_pattern = request->node.pattern->name;
    *is_over = !request->in_node;
    return TUTTI_OK;
}

bool tt_runs_one_schedule(struct tt_request *request)
{
    return !tt_context_is_direct(request->context, &request->call) &&
           tt_padding_first_stage(request) == &request->call;
}

tutti_status tt_advance_call(struct tt_request *request, bool *is_over)
{
    if (!request->stage)
        request->stage = tt_padding_first_stage(request);
    while (request->stage) {
        TT_TRY(tt_advance_stage(request, is_over));
        if (!*is_over || request->stage == &request->call)
            break;
        if (request->run)
            tt_run_end(request);
        TT_TRY(tt_padding_next_stage(request));
    }
    return TUTTI_OK;
}

static void advance_queue(struct tt_context *context)
{
    for (struct tt_request *request = NULL; (request = tt_context_current(context));) {
        bool is_over = false;
        if (context->inquiry.deadline || !tt_may_advance(request))
            return;
        tutti_status status = TT_UNLIKELY(request->device) ? tt_device_advance(request, &is_over)
                                                           : tt_advance_call(request, &is_over);
        if (context->inquiry.deadline)
            return;
        if (status != TUTTI_OK)
            tt_context_lose(context,
                            status == TUTTI_ERR_LOST ? request->lost_peer : context->engine->rank,
                            status);
        else if (is_over)
            finish(request, TUTTI_OK);
        else
            return;
    }
}

void tt_engine_enqueue(struct tt_request *request)
{
    struct tt_context *context = request->context;
    request->status = context->failure.status;
    request->is_done = request->status != TUTTI_OK;
    if (request->is_done && request->in_node)
        tt_node_withdraw(&request->node);
    if (request->is_done && request->run)
        tt_run_end(request);
    if (request->is_done && request->device)
        tt_device_end(request);
    if (request->is_done)
        return;
    tt_list_append(&context->queue, &request->link);
    if (tt_is_listed(&context->active_link))
        return;
    atomic_store_explicit(&context->is_busy, true, memory_order_relaxed);
    tt_list_append(&context->engine->active, &context->active_link);
    advance_queue(context);
}

bool tt_engine_progress(struct tt_engine *engine)
{
    bool moved = tt_net_progress(engine->net);
    TT_FOR_EACH (at, &engine->active) {
        struct tt_context *context = TT_CONTAINER(at, struct tt_context, active_link);
        uint64_t before = context->moves;
        advance_queue(context);
        moved |= context->moves != before;
    }
    if (engine->open_windows > 0)
        moved |= tt_errands_serve(engine);
    /* Last, so that a notice is judged only after all that came before it has been used. */
    tt_notices_read(engine, true);
    return moved;
}

bool tt_engine_answer(struct tt_engine *engine)
{
    bool moved = tt_net_progress(engine->net);
    moved |= tt_errands_serve(engine);
    return tt_notices_read(engine, false) || moved;
}

tutti_status tt_engine_refuse(struct tt_context *context, tutti_status status)
{
    struct tt_refusals *refusals = &context->refusals;
    tt_engine_lock(context->engine);
    uint32_t call = ++context->history.calls;
    if (!refusals->reason || refusals->last + 1 != call) {
        free(refusals->reason);
        refusals->reason = strdup(tutti_last_error());
        refusals->first = call;
    }
    refusals->last = call;
    if (!tt_context_current(context))
        atomic_store_explicit(&context->finished, call, memory_order_release);
    tt_engine_unlock(context->engine);
    return status;
}

void tt_engine_leave(struct tt_engine *engine)
{
    tt_engine_lock(engine);
    engine->is_leaving = true;
    struct tt_transport *remote = tt_net_remote(engine->net);
    if (remote && remote->ops->leave)
        remote->ops->leave(remote);
    tt_engine_unlock(engine);
}
