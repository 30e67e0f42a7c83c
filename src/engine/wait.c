/* Waiting: spin while the rank has a core of its own, then sleep. */
#include "engine/wait.h"

#include <poll.h>
#include <sched.h>

#include "base/clock.h"
#include "engine/device.h"
#include "engine/watchdog.h"

/* Sleeping costs tens of microseconds, which is noise after a wait this long. */
#define SLEEP_AFTER (2 * TT_MILLISECOND)
/* Until then a wait makes no system call. */
#define YIELD_AFTER (50 * TT_MICROSECOND)
#define HELPER_SLEEPS_AFTER (100 * TT_MICROSECOND)
/* Not all that a rank may wait for can wake it, so it looks up after a fraction of its wait. */
#define SHORTEST_SLEEP (50 * TT_MICROSECOND)
#define LONGEST_SLEEP (4 * TT_MILLISECOND)
#define SLEEP_FRACTION 32
#define DRAIN_LIMIT (10 * TT_SECOND)
#define BACKLOG_LIMIT (200 * TT_MILLISECOND)
/* A program may exit on an error. The news must get round first, or others would blame that exit.
 */
#define LINGER (30 * TT_MILLISECOND)

enum {
    SPINS_BETWEEN_CHORES = 64,
};

static bool is_over(const struct tt_request *request)
{
    if (!request)
        return false;
    return request->is_message ? tt_message_is_over(&request->message, request->context)
                               : request->is_done;
}

/* Called with the lock, which it lets go of while it sleeps. */
static void doze(struct tt_engine *engine, struct tt_request *request, int64_t waited)
{
    int64_t limit = waited / SLEEP_FRACTION;
    limit = limit < SHORTEST_SLEEP ? SHORTEST_SLEEP : limit > LONGEST_SLEEP ? LONGEST_SLEEP : limit;
    struct tt_channel *channel = request && request->in_node ? &request->context->channel : NULL;
    struct pollfd network = {channel ? -1 : tt_net_arm(engine->net), POLLIN, 0};
    if (channel)
        tt_channel_arm(channel);
    if (tt_engine_progress(engine) || is_over(request))
        return;
    tt_engine_unlock(engine);
    struct timespec timeout = tt_timespec(limit);
    if (channel)
        tt_channel_doze(channel, limit);
    else
        ppoll(&network, 1, &timeout, NULL);
    tt_engine_lock(engine);
}

static int64_t keep_watch(struct tt_engine *engine, struct tt_request *request)
{
    int64_t now = tt_now();
    engine->waiter_seen_at = now;
    tt_watchdog_watch(engine, now, true);
    if (request && request->is_message && !is_over(request))
        tt_watchdog_watch_message(&request->message, request->context);
    return now;
}

/* Returns how long nothing has moved. */
static int64_t do_chores(struct tt_engine *engine, struct tt_waiter *waiter)
{
    int64_t now = keep_watch(engine, waiter->request);
    if (waiter->idle_since == 0)
        waiter->idle_since = now;
    /* Asleep, a rank would hold up the other runtime's transfers. */
    bool may_sleep = waiter->is_helper || !engine->idle;
    if (may_sleep &&
        now - waiter->idle_since >= (waiter->is_helper ? HELPER_SLEEPS_AFTER : SLEEP_AFTER)) {
        doze(engine, waiter->request, now - waiter->idle_since);
        waiter->spins = SPINS_BETWEEN_CHORES - 1;
    }
    return now - waiter->idle_since;
}

void tt_wait_a_little(struct tt_engine *engine, struct tt_waiter *waiter)
{
    unsigned notices_read = engine->notices_read;
    bool moved = tt_engine_progress(engine);
    if (is_over(waiter->request))
        return;
    /* A late peer keeps answering the watchdog, which brings a request no nearer to its end. */
    bool is_only_talk = waiter->request && engine->notices_read != notices_read;
    if (moved && !is_only_talk)
        waiter->idle_since = 0;
    bool shares_core = engine->is_crowded || waiter->is_helper;
    /* Counted even while things move, so that a busy communicator cannot hide a stalled one. */
    bool chores_are_due = ++waiter->spins % (shares_core ? 4 : SPINS_BETWEEN_CHORES) == 0;
    bool is_bored = chores_are_due && do_chores(engine, waiter) >= YIELD_AFTER;
    tt_engine_unlock(engine);
    if (chores_are_due && engine->idle && !waiter->is_helper)
        engine->idle(engine->idle_context);
    if (!moved && (shares_core || is_bored))
        sched_yield();
    else
        tt_relax();
    tt_engine_lock(engine);
}

void tt_wait_for_backlog(struct tt_engine *engine, int64_t at_least)
{
    struct tt_failure kept;
    struct tt_waiter waiter = {0};
    tt_failure_keep(&kept, TUTTI_OK);
    engine->waiters++;
    for (int64_t start = tt_now();
         tt_now() - start < (tt_net_has_backlog(engine->net) ? BACKLOG_LIMIT : at_least);)
        tt_wait_a_little(engine, &waiter);
    engine->waiters--;
    tt_failure_raise(&kept);
}

void tt_linger_if_failed(struct tt_context *context)
{
    if (context->failure.status == TUTTI_OK || context->has_lingered || context->layout.size == 1)
        return;
    context->has_lingered = true;
    tt_wait_for_backlog(context->engine, LINGER);
}

static tutti_status outcome(struct tt_request *request)
{
    if (request->is_message)
        return tt_message_end(&request->message, request->context);
    return request->status == TUTTI_OK ? TUTTI_OK : tt_failure_raise(&request->context->failure);
}

static tutti_status end(struct tt_request *request)
{
    tutti_status status = outcome(request);
    if (TT_UNLIKELY(status != TUTTI_OK))
        tt_linger_if_failed(request->context);
    return status;
}

/* Called with the lock, which it gives up. */
static tutti_status wait_and_end(struct tt_engine *engine, struct tt_request *request)
{
    struct tt_waiter waiter = {.request = request};
    engine->waiters++;
    while (!is_over(request))
        tt_wait_a_little(engine, &waiter);
    engine->waiters--;
    tutti_status status = end(request);
    tt_helper_wake(engine);
    tt_engine_unlock(engine);
    return status;
}

/* Called without the lock. */
static void look_for_gpu(struct tt_request *request)
{
    request->device = NULL;
    if (request->is_message)
        tt_message_prepare(&request->message, request->context);
    else if (TT_UNLIKELY(!tt_is_surely_for_host(request->context, &request->call)))
        tt_device_begin(request);
}

static void number_call(struct tt_request *request)
{
    tt_history_add(&request->context->history, &request->call.signature);
    request->stage = NULL;
    request->run = NULL;
}

void tt_engine_start(struct tt_request *request)
{
    struct tt_engine *engine = request->context->engine;
    request->in_node = false;
    look_for_gpu(request);
    tt_engine_lock(engine);
    if (request->is_message) {
        tt_message_start(&request->message, request->context);
    } else {
        number_call(request);
        tt_engine_enqueue(request);
    }
    if (!is_over(request))
        tt_helper_wake(engine);
    tt_engine_unlock(engine);
}

tutti_status tt_engine_wait(struct tt_request *request)
{
    tt_engine_lock(request->context->engine);
    return wait_and_end(request->context->engine, request);
}

tutti_status tt_engine_test(struct tt_request *request, bool *has_ended)
{
    struct tt_engine *engine = request->context->engine;
    tt_engine_lock(engine);
    bool moved = is_over(request) || tt_engine_progress(engine);
    if (!is_over(request))
        keep_watch(engine, request);
    *has_ended = is_over(request);
    tutti_status status = *has_ended ? end(request) : TUTTI_OK;
    tt_engine_unlock(engine);
    if (!moved && engine->idle)
        engine->idle(engine->idle_context);
    if (!moved && engine->is_crowded)
        sched_yield();
    return status;
}

void tt_engine_abandon(struct tt_request *request)
{
    struct tt_engine *engine = request->context->engine;
    tt_engine_lock(engine);
    if (!request->is_message && !request->is_done)
        tt_context_fail(request->context, TT_FAIL(TUTTI_ERR_PEER, "a request was abandoned"));
    end(request);
    tt_engine_unlock(engine);
}

/* Most calls on one node end here, having taken no lock. False leaves the rest to the queue. */
static bool run_directly(struct tt_request *request)
{
    struct tt_node_op *op = &request->node;
    request->stage = &request->call;
    tt_direct_start(request);
    enum tt_node_state state = tt_node_advance(op);
    while (state == TT_NODE_WAITING && tt_node_await(op))
        state = tt_node_advance(op);
    request->context->last_pattern = op->pattern->name;
    return state == TT_NODE_DONE;
}

static tutti_status queue_and_wait(struct tt_request *request)
{
    tt_engine_lock(request->context->engine);
    tt_engine_enqueue(request);
    return wait_and_end(request->context->engine, request);
}

static tutti_status take_over_routine(struct tt_request *request)
{
    struct tt_context *context = request->context;
    request->in_node = false;
    tt_engine_lock(context->engine);
    tutti_status status = tt_routine_hand_over(request);
    if (status != TUTTI_OK)
        tt_context_fail(context, status);
    tt_engine_enqueue(request);
    return wait_and_end(context->engine, request);
}

tutti_status tt_engine_take_over(struct tt_request *request)
{
    const struct tt_history *history = &request->context->history;
    tt_history_find(history, tt_history_calls(history), &request->call.signature);
    request->stage = &request->call;
    request->device = NULL;
    request->run = NULL;
    if (!tt_context_is_direct(request->context, &request->call))
        return take_over_routine(request);
    tt_direct_start(request);
    request->node.published = true;
    if (request->node.pattern->meanwhile)
        request->node.pattern->meanwhile(&request->node);
    return queue_and_wait(request);
}

tutti_status tt_engine_run(struct tt_request *request)
{
    struct tt_context *context = request->context;
    look_for_gpu(request);
    number_call(request);
    request->in_node = false;
    if (!request->device && tt_context_is_direct(context, &request->call) &&
        !atomic_load_explicit(&context->is_busy, memory_order_acquire) && run_directly(request)) {
        atomic_store_explicit(&context->finished, request->call.signature.call,
                              memory_order_release);
        return TUTTI_OK;
    }
    return queue_and_wait(request);
}

void tt_engine_drain(struct tt_engine *engine)
{
    struct tt_waiter waiter = {0};
    int64_t deadline = tt_now() + DRAIN_LIMIT;
    tt_engine_lock(engine);
    while (!tt_net_is_drained(engine->net) && tt_now() < deadline)
        tt_wait_a_little(engine, &waiter);
    tt_engine_unlock(engine);
}
