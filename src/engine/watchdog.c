/* A rank that has waited a while asks the peers it waits for, and only those, where they are. A
 * peer answers whenever it is next inside Tutti, so being slow is never mistaken for being wrong.
 */
#include "engine/watchdog.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/clock.h"
#include "engine/blame.h"
#include "engine/run.h"

#define WATCH_INTERVAL (20 * TT_MILLISECOND)
#define QUESTION_INTERVAL (250 * TT_MILLISECOND)
#define REPORT_AFTER (60 * TT_SECOND)

/* A notice's tag. A failure's status is in the bits above. */
enum notice_kind {
    QUESTION,  /* "I am in this call, waiting for you" */
    POSITION,  /* "I have finished every call before this one" */
    FAILURE,   /* "this communicator has failed" */
    ROLL_CALL, /* "I wait for you to send or receive" */
    FAREWELL,  /* "I am in tutti_finalize" */
    KIND_BITS = 8,
};

enum {
    MAX_AWAITED = 16
};

struct awaited {
    int count;
    int peers[MAX_AWAITED];
    bool must_act[MAX_AWAITED];  /* only the peer's own call can end the wait */
    bool is_moving[MAX_AWAITED]; /* a transfer is under way, so the link's traffic is progress */
};

static void add_awaited(struct awaited *awaited, int peer, bool must_act)
{
    int at = 0;
    while (at < awaited->count && awaited->peers[at] != peer)
        at++;
    if (at == MAX_AWAITED)
        return;
    awaited->count += at == awaited->count;
    awaited->peers[at] = peer;
    awaited->must_act[at] |= must_act;
    awaited->is_moving[at] |= !must_act;
}

static struct awaited find_awaited(const struct tt_request *request)
{
    struct awaited awaited = {0};
    if (request->in_node)
        add_awaited(&awaited, tt_awaited_in_node(request), true);
    const struct tt_arrivals *arrivals = &request->context->arrivals;
    if (request->run && request->run->is_counted && tt_arrivals_awaited(arrivals) >= 0)
        add_awaited(&awaited, tt_arrivals_awaited(arrivals), arrivals->unreached < 0);
    for (size_t i = 0; request->run && i < request->run->lane_count; i++) {
        const struct tt_lane *lane = &request->run->lanes[i];
        for (int j = lane->finished; j < lane->started; j++)
            if (!lane->transfers[j].done)
                add_awaited(&awaited, lane->transfers[j].peer,
                            tt_transfer_is_unmatched(&lane->transfers[j]));
    }
    return awaited;
}

static void notify(const struct tt_context *context, int peer, enum notice_kind kind,
                   struct tt_signature signature)
{
    /* A notice must not overtake an add to a counter. The peer will ask again. */
    struct tt_transport *nic = context->arrivals.transport;
    if (nic && kind <= POSITION && nic->one_sided->is_adding(nic, peer))
        return;
    struct tt_notice notice = {peer, {context->id, kind, signature}, ""};
    if (kind == FAILURE) {
        notice.envelope.tag |= (uint64_t)context->failure.status << KIND_BITS;
        memcpy(notice.text, context->failure.text, sizeof notice.text);
    }
    tt_net_notify(context->engine->net, &notice);
}

static void describe_stall(const struct tt_request *request, int peer, int64_t stalled)
{
    const struct tt_context *context = request->context;
    char me[TT_RANK_TEXT];
    char them[TT_RANK_TEXT];
    char call[TT_SIGNATURE_TEXT];
    char link[TT_ERROR_MAX / 2] = "";
    tt_net_describe(context->engine->net, peer, link, sizeof link);
    tt_set_error("call %" PRIu32 ", %s: %s has waited %.1f s for %s, over %s",
                 request->call.signature.call, tt_signature_text(&request->call.signature, call),
                 tt_rank_text(context, context->engine->rank, me), (double)stalled / TT_SECOND,
                 tt_rank_text(context, peer, them), link);
}

enum duty {
    NOTHING,
    ASK,
    REPORT,
    GIVE_UP,
};

static enum duty duty_now(struct tt_stall *stall, uint64_t progress, double timeout, int64_t now)
{
    if (progress != stall->progress) {
        *stall = (struct tt_stall){progress, now, now + QUESTION_INTERVAL, false};
        return NOTHING;
    }
    int64_t stalled = now - stall->since;
    if (timeout > 0 && (double)stalled / TT_SECOND >= timeout)
        return GIVE_UP;
    if (stalled >= REPORT_AFTER && !stall->reported) {
        stall->reported = true;
        return REPORT;
    }
    if (now < stall->next_question)
        return NOTHING;
    stall->next_question = now + QUESTION_INTERVAL + stalled / 16;
    return ASK;
}

static void watch_context(struct tt_context *context, int64_t now)
{
    struct tt_engine *engine = context->engine;
    const struct tt_request *request = tt_context_current(context);
    struct awaited awaited = find_awaited(request);
    if (awaited.count == 0)
        return;
    uint64_t progress = context->moves + ((uint64_t)request->call.signature.call << 32);
    for (int i = 0; i < awaited.count; i++)
        progress += awaited.is_moving[i] ? tt_net_bytes_moved(engine->net, awaited.peers[i]) : 0;
    enum duty duty = duty_now(&context->stall, progress, engine->settings->timeout, now);
    if (duty == REPORT || duty == GIVE_UP)
        describe_stall(request, awaited.peers[0], now - context->stall.since);
    if (duty == REPORT)
        tt_say("%s", tutti_last_error());
    if (duty == GIVE_UP)
        tt_context_fail(context, TT_FAIL(TUTTI_ERR_TIMEOUT, "%s; giving up, as TUTTI_TIMEOUT asks",
                                         tutti_last_error()));
    for (int i = 0; i < awaited.count && duty == ASK; i++)
        notify(context, awaited.peers[i], QUESTION, request->call.signature);
}

void tt_watchdog_watch_message(struct tt_message *message, struct tt_context *context, int64_t now)
{
    struct tt_engine *engine = context->engine;
    int peer = message->transfer.peer;
    bool is_moving = !tt_transfer_is_unmatched(&message->transfer);
    uint64_t progress = 1 + (is_moving ? tt_net_bytes_moved(engine->net, peer) : 0);
    enum duty duty = duty_now(&message->stall, progress, engine->settings->timeout, now);
    char text[TT_MESSAGE_TEXT];
    if (duty == REPORT)
        tt_say("%s has waited %.1f s", tt_message_text(context, message, text),
               (double)(now - message->stall.since) / TT_SECOND);
    if (duty == ASK)
        notify(context, peer, ROLL_CALL, (struct tt_signature){0});
    message->has_timed_out |= duty == GIVE_UP;
}

tutti_status tt_watchdog_watch_access(struct tt_context *context, int peer, struct tt_stall *stall,
                                      uint64_t progress)
{
    int64_t now = tt_now();
    enum duty duty = duty_now(stall, progress, context->engine->settings->timeout, now);
    if (duty == ASK)
        notify(context, peer, ROLL_CALL, (struct tt_signature){0});
    if (duty != REPORT && duty != GIVE_UP)
        return TUTTI_OK;
    char me[TT_RANK_TEXT];
    char them[TT_RANK_TEXT];
    tt_set_error("an access to a window: %s has waited %.1f s for %s",
                 tt_rank_text(context, context->engine->rank, me),
                 (double)(now - stall->since) / TT_SECOND, tt_rank_text(context, peer, them));
    if (duty == GIVE_UP)
        return TT_FAIL(TUTTI_ERR_TIMEOUT, "%s; giving up, as TUTTI_TIMEOUT asks",
                       tutti_last_error());
    tt_say("%s", tutti_last_error());
    return TUTTI_OK;
}

void tt_watchdog_watch(struct tt_engine *engine, int64_t now)
{
    if (now < engine->next_watch)
        return;
    engine->next_watch = now + WATCH_INTERVAL;
    TT_FOR_EACH (at, &engine->active)
        watch_context(TT_CONTAINER(at, struct tt_context, active_link), now);
}

/* A notice arrives after all that its sender sent before. So if the sender is past this rank's
 * call and still owes it something, it never will send it. */
static void judge_position(struct tt_context *context, int peer, const struct tt_signature *theirs)
{
    const struct tt_request *request = tt_context_current(context);
    if (!request || !tt_is_later(theirs->call, request->call.signature.call))
        return;
    struct awaited awaited = find_awaited(request);
    for (int i = 0; i < awaited.count; i++) {
        if (awaited.peers[i] == peer && awaited.must_act[i]) {
            tt_context_fail(context,
                            tt_blame_mismatch(context, peer, &request->call.signature, theirs));
            return;
        }
    }
}

static void answer(struct tt_context *context, int peer, const struct tt_signature *theirs)
{
    const struct tt_request *request = tt_context_current(context);
    const struct tt_signature *mine = request ? &request->call.signature : NULL;
    uint32_t finished = atomic_load_explicit(&context->finished, memory_order_acquire);
    char me[TT_RANK_TEXT];
    char call[TT_SIGNATURE_TEXT];
    if (tt_has_refused(context, theirs->call))
        tt_context_fail(context, tt_blame_refusal(context));
    else if (mine && mine->call == theirs->call && !tt_signature_equal(mine, theirs))
        tt_context_fail(context, tt_blame_mismatch(context, peer, mine, theirs));
    else if (!mine && context->engine->is_leaving && tt_is_later(theirs->call, finished))
        tt_context_fail(context,
                        TT_FAIL(TUTTI_ERR_PEER, "call %" PRIu32 ", %s: %s called tutti_finalize",
                                theirs->call, tt_signature_text(theirs, call),
                                tt_rank_text(context, context->engine->rank, me)));
    else
        judge_position(context, peer, theirs);
    notify(context, peer, context->failure.status == TUTTI_OK ? POSITION : FAILURE,
           (struct tt_signature){.call = finished + 1});
}

static struct tt_context *find_context(struct tt_engine *engine, uint64_t id)
{
    TT_FOR_EACH (at, &engine->contexts) {
        struct tt_context *context = TT_CONTAINER(at, struct tt_context, link);
        if (context->id == id)
            return context;
    }
    return NULL;
}

static void read_notice(struct tt_engine *engine, struct tt_notice *notice)
{
    struct tt_context *context = find_context(engine, notice->envelope.context);
    uint64_t kind = notice->envelope.tag;
    tutti_status failure = (tutti_status)(kind >> KIND_BITS);
    if (kind == FAREWELL) {
        engine->has_left[notice->peer] = true;
    } else if (kind == ROLL_CALL && context && context->failure.status != TUTTI_OK) {
        notify(context, notice->peer, FAILURE, notice->envelope.signature);
    } else if (kind == ROLL_CALL && engine->is_leaving) {
        notice->envelope.tag = FAREWELL;
        tt_net_notify(engine->net, notice);
    } else if (context && kind == QUESTION) {
        answer(context, notice->peer, &notice->envelope.signature);
    } else if (context && kind == POSITION) {
        judge_position(context, notice->peer, &notice->envelope.signature);
    } else if (context && failure != TUTTI_OK) {
        tt_context_fail(context, TT_FAIL(failure, "%s", notice->text));
    }
}

void tt_watchdog_read_notices(struct tt_engine *engine)
{
    struct tt_notice notice;
    while (TT_UNLIKELY(tt_net_next_notice(engine->net, &notice)))
        read_notice(engine, &notice);
}

tutti_status tt_engine_refuse(struct tt_context *context, tutti_status status)
{
    struct tt_refusals *refusals = &context->refusals;
    tt_engine_lock(context->engine);
    uint32_t call = ++context->calls;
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
