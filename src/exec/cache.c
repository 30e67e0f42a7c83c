#include "exec/cache.h"

#include <stdlib.h>

/* A schedule that does not fit has thousands of steps, which cost far more to take than to build.
 */
#define BUDGET (2 * TT_MIB)

enum {
    PLANS = 32,
    /* Among more ranks, roots share the places in a table. Such a root then costs the building of
     * its schedule, but still no search for a plan. */
    MOST_ROOTS = 1024,
};

struct tt_cached_plan {
    struct tt_problem problem;
    struct tt_plan plan;
    struct tt_cached_schedule **table; /* by root, and by whether the call is in place */
    int roots;                         /* 0 if there was no memory for the table */
    size_t bytes;                      /* of the schedules in it */
};

/* Sizes within an eighth of each other share a plan, which spares a program whose counts drift. */
static size_t size_class(size_t bytes)
{
    size_t grain = 1;
    while (grain < bytes / 8)
        grain *= 2;
    return (bytes + grain - 1) & ~(grain - 1);
}

static bool is_same_problem(const struct tt_problem *a, const struct tt_problem *b)
{
    return a->bytes == b->bytes && a->collective == b->collective && a->order == b->order &&
           a->has_private_counts == b->has_private_counts && a->is_wide == b->is_wide;
}

static struct tt_cached_plan *find_plan(const struct tt_cache *cache,
                                        const struct tt_problem *problem)
{
    for (int i = 0; i < cache->count; i++)
        if (is_same_problem(&cache->plans[i].problem, problem) && cache->plans[i].roots > 0)
            return &cache->plans[i];
    return NULL;
}

static struct tt_cached_schedule **place_of(const struct tt_cached_plan *plan, struct tt_role role)
{
    return &plan->table[2 * (tt_max_int(role.root, 0) % plan->roots) + role.in_place];
}

struct tt_cached_schedule *tt_cache_find(const struct tt_cache *cache, struct tt_problem problem,
                                         struct tt_role role)
{
    problem.bytes = size_class(problem.bytes);
    const struct tt_cached_plan *plan = find_plan(cache, &problem);
    struct tt_cached_schedule *cached = plan ? *place_of(plan, role) : NULL;
    return cached && cached->role.root == role.root ? cached : NULL;
}

static void drop(struct tt_cache *cache, struct tt_cached_plan *plan,
                 struct tt_cached_schedule **place)
{
    struct tt_cached_schedule *cached = *place;
    if (!cached)
        return;
    for (int i = 0; i < plan->plan.fragments; i++)
        free(cached->compiled[i].moves);
    tt_schedule_destroy(&cached->schedule);
    plan->bytes -= cached->bytes;
    cache->bytes -= cached->bytes;
    free(cached);
    *place = NULL;
}

static void drop_all(struct tt_cache *cache, struct tt_cached_plan *plan)
{
    for (int i = 0; i < 2 * plan->roots; i++)
        drop(cache, plan, &plan->table[i]);
}

/* Returns NULL if there is no memory. */
static struct tt_cached_plan *add_plan(struct tt_cache *cache, const struct tt_planner *planner,
                                       const struct tt_problem *problem)
{
    if (!cache->plans)
        cache->plans = calloc(PLANS, sizeof *cache->plans);
    if (!cache->plans)
        return NULL;
    struct tt_cached_plan *plan = &cache->plans[cache->next_victim];
    cache->next_victim = (cache->next_victim + 1) % PLANS;
    cache->count = tt_min_int(cache->count + 1, PLANS);
    drop_all(cache, plan);
    free(plan->table);
    int roots =
        tt_shapes[problem->collective].has_root ? tt_min_int(planner->layout->size, MOST_ROOTS) : 1;
    plan->problem = *problem;
    plan->plan = tt_plan_choose(planner, problem);
    plan->table = calloc(2 * (size_t)roots, sizeof(struct tt_cached_schedule *));
    plan->roots = plan->table ? roots : 0;
    return plan->table ? plan : NULL;
}

tutti_status tt_cache_add(struct tt_cache *cache, const struct tt_planner *planner,
                          struct tt_problem problem, struct tt_role role,
                          struct tt_cached_schedule **added)
{
    problem.bytes = size_class(problem.bytes);
    struct tt_cached_plan *plan = find_plan(cache, &problem);
    if (!plan)
        plan = add_plan(cache, planner, &problem);
    if (!plan)
        return TT_NO_MEMORY("a communicator's schedules");
    struct tt_cached_schedule **place = place_of(plan, role);
    drop(cache, plan, place);
    struct tt_cached_schedule *made =
        calloc(1, sizeof *made + (size_t)plan->plan.fragments * sizeof *made->compiled);
    if (!made)
        return TT_NO_MEMORY("a communicator's schedules");
    made->plan = &plan->plan;
    made->role = role;
    *place = made;
    tutti_status status =
        tt_plan_build(&plan->plan, problem.collective, planner->layout, role, &made->schedule);
    if (status != TUTTI_OK)
        drop(cache, plan, place);
    *added = *place;
    return status;
}

/* The plan that holds the most gives way. If that is the one that has just run, it loses only its
 * newest schedule, so that a root which goes round and round still finds the others. */
static void make_room(struct tt_cache *cache, struct tt_cached_plan *latest, struct tt_role role)
{
    struct tt_cached_plan *largest = latest;
    for (int i = 0; i < cache->count; i++)
        if (cache->plans[i].bytes > largest->bytes)
            largest = &cache->plans[i];
    if (largest == latest)
        drop(cache, latest, place_of(latest, role));
    else
        drop_all(cache, largest);
}

void tt_cache_settle(struct tt_cache *cache, struct tt_cached_schedule *cached)
{
    struct tt_cached_plan *plan = TT_CONTAINER(cached->plan, struct tt_cached_plan, plan);
    size_t bytes = sizeof *cached + (size_t)cached->schedule.capacity * sizeof(struct tt_step);
    for (int i = 0; i < plan->plan.fragments; i++)
        bytes += sizeof *cached->compiled + cached->compiled[i].capacity * sizeof(struct tt_move);
    plan->bytes += bytes - cached->bytes;
    cache->bytes += bytes - cached->bytes;
    cached->bytes = bytes;
    if (cache->bytes > BUDGET)
        make_room(cache, plan, cached->role);
}

void tt_cache_destroy(struct tt_cache *cache)
{
    for (int i = 0; i < cache->count; i++) {
        drop_all(cache, &cache->plans[i]);
        free(cache->plans[i].table);
    }
    free(cache->plans);
}
