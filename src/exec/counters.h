/* A barrier between nodes by RDMA fetch-and-add. Instead of sending a message, a rank adds to a
 * counter at its partner, which needs no buffer and no completion to learn of that.
 *
 * In a dissemination barrier all ranks have the same steps, so a rank's n-th send meets its
 * partner's n-th receive, and the two use counter n. A counter is one byte. Two of its bits count
 * barriers, since a partner can be one ahead. The other six are a hash of the calls so far, so that
 * ranks which have disagreed about one do not pass. */
#ifndef TT_EXEC_COUNTERS_H
#define TT_EXEC_COUNTERS_H

#include "net/net.h"
#include "net/one_sided.h"
#include "plan/plan.h"

enum {
    TT_COUNTERS_IN_SET = TT_COUNTER_WORDS * sizeof(uint64_t)
};

struct tt_counters {
    struct tt_transport *transport;
    uint8_t *sets; /* by rank; NULL unless each has one */
    int own_set;
    uint8_t value; /* of all counters, once the latest barrier is over */
    uint8_t previous_value;

    /* These are for the barrier at hand. */
    int announced;
    int expected;
    int seen;
    int partners[TT_COUNTERS_IN_SET]; /* job ranks, by counter */
    int unreached;                    /* a partner that cannot be told yet, or -1 */
};

/* Whether this barrier uses the counters. All ranks that have transfers in it decide alike. */
bool tt_counters_begin(struct tt_counters *counters, const struct tt_schedule *schedule,
                       const struct tt_signature *signature);
/* Adds to a partner's counter. Returns false if that must be tried again. */
bool tt_counters_announce(struct tt_counters *counters, int rank, int job_rank);
void tt_counters_expect(struct tt_counters *counters, int job_rank);
/* Whether all that were expected have come. */
bool tt_counters_poll(struct tt_counters *counters);
/* Returns a job rank that the barrier waits for, or -1. */
int tt_counters_awaited(const struct tt_counters *counters);

/* The set goes back to the NIC only if it `is_settled`, so that no add to it can be under way. */
void tt_counters_close(struct tt_counters *counters, bool is_settled);

#endif
