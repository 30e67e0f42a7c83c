/* Chooses how to run a collective, and writes one rank's schedule for it. A plan depends only on
 * what all ranks know alike, so all choose the same. */
#ifndef TT_ALGO_PLAN_H
#define TT_ALGO_PLAN_H

#include "algo/layout.h"
#include "algo/model.h"
#include "algo/schedule.h"
#include "base/settings.h"

struct tt_problem {
    enum tt_collective collective;
    size_t bytes;
};

struct tt_plan {
    enum tt_algorithm_id algorithm;
    int radix;    /* 0 if the algorithm has none */
    int columns;  /* ranks of each node that work across nodes; 0 if there is no node level */
    size_t chunk; /* the most bytes that go through the schedule together */
    int lanes;    /* chunks under way at once */
    double seconds;
};

/* What a communicator's plans depend on, besides the problem. */
struct tt_planner {
    const struct tt_layout *layout;
    const struct tt_model *model;
    const struct tt_forced *forced;
};

/* Whose schedule to write. */
struct tt_role {
    int rank;
    int root;
    bool in_place;
};

enum {
    TT_PLAN_TEXT = 64
};

/* Whether the collective runs straight on shared memory, with no plan at all. */
bool tt_plan_is_direct(const struct tt_planner *planner, enum tt_collective collective);

struct tt_plan tt_plan_choose(const struct tt_planner *planner, const struct tt_problem *problem);

/* Reuses the memory of the schedule that was there. */
tutti_status tt_plan_build(const struct tt_plan *plan, enum tt_collective collective,
                           const struct tt_layout *layout, struct tt_role role,
                           struct tt_schedule *schedule);

/* Such as "shm+recursive-4". Returns `text`. */
const char *tt_plan_name(const struct tt_plan *plan, char text[TT_PLAN_TEXT]);

/* Fails if an algorithm is forced on a collective that does not have it. */
tutti_status tt_plan_check_forced(const struct tt_forced *forced);

#endif
