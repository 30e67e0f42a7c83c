/* Costs every algorithm, radix, node level and chunk size that is allowed, and keeps the best. */
#include <math.h>
#include <stdio.h>

#include "algo/algorithm.h"
#include "base/text.h"

#define SMALLEST_CHUNK (8 * TT_KIB)
/* A plan that needs more scratch than this is taken only if there is no other. */
#define SCRATCH_BUDGET (32.0 * TT_MIB)
enum {
    MAX_LANES = 64
};

struct search {
    const struct tt_planner *planner;
    const struct tt_problem *problem;
    struct tt_plan best;
    double best_scratch;
};

static enum tt_algorithm_id forced_algorithm(const struct tt_forced *forced,
                                             enum tt_collective collective)
{
    enum tt_algorithm_id id = forced->algorithm[collective];
    if (id == TT_ANY_ALGORITHM)
        id = forced->wherever_possible;
    return tt_algorithm_find(collective, id) ? id : TT_ANY_ALGORITHM;
}

bool tt_plan_is_direct(const struct tt_planner *planner, enum tt_collective collective)
{
    return planner->layout->nodes == 1 && planner->layout->size > 1 &&
           planner->forced->hierarchy != TT_HIERARCHY_OFF &&
           forced_algorithm(planner->forced, collective) == TT_ANY_ALGORITHM;
}

static struct tt_estimate estimate_chunk(const struct search *search, const struct tt_plan *plan,
                                         double bytes)
{
    const struct tt_layout *layout = search->planner->layout;
    const struct tt_model *model = search->planner->model;
    enum tt_collective collective = search->problem->collective;
    struct tt_estimate cost = {
        .model = model,
        .link = layout->nodes > 1 ? model->network : model->local,
        .size = plan->columns > 0 ? layout->nodes : layout->size,
        .radix = plan->radix,
        .bytes = bytes / tt_max_int(plan->columns, 1),
    };
    /* The ranks of a node share its link. */
    if (layout->nodes > 1)
        cost.link.per_byte *= plan->columns > 0 ? plan->columns : layout->most;
    tt_algorithm_find(collective, plan->algorithm)->estimate(&cost);
    if (plan->columns > 0 && collective != TT_BCAST)
        tt_cost_node_reduce(&cost, layout->most, plan->columns, bytes);
    if (plan->columns > 0)
        tt_cost_node_share(&cost, plan->columns, bytes);
    return cost;
}

static void consider(struct search *search, struct tt_plan plan)
{
    size_t bytes = search->problem->bytes;
    double chunks = (double)tt_max(tt_divide_up(bytes, plan.chunk), 1);
    struct tt_estimate cost = estimate_chunk(search, &plan, (double)bytes / chunks);

    /* Enough lanes to keep the busiest resource busy; chunks then finish at its pace. */
    double pace = fmax(fmax(cost.wire, cost.cpu), cost.path / MAX_LANES);
    plan.lanes = (int)fmin(fmin(pace > 0 ? ceil(cost.path / pace) + 1 : 1, MAX_LANES), chunks);
    plan.seconds = cost.path + (chunks - 1) * pace;

    double scratch = fmax(cost.scratch * plan.lanes, SCRATCH_BUDGET);
    if (scratch < search->best_scratch ||
        (scratch == search->best_scratch && plan.seconds < search->best.seconds)) {
        search->best = plan;
        search->best_scratch = scratch;
    }
}

static void try_chunks(struct search *search, struct tt_plan plan)
{
    size_t forced = search->planner->forced->chunk;
    plan.chunk = forced ? forced : tt_max(search->problem->bytes, 1);
    consider(search, plan);
    while (!forced && plan.chunk / 2 >= SMALLEST_CHUNK) {
        plan.chunk = tt_divide_up(plan.chunk, 2);
        consider(search, plan);
    }
}

static void try_radices(struct search *search, struct tt_plan plan)
{
    static const int radices[] = {2, 3, 4, 5, 6, 7, 8, 10, 12, 16};
    const struct tt_layout *layout = search->planner->layout;
    int size = plan.columns > 0 ? layout->nodes : layout->size;
    int forced = search->planner->forced->radix;
    bool has_radix =
        tt_algorithm_find(search->problem->collective, plan.algorithm)->traits & TT_HAS_RADIX;
    if (!has_radix || forced) {
        plan.radix = has_radix ? forced : 0;
        try_chunks(search, plan);
        return;
    }
    for (size_t i = 0; i < TT_LENGTH(radices) && radices[i] <= tt_max_int(size, 2); i++) {
        plan.radix = radices[i];
        try_chunks(search, plan);
    }
}

static void try_levels(struct search *search, enum tt_algorithm_id id)
{
    const struct tt_layout *layout = search->planner->layout;
    enum tt_hierarchy wish = search->planner->forced->hierarchy;
    bool has_levels = layout->nodes > 1 && layout->most > 1 && wish != TT_HIERARCHY_OFF;
    if (!has_levels || wish != TT_HIERARCHY_ON)
        try_radices(search, (struct tt_plan){.algorithm = id});
    if (has_levels)
        try_radices(search, (struct tt_plan){.algorithm = id, .columns = 1});
    if (has_levels && layout->fewest > 1 && search->problem->collective == TT_ALLREDUCE)
        try_radices(search, (struct tt_plan){.algorithm = id, .columns = layout->fewest});
}

struct tt_plan tt_plan_choose(const struct tt_planner *planner, const struct tt_problem *problem)
{
    struct search search = {planner, problem, .best_scratch = INFINITY};
    enum tt_algorithm_id forced = forced_algorithm(planner->forced, problem->collective);
    for (enum tt_algorithm_id id = 0; id < TT_ALGORITHMS; id++)
        if (tt_algorithm_find(problem->collective, id) &&
            (forced == TT_ANY_ALGORITHM || forced == id))
            try_levels(&search, id);
    return search.best;
}

const char *tt_plan_name(const struct tt_plan *plan, char text[TT_PLAN_TEXT])
{
    snprintf(text, TT_PLAN_TEXT, "%s%s", plan->columns > 0 ? "shm+" : "",
             tt_algorithm_names[plan->algorithm]);
    if (plan->radix > 0)
        tt_append(text, TT_PLAN_TEXT, "-%d", plan->radix);
    return text;
}

tutti_status tt_plan_check_forced(const struct tt_forced *forced)
{
    for (enum tt_collective collective = 0; collective < TT_COLLECTIVES; collective++) {
        enum tt_algorithm_id wanted = forced->algorithm[collective];
        if (wanted == TT_ANY_ALGORITHM || wanted == TT_SHM || tt_algorithm_find(collective, wanted))
            continue;
        char choices[TT_ERROR_MAX] = "";
        for (enum tt_algorithm_id id = 0; id < TT_ALGORITHMS; id++)
            if (tt_algorithm_find(collective, id))
                tt_append(choices, sizeof choices, " %s", tt_algorithm_names[id]);
        return TT_FAIL(TUTTI_ERR_SETTING, "TUTTI_ALGORITHM: %s has no algorithm %s; it has:%s",
                       tt_collective_names[collective], tt_algorithm_names[wanted], choices);
    }
    return TUTTI_OK;
}
