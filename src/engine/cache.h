/* A communicator's recent plans and schedules, so that a repeated call neither searches nor
 * allocates. */
#ifndef TT_ENGINE_CACHE_H
#define TT_ENGINE_CACHE_H

#include "algo/plan.h"

struct tt_cached {
    struct tt_problem problem;
    struct tt_plan plan;
    struct tt_role role;
    bool is_built;
    struct tt_schedule schedule;
};

struct tt_cache {
    struct tt_cached *entries; /* made on first use */
    int count;
    int next_victim;
};

/* The entry is valid until the next look-up. */
tutti_status tt_cache_get(struct tt_cache *cache, const struct tt_planner *planner,
                          struct tt_problem problem, struct tt_role role,
                          const struct tt_cached **entry);
/* Drops a schedule that has just run, if it is so long that keeping it would grow with the job. */
void tt_cache_trim(struct tt_cache *cache, const struct tt_schedule *schedule);
void tt_cache_destroy(struct tt_cache *cache);

#endif
