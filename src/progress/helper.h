/* The rank's own thread.
 *
 * Ten times a second it answers other ranks' questions, so that a rank which computes is not taken
 * for a stopped one. As a progress thread, it also moves requests and serves windows while any are
 * open and no thread of the program does. */
#ifndef TT_PROGRESS_HELPER_H
#define TT_PROGRESS_HELPER_H

#include "progress/progress.h"

/* Stopping one that was never started does nothing. */
tutti_status tt_helper_start(struct tt_progress *progress, bool moves_requests);
void tt_helper_stop(struct tt_progress *progress);

/* These two need the engine's lock. */
static inline bool tt_helper_has_work(const struct tt_progress *progress)
{
    const struct tt_rank_state *own = &progress->watchdog->own;
    return own->has_progress_thread && own->waiters == 0 &&
           (progress->open_messages > 0 || progress->open_windows > 0 ||
            !tt_list_is_empty(&progress->active));
}

static inline void tt_helper_wake(struct tt_progress *progress)
{
    if (tt_helper_has_work(progress) && progress->helper.is_running)
        pthread_cond_signal(&progress->helper.is_needed);
}

#endif
