#include "progress/message.h"

#include <stdio.h>

#include "fault/failure.h"
#include "fault/stalls.h"
#include "gpu/cuda/events.h"
#include "progress/wait.h"

/* The message waits here and not in the background, so that messages keep their order. */
static tutti_status follow_streams(struct tt_link *events, struct tt_call_queue *queue)
{
    struct tt_waiter waiter = {.progress = queue->progress, .is_interruptible = true};
    struct tt_stall stall = {0};
    TT_TRY(tt_events_poll(events, NULL));
    while (!tt_list_is_empty(events) && !tt_has_failed(queue->context)) {
        tt_wait_a_little(&waiter);
        TT_TRY(tt_abort_if_interrupted(&waiter, queue));
        TT_TRY(tt_watch_alone(queue->watch, &stall, 1, "a message", TT_EARLIER_WORK));
        TT_TRY(tt_events_poll(events, NULL));
    }
    return TUTTI_OK;
}

void tt_message_prepare(struct tt_message *message, struct tt_call_queue *queue)
{
    struct tt_engine *engine = queue->context->engine;
    bool has_data =
        message->bytes > 0 && message->peer != TUTTI_NOBODY && !tt_is_view(message->data);
    struct tt_allocation allocation = tt_gpu_allocation_at(has_data ? message->data : NULL);
    bool is_on_gpu = allocation.is_on_gpu;
    message->gpu = NULL;
    message->is_for_nic = false;
    if (!is_on_gpu && !queue->gpu->has_events)
        return;
    struct tt_link events;
    tt_engine_lock(engine);
    queue->gpu->has_events = false;
    tt_events_move(&events, &queue->gpu->events);
    tutti_status status =
        is_on_gpu ? tt_gpu_for(&queue->gpu->gpus->all, &allocation, &message->gpu) : TUTTI_OK;
    message->is_for_nic = message->gpu && !allocation.is_managed &&
                          tt_nic_may_reach(engine, message->gpu, message->bytes);
    if (message->gpu && tt_list_is_empty(&events))
        status = tt_events_add_default(&events, allocation.context);
    if (status == TUTTI_OK)
        status = follow_streams(&events, queue);
    if (status != TUTTI_OK)
        tt_comm_fail(queue->watch, status);
    tt_events_clear(&events);
    tt_engine_unlock(engine);
}

void tt_message_start(struct tt_message *message, struct tt_call_queue *queue)
{
    const struct tt_context *context = queue->context;
    struct tt_transfer *transfer = &message->transfer;
    *transfer = (struct tt_transfer){.data = message->data,
                                     .bytes = message->bytes,
                                     .gpu = message->gpu,
                                     .is_for_nic = message->is_for_nic,
                                     .done = true};
    message->stall = (struct tt_stall){0};
    message->given_up = TUTTI_OK;
    queue->progress->open_messages++;
    if (tt_has_failed(context))
        transfer->status = TUTTI_ERR_PEER;
    if (message->peer == TUTTI_NOBODY || transfer->status != TUTTI_OK)
        return;
    bool is_from_any = message->peer == TT_ANY_PEER;
    transfer->peer = is_from_any ? TT_ANY_PEER : context->job_ranks[message->peer];
    transfer->envelope.context = context->id | TT_MESSAGE_CONTEXT;
    transfer->envelope.tag = (uint64_t)message->tag;
    transfer->serial = queue->progress->started_messages++;
    transfer->strict = !message->is_send && !message->received;
    if (message->is_send)
        tt_net_send(context->engine->net, transfer);
    else if (is_from_any)
        tt_net_receive_any(context->engine->net, transfer);
    else
        tt_net_receive(context->engine->net, transfer);
}

void tt_message_watch(struct tt_message *message, struct tt_call_queue *queue)
{
    int peer = message->transfer.peer;
    const char *what = message->is_send ? "a send" : "a receive";
    if (peer == TT_ANY_PEER) {
        message->given_up = tt_watch_anyone(queue->watch, &message->stall, what);
        return;
    }
    bool is_moving = !tt_transfer_is_unmatched(&message->transfer);
    uint64_t progress = 1 + (is_moving ? tt_net_bytes_moved(queue->context->engine->net, peer) : 0);
    message->given_up = tt_watch_peer(queue->watch, peer, &message->stall, progress, what);
}

const char *tt_message_text(const struct tt_context *context, const struct tt_message *message,
                            char text[TT_MESSAGE_TEXT])
{
    char me[TT_RANK_TEXT];
    char them[TT_RANK_TEXT];
    int peer = message->transfer.peer;
    snprintf(text, TT_MESSAGE_TEXT, "a %s on %s of %zu bytes with tag %d %s %s",
             message->is_send ? "send" : "receive", tt_own_rank_text(context, me), message->bytes,
             message->tag, message->is_send ? "to" : "from",
             peer == TT_ANY_PEER ? "any rank" : tt_rank_text(context, peer, them));
    return text;
}

static tutti_status judge(const struct tt_message *message, const struct tt_watch *watch)
{
    const struct tt_context *context = watch->context;
    const struct tt_transfer *transfer = &message->transfer;
    if (transfer->done && transfer->status == TUTTI_OK && transfer->sent_bytes % message->unit == 0)
        return TUTTI_OK;
    if (tt_has_failed(context))
        return tt_failure_raise(&context->failure);
    char text[TT_MESSAGE_TEXT];
    tt_message_text(context, message, text);
    tutti_status cause = transfer->done ? transfer->status : message->given_up;
    if (cause == TUTTI_ERR_CANCELLED)
        return TT_FAIL(cause, "%s was cancelled", text);
    if (cause == TUTTI_ERR_TIMEOUT) {
        tt_set_error("%s has stood still for %g s", text, watch->timeout);
        return tt_time_out(watch);
    }
    if (!transfer->done)
        return TT_FAIL(TUTTI_ERR_PEER, "%s: %s called tutti_finalize", text,
                       transfer->peer == TT_ANY_PEER ? "all the others" : "that rank");
    if (transfer->status == TUTTI_OK || transfer->status == TUTTI_ERR_MISMATCH)
        return TT_FAIL(TUTTI_ERR_MISMATCH, "%s: the message has %zu bytes", text,
                       transfer->sent_bytes);
    if (transfer->has_gpu_failed)
        return TT_FAIL(TUTTI_ERR_RESOURCE, "%s: " TT_GPU_FAILED, text);
    const char *loss = tt_net_loss(context->engine->net, transfer->peer);
    char them[TT_RANK_TEXT];
    return TT_FAIL(transfer->status, "%s: lost %s: %s", text,
                   tt_rank_text(context, transfer->peer, them), loss ? loss : "out of memory");
}

tutti_status tt_message_end(struct tt_message *message, struct tt_call_queue *queue)
{
    const struct tt_context *context = queue->context;
    tutti_status status = judge(message, queue->watch);
    if (status == TUTTI_ERR_LOST)
        tt_comm_fail_by_loss(queue->watch, message->transfer.peer, status);
    if (!message->transfer.done)
        tt_net_cancel(context->engine->net, &message->transfer);
    if (status == TUTTI_OK && message->received)
        *message->received = message->transfer.sent_bytes / message->unit;
    if (status == TUTTI_OK && message->sender)
        *message->sender = tt_context_rank_of(context, message->transfer.peer);
    queue->progress->open_messages--;
    return status;
}
