/* Times one collective at one size. */
#ifndef BENCH_MEASURE_H
#define BENCH_MEASURE_H

#include "options.h"
#include "workload.h"

/* A call's time is that of its slowest rank, from a barrier on. All ranks get the same figures. */
struct measurement {
    int calls;
    double median; /* seconds */
    double p99;
    int wrong; /* results, over all ranks and calls */
    char algorithm[64];
};

/* Collective. False, after a message, if a call fails. */
bool measure(struct workload *work, const struct options *options, tutti_comm *comm,
             struct measurement *result);

/* Collective: whether all ranks pass true. */
bool all_ranks_agree(bool mine, tutti_comm *comm);

#endif
