#include "engine/message.h"

#include "engine/blame.h"
#include "engine/wait.h"
#include "engine/watchdog.h"
#include "gpu/marks.h"

/* Set in the context of a message, so that it never matches a collective's. */
#define MESSAGES (UINT64_C(1) << 63)

/* It waits here, so that messages keep their order. */
static tutti_status follow_streams(struct tt_link *marks, struct tt_context *context)
{
    struct tt_waiter waiter = {0};
    struct tt_stall stall = {0};
    TT_TRY(tt_marks_poll(marks, NULL));
    while (!tt_list_is_empty(marks) && context->failure.status == TUTTI_OK) {
        context->engine->waiters++;
        tt_wait_a_little(context->engine, &waiter);
        context->engine->waiters--;
        if (tt_watchdog_watch_gpu(context, &stall, 1, "a message", TT_EARLIER_WORK))
            return TUTTI_ERR_TIMEOUT;
        TT_TRY(tt_marks_poll(marks, NULL));
    }
    return TUTTI_OK;
}

void tt_message_prepare(struct tt_message *message, struct tt_context *context)
{
    struct tt_engine *engine = context->engine;
    bool has_data = message->bytes > 0 && message->peer != TUTTI_NOBODY;
    struct tt_allocation allocation = tt_gpu_allocation_at(has_data ? message->data : NULL);
    bool is_on_gpu = allocation.is_on_gpu;
    message->gpu = NULL;
    message->is_for_nic = false;
    if (!is_on_gpu && !context->has_marks)
        return;
    struct tt_link marks;
    tt_engine_lock(engine);
    context->has_marks = false;
    tt_marks_move(&marks, &context->marks);
    tutti_status status =
        is_on_gpu ? tt_gpu_for(&engine->gpus, &allocation, &message->gpu) : TUTTI_OK;
    message->is_for_nic = message->gpu && !allocation.is_managed &&
                          tt_engine_lets_nic_reach(engine, message->gpu, message->bytes);
    if (message->gpu && tt_list_is_empty(&marks))
        status = tt_marks_add_default(&marks, allocation.context);
    if (status == TUTTI_OK)
        status = follow_streams(&marks, context);
    if (status != TUTTI_OK)
        tt_context_fail(context, status);
    tt_marks_clear(&marks);
    tt_engine_unlock(engine);
}

void tt_message_start(struct tt_message *message, struct tt_context *context)
{
    struct tt_engine *engine = context->engine;
    struct tt_transfer *transfer = &message->transfer;
    *transfer = (struct tt_transfer){.data = message->data,
                                     .bytes = message->bytes,
                                     .gpu = message->gpu,
                                     .is_for_nic = message->is_for_nic,
                                     .done = true};
    message->stall = (struct tt_stall){0};
    message->has_timed_out = false;
    engine->open_messages++;
    if (context->failure.status != TUTTI_OK)
        transfer->status = TUTTI_ERR_PEER;
    if (message->peer == TUTTI_NOBODY || transfer->status != TUTTI_OK)
        return;
    transfer->peer = context->job_ranks[message->peer];
    transfer->envelope.context = context->id | MESSAGES;
    transfer->envelope.tag = (uint64_t)message->tag;
    transfer->strict = !message->is_send && !message->received;
    (message->is_send ? tt_net_send : tt_net_receive)(engine->net, transfer);
}

static bool peer_has_left(const struct tt_message *message, const struct tt_context *context)
{
    return !context->is_twin && context->engine->has_left[message->transfer.peer] &&
           tt_transfer_is_unmatched(&message->transfer);
}

bool tt_message_is_over(const struct tt_message *message, const struct tt_context *context)
{
    return message->transfer.done || message->has_timed_out ||
           context->failure.status != TUTTI_OK || peer_has_left(message, context);
}

static tutti_status judge(const struct tt_message *message, const struct tt_context *context)
{
    const struct tt_transfer *transfer = &message->transfer;
    if (transfer->done && transfer->status == TUTTI_OK && transfer->sent_bytes % message->unit == 0)
        return TUTTI_OK;
    if (context->failure.status != TUTTI_OK)
        return tt_failure_raise(&context->failure);
    char text[TT_MESSAGE_TEXT];
    tt_message_text(context, message, text);
    if (!transfer->done && message->has_timed_out)
        return TT_FAIL(TUTTI_ERR_TIMEOUT,
                       "%s has stood still for %g s; giving up, as TUTTI_TIMEOUT asks", text,
                       context->engine->settings->timeout);
    if (!transfer->done)
        return TT_FAIL(TUTTI_ERR_PEER, "%s: that rank called tutti_finalize", text);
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

tutti_status tt_message_end(struct tt_message *message, struct tt_context *context)
{
    tutti_status status = judge(message, context);
    if (status == TUTTI_ERR_LOST)
        tt_context_lose(context, message->transfer.peer, status);
    if (!message->transfer.done)
        tt_net_cancel(context->engine->net, &message->transfer);
    if (status == TUTTI_OK && message->received)
        *message->received = message->transfer.sent_bytes / message->unit;
    context->engine->open_messages--;
    return status;
}
