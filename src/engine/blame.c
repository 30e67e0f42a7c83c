#include "engine/blame.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/clock.h"
#include "base/text.h"
#include "engine/notices.h"

#define INQUIRY_LIMIT (750 * TT_MILLISECOND)

const char *tt_rank_text(const struct tt_context *context, int peer, char text[TT_RANK_TEXT])
{
    int rank = tt_context_rank_of(context, peer);
    snprintf(text, TT_RANK_TEXT, "rank %d (%s", rank < 0 ? peer : rank,
             tt_directory_host(context->engine->directory, peer).name);
    if (rank != peer)
        tt_append(text, TT_RANK_TEXT, ", world rank %d", peer);
    tt_append(text, TT_RANK_TEXT, ")");
    return text;
}

const char *tt_comm_text(const struct tt_context *context, char text[TT_COMM_TEXT])
{
    if (context->name)
        snprintf(text, TT_COMM_TEXT, "%s", context->name);
    else
        snprintf(text, TT_COMM_TEXT, "communicator %" PRIu32 ".%" PRIu32,
                 (uint32_t)((context->id & ~TT_NAMED_BY_CALLER) >> 32), (uint32_t)context->id);
    return text;
}

const char *tt_call_text(const struct tt_context *context, uint32_t call, char text[TT_CALL_TEXT])
{
    char comm[TT_COMM_TEXT];
    snprintf(text, TT_CALL_TEXT, "call %" PRIu32 " on %s", call, tt_comm_text(context, comm));
    return text;
}

void tt_append_history(const struct tt_context *context, size_t most, char *text, size_t room)
{
    struct tt_signature calls[TT_HISTORY];
    char call[TT_SIGNATURE_TEXT];
    size_t count = tt_history_list(&context->history, calls);
    size_t first = count - tt_min(count, most);
    if (count == 0)
        tt_append(text, room, "none");
    for (size_t i = count; i-- > first;)
        tt_append(text, room, "%" PRIu32 " %s%s", calls[i].call, tt_signature_text(&calls[i], call),
                  i > first ? ", " : "");
}

const char *tt_message_text(const struct tt_context *context, const struct tt_message *message,
                            char text[TT_MESSAGE_TEXT])
{
    char me[TT_RANK_TEXT];
    char them[TT_RANK_TEXT];
    snprintf(text, TT_MESSAGE_TEXT, "a %s on %s of %zu bytes with tag %d %s %s",
             message->is_send ? "send" : "receive",
             tt_rank_text(context, context->engine->rank, me), message->bytes, message->tag,
             message->is_send ? "to" : "from", tt_rank_text(context, message->transfer.peer, them));
    return text;
}

int tt_awaited_in_node(const struct tt_request *request)
{
    const struct tt_context *context = request->context;
    int node = context->layout.node_of[context->rank];
    return context->job_ranks[tt_layout_rank(&context->layout, node, request->node.awaited)];
}

bool tt_has_refused(const struct tt_context *context, uint32_t call)
{
    const struct tt_refusals *refusals = &context->refusals;
    return refusals->reason && !tt_is_later(refusals->first, call) &&
           !tt_is_later(call, refusals->last);
}

tutti_status tt_blame_refusal(const struct tt_context *context)
{
    char me[TT_RANK_TEXT];
    char where[TT_CALL_TEXT];
    return TT_FAIL(TUTTI_ERR_PEER, "%s: %s refused it, while others made it: %s",
                   tt_call_text(context, context->refusals.first, where),
                   tt_rank_text(context, context->engine->rank, me), context->refusals.reason);
}

/* The calls that led up to a mismatch often show which branch a rank took. */
static tutti_status with_history(const struct tt_context *context)
{
    char calls[TT_ERROR_MAX] = "";
    tt_append_history(context, 4, calls, sizeof calls);
    return TT_FAIL(TUTTI_ERR_MISMATCH, "%s; rank %d's latest calls: %s", tutti_last_error(),
                   context->rank, calls);
}

tutti_status tt_blame_mismatch(const struct tt_context *context, int peer,
                               const struct tt_signature *mine, const struct tt_signature *theirs)
{
    char me[TT_RANK_TEXT];
    char them[TT_RANK_TEXT];
    char my_call[TT_SIGNATURE_TEXT];
    char their_call[TT_SIGNATURE_TEXT];
    char where[TT_CALL_TEXT];
    struct tt_signature earlier;
    if (tt_has_refused(context, theirs->call))
        return tt_blame_refusal(context);
    if (tt_history_find(&context->history, theirs->call, &earlier) &&
        !tt_is_same_call(&earlier, theirs))
        mine = &earlier;
    tt_rank_text(context, context->engine->rank, me);
    tt_rank_text(context, peer, them);
    tt_signature_text(mine, my_call);
    tt_signature_text(theirs, their_call);
    if (theirs->call == mine->call)
        tt_set_error("%s: %s called %s, %s called %s", tt_call_text(context, mine->call, where),
                     them, their_call, me, my_call);
    else if (tt_is_later(mine->call, theirs->call))
        tt_set_error("%s: %s called %s, but %s made another call",
                     tt_call_text(context, theirs->call, where), them, their_call, me);
    else
        tt_set_error("%s: %s called %s, but %s went past it without doing its part",
                     tt_call_text(context, mine->call, where), me, my_call, them);
    return with_history(context);
}

tutti_status tt_blame_signature(const struct tt_request *request, int peer,
                                const struct tt_signature *theirs)
{
    struct tt_context *context = request->context;
    const struct tt_signature *mine = &request->call.signature;
    if (mine->call == theirs->call && mine->past == theirs->past)
        return tt_blame_mismatch(context, peer, mine, theirs);
    context->inquiry = (struct tt_inquiry){context->engine->clock + INQUIRY_LIMIT, peer};
    tt_ask(context, peer, mine);
    return TUTTI_ERR_MISMATCH;
}

tutti_status tt_blame_past(const struct tt_context *context, int peer, uint32_t call)
{
    char me[TT_RANK_TEXT];
    char them[TT_RANK_TEXT];
    char where[TT_CALL_TEXT];
    tt_set_error(
        "%s: %s and %s disagreed on an earlier call, in which neither waited for the other",
        tt_call_text(context, call, where), tt_rank_text(context, peer, them),
        tt_rank_text(context, context->engine->rank, me));
    return with_history(context);
}

tutti_status tt_blame_size(const struct tt_request *request, int peer, size_t sent, size_t expected)
{
    const struct tt_context *context = request->context;
    char me[TT_RANK_TEXT];
    char them[TT_RANK_TEXT];
    char call[TT_SIGNATURE_TEXT];
    char where[TT_CALL_TEXT];
    return TT_FAIL(TUTTI_ERR_MISMATCH, "%s, %s: %s sent %zu bytes, but %s expected %zu",
                   tt_call_text(context, request->call.signature.call, where),
                   tt_signature_text(&request->call.signature, call),
                   tt_rank_text(context, peer, them), sent,
                   tt_rank_text(context, context->engine->rank, me), expected);
}

tutti_status tt_blame_loss(struct tt_request *request, int peer)
{
    const struct tt_context *context = request->context;
    char me[TT_RANK_TEXT];
    char them[TT_RANK_TEXT];
    char call[TT_SIGNATURE_TEXT];
    char where[TT_CALL_TEXT];
    const char *loss = tt_net_loss(context->engine->net, peer);
    request->lost_peer = peer;
    return TT_FAIL(loss ? TUTTI_ERR_LOST : TUTTI_ERR_RESOURCE, "%s, %s: %s lost %s: %s",
                   tt_call_text(context, request->call.signature.call, where),
                   tt_signature_text(&request->call.signature, call),
                   tt_rank_text(context, context->engine->rank, me),
                   tt_rank_text(context, peer, them), loss ? loss : "out of memory");
}

tutti_status tt_blame_transfer(struct tt_request *request, const struct tt_transfer *transfer)
{
    if (transfer->has_gpu_failed)
        return TT_FAIL(TUTTI_ERR_RESOURCE, TT_GPU_FAILED);
    if (transfer->status != TUTTI_ERR_MISMATCH)
        return tt_blame_loss(request, transfer->peer);
    if (tt_signature_equal(&request->call.signature, &transfer->envelope.signature))
        return tt_blame_size(request, transfer->peer, transfer->sent_bytes, transfer->bytes);
    return tt_blame_signature(request, transfer->peer, &transfer->envelope.signature);
}
