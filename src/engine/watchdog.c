/* A rank that has waited a while asks the peers it waits for, and only those, where they are. */
#include "engine/watchdog.h"

#include <stdio.h>

#include "base/clock.h"
#include "engine/awaited.h"
#include "engine/blame.h"
#include "engine/census.h"
#include "engine/device.h"
#include "engine/notices.h"
#include "engine/suspects.h"

#define WATCH_INTERVAL (20 * TT_MILLISECOND)
#define CHORE_INTERVAL (80 * TT_MILLISECOND)
#define QUESTION_INTERVAL (200 * TT_MILLISECOND)
#define LONGEST_TICK (500 * TT_MILLISECOND)

enum {
    PULSES_AT_ONCE = 16,
    REQUEST_TEXT = TT_CALL_TEXT + TT_SIGNATURE_TEXT + 2,
};

enum duty {
    NOTHING,
    ASK,
    GIVE_UP,
};

static double seconds_stalled(const struct tt_engine *engine, const struct tt_stall *stall)
{
    return (double)(engine->clock - stall->since) / TT_SECOND;
}

static enum duty duty_now(const struct tt_engine *engine, struct tt_stall *stall, uint64_t progress)
{
    int64_t now = engine->clock;
    double timeout = engine->settings->timeout;
    if (progress != stall->progress) {
        *stall = (struct tt_stall){progress, now, .next_question = now + QUESTION_INTERVAL};
        return NOTHING;
    }
    if (timeout > 0 && seconds_stalled(engine, stall) >= timeout)
        return GIVE_UP;
    if (now < stall->next_question)
        return NOTHING;
    stall->next_question = now + QUESTION_INTERVAL;
    stall->questions++;
    return ASK;
}

/* Sets this thread's error message. */
static void describe_stall(const struct tt_context *context, int peer, const struct tt_stall *stall,
                           const char *what)
{
    char me[TT_RANK_TEXT];
    char them[TT_RANK_TEXT];
    char link[TT_ERROR_MAX / 2] = "";
    tt_net_describe(context->engine->net, peer, link, sizeof link);
    tt_set_error("%s: %s has waited %.1f s for %s, over %s", what,
                 tt_rank_text(context, context->engine->rank, me),
                 seconds_stalled(context->engine, stall), tt_rank_text(context, peer, them), link);
}

static const char *request_text(const struct tt_request *request, char text[REQUEST_TEXT])
{
    const struct tt_signature *signature = &request->call.signature;
    char where[TT_CALL_TEXT];
    char call[TT_SIGNATURE_TEXT];
    snprintf(text, REQUEST_TEXT, "%s, %s", tt_call_text(request->context, signature->call, where),
             tt_signature_text(signature, call));
    return text;
}

static void describe_stalled_call(const struct tt_request *request, int peer)
{
    char what[REQUEST_TEXT];
    describe_stall(request->context, peer, &request->context->stall, request_text(request, what));
}

static tutti_status time_out(void)
{
    return TT_FAIL(TUTTI_ERR_TIMEOUT, "%s; giving up, as TUTTI_TIMEOUT asks", tutti_last_error());
}

/* A step in the node waits for its ranks one by one, so a late one could hide a dead one. Once the
 * job is ending, a rank may have ended because it is done. */
static int find_dead_neighbour(const struct tt_context *context)
{
    const struct tt_channel *channel = &context->channel;
    struct tt_engine *engine = context->engine;
    int node = context->layout.node_of[context->rank];
    unsigned first = (unsigned)channel->rank + context->stall.questions * PULSES_AT_ONCE;
    for (int i = 0; i < tt_min_int(channel->size, PULSES_AT_ONCE) && !engine->is_leaving; i++) {
        int local = (int)((first + (unsigned)i) % (unsigned)channel->size);
        int peer = context->job_ranks[tt_layout_rank(&context->layout, node, local)];
        tt_net_check_pulse(engine->net, peer);
        if (tt_net_has_died(engine->net, peer))
            return peer;
    }
    return -1;
}

static void ask_around(struct tt_request *request)
{
    struct tt_context *context = request->context;
    const struct tt_signature *call = &request->call.signature;
    struct tt_awaited awaited = tt_find_awaited(request, context->stall.questions);
    struct tt_census_subject subject = {context->id, call->call, true, awaited.peers[0]};
    if (tt_census_is_due(context->engine, &subject, context->stall.since)) {
        describe_stalled_call(request, awaited.peers[0]);
        tt_census_start(context->engine, &subject);
    }
    for (int i = 0; i < awaited.count; i++)
        tt_ask(context, awaited.peers[i], call);
    int dead = find_dead_neighbour(context);
    if (dead >= 0)
        tt_context_lose(context, dead, tt_blame_loss(request, dead));
}

bool tt_watchdog_watch_gpu(struct tt_context *context, struct tt_stall *stall, uint64_t progress,
                           const char *what, const char *awaited)
{
    struct tt_engine *engine = context->engine;
    bool gives_up = duty_now(engine, stall, progress) == GIVE_UP;
    double late_after = engine->settings->late_after;
    bool is_late =
        late_after > 0 && seconds_stalled(engine, stall) >= late_after && !stall->is_reported;
    if (!gives_up && !is_late)
        return false;
    char me[TT_RANK_TEXT];
    tt_set_error("%s: %s has waited %.1f s for %s", what, tt_rank_text(context, engine->rank, me),
                 seconds_stalled(engine, stall), awaited);
    stall->is_reported = true;
    if (gives_up)
        time_out();
    else
        tt_say("%s", tutti_last_error());
    return gives_up;
}

static void watch_own_gpu(struct tt_request *request, uint64_t progress)
{
    struct tt_context *context = request->context;
    const char *awaited = tt_device_awaited(request);
    char what[REQUEST_TEXT];
    if (awaited && tt_watchdog_watch_gpu(context, &context->stall, progress,
                                         request_text(request, what), awaited))
        tt_context_fail(context, TUTTI_ERR_TIMEOUT);
}

static void watch_context(struct tt_context *context)
{
    struct tt_engine *engine = context->engine;
    struct tt_request *request = tt_context_current(context);
    uint32_t call = request->call.signature.call;
    if (context->inquiry.deadline) {
        if (engine->clock >= context->inquiry.deadline)
            tt_context_fail(context, tt_blame_past(context, context->inquiry.peer, call));
        return;
    }
    struct tt_awaited awaited = tt_find_awaited(request, 0);
    uint64_t progress = context->moves + ((uint64_t)call << 32) + awaited.traffic;
    if (awaited.count == 0) {
        watch_own_gpu(request, progress);
        return;
    }
    enum duty duty = duty_now(engine, &context->stall, progress);
    /* By now the step has had a look at whatever that peer left behind. */
    if (context->stall.questions > 0 && tt_net_loss(engine->net, awaited.peers[0])) {
        tt_context_lose(context, awaited.peers[0], tt_blame_loss(request, awaited.peers[0]));
    } else if (duty == GIVE_UP) {
        describe_stalled_call(request, awaited.peers[0]);
        tt_context_fail(context, time_out());
    } else if (duty == ASK) {
        ask_around(request);
    }
}

bool tt_watchdog_watch_peer(struct tt_context *context, int peer, struct tt_stall *stall,
                            uint64_t progress, const char *what)
{
    struct tt_engine *engine = context->engine;
    enum duty duty = duty_now(engine, stall, progress);
    struct tt_census_subject subject = {context->id, 0, false, peer};
    if (duty == ASK && tt_census_is_due(engine, &subject, stall->since)) {
        describe_stall(context, peer, stall, what);
        tt_census_start(engine, &subject);
    }
    if (duty == ASK)
        tt_call_roll(engine, context->id, peer);
    if (duty != GIVE_UP)
        return false;
    describe_stall(context, peer, stall, what);
    time_out();
    return true;
}

void tt_watchdog_watch_message(struct tt_message *message, struct tt_context *context)
{
    int peer = message->transfer.peer;
    bool is_moving = !tt_transfer_is_unmatched(&message->transfer);
    uint64_t progress = 1 + (is_moving ? tt_net_bytes_moved(context->engine->net, peer) : 0);
    message->has_timed_out |= tt_watchdog_watch_peer(context, peer, &message->stall, progress,
                                                     message->is_send ? "a send" : "a receive");
}

static void do_chores(struct tt_engine *engine)
{
    tt_lifeline_answer(&engine->lifeline);
    const char *warning = tt_net_do_chores(engine->net);
    if (!warning)
        return;
    char text[2 * TT_ERROR_MAX];
    snprintf(text, sizeof text, "rank %d (%s): %s", engine->rank,
             tt_directory_host(engine->directory, engine->rank).name, warning);
    tt_spread_warning(engine, text);
}

static void tick(struct tt_engine *engine, int64_t now)
{
    int64_t passed = now - engine->clock_read_at;
    engine->clock += passed < LONGEST_TICK ? passed : LONGEST_TICK;
    engine->clock_read_at = now;
}

void tt_watchdog_watch_cancellation(void *engine, int peer)
{
    tick(engine, tt_now());
    tt_suspect(engine, peer);
    tt_suspects_judge(engine);
}

void tt_watchdog_watch(struct tt_engine *engine, int64_t now, bool with_calls)
{
    tick(engine, now);
    if (engine->clock >= engine->next_chores) {
        engine->next_chores = engine->clock + CHORE_INTERVAL;
        do_chores(engine);
    }
    if (engine->clock < engine->next_watch)
        return;
    engine->next_watch = engine->clock + WATCH_INTERVAL;
    if (with_calls)
        TT_FOR_EACH (at, &engine->active)
            watch_context(TT_CONTAINER(at, struct tt_context, active_link));
    tt_suspects_judge(engine);
    tt_census_tick(engine);
}
