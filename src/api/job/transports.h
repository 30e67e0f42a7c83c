/* The transports' part of tutti_init. */
#ifndef TT_API_JOB_TRANSPORTS_H
#define TT_API_JOB_TRANSPORTS_H

#include "api/job.h"

/* The transports that this rank has opened, while it is not known which the job will use. */
struct tt_offers {
    struct tt_transport *transports[TT_TRANSPORTS];
    struct tt_ballot opened[TT_TRANSPORTS];
    struct tt_ballot liveness;
    struct tt_field counters; /* the world's set of barrier counters, if verbs are chosen */
    bool has_networks;
};

/* Opens the transports, and posts their addresses for the second round. A rank that has failed, and
 * so is not ready, only posts. `offers` must be zeroed at first. */
void tt_transports_offer(struct tt_job *job, struct tt_offers *offers, bool is_ready);
/* All ranks call this together after that round. It makes the world, and fails on all or on none.
 */
tutti_status tt_transports_choose(struct tt_job *job, struct tt_offers *offers);
/* Closes those that were not chosen. */
void tt_offers_close(struct tt_offers *offers);

#endif
