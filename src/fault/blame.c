#include "fault/blame.h"

#include "base/clock.h"
#include "fault/failure.h"

#define INQUIRY_LIMIT (750 * TT_MILLISECOND)

void tt_blame_refusal(struct tt_watch *watch)
{
    char me[TT_RANK_TEXT];
    char where[TT_CALL_TEXT];
    tt_comm_fail(watch, TT_FAIL(TUTTI_ERR_PEER, "%s: %s refused it, while others made it: %s",
                                tt_call_text(watch->context, watch->refusals.first, where),
                                tt_own_rank_text(watch->context, me), watch->refusals.reason));
}

/* The calls that led up to a mismatch often show which branch a rank took. */
static void fail_with_history(struct tt_watch *watch)
{
    char calls[TT_ERROR_MAX] = "";
    tt_append_history(watch->context, calls, sizeof calls);
    tt_comm_fail(watch, TT_FAIL(TUTTI_ERR_MISMATCH, "%s; rank %d's latest calls: %s",
                                tutti_last_error(), watch->context->rank, calls));
}

void tt_blame_mismatch(struct tt_watch *watch, int peer, const struct tt_signature *mine,
                       const struct tt_signature *theirs)
{
    const struct tt_context *context = watch->context;
    char me[TT_RANK_TEXT];
    char them[TT_RANK_TEXT];
    char my_call[TT_SIGNATURE_TEXT];
    char their_call[TT_SIGNATURE_TEXT];
    char where[TT_CALL_TEXT];
    struct tt_signature earlier;
    if (tt_has_refused(watch, theirs->call)) {
        tt_blame_refusal(watch);
        return;
    }
    if (tt_history_find(&context->history, theirs->call, &earlier) &&
        !tt_is_same_call(&earlier, theirs))
        mine = &earlier;
    tt_own_rank_text(context, me);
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
    fail_with_history(watch);
}

void tt_blame_past(struct tt_watch *watch)
{
    const struct tt_context *context = watch->context;
    char me[TT_RANK_TEXT];
    char them[TT_RANK_TEXT];
    char where[TT_CALL_TEXT];
    tt_set_error(
        "%s: %s and %s disagreed on an earlier call, in which neither waited for the other",
        tt_call_text(context, context->current->call.signature.call, where),
        tt_rank_text(context, watch->inquiry.peer, them), tt_own_rank_text(context, me));
    fail_with_history(watch);
}

void tt_blame_loss(struct tt_watch *watch, int peer)
{
    const struct tt_context *context = watch->context;
    char me[TT_RANK_TEXT];
    char them[TT_RANK_TEXT];
    char call[TT_FULL_CALL_TEXT];
    const char *loss = tt_net_loss(context->engine->net, peer);
    tt_set_error("%s: %s lost %s: %s",
                 tt_full_call_text(context, &context->current->call.signature, call),
                 tt_own_rank_text(context, me), tt_rank_text(context, peer, them),
                 loss ? loss : "out of memory");
    tt_comm_fail_by_loss(watch, peer, loss ? TUTTI_ERR_LOST : TUTTI_ERR_RESOURCE);
}

/* The two ranks agree on the call, but not on the size of a block. */
static void blame_size(struct tt_watch *watch, const struct tt_cause *cause)
{
    const struct tt_context *context = watch->context;
    char me[TT_RANK_TEXT];
    char them[TT_RANK_TEXT];
    char call[TT_FULL_CALL_TEXT];
    tt_comm_fail(watch, TT_FAIL(TUTTI_ERR_MISMATCH, "%s: %s sent %zu bytes, but %s expected %zu",
                                tt_full_call_text(context, &cause->theirs, call),
                                tt_rank_text(context, cause->peer, them), cause->sent,
                                tt_own_rank_text(context, me), cause->expected));
}

void tt_blame(struct tt_watch *watch, tutti_status status)
{
    const struct tt_signature *mine = &watch->context->current->call.signature;
    const struct tt_cause *cause = &watch->context->current->cause;
    if (status == TUTTI_ERR_LOST) {
        tt_blame_loss(watch, cause->peer);
    } else if (status != TUTTI_ERR_MISMATCH) {
        tt_comm_fail(watch, status);
    } else if (tt_signature_equal(mine, &cause->theirs)) {
        blame_size(watch, cause);
    } else if (mine->call == cause->theirs.call && mine->past == cause->theirs.past) {
        tt_blame_mismatch(watch, cause->peer, mine, &cause->theirs);
    } else {
        int64_t deadline = watch->watchdog->clock.now + INQUIRY_LIMIT;
        watch->inquiry = (struct tt_inquiry){deadline, cause->peer};
        tt_ask(watch, cause->peer, mine);
    }
}
