#include "progress/progress.h"

#include "base/clock.h"
#include "fault/blame.h"
#include "fault/control.h"
#include "fault/stalls.h"
#include "progress/helper.h"

static struct tt_queued_call *head_of(const struct tt_call_queue *queue)
{
    if (tt_list_is_empty(&queue->calls))
        return NULL;
    return TT_CONTAINER(queue->calls.next, struct tt_queued_call, link);
}

/* Ends the call at the head of the queue: well, unless the communicator has failed. */
static void finish(struct tt_call_queue *queue, struct tt_queued_call *call)
{
    struct tt_context *context = queue->context;
    bool has_failed = tt_has_failed(context);
    if (has_failed)
        tt_execution_cancel(&call->execution);
    else
        atomic_store_explicit(&context->finished, call->execution.call.signature.call,
                              memory_order_release);
    if (TT_UNLIKELY(call->gpu_call))
        tt_gpu_call_end(call->gpu_call, has_failed);
    tt_list_remove(&call->link);
    struct tt_queued_call *next = head_of(queue);
    context->current = next ? &next->execution : NULL;
    context->activity++;
    if (!next) {
        tt_list_remove(&queue->active_link);
        atomic_store_explicit(&context->is_busy, has_failed, memory_order_release);
    }
    call->status = context->failure.status;
    call->is_done = true;
}

/* Returns whether the call can be finished. */
static bool advance_call(struct tt_call_queue *queue, struct tt_queued_call *call)
{
    if (tt_has_failed(queue->context) || queue->watch->inquiry.deadline)
        return tt_has_failed(queue->context);
    bool is_over = false;
    tutti_status status = TT_UNLIKELY(call->gpu_call)
                              ? tt_gpu_call_advance(call->gpu_call, &is_over)
                              : tt_execution_advance(&call->execution, &is_over);
    if (TT_UNLIKELY(status != TUTTI_OK))
        tt_blame(queue->watch, status);
    return tt_has_failed(queue->context) || (status == TUTTI_OK && is_over);
}

/* Returns whether anything moved. A waiter may come while a call computes, so that is checked again
 * for each call. */
static bool advance_queue(struct tt_call_queue *queue, bool is_own)
{
    const struct tt_context *context = queue->context;
    uint64_t before = context->activity;
    while (context->current && !context->is_computing && (is_own || queue->waiters == 0)) {
        struct tt_queued_call *call = head_of(queue);
        if ((call->is_blocking && !pthread_equal(call->caller, pthread_self())) ||
            !advance_call(queue, call))
            break;
        finish(queue, call);
    }
    return context->activity != before;
}

void tt_enqueue(struct tt_call_queue *queue, struct tt_queued_call *call)
{
    struct tt_context *context = queue->context;
    call->is_done = false;
    tt_list_append(&queue->calls, &call->link);
    if (context->current)
        return;
    context->current = &call->execution;
    atomic_store_explicit(&context->is_busy, true, memory_order_relaxed);
    tt_list_append(&queue->progress->active, &queue->active_link);
    advance_queue(queue, true);
}

/* Other threads may change the list while a call computes. So no place in it is kept: each queue is
 * taken from the front, and goes to the back. */
static bool advance_queues(struct tt_progress *progress, const struct tt_call_queue *own)
{
    struct tt_link *active = &progress->active;
    size_t count = 0;
    TT_FOR_EACH (at, active)
        count++;
    bool moved = false;
    for (; count > 0 && !tt_list_is_empty(active); count--) {
        struct tt_link *first = tt_list_pop(active);
        struct tt_call_queue *queue = TT_CONTAINER(first, struct tt_call_queue, active_link);
        tt_list_append(active, first);
        if (queue != own)
            moved |= advance_queue(queue, false);
    }
    return moved;
}

static bool handle_active_messages(const struct tt_progress *progress)
{
    return progress->on_active_message &&
           tt_net_handle_active(progress->engine->net, progress->on_active_message,
                                progress->handler_context);
}

struct tt_round tt_progress_poll(struct tt_progress *progress, struct tt_call_queue *own)
{
    bool moved = tt_net_progress(progress->engine->net);
    if (own)
        moved |= advance_queue(own, true);
    moved |= advance_queues(progress, own);
    moved |= handle_active_messages(progress);
    struct tt_round round = {moved, tt_control_dispatch(progress->watchdog)};
    if (TT_UNLIKELY(!tt_list_is_empty(&progress->detached)) && moved)
        tt_helper_wake_for_detached(progress);
    return round;
}

bool tt_progress_answer(struct tt_progress *progress)
{
    bool moved = tt_net_progress(progress->engine->net);
    moved |= handle_active_messages(progress);
    return tt_control_dispatch(progress->watchdog) || moved;
}

int64_t tt_progress_watch(struct tt_progress *progress)
{
    int64_t now = tt_now();
    progress->waiter_seen_at = now;
    if (tt_watchdog_tick(progress->watchdog, now))
        TT_FOR_EACH (at, &progress->active)
            tt_watch_call(TT_CONTAINER(at, struct tt_call_queue, active_link)->watch);
    return now;
}
