/* The living ranks of a communicator agree on who is gone, even as more of them die.
 *
 * The ranks form a binary tree, in which a rank's parent is its nearest ancestor that is not lost.
 * The lowest rank that is not lost is the root, and the parent of those that have no ancestor left.
 * Votes go up the tree, and list the ranks that each subtree has lost. The decision comes down it.
 *
 * A rank that knows the decision keeps it, and answers any later request or vote with it. So if the
 * root dies half way, the next one either finds that decision or may be sure that no survivor holds
 * it. This is the early returning agreement of Herault and others (SC 2015). */
#ifndef TT_FAULT_AGREEMENT_H
#define TT_FAULT_AGREEMENT_H

#include "fault/watchdog.h"

struct tt_verdict {
    bool *is_gone;   /* the caller's, by rank */
    uint32_t serial; /* of the lowest survivor, for a new communicator */
};

struct tt_agreement;

/* A communicator can have only one agreement. Once it has begun, it is advanced until it is over or
 * fails, and then ended. Its decision stays until the job ends, for ranks that ask late. */
tutti_status tt_agreement_begin(struct tt_watch *watch, struct tt_agreement **agreement);
tutti_status tt_agreement_advance(struct tt_agreement *agreement, struct tt_verdict *verdict,
                                  bool *is_over);
void tt_agreement_end(struct tt_agreement *agreement);

void tt_agreement_hear(struct tt_watchdog *watchdog, const struct tt_active_message *message);
void tt_agreements_free(struct tt_watchdog *watchdog);

#endif
