/* The rank's own thread.
 *
 * It answers other ranks' questions, so that a rank which computes is not taken for a stopped one.
 * It sleeps until it is asked, and then looks ten times a second until the questions end. As a
 * progress thread, it also moves requests and serves windows while any are open and no thread of
 * the program does. */
#ifndef TT_PROGRESS_HELPER_H
#define TT_PROGRESS_HELPER_H

#include "progress/progress.h"

/* The thread does nothing until it is released. Stopping one that was never started does nothing.
 */
tutti_status tt_helper_start(struct tt_progress *progress, bool moves_requests);
void tt_helper_release(struct tt_progress *progress);
void tt_helper_stop(struct tt_progress *progress);

/* These three need the engine's lock. */
static inline bool tt_helper_has_work(const struct tt_progress *progress)
{
    const struct tt_rank_state *own = &progress->watchdog->own;
    return own->has_progress_thread && own->waiters == 0 &&
           (progress->open_messages > 0 || progress->open_windows > 0 ||
            !tt_list_is_empty(&progress->active));
}

/* Returns whether something needs looking after now and then, though no other rank asks. */
static inline bool tt_helper_has_chores(const struct tt_progress *progress)
{
    return progress->open_windows > 0 || !tt_list_is_empty(&progress->gpus->all) ||
           tt_net_has_backlog(progress->engine->net);
}

static inline void tt_helper_wake(struct tt_progress *progress)
{
    bool has_work = tt_helper_has_work(progress) && progress->helper.is_running;
    if (has_work)
        pthread_cond_signal(&progress->helper.is_needed);
    if (has_work || tt_helper_has_chores(progress))
        tt_watchdog_rouse(progress->watchdog);
}

#endif
