/* How a thread waits: it spins while its rank has a core to itself, then yields, then sleeps.
 *
 * Unless they say otherwise, these functions need the engine's lock, and let go of it in between.
 */
#ifndef TT_PROGRESS_WAIT_H
#define TT_PROGRESS_WAIT_H

#include "fault/agreement.h"
#include "progress/progress.h"

struct tt_waiter {
    struct tt_progress *progress;
    struct tt_call_queue *queue; /* NULL if it waits on no communicator in particular */
    bool is_helper;              /* it shares a core with the program, and may not call into that */
    struct tt_round round;       /* the latest */
    unsigned spins;
    int64_t idle_since; /* 0 until the clock has been read */

    bool is_interruptible; /* whoever sets this looks at `is_interrupted` after each pause */
    bool is_interrupted;
    int64_t next_interrupt; /* when the program is next asked; 0 until the clock has been read */
};

/* These go around a wait of one of the program's threads. `queue` may be NULL. */
struct tt_waiter tt_wait_begin(struct tt_progress *progress, struct tt_call_queue *queue);
void tt_wait_end(struct tt_waiter *waiter);

/* A wait is a loop of these two. The caller checks between them whether it is over. */
static inline void tt_waiter_poll(struct tt_waiter *waiter)
{
    waiter->round = tt_progress_poll(waiter->progress, waiter->queue);
}
void tt_waiter_pause(struct tt_waiter *waiter);

/* One turn of that loop, as a wait by itself. */
void tt_wait_a_little(struct tt_waiter *waiter);

#define TT_INTERRUPTED "the wait was interrupted"

/* For a blocking call, which cannot be taken up again. */
tutti_status tt_abort_if_interrupted(const struct tt_waiter *waiter, struct tt_call_queue *queue);

/* For a call that is about to return an error. The program may exit on that, and the other ranks
 * would then blame the exit. So this waits a moment for the news of the failure to get round. */
void tt_linger_if_failed(struct tt_call_queue *queue);
void tt_linger(struct tt_progress *progress);

/* These two take the lock. The first waits until the living ranks have agreed on who is gone. The
 * second waits, for a bounded time, until what this rank has sent no longer needs it. */
tutti_status tt_agree_on_survivors(struct tt_call_queue *queue, struct tt_verdict *verdict);
void tt_wait_until_drained(struct tt_progress *progress);

#endif
