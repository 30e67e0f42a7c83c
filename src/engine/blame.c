#include "engine/blame.h"

#include <inttypes.h>
#include <stdio.h>

const char *tt_rank_text(const struct tt_context *context, int peer, char text[TT_RANK_TEXT])
{
    int rank = 0;
    while (rank < context->layout.size - 1 && context->job_ranks[rank] != peer)
        rank++;
    snprintf(text, TT_RANK_TEXT, "rank %d (%s)", rank,
             tt_directory_host(context->engine->directory, peer).name);
    return text;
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
    return TT_FAIL(TUTTI_ERR_PEER, "call %" PRIu32 ": %s refused it, while others made it: %s",
                   context->refusals.first, tt_rank_text(context, context->engine->rank, me),
                   context->refusals.reason);
}

tutti_status tt_blame_mismatch(const struct tt_context *context, int peer,
                               const struct tt_signature *mine, const struct tt_signature *theirs)
{
    char me[TT_RANK_TEXT];
    char them[TT_RANK_TEXT];
    char my_call[TT_SIGNATURE_TEXT];
    char their_call[TT_SIGNATURE_TEXT];
    tt_rank_text(context, context->engine->rank, me);
    tt_rank_text(context, peer, them);
    tt_signature_text(mine, my_call);
    tt_signature_text(theirs, their_call);
    if (theirs->call == mine->call)
        return TT_FAIL(TUTTI_ERR_MISMATCH, "call %" PRIu32 ": %s called %s, but %s called %s",
                       mine->call, them, their_call, me, my_call);
    if (tt_has_refused(context, theirs->call))
        return tt_blame_refusal(context);
    if (tt_is_later(mine->call, theirs->call))
        return TT_FAIL(TUTTI_ERR_MISMATCH,
                       "call %" PRIu32 ": %s called %s, but %s made another call", theirs->call,
                       them, their_call, me);
    return TT_FAIL(TUTTI_ERR_MISMATCH,
                   "call %" PRIu32 ": %s called %s, but %s went past it without doing its part: it "
                   "refused its own arguments, or made another call",
                   mine->call, me, my_call, them);
}

tutti_status tt_blame_size(const struct tt_request *request, int peer, size_t sent, size_t expected)
{
    const struct tt_context *context = request->context;
    char me[TT_RANK_TEXT];
    char them[TT_RANK_TEXT];
    char call[TT_SIGNATURE_TEXT];
    return TT_FAIL(TUTTI_ERR_MISMATCH,
                   "call %" PRIu32 ", %s: %s sent %zu bytes, but %s expected %zu",
                   request->call.signature.call, tt_signature_text(&request->call.signature, call),
                   tt_rank_text(context, peer, them), sent,
                   tt_rank_text(context, context->engine->rank, me), expected);
}

tutti_status tt_blame_transfer(const struct tt_request *request, const struct tt_transfer *transfer)
{
    const struct tt_context *context = request->context;
    const struct tt_signature *mine = &request->call.signature;
    if (transfer->status == TUTTI_ERR_MISMATCH &&
        tt_signature_equal(mine, &transfer->envelope.signature))
        return tt_blame_size(request, transfer->peer, transfer->sent_bytes, transfer->bytes);
    if (transfer->status == TUTTI_ERR_MISMATCH)
        return tt_blame_mismatch(context, transfer->peer, mine, &transfer->envelope.signature);
    char them[TT_RANK_TEXT];
    char my_call[TT_SIGNATURE_TEXT];
    const char *loss = tt_net_loss(context->engine->net, transfer->peer);
    return TT_FAIL(transfer->status, "call %" PRIu32 ", %s: lost %s: %s", mine->call,
                   tt_signature_text(mine, my_call), tt_rank_text(context, transfer->peer, them),
                   loss ? loss : "out of memory");
}
