#include "progress/request.h"

#include <sched.h>

#include "base/clock.h"
#include "fault/failure.h"
#include "fault/stalls.h"
#include "progress/helper.h"
#include "progress/jobs.h"
#include "progress/wait.h"

static tutti_status end(struct tt_request *request)
{
    struct tt_call_queue *queue = request->queue;
    tutti_status status = TUTTI_OK;
    if (request->is_message)
        status = tt_message_end(&request->message, queue);
    else if (TT_UNLIKELY(request->collective.status != TUTTI_OK))
        status = tt_failure_raise(&queue->context->failure);
    if (TT_UNLIKELY(status != TUTTI_OK))
        tt_linger_if_failed(queue);
    return status;
}

/* Returns false if the program has interrupted the wait. */
static bool await(struct tt_request *request, struct tt_waiter *waiter)
{
    while (!tt_request_is_over(request) && !waiter->is_interrupted) {
        tt_waiter_poll(waiter);
        if (tt_request_look_at(request))
            break;
        tt_waiter_pause(waiter);
    }
    return !waiter->is_interrupted;
}

/* A blocking call that is interrupted fails even if it has just finished. The program then need not
 * look for an interruption after every call that succeeds. */
static tutti_status wait_and_end(struct tt_request *request, struct tt_waiter *waiter)
{
    bool is_interrupted = !await(request, waiter);
    if (TT_UNLIKELY(is_interrupted)) {
        tt_abort_if_interrupted(waiter, request->queue);
        waiter->is_interruptible = false;
        waiter->is_interrupted = false;
        await(request, waiter);
    }
    tt_wait_end(waiter);
    tutti_status status = end(request);
    return TT_UNLIKELY(is_interrupted) ? tt_failure_raise(&request->queue->context->failure)
                                       : status;
}

static tutti_status report_pending(struct tt_request *request, const char *why)
{
    char text[TT_MESSAGE_TEXT];
    if (request->is_message)
        tt_set_error("%s has not finished",
                     tt_message_text(request->queue->context, &request->message, text));
    else
        tt_describe_waiting_call(request->queue->watch, &tt_call_of(request)->signature);
    return TT_FAIL(TUTTI_ERR_PENDING, "%s: %s", why, tutti_last_error());
}

/* Gives a collective its number, and finds out where its buffers are. */
static void prepare(struct tt_call_queue *queue, struct tt_queued_call *call)
{
    struct tt_context *context = queue->context;
    struct tt_execution *execution = &call->execution;
    tt_execution_reset(execution, context);
    call->gpu_call = NULL;
    call->is_blocking = false;
    if (TT_UNLIKELY(!tt_is_surely_for_host(queue->gpu, &execution->call))) {
        tutti_status status = tt_gpu_call_begin(queue->gpu, execution, &call->gpu_call);
        if (status != TUTTI_OK) {
            tt_engine_lock(context->engine);
            tt_comm_fail(queue->watch, status);
            tt_engine_unlock(context->engine);
        }
    }
    tt_history_add(&context->history, &execution->call.signature);
}

void tt_request_start(struct tt_request *request)
{
    struct tt_call_queue *queue = request->queue;
    if (request->is_message)
        tt_message_prepare(&request->message, queue);
    else
        prepare(queue, &request->collective);
    tt_engine_lock(queue->context->engine);
    if (request->is_message)
        tt_message_start(&request->message, queue);
    else
        tt_enqueue(queue, &request->collective);
    tt_helper_note_visit(queue->progress);
    if (!tt_request_is_over(request) && !request->is_message)
        tt_helper_offer(queue->progress, tt_call_of(request));
    if (!tt_request_is_over(request))
        tt_helper_wake(queue->progress);
    tt_engine_unlock(queue->context->engine);
}

tutti_status tt_request_wait(struct tt_request *request)
{
    struct tt_call_queue *queue = request->queue;
    tt_engine_lock(queue->context->engine);
    struct tt_waiter waiter = tt_wait_begin(queue->progress, queue);
    tutti_status status = wait_and_end(request, &waiter);
    tt_engine_unlock(queue->context->engine);
    return status;
}

tutti_status tt_request_wait_interruptibly(struct tt_request *request)
{
    struct tt_call_queue *queue = request->queue;
    tt_engine_lock(queue->context->engine);
    struct tt_waiter waiter = tt_wait_begin(queue->progress, queue);
    bool is_over = await(request, &waiter);
    tt_wait_end(&waiter);
    tutti_status status = is_over ? end(request) : report_pending(request, TT_INTERRUPTED);
    tt_engine_unlock(queue->context->engine);
    return status;
}

bool tt_request_has_finished(struct tt_request *request)
{
    tt_engine_lock(request->queue->context->engine);
    bool has_finished = tt_request_look_at(request);
    tt_engine_unlock(request->queue->context->engine);
    return has_finished;
}

tutti_status tt_request_wait_until(struct tt_request *request, bool (*holds)(void *argument),
                                   void *argument, double seconds)
{
    struct tt_call_queue *queue = request->queue;
    struct tt_engine *engine = queue->context->engine;
    int64_t start = tt_now();
    tutti_status status = TUTTI_OK;
    tt_engine_lock(engine);
    struct tt_waiter waiter = tt_wait_begin(queue->progress, queue);
    while (status == TUTTI_OK) {
        tt_waiter_poll(&waiter);
        tt_engine_unlock(engine);
        bool is_over = holds(argument);
        tt_engine_lock(engine);
        if (is_over)
            break;
        /* The watchdog needs its turn even if every wait is over at once. */
        if ((double)(tt_now() - start) / TT_SECOND >= seconds) {
            tt_progress_watch(queue->progress);
            status = report_pending(request, "the wait has timed out");
            break;
        }
        tt_waiter_pause(&waiter);
        if (waiter.is_interrupted)
            status = report_pending(request, TT_INTERRUPTED);
    }
    tt_wait_end(&waiter);
    tt_engine_unlock(engine);
    return status;
}

void tt_request_detach(struct tt_request *request)
{
    struct tt_progress *progress = request->queue->progress;
    tt_engine_lock(progress->engine);
    tt_list_append(&progress->detached, &request->link);
    pthread_cond_signal(&progress->helper.is_needed);
    tt_watchdog_rouse(progress->watchdog);
    tt_engine_unlock(progress->engine);
}

void tt_requests_end_detached(struct tt_progress *progress)
{
    while (!tt_list_is_empty(&progress->detached)) {
        struct tt_request *request =
            TT_CONTAINER(tt_list_pop(&progress->detached), struct tt_request, link);
        if (request->is_message && tt_transfer_is_unmatched(&request->message.transfer))
            request->message.given_up = TUTTI_ERR_CANCELLED;
        request->end(request);
    }
}

tutti_status tt_request_test(struct tt_request *request, bool *has_ended)
{
    struct tt_progress *progress = request->queue->progress;
    tt_engine_lock(progress->engine);
    tt_helper_note_visit(progress);
    bool moved =
        tt_request_is_over(request) || tt_progress_poll(progress, request->queue).has_moved;
    if (!tt_request_is_over(request))
        tt_progress_watch(progress);
    *has_ended = tt_request_look_at(request);
    tutti_status status = *has_ended ? end(request) : TUTTI_OK;
    tt_engine_unlock(progress->engine);
    moved = moved || tt_other_jobs_poll(progress);
    if (!moved && progress->idle)
        progress->idle(progress->idle_context);
    if (!moved && progress->engine->node.is_oversubscribed)
        sched_yield();
    return status;
}

bool tt_requests_advance(struct tt_progress *progress)
{
    tt_engine_lock(progress->engine);
    tt_helper_note_visit(progress);
    bool moved = tt_list_is_empty(&progress->active) || tt_progress_poll(progress, NULL).has_moved;
    bool has_more = !tt_list_is_empty(&progress->active);
    if (has_more)
        tt_progress_watch(progress);
    tt_engine_unlock(progress->engine);
    if (!moved && progress->engine->node.is_oversubscribed)
        sched_yield();
    return has_more;
}

void tt_request_abandon(struct tt_request *request)
{
    struct tt_call_queue *queue = request->queue;
    tt_engine_lock(queue->context->engine);
    if (!request->is_message && !request->collective.is_done) {
        tt_comm_fail(queue->watch, TT_FAIL(TUTTI_ERR_PEER, "a request was abandoned"));
        tt_progress_poll(queue->progress, queue);
    }
    end(request);
    tt_engine_unlock(queue->context->engine);
}

tutti_status tt_request_resume(struct tt_request *request)
{
    struct tt_call_queue *queue = request->queue;
    tt_engine_lock(queue->context->engine);
    struct tt_waiter waiter = tt_wait_begin(queue->progress, queue);
    request->collective.is_blocking = true;
    request->collective.caller = pthread_self();
    tt_enqueue(queue, &request->collective);
    tutti_status status = wait_and_end(request, &waiter);
    tt_engine_unlock(queue->context->engine);
    return status;
}

tutti_status tt_request_run(struct tt_request *request)
{
    struct tt_context *context = request->queue->context;
    struct tt_execution *execution = &request->collective.execution;
    prepare(request->queue, &request->collective);
    /* Most calls within a node end here, having taken no lock. */
    if (!request->collective.gpu_call && tt_context_is_direct(context, &execution->call) &&
        !atomic_load_explicit(&context->is_busy, memory_order_acquire) &&
        tt_execution_run_directly(execution)) {
        atomic_store_explicit(&context->finished, execution->call.signature.call,
                              memory_order_release);
        return TUTTI_OK;
    }
    return tt_request_resume(request);
}

tutti_status tt_await_small_step(struct tt_call_queue *queue, int first, int end)
{
    struct tt_request request = {.queue = queue};
    struct tt_execution *execution = &request.collective.execution;
    tt_execution_reset(execution, queue->context);
    tt_execution_start_waiting(execution, first, end);
    return tt_request_resume(&request);
}
