/* Each of these fails a communicator with a message that says who and why. A peer is passed as a
 * rank of the job. */
#ifndef TT_FAULT_BLAME_H
#define TT_FAULT_BLAME_H

#include "fault/watchdog.h"

/* For the `status` with which the executor has failed the current call. If the peer differs only in
 * its earlier calls, this opens an inquiry instead, and the call waits for that. */
void tt_blame(struct tt_watch *watch, tutti_status status);

/* The current call has lost that peer. */
void tt_blame_loss(struct tt_watch *watch, int peer);
/* The inquiry has run out of time, without finding the call on which the ranks disagreed. */
void tt_blame_past(struct tt_watch *watch);
void tt_blame_mismatch(struct tt_watch *watch, int peer, const struct tt_signature *mine,
                       const struct tt_signature *theirs);
/* Another rank has made a call that this one refused. */
void tt_blame_refusal(struct tt_watch *watch);

static inline bool tt_has_refused(const struct tt_watch *watch, uint32_t call)
{
    const struct tt_refusals *refusals = &watch->refusals;
    return refusals->reason && !tt_is_later(refusals->first, call) &&
           !tt_is_later(call, refusals->last);
}

#endif
