#include "engine/message.h"

#include "engine/blame.h"

/* Set in the context of a message, so that it never matches a collective's. */
#define MESSAGES (UINT64_C(1) << 63)

void tt_message_start(struct tt_message *message, struct tt_context *context)
{
    struct tt_engine *engine = context->engine;
    struct tt_transfer *transfer = &message->transfer;
    *transfer = (struct tt_transfer){.data = message->data, .bytes = message->bytes, .done = true};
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
