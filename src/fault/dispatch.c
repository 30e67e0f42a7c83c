/* Answers the other ranks' control messages, and draws conclusions from their answers. */
#include <stdio.h>

#include "exec/awaited.h"
#include "fault/agreement.h"
#include "fault/blame.h"
#include "fault/failure.h"
#include "fault/stragglers.h"
#include "fault/suspects.h"

/* Returns the current call if only that peer's own call can end its wait, and else NULL. Whatever
 * the peer sent before its answer has arrived by now. So if it says that it is past this call, or
 * has freed the communicator, the wait would never end. */
static const struct tt_signature *call_that_needs(const struct tt_watch *watch, int peer)
{
    const struct tt_execution *current = watch->context->current;
    if (!current || watch->inquiry.deadline || !tt_must_act(current, peer))
        return NULL;
    return &current->call.signature;
}

static void hear_position(struct tt_watch *watch, int peer, const struct tt_signature *theirs)
{
    const struct tt_signature *mine = call_that_needs(watch, peer);
    if (mine && tt_is_later(theirs->call, mine->call))
        tt_blame_mismatch(watch, peer, mine, theirs);
}

static void hear_freed(struct tt_watch *watch, int peer, const struct tt_signature *asked)
{
    const struct tt_signature *mine = call_that_needs(watch, peer);
    char call[TT_FULL_CALL_TEXT];
    char them[TT_RANK_TEXT];
    if (mine && mine->call == asked->call)
        tt_comm_fail(watch, TT_FAIL(TUTTI_ERR_PEER, "%s: %s has freed the communicator",
                                    tt_full_call_text(watch->context, asked, call),
                                    tt_rank_text(watch->context, peer, them)));
}

static void compare_call(struct tt_watch *watch, int peer, const struct tt_signature *theirs)
{
    struct tt_signature mine;
    if (tt_has_refused(watch, theirs->call))
        tt_blame_refusal(watch);
    else if (tt_history_find(&watch->context->history, theirs->call, &mine) &&
             !tt_is_same_call(&mine, theirs))
        tt_blame_mismatch(watch, peer, &mine, theirs);
}

/* Fails the communicator if the question shows that its sender waits in vain. */
static void examine(struct tt_watch *watch, const struct tt_active_message *question)
{
    const struct tt_context *context = watch->context;
    const struct tt_signature *asked = &question->envelope.signature;
    struct tt_signature calls[TT_HISTORY];
    size_t count = tt_min(question->data.iov_len / sizeof *calls, TT_HISTORY);
    memcpy(calls, question->data.iov_base, count * sizeof *calls);
    for (size_t i = 0; i < count; i++)
        compare_call(watch, question->peer, &calls[i]);
    compare_call(watch, question->peer, asked);
    char call[TT_FULL_CALL_TEXT];
    char me[TT_RANK_TEXT];
    if (watch->watchdog->own.is_leaving && !context->is_shadow &&
        tt_is_later(asked->call, tt_history_calls(&context->history)))
        tt_comm_fail(watch, TT_FAIL(TUTTI_ERR_PEER, "%s: %s called tutti_finalize",
                                    tt_full_call_text(context, asked, call),
                                    tt_own_rank_text(context, me)));
}

static void answer_question(struct tt_watch *watch, const struct tt_active_message *question)
{
    examine(watch, question);
    if (tt_has_failed(watch->context))
        tt_tell_failure(watch, question->peer, TT_FAILURE);
    else
        tt_tell_position(watch, question->peer);
}

/* A communicator that this rank does not have need not have been freed. The rank may have yet to
 * get it: while it shrinks another, or if the ranks make it without waiting for each other. */
static bool has_freed(const struct tt_rank_state *own, uint64_t id)
{
    if (!(id & TT_NAMED_BY_CALLER))
        return own->shrinks == 0;
    for (size_t i = 0; i < TT_REMEMBERED_FREES; i++)
        if (own->freed[i] == id)
            return true;
    return false;
}

static void answer_without_communicator(const struct tt_watchdog *watchdog,
                                        const struct tt_active_message *question)
{
    struct tt_active_message answer = {question->peer, .envelope = question->envelope};
    answer.envelope.tag =
        has_freed(&watchdog->own, question->envelope.context) ? TT_FREED : TT_PONG;
    tt_net_send_control(watchdog->engine->net, &answer);
}

static void answer_ping(struct tt_watchdog *watchdog, const struct tt_watch *watch, int peer)
{
    if (watch && tt_has_failed(watch->context))
        tt_tell_failure(watch, peer, TT_FAILURE);
    tt_tell(watchdog, peer, watchdog->own.is_leaving ? TT_LEAVING : TT_PONG, 0, NULL, 0);
}

static void pass_on_warning(struct tt_watchdog *watchdog, struct iovec data)
{
    char text[2 * TT_ERROR_MAX];
    snprintf(text, sizeof text, "%.*s", (int)tt_min(data.iov_len, sizeof text),
             (const char *)data.iov_base);
    tt_spread_warning(watchdog, text);
}

static void dispatch(const struct tt_active_message *message, void *argument)
{
    struct tt_watchdog *watchdog = argument;
    struct tt_watch *watch = tt_watch_find(watchdog, message->envelope.context);
    uint64_t kind = message->envelope.tag;
    tt_suspect_clear(watchdog, message->peer);
    if (kind == TT_QUESTION && watch)
        answer_question(watch, message);
    else if (kind == TT_QUESTION)
        answer_without_communicator(watchdog, message);
    else if (kind == TT_POSITION && watch)
        hear_position(watch, message->peer, &message->envelope.signature);
    else if (kind == TT_FREED && watch)
        hear_freed(watch, message->peer, &message->envelope.signature);
    else if ((kind == TT_FAILURE || kind == TT_FAILURE_GOSSIP) && watch)
        tt_hear_failure(watch, message);
    else if (kind == TT_PING)
        answer_ping(watchdog, watch, message->peer);
    else if (kind == TT_LEAVING)
        watchdog->has_left[message->peer] = true;
    else if (kind == TT_WARNING)
        pass_on_warning(watchdog, message->data);
    else if (kind >= TT_REPORT_REQUEST && kind <= TT_REPORT_REPLY)
        tt_report_hear(watchdog, message);
    else if (kind >= TT_VOTE_REQUEST && kind <= TT_DECISION)
        tt_agreement_hear(watchdog, message);
}

bool tt_control_dispatch(struct tt_watchdog *watchdog)
{
    return tt_net_handle_control(watchdog->engine->net, dispatch, watchdog);
}
