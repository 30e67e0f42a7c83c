/* Finds out where a job's time went, without a message until the job ends.
 *
 * Each rank adds up its own time in each collective and size class. To tell waiting from work, it
 * must know when the other ranks entered a call, and that is kept for a sample of the calls. A
 * call's hash picks its place in a table, and each place keeps the call with the lowest hash. So a
 * call that wins its place in the whole job has won it on each of its ranks, and one allreduce of
 * the tables finds out who entered it last.
 *
 * The sample gives the mean work of a call, and all the rest of the time is waiting. That way
 * round, one long wait counts in full even if its call is not in the sample. */
#ifndef TT_API_REPORT_SAMPLES_H
#define TT_API_REPORT_SAMPLES_H

#include "api/collectives.h"

enum {
    CLASSES = 6,
    PLACES = 1024,
};

#define NO_CALL UINT64_MAX

struct sample {
    uint64_t hash;
    struct tt_timing timing;
    int size_class;
    bool is_source; /* it is the root of a call in which data only leaves the root */
};

/* What the ranks find out about a place together. Its times are on a common clock. */
struct entry {
    uint64_t hash;
    int64_t latest;
    int64_t source; /* INT64_MIN if the call has none */
    int64_t rank;   /* that came latest */
};

/* These are added up over the ranks. */
struct sums {
    double ranks;
    double calls;
    double nanoseconds;
    double samples;
    double work;  /* in the samples */
    double lasts; /* samples in which the rank came latest */
};

struct vote {
    double lasts;
    int rank;
    int padding;
};

struct tt_profile {
    struct sums sums[TT_COLLECTIVES][CLASSES];
    struct vote votes[TT_COLLECTIVES][CLASSES];
    struct sample *tables[TT_COLLECTIVES][CLASSES]; /* each is made on first use */
    struct entry entries[PLACES];
    /* All nodes' clocks showed these at the same two moments. They are 0 in a job of one node. */
    int64_t opened;
    int64_t closed;
    double span; /* between those moments, on the common clock */
    bool is_merged;
};

#endif
