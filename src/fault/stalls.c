#include "fault/stalls.h"

#include "base/clock.h"
#include "exec/awaited.h"
#include "fault/blame.h"
#include "fault/control.h"
#include "fault/failure.h"
#include "fault/stragglers.h"

#define QUESTION_INTERVAL (200 * TT_MILLISECOND)

enum {
    NEIGHBOURS_AT_ONCE = 16
};

enum duty {
    NOTHING,
    ASK,
    GIVE_UP,
};

static double seconds_stalled(const struct tt_watch *watch, const struct tt_stall *stall)
{
    return (double)(watch->watchdog->clock.now - stall->since) / TT_SECOND;
}

static enum duty duty_now(const struct tt_watch *watch, struct tt_stall *stall, uint64_t progress)
{
    int64_t now = watch->watchdog->clock.now;
    if (progress != stall->progress) {
        *stall = (struct tt_stall){progress, now, .next_question = now + QUESTION_INTERVAL};
        return NOTHING;
    }
    if (watch->timeout > 0 && seconds_stalled(watch, stall) >= watch->timeout)
        return GIVE_UP;
    if (now < stall->next_question)
        return NOTHING;
    stall->next_question = now + QUESTION_INTERVAL;
    stall->questions++;
    return ASK;
}

/* Sets this thread's error message. */
static void describe_stall(const struct tt_watch *watch, int peer, const struct tt_stall *stall,
                           const char *what)
{
    const struct tt_context *context = watch->context;
    char me[TT_RANK_TEXT];
    char them[TT_RANK_TEXT];
    char link[TT_ERROR_MAX / 2] = "";
    tt_net_describe(context->engine->net, peer, link, sizeof link);
    tt_set_error("%s: %s has waited %.1f s for %s, over %s", what, tt_own_rank_text(context, me),
                 seconds_stalled(watch, stall), tt_rank_text(context, peer, them), link);
}

static void describe_stalled_call(const struct tt_watch *watch, int peer)
{
    const struct tt_context *context = watch->context;
    char what[TT_FULL_CALL_TEXT];
    describe_stall(watch, peer, &watch->stall,
                   tt_full_call_text(context, &context->current->call.signature, what));
}

tutti_status tt_time_out(const struct tt_watch *watch)
{
    return TT_FAIL(TUTTI_ERR_TIMEOUT, "%s; giving up, as %s asks", tutti_last_error(),
                   watch->has_own_timeout ? "the communicator's timeout" : "TUTTI_TIMEOUT");
}

/* A step in the node waits for its ranks one by one, so a late one could hide a dead one. Each
 * round of questions therefore checks a few more of them. Once the job is ending, though, a rank
 * may have ended because it is done. */
static int find_dead_neighbour(const struct tt_watch *watch)
{
    const struct tt_context *context = watch->context;
    const struct tt_channel *channel = &context->channel;
    unsigned first = (unsigned)channel->rank + watch->stall.questions * NEIGHBOURS_AT_ONCE;
    int count = watch->watchdog->own.is_leaving ? 0 : tt_min_int(channel->size, NEIGHBOURS_AT_ONCE);
    for (int i = 0; i < count; i++) {
        int local = (int)((first + (unsigned)i) % (unsigned)channel->size);
        int peer = tt_context_neighbour(context, local);
        tt_net_check_liveness(context->engine->net, peer);
        if (tt_net_has_died(context->engine->net, peer))
            return peer;
    }
    return -1;
}

static void ask_around(struct tt_watch *watch, int first_awaited)
{
    const struct tt_context *context = watch->context;
    const struct tt_signature *call = &context->current->call.signature;
    struct tt_awaited awaited = tt_find_awaited(context->current, watch->stall.questions);
    struct tt_report_subject subject = {context->id, call->call, true, first_awaited};
    if (tt_report_is_due(watch->watchdog, &subject, watch->stall.since)) {
        describe_stalled_call(watch, first_awaited);
        tt_report_start(watch->watchdog, &subject);
    }
    for (int i = 0; i < awaited.count; i++)
        tt_ask(watch, awaited.peers[i], call);
    int dead = find_dead_neighbour(watch);
    if (dead >= 0)
        tt_blame_loss(watch, dead);
}

tutti_status tt_watch_alone(struct tt_watch *watch, struct tt_stall *stall, uint64_t progress,
                            const char *what, const char *awaited)
{
    bool gives_up = duty_now(watch, stall, progress) == GIVE_UP;
    double late_after = watch->context->engine->settings->late_after;
    bool is_late =
        late_after > 0 && seconds_stalled(watch, stall) >= late_after && !stall->is_reported;
    if (!gives_up && !is_late)
        return TUTTI_OK;
    char me[TT_RANK_TEXT];
    tt_set_error("%s: %s has waited %.1f s for %s", what, tt_own_rank_text(watch->context, me),
                 seconds_stalled(watch, stall), awaited);
    stall->is_reported = true;
    if (gives_up)
        return tt_time_out(watch);
    tt_say("%s", tutti_last_error());
    return TUTTI_OK;
}

static void watch_own_gpu(struct tt_watch *watch, uint64_t progress)
{
    const struct tt_execution *execution = watch->context->current;
    char what[TT_FULL_CALL_TEXT];
    if (!execution->awaited_locally)
        return;
    tt_full_call_text(watch->context, &execution->call.signature, what);
    if (tt_watch_alone(watch, &watch->stall, progress, what, execution->awaited_locally) !=
        TUTTI_OK)
        tt_comm_fail(watch, TUTTI_ERR_TIMEOUT);
}

void tt_watch_call(struct tt_watch *watch)
{
    const struct tt_context *context = watch->context;
    if (tt_has_failed(context) || context->is_computing)
        return;
    if (watch->inquiry.deadline) {
        if (watch->watchdog->clock.now >= watch->inquiry.deadline)
            tt_blame_past(watch);
        return;
    }
    uint64_t call = context->current->call.signature.call;
    struct tt_awaited awaited = tt_find_awaited(context->current, 0);
    uint64_t progress = context->activity + (call << 32) + awaited.traffic;
    if (awaited.count == 0) {
        watch_own_gpu(watch, progress);
        return;
    }
    int peer = awaited.peers[0];
    enum duty duty = duty_now(watch, &watch->stall, progress);
    /* A peer may have done its part before it was lost. After a round of questions, the call has
     * had the time to use that. */
    if (watch->stall.questions > 0 && tt_net_loss(context->engine->net, peer)) {
        tt_blame_loss(watch, peer);
    } else if (duty == GIVE_UP) {
        describe_stalled_call(watch, peer);
        tt_comm_fail(watch, tt_time_out(watch));
    } else if (duty == ASK) {
        ask_around(watch, peer);
    }
}

tutti_status tt_watch_peer(struct tt_watch *watch, int peer, struct tt_stall *stall,
                           uint64_t progress, const char *what)
{
    enum duty duty = duty_now(watch, stall, progress);
    if (duty == NOTHING)
        return TUTTI_OK;
    if (duty == GIVE_UP) {
        describe_stall(watch, peer, stall, what);
        return tt_time_out(watch);
    }
    struct tt_report_subject subject = {watch->context->id, 0, false, peer};
    if (tt_report_is_due(watch->watchdog, &subject, stall->since)) {
        describe_stall(watch, peer, stall, what);
        tt_report_start(watch->watchdog, &subject);
    }
    tt_ping(watch, peer);
    return TUTTI_OK;
}

/* Each round of questions asks one more rank, so the dead and the leaving are all found in time. */
tutti_status tt_watch_anyone(struct tt_watch *watch, struct tt_stall *stall, const char *what)
{
    const struct tt_context *context = watch->context;
    unsigned questions = stall->questions;
    TT_TRY(tt_watch_alone(watch, stall, 1, what, "a message from any rank"));
    int others = context->layout.size - 1;
    if (stall->questions == questions || others == 0)
        return TUTTI_OK;
    char me[TT_RANK_TEXT];
    char them[TT_RANK_TEXT];
    int leavers = 0;
    for (int rank = 0; rank <= others; rank++) {
        int peer = context->job_ranks[rank];
        const char *loss = tt_net_loss(context->engine->net, peer);
        leavers += watch->watchdog->has_left[peer];
        if (!loss || watch->watchdog->has_left[peer])
            continue;
        tt_set_error("%s from any rank: %s lost %s: %s", what, tt_own_rank_text(context, me),
                     tt_rank_text(context, peer, them), loss);
        tt_comm_fail_by_loss(watch, peer, TUTTI_ERR_LOST);
        return TUTTI_OK;
    }
    if (leavers == others)
        return TUTTI_ERR_PEER;
    int next = (context->rank + 1 + (int)(questions % (unsigned)others)) % (others + 1);
    tt_ping(watch, context->job_ranks[next]);
    return TUTTI_OK;
}

void tt_describe_waiting_call(const struct tt_watch *watch, const struct tt_signature *call)
{
    const struct tt_context *context = watch->context;
    char what[TT_FULL_CALL_TEXT];
    char me[TT_RANK_TEXT];
    char them[TT_RANK_TEXT];
    tt_set_error("%s, has not finished on %s", tt_full_call_text(context, call, what),
                 tt_own_rank_text(context, me));
    if (!context->current || context->is_computing)
        return;
    struct tt_awaited awaited = tt_find_awaited(context->current, 0);
    if (awaited.count > 0)
        tt_set_error("%s, which waits for %s", tutti_last_error(),
                     tt_rank_text(context, awaited.peers[0], them));
}
