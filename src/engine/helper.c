/* The rank's own thread. Ten times a second it answers other ranks' questions, so that a rank which
 * computes is not taken for a stopped one. As a progress thread, it also moves requests and serves
 * windows while any are open and no thread of the program does. */
#include "base/clock.h"
#include "base/thread.h"
#include "engine/wait.h"
#include "engine/watchdog.h"
#include "gpu/mapping.h"

#define LONGEST_REST (100 * TT_MILLISECOND)
/* One notice often leads to the next, and a new connection takes several. */
#define SHORTEST_REST TT_MILLISECOND

static bool has_requests_to_move(const struct tt_engine *engine)
{
    return engine->helper_moves_requests && engine->waiters == 0 &&
           (engine->open_messages > 0 || engine->open_windows > 0 ||
            !tt_list_is_empty(&engine->active));
}

/* Returns whether anything happened. A thread that waits answers for the rank itself, unless it is
 * held up in a signal handler or in the other runtime. */
static bool look_around(struct tt_engine *engine)
{
    if (engine->waiters > 0 && tt_now() - engine->waiter_seen_at < LONGEST_REST)
        return false;
    tt_watchdog_watch(engine, tt_now(), false);
    bool moved = tt_engine_answer(engine);
    return tt_net_progress(engine->net) || moved;
}

/* The loader and the driver may keep it waiting, so it lets go of the lock for them. */
static void tend_gpus(struct tt_engine *engine)
{
    struct tt_link idle;
    tt_mappings_collect_idle(&engine->gpus, &idle);
    tt_engine_unlock(engine);
    if (tt_cuda_is_loaded() && !tt_list_is_empty(&idle))
        tt_mappings_close_idle(&idle);
    tt_engine_lock(engine);
}

static void *help(void *argument)
{
    struct tt_engine *engine = argument;
    struct tt_waiter waiter = {.is_helper = true};
    int64_t rest = LONGEST_REST;
    tt_engine_lock(engine);
    while (engine->has_helper) {
        if (has_requests_to_move(engine)) {
            tt_wait_a_little(engine, &waiter);
            continue;
        }
        struct timespec until = tt_timespec(tt_now() + rest);
        if (pthread_cond_timedwait(&engine->helper_is_needed, &engine->lock, &until) != 0) {
            rest = look_around(engine) ? SHORTEST_REST : 2 * rest;
            tend_gpus(engine);
        }
        rest = rest < LONGEST_REST ? rest : LONGEST_REST;
        waiter.idle_since = 0;
    }
    tt_engine_unlock(engine);
    return NULL;
}

void tt_helper_wake(struct tt_engine *engine)
{
    if (has_requests_to_move(engine))
        pthread_cond_signal(&engine->helper_is_needed);
}

tutti_status tt_helper_start(struct tt_engine *engine, bool moves_requests)
{
    engine->has_helper = true;
    engine->helper_moves_requests = moves_requests;
    int error = tt_thread_start(&engine->helper, help, engine, "tutti");
    if (error == 0)
        return TUTTI_OK;
    engine->has_helper = false;
    return TT_FAIL(TUTTI_ERR_RESOURCE, "cannot start a thread: %s", tt_errno_text(error));
}

void tt_helper_stop(struct tt_engine *engine)
{
    if (!engine->has_helper)
        return;
    tt_engine_lock(engine);
    engine->has_helper = false;
    pthread_cond_signal(&engine->helper_is_needed);
    tt_engine_unlock(engine);
    pthread_join(engine->helper, NULL);
}
