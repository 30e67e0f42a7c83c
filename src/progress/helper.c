#include "progress/helper.h"

#include "base/clock.h"
#include "base/thread.h"
#include "progress/wait.h"

#define LONGEST_REST (100 * TT_MILLISECOND)
/* One control message often leads to the next, and a new connection takes several. */
#define SHORTEST_REST TT_MILLISECOND

/* Returns whether anything happened. A thread that waits answers for the rank itself, unless it is
 * held up in a signal handler, in a user's op or in the other runtime. */
static bool answer_for_rank(struct tt_progress *progress)
{
    if (progress->watchdog->own.waiters > 0 && tt_now() - progress->waiter_seen_at < LONGEST_REST)
        return false;
    tt_watchdog_tick(progress->watchdog, tt_now());
    bool moved = tt_progress_answer(progress);
    return tt_net_progress(progress->engine->net) || moved;
}

/* The loader and the driver may keep it waiting, so it lets go of the lock for them. */
static void close_idle_gpu_mappings(struct tt_progress *progress)
{
    struct tt_link idle;
    tt_mappings_collect_idle(&progress->gpus->all, &idle);
    tt_engine_unlock(progress->engine);
    if (tt_cuda_is_loaded() && !tt_list_is_empty(&idle))
        tt_mappings_close_idle(&idle);
    tt_engine_lock(progress->engine);
}

static void *help(void *argument)
{
    struct tt_progress *progress = argument;
    struct tt_helper *helper = &progress->helper;
    struct tt_waiter waiter = {progress, .is_helper = true};
    int64_t rest = LONGEST_REST;
    tt_engine_lock(progress->engine);
    while (helper->is_running) {
        if (tt_helper_has_work(progress)) {
            tt_wait_a_little(&waiter);
            continue;
        }
        struct timespec until = tt_timespec(tt_now() + rest);
        if (pthread_cond_timedwait(&helper->is_needed, &progress->engine->lock, &until) != 0) {
            rest = answer_for_rank(progress) ? SHORTEST_REST : 2 * rest;
            close_idle_gpu_mappings(progress);
        }
        rest = rest < LONGEST_REST ? rest : LONGEST_REST;
        waiter.idle_since = 0;
    }
    tt_engine_unlock(progress->engine);
    return NULL;
}

tutti_status tt_helper_start(struct tt_progress *progress, bool moves_requests)
{
    struct tt_helper *helper = &progress->helper;
    pthread_condattr_t monotonic;
    pthread_condattr_init(&monotonic);
    pthread_condattr_setclock(&monotonic, CLOCK_MONOTONIC);
    pthread_cond_init(&helper->is_needed, &monotonic);
    pthread_condattr_destroy(&monotonic);
    helper->is_running = true;
    progress->watchdog->own.has_progress_thread = moves_requests;
    int error = tt_thread_start(&helper->thread, help, progress, "tutti");
    if (error == 0)
        return TUTTI_OK;
    helper->is_running = false;
    pthread_cond_destroy(&helper->is_needed);
    return TT_FAIL(TUTTI_ERR_RESOURCE, "cannot start a thread: %s", tt_errno_text(error));
}

void tt_helper_stop(struct tt_progress *progress)
{
    struct tt_helper *helper = &progress->helper;
    if (!helper->is_running)
        return;
    tt_engine_lock(progress->engine);
    helper->is_running = false;
    pthread_cond_signal(&helper->is_needed);
    tt_engine_unlock(progress->engine);
    pthread_join(helper->thread, NULL);
    pthread_cond_destroy(&helper->is_needed);
}
