/* A barrier's messages between nodes, made of RDMA fetch-and-add: a rank bumps a counter at its
 * partner, who needs no buffer and no completion to learn of it.
 *
 * All ranks of a dissemination have the same steps, so one's n-th send is the other's n-th receive,
 * and has counter n. A counter is a byte: two bits count barriers, since a partner can be one
 * ahead, and six are a hash of the calls so far, so that ranks which disagree do not pass. */
#ifndef TT_ENGINE_ARRIVALS_H
#define TT_ENGINE_ARRIVALS_H

#include "algo/plan.h"
#include "net/net.h"
#include "net/one_sided.h"

enum {
    TT_COUNTERS_IN_SET = TT_COUNTER_WORDS * sizeof(uint64_t)
};

/* A communicator's. */
struct tt_arrivals {
    struct tt_transport *transport;
    uint8_t *sets; /* by rank; NULL unless each has one */
    int own_set;
    uint8_t value; /* of all counters, once the latest barrier is over */
    uint8_t previous_value;

    /* Of the barrier at hand. */
    int announced;
    int expected;
    int seen;
    int partners[TT_COUNTERS_IN_SET]; /* job ranks, by counter */
    int unreached;                    /* a partner that cannot be told yet, or -1 */
};

/* Whether this barrier uses the counters. All ranks that have transfers in it decide alike. */
bool tt_arrivals_begin(struct tt_arrivals *arrivals, const struct tt_schedule *schedule,
                       const struct tt_signature *signature);
/* False if it must be tried again. */
bool tt_arrivals_announce(struct tt_arrivals *arrivals, int rank, int job_rank);
void tt_arrivals_expect(struct tt_arrivals *arrivals, int job_rank);
/* Whether all that were expected have come. */
bool tt_arrivals_poll(struct tt_arrivals *arrivals);
/* A job rank that the barrier waits for, or -1. */
int tt_arrivals_awaited(const struct tt_arrivals *arrivals);

/* A set can be used again only if no add to it is under way. */
void tt_arrivals_close(struct tt_arrivals *arrivals, bool is_settled);

#endif
