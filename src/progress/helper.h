/* The rank's own thread.
 *
 * It answers other ranks' questions, so that a rank which computes is not taken for a stopped one.
 * It sleeps until it is asked, and then looks ten times a second until the questions end. As a
 * progress thread, it also moves requests and serves windows while any are open and no thread of
 * the program does.
 *
 * As a backup, it moves only the collectives that the program leaves alone. Waking it costs more
 * than a short call takes, and it shares the program's core. So only a long call wakes it at once.
 * For the others it looks in now and then, and the more often the more that has helped.
 *
 * In any role, it moves and ends the requests that the program has *detached* with a callback. */
#ifndef TT_PROGRESS_HELPER_H
#define TT_PROGRESS_HELPER_H

#include "progress/request.h"

/* The thread does nothing until it is released. Stopping one that was never started does nothing.
 */
tutti_status tt_helper_start(struct tt_progress *progress, bool moves_requests, bool is_backup);
void tt_helper_release(struct tt_progress *progress);
void tt_helper_stop(struct tt_progress *progress);

static inline bool tt_is_helper(const struct tt_progress *progress)
{
    return progress->helper.is_running && pthread_equal(progress->helper.thread, pthread_self());
}

/* All the rest need the engine's lock. */
static inline bool tt_helper_has_work(const struct tt_progress *progress)
{
    const struct tt_rank_state *own = &progress->watchdog->own;
    if (own->waiters > 0)
        return false;
    if (!tt_list_is_empty(&progress->detached))
        return true;
    if (!tt_list_is_empty(&progress->active))
        return own->has_progress_thread || progress->helper.has_taken_over;
    return own->has_progress_thread && (progress->open_messages > 0 || progress->open_windows > 0);
}

/* The program has come to start or test a request. */
static inline void tt_helper_note_visit(struct tt_progress *progress)
{
    progress->helper.visits++;
    progress->helper.has_taken_over = false;
}

/* The program has started this call, and is about to return to its own work. */
static inline void tt_helper_offer(struct tt_progress *progress, const struct tt_call *call)
{
    bool is_long = call->blocks.total * call->blocks.unit >= TT_MIB;
    progress->helper.has_taken_over = progress->helper.is_backup && is_long;
}

/* Returns whether something needs looking after now and then, though no other rank asks. */
static inline bool tt_helper_has_chores(const struct tt_progress *progress)
{
    return progress->open_windows > 0 || !tt_list_is_empty(&progress->detached) ||
           !tt_list_is_empty(&progress->gpus->all) || tt_net_has_backlog(progress->engine->net);
}

static inline void tt_helper_wake(struct tt_progress *progress)
{
    struct tt_helper *helper = &progress->helper;
    bool must_watch =
        helper->is_backup && !helper->is_watching && !tt_list_is_empty(&progress->active);
    helper->is_watching |= must_watch;
    bool has_work = (must_watch || tt_helper_has_work(progress)) && helper->is_running;
    if (has_work)
        pthread_cond_signal(&helper->is_needed);
    if (has_work || tt_helper_has_chores(progress))
        tt_watchdog_rouse(progress->watchdog);
}

/* A thread of the program may finish a detached request while it waits for something else. */
static inline void tt_helper_wake_for_detached(struct tt_progress *progress)
{
    TT_FOR_EACH (at, &progress->detached) {
        if (tt_request_is_over(TT_CONTAINER(at, struct tt_request, link))) {
            pthread_cond_signal(&progress->helper.is_needed);
            return;
        }
    }
}

#endif
