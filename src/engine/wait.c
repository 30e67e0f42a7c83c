/* Waiting: spin while the rank has a core of its own, then sleep. */
#include <poll.h>
#include <sched.h>

#include "base/clock.h"
#include "engine/watchdog.h"

/* Sleeping costs tens of microseconds, which is noise after a wait this long. */
#define SLEEP_AFTER (2 * TT_MILLISECOND)
/* Not all that a rank may wait for can wake it, so it looks up after a fraction of its wait. */
#define SHORTEST_SLEEP (50 * TT_MICROSECOND)
#define LONGEST_SLEEP TT_MILLISECOND
#define SLEEP_FRACTION 32
#define DRAIN_LIMIT (10 * TT_SECOND)

enum {
    /* Polls of one step that a direct call makes before it turns to the engine's other work. */
    DIRECT_SPINS = 2000,
    DIRECT_YIELDS = 8,
    SPINS_BETWEEN_CHORES = 64,
};

struct waiter {
    unsigned spins;
    int64_t idle_since; /* 0 until the clock has been read */
};

static void relax(void)
{
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("yield");
#endif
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
    if (tt_engine_progress(engine) || (request && request->is_done))
        return;
    tt_engine_unlock(engine);
    struct timespec timeout = tt_timespec(limit);
    if (channel)
        tt_channel_doze(channel, limit);
    else
        ppoll(&network, 1, &timeout, NULL);
    tt_engine_lock(engine);
}

static void do_chores(struct tt_engine *engine, struct tt_request *request, struct waiter *waiter)
{
    int64_t now = tt_now();
    if (waiter->idle_since == 0)
        waiter->idle_since = now;
    tt_watchdog_watch(engine, now);
    if (now - waiter->idle_since >= SLEEP_AFTER) {
        doze(engine, request, now - waiter->idle_since);
        waiter->spins = SPINS_BETWEEN_CHORES - 1;
    }
}

/* One round of progress, and a pause if it brought nothing. Called with the lock. */
static void wait_a_little(struct tt_engine *engine, struct tt_request *request,
                          struct waiter *waiter)
{
    bool moved = tt_engine_progress(engine);
    if (request && request->is_done)
        return;
    if (moved)
        waiter->idle_since = 0;
    /* Counted even while things move, so that a busy communicator cannot hide a stalled one. */
    bool chores_are_due = ++waiter->spins % (engine->is_crowded ? 4 : SPINS_BETWEEN_CHORES) == 0;
    if (chores_are_due)
        do_chores(engine, request, waiter);
    tt_engine_unlock(engine);
    if (chores_are_due && engine->idle)
        engine->idle(engine->idle_context);
    if (!moved && (engine->is_crowded || chores_are_due))
        sched_yield();
    else
        relax();
    tt_engine_lock(engine);
}

static tutti_status run_in_queue(struct tt_request *request)
{
    struct tt_engine *engine = request->context->engine;
    struct waiter waiter = {0};
    tt_engine_lock(engine);
    tt_engine_enqueue(request);
    while (!request->is_done)
        wait_a_little(engine, request, &waiter);
    if (request->status != TUTTI_OK)
        tt_failure_raise(&request->context->failure);
    tt_engine_unlock(engine);
    return request->status;
}

/* Most calls on one node end here, having taken no lock. False leaves the rest to the queue. */
static bool run_directly(struct tt_request *request)
{
    struct tt_node_op *op = &request->node;
    bool is_crowded = request->context->engine->is_crowded;
    unsigned patience = is_crowded ? DIRECT_YIELDS : DIRECT_SPINS;
    tt_direct_start(request);
    enum tt_node_state state = tt_node_advance(op);
    while (state == TT_NODE_WAITING) {
        for (unsigned spins = 0; !tt_node_can_advance(op); spins++) {
            if (spins == patience)
                return false;
            if (is_crowded)
                sched_yield();
            else
                relax();
        }
        state = tt_node_advance(op);
    }
    return state == TT_NODE_DONE;
}

tutti_status tt_engine_run(struct tt_request *request)
{
    struct tt_context *context = request->context;
    request->call.signature.call = ++context->calls;
    request->in_node = false;
    if (context->is_direct[request->call.signature.collective] &&
        !atomic_load_explicit(&context->is_busy, memory_order_acquire) && run_directly(request)) {
        atomic_store_explicit(&context->finished, context->calls, memory_order_release);
        return TUTTI_OK;
    }
    return run_in_queue(request);
}

void tt_engine_drain(struct tt_engine *engine)
{
    struct waiter waiter = {0};
    int64_t deadline = tt_now() + DRAIN_LIMIT;
    tt_engine_lock(engine);
    while (!tt_net_is_drained(engine->net) && tt_now() < deadline)
        wait_a_little(engine, NULL, &waiter);
    tt_engine_unlock(engine);
}
