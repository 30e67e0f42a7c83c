#include "progress/helper.h"

#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/thread.h"
#include "fault/stragglers.h"
#include "progress/wait.h"

#define LONGEST_REST (100 * TT_MILLISECOND)
/* One control message often leads to the next, and a new connection takes several. */
#define SHORTEST_REST TT_MILLISECOND
/* A rank that waits for this one asks five times a second, so the helper stays up between them. */
#define STAYS_UP_FOR TT_SECOND
/* A look takes the program's core for some microseconds. */
#define SHORTEST_LOOK_INTERVAL (500 * TT_MICROSECOND)
#define LONGEST_LOOK_INTERVAL (8 * TT_MILLISECOND)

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
    if (tt_list_is_empty(&idle))
        return;
    tt_engine_unlock(progress->engine);
    tt_mappings_close_idle(&idle);
    tt_engine_lock(progress->engine);
}

/* Without a liveness listener, ranks on other nodes have no way to wake the helper. */
static bool may_doze(const struct tt_progress *progress)
{
    const struct tt_watchdog *watchdog = progress->watchdog;
    return !progress->helper.is_watching && !tt_helper_has_chores(progress) &&
           tt_list_is_empty(&watchdog->suspects) && !tt_report_is_open(watchdog) &&
           (watchdog->liveness.fd >= 0 || !tt_net_remote(progress->engine->net));
}

/* Sleeps until a neighbour rings, another node calls, or this rank has something to do. */
static void doze(struct tt_progress *progress)
{
    struct tt_watchdog *watchdog = progress->watchdog;
    struct pollfd bells[] = {{watchdog->alarm, POLLIN, 0},
                             {watchdog->liveness.fd, POLLIN, 0},
                             {tt_net_doze(progress->engine->net), POLLIN, 0}};
    if (answer_for_rank(progress) || !may_doze(progress) || !progress->helper.is_running)
        return;
    watchdog->is_dozing = true;
    tt_engine_unlock(progress->engine);
    poll(bells, TT_LENGTH(bells), -1);
    tt_engine_lock(progress->engine);
    watchdog->is_dozing = false;
    eventfd_read(watchdog->alarm, &(eventfd_t){0});
}

/* A thread's first malloc reserves 64 MiB of addresses. That should happen in tutti_init, and not
 * when the program has measured its room under a limit, or the interposer a communicator's share.
 */
static void take_malloc_arena(void)
{
    void *volatile first = malloc(1);
    free(first);
}

/* A backup takes over whatever it finds unattended. If it finds none, and the program has not been
 * back since the last look, it stops looking until a call is left unfinished again. */
static void look_in(struct tt_progress *progress)
{
    struct tt_helper *helper = &progress->helper;
    bool has_calls = !tt_list_is_empty(&progress->active);
    int64_t interval = helper->has_helped ? helper->look_interval / 2 : 2 * helper->look_interval;
    if (interval >= SHORTEST_LOOK_INTERVAL && interval <= LONGEST_LOOK_INTERVAL)
        helper->look_interval = interval;
    helper->has_taken_over = has_calls && progress->watchdog->own.waiters == 0;
    helper->is_watching = helper->has_taken_over || helper->visits > 0;
    helper->has_helped = false;
    helper->visits = 0;
}

/* Returns whether it has ended any. Until a detached message is over, it is watched as one that the
 * program waits for. */
static bool end_detached(struct tt_progress *progress)
{
    struct tt_link over;
    tt_list_init(&over);
    TT_FOR_EACH (at, &progress->detached) {
        struct tt_request *request = TT_CONTAINER(at, struct tt_request, link);
        if (tt_request_look_at(request)) {
            tt_list_remove(at);
            tt_list_append(&over, at);
        }
    }
    if (tt_list_is_empty(&over))
        return false;
    tt_engine_unlock(progress->engine);
    while (!tt_list_is_empty(&over)) {
        struct tt_request *request = TT_CONTAINER(tt_list_pop(&over), struct tt_request, link);
        request->end(request);
    }
    tt_engine_lock(progress->engine);
    return true;
}

static void *help(void *argument)
{
    struct tt_progress *progress = argument;
    struct tt_helper *helper = &progress->helper;
    struct tt_waiter waiter = {progress, .is_helper = true};
    int64_t rest = LONGEST_REST;
    int64_t up_until = 0;
    take_malloc_arena();
    tt_engine_lock(progress->engine);
    while (helper->is_running && !helper->is_released)
        pthread_cond_wait(&helper->is_needed, &progress->engine->lock);
    while (helper->is_running) {
        if (end_detached(progress)) {
            waiter.idle_since = 0;
            continue;
        }
        if (tt_helper_has_work(progress)) {
            tt_wait_a_little(&waiter);
            helper->has_helped |= waiter.round.has_moved;
            continue;
        }
        waiter.idle_since = 0;
        if (rest == LONGEST_REST && tt_now() >= up_until && may_doze(progress)) {
            doze(progress);
            up_until = tt_now() + STAYS_UP_FOR;
            rest = SHORTEST_REST;
            continue;
        }
        struct timespec until =
            tt_timespec(tt_now() + (helper->is_watching ? helper->look_interval : rest));
        if (pthread_cond_timedwait(&helper->is_needed, &progress->engine->lock, &until) != 0) {
            rest = answer_for_rank(progress) ? SHORTEST_REST : 2 * rest;
            close_idle_gpu_mappings(progress);
            if (helper->is_watching)
                look_in(progress);
        }
        rest = rest < LONGEST_REST ? rest : LONGEST_REST;
    }
    tt_engine_unlock(progress->engine);
    return NULL;
}

tutti_status tt_helper_start(struct tt_progress *progress, bool moves_requests, bool is_backup)
{
    struct tt_helper *helper = &progress->helper;
    progress->watchdog->alarm = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (progress->watchdog->alarm < 0)
        return TT_FAIL(TUTTI_ERR_RESOURCE, "eventfd: %s", tt_errno_text(errno));
    pthread_condattr_t monotonic;
    pthread_condattr_init(&monotonic);
    pthread_condattr_setclock(&monotonic, CLOCK_MONOTONIC);
    pthread_cond_init(&helper->is_needed, &monotonic);
    pthread_condattr_destroy(&monotonic);
    helper->is_running = true;
    helper->is_backup = is_backup;
    helper->look_interval = 2 * SHORTEST_LOOK_INTERVAL;
    progress->watchdog->own.has_progress_thread = moves_requests;
    int error = tt_thread_start(&helper->thread, help, progress, "tutti");
    if (error == 0)
        return TUTTI_OK;
    helper->is_running = false;
    pthread_cond_destroy(&helper->is_needed);
    close(progress->watchdog->alarm);
    return TT_FAIL(TUTTI_ERR_RESOURCE, "cannot start a thread: %s", tt_errno_text(error));
}

void tt_helper_release(struct tt_progress *progress)
{
    tt_engine_lock(progress->engine);
    progress->helper.is_released = true;
    if (progress->helper.is_running)
        pthread_cond_signal(&progress->helper.is_needed);
    tt_engine_unlock(progress->engine);
}

void tt_helper_stop(struct tt_progress *progress)
{
    struct tt_helper *helper = &progress->helper;
    if (!helper->is_running)
        return;
    tt_engine_lock(progress->engine);
    helper->is_running = false;
    pthread_cond_signal(&helper->is_needed);
    tt_watchdog_rouse(progress->watchdog);
    tt_engine_unlock(progress->engine);
    pthread_join(helper->thread, NULL);
    pthread_cond_destroy(&helper->is_needed);
    close(progress->watchdog->alarm);
}
