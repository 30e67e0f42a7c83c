/* A communicator's recent plans and compiled schedules, so that a repeated call neither searches,
 * compiles nor allocates.
 *
 * A plan does not depend on the root, but this rank's part in it does. So each plan has a table of
 * schedules by root, and a root that moves round the ranks pushes no other call out. */
#ifndef TT_EXEC_CACHE_H
#define TT_EXEC_CACHE_H

#include "exec/compile.h"

struct tt_cached_schedule {
    const struct tt_plan *plan;
    struct tt_role role;
    struct tt_schedule schedule;
    size_t bytes;                  /* of memory, when they were last counted */
    struct tt_compiled compiled[]; /* one for each of the plan's fragments */
};

struct tt_cache {
    struct tt_cached_plan *plans; /* made on first use */
    int count;
    int next_victim;
    size_t bytes; /* of all its schedules */
};

/* Returns NULL if the cache does not have that schedule. */
struct tt_cached_schedule *tt_cache_find(const struct tt_cache *cache, struct tt_problem problem,
                                         struct tt_role role);
/* Builds a schedule that the cache lacks. That may push others out. */
tutti_status tt_cache_add(struct tt_cache *cache, const struct tt_planner *planner,
                          struct tt_problem problem, struct tt_role role,
                          struct tt_cached_schedule **added);
/* Counts the memory of a schedule that has just run. To stay within its budget, the cache may drop
 * that one or others. */
void tt_cache_settle(struct tt_cache *cache, struct tt_cached_schedule *cached);
void tt_cache_destroy(struct tt_cache *cache);

#endif
