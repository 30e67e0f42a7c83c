#include "engine/cache.h"

#include <stdlib.h>

enum {
    ENTRIES = 32,
    LONGEST_KEPT = 1024, /* steps; writing more again costs little beside taking them */
};

/* Sizes within an eighth of each other share a plan, which spares a program whose counts drift. */
static size_t size_class(size_t bytes)
{
    size_t grain = 8;
    while (grain < bytes / 8)
        grain *= 2;
    return tt_round_up(bytes, grain);
}

static bool is_same_problem(const struct tt_problem *a, const struct tt_problem *b)
{
    return a->bytes == b->bytes && a->collective == b->collective && a->order == b->order &&
           a->is_blind == b->is_blind && a->is_wide == b->is_wide;
}

static struct tt_cached *find_plan(struct tt_cache *cache, const struct tt_planner *planner,
                                   const struct tt_problem *problem)
{
    for (struct tt_cached *at = cache->entries; at < cache->entries + cache->count; at++)
        if (is_same_problem(&at->problem, problem))
            return at;
    struct tt_cached *entry = &cache->entries[cache->next_victim];
    cache->next_victim = (cache->next_victim + 1) % ENTRIES;
    cache->count = tt_min_int(cache->count + 1, ENTRIES);
    entry->problem = *problem;
    entry->plan = tt_plan_choose(planner, problem);
    entry->is_built = false;
    return entry;
}

tutti_status tt_cache_get(struct tt_cache *cache, const struct tt_planner *planner,
                          struct tt_problem problem, struct tt_role role,
                          const struct tt_cached **entry)
{
    if (!cache->entries)
        cache->entries = calloc(ENTRIES, sizeof *cache->entries);
    if (!cache->entries)
        return TT_NO_MEMORY("a communicator's schedules");
    problem.bytes = size_class(problem.bytes);
    struct tt_cached *found = find_plan(cache, planner, &problem);
    *entry = found;
    if (found->is_built && found->role.root == role.root && found->role.in_place == role.in_place)
        return TUTTI_OK;
    found->role = role;
    tutti_status status =
        tt_plan_build(&found->plan, problem.collective, planner->layout, role, &found->schedule);
    found->is_built = status == TUTTI_OK;
    return status;
}

void tt_cache_trim(struct tt_cache *cache, const struct tt_schedule *schedule)
{
    for (int i = 0; schedule->length > LONGEST_KEPT && i < cache->count; i++) {
        if (&cache->entries[i].schedule == schedule) {
            tt_schedule_destroy(&cache->entries[i].schedule);
            cache->entries[i].is_built = false;
        }
    }
}

void tt_cache_destroy(struct tt_cache *cache)
{
    for (int i = 0; i < cache->count; i++)
        tt_schedule_destroy(&cache->entries[i].schedule);
    free(cache->entries);
}
