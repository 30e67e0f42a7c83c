/* Plays one rank's schedule as MPI messages, the way the executor would run it. */
#ifndef BENCH_SIMGRID_PLAYER_H
#define BENCH_SIMGRID_PLAYER_H

#include "plan/plan.h"

struct score {
    const struct tt_layout *layout;
    struct tt_problem problem;
    struct tt_plan plan;
    int root;     /* -1 if there is none */
    void *buffer; /* whose contents mean nothing, and that is as large as any message */
};

void play(const struct score *score, int rank);

#endif
