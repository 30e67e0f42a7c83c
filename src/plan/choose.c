/* Costs every algorithm, radix, node level and chunk size that is allowed, and keeps the best. */
#include <math.h>
#include <stdio.h>

#include "base/rounding.h"
#include "base/text.h"
#include "plan/algorithm.h"
#include "plan/predict.h"

#define SMALLEST_CHUNK (8 * TT_KIB)
/* On verbs, more than a ring's worth of eager chunks would wait for credit, and be copied twice. */
#define RING_BYTES (64 * TT_KIB)
#define SMALLEST_DIRECT_CHUNK (32 * TT_KIB)
/* TCP's copies are the core's own work, which smaller chunks cannot hide and only add calls to. */
#define SMALLEST_TCP_CHUNK TT_MIB

/* On verbs, each large message also takes an announcement, and the acknowledgements of both. The
 * model does not count their packets, so a plan whose chunks have this much for each node wins even
 * if it seems a little slower. */
#define AMPLE_SHARE (512 * TT_KIB)
#define WORTH_OF_AMPLE_CHUNKS 1.03

/* If two plans differ only by rounding, the earlier one wins, since it has fewer chunks. */
#define CLEARLY_LESS (1 - 1e-9)

enum {
    /* Within a node, private counts travel in a table of all ranks, which must fit a payload. */
    MOST_WITH_TABLES = 2048,
    /* With fewer chunks there is hardly a pipeline, so the model's own choice stands. */
    FEWEST_AMPLE_CHUNKS = 8,
};

struct search {
    const struct tt_planner *planner;
    const struct tt_problem *problem;
    tt_plan_visitor *visit;
    void *context;
    size_t smallest_chunk;
    bool is_by_switch;
    int visited;
};

static enum tt_algorithm_id forced_algorithm(const struct tt_forced *forced,
                                             enum tt_collective collective)
{
    enum tt_algorithm_id id = forced->algorithm[collective];
    if (id == TT_ANY_ALGORITHM)
        id = forced->wherever_possible;
    return id != TT_ANY_ALGORITHM && tt_algorithm_find(collective, id) ? id : TT_ANY_ALGORITHM;
}

bool tt_plan_is_direct(const struct tt_planner *planner, enum tt_collective collective)
{
    const struct tt_layout *layout = planner->layout;
    return layout->nodes == 1 && layout->size > 1 &&
           planner->forced->hierarchy != TT_HIERARCHY_OFF &&
           forced_algorithm(planner->forced, collective) == TT_ANY_ALGORITHM &&
           (tt_shapes[collective].counts != TT_PRIVATE_COUNTS || layout->size <= MOST_WITH_TABLES);
}

static bool may_renumber(const struct tt_problem *problem)
{
    return problem->order == TT_ANY_ORDER && !tt_is_scan(problem->collective) &&
           !tt_is_halo(problem->collective);
}

static unsigned traits_of(const struct search *search, const struct tt_plan *plan)
{
    return tt_algorithm_find(search->problem->collective, plan->algorithm)->traits;
}

static void keep_better(const struct tt_plan *plan, void *best_so_far)
{
    struct tt_plan *best = best_so_far;
    double scratch = fmax(plan->scratch, TT_SCRATCH_BUDGET);
    double best_scratch = fmax(best->scratch, TT_SCRATCH_BUDGET);
    if (best->algorithm == TT_ANY_ALGORITHM || scratch < best_scratch ||
        (scratch == best_scratch && plan->seconds < best->seconds * CLEARLY_LESS))
        *best = *plan;
}

static void try_chunk(const struct search *search, struct tt_plan plan, size_t chunk,
                      struct tt_plan *best)
{
    const struct tt_shape *shape = &tt_shapes[search->problem->collective];
    bool moves_runs = (traits_of(search, &plan) & TT_MOVES_RUNS) ||
                      (plan.rail_leaders > 0 && !tt_is_halo(search->problem->collective));
    bool needs_runs = shape->in != shape->out && moves_runs;
    bool has_gaps = chunk < search->problem->bytes || plan.by_node ||
                    search->problem->collective == TT_ALLGATHERV;
    plan.chunk = chunk;
    plan.packs = needs_runs && has_gaps;
    tt_plan_predict(&plan, search->planner, search->problem);
    keep_better(&plan, best);
}

static void try_chunks(struct search *search, struct tt_plan plan)
{
    const struct tt_problem *problem = search->problem;
    size_t blocks = tt_has_blocks(problem->collective) ? (size_t)search->planner->layout->size : 1;
    size_t forced = search->planner->forced->chunk;
    struct tt_plan best = {0};
    if (tt_shapes[problem->collective].counts == TT_PRIVATE_COUNTS ||
        (traits_of(search, &plan) & TT_MULTICASTS)) {
        try_chunk(search, plan, SIZE_MAX, &best);
    } else if (forced) {
        try_chunk(search, plan, forced, &best);
    } else {
        size_t smallest = search->smallest_chunk / blocks;
        size_t chunk = tt_max(problem->bytes, 1);

        try_chunk(search, plan, chunk, &best);
        while (chunk / 2 >= tt_max(smallest, TT_CACHE_LINE)) {
            chunk = tt_divide_up(chunk, 2);
            try_chunk(search, plan, chunk, &best);
        }
    }
    search->visit(&best, search->context);
    search->visited++;
}

static void try_each_radix(struct search *search, struct tt_plan plan)
{
    static const int radices[] = {2, 3, 4, 5, 6, 7, 8, 9, 10, 12, 14, 16, 24, 32};
    const struct tt_layout *layout = search->planner->layout;
    int size = plan.rail_leaders > 0 ? layout->nodes : layout->size;
    int forced = search->planner->forced->radix;
    bool must_pair_up = search->problem->order == TT_PAIRWISE_ORDER;
    if (!(traits_of(search, &plan) & TT_HAS_RADIX)) {
        try_chunks(search, plan);
        return;
    }
    if (forced && (!must_pair_up || tt_is_power_of_two(forced))) {
        plan.radix = forced;
        try_chunks(search, plan);
        return;
    }
    /* All radices from the team's size up give the same schedule, so only the first is tried. */
    for (size_t i = 0; i < TT_LENGTH(radices) && plan.radix < size; i++) {
        if (must_pair_up && !tt_is_power_of_two(radices[i]))
            continue;
        plan.radix = radices[i];
        try_chunks(search, plan);
    }
}

/* A switch level is for a team with one member from each node. */
static void try_radices(struct search *search, struct tt_plan plan)
{
    const struct tt_layout *layout = search->planner->layout;
    enum tt_order order = search->problem->order;
    plan.has_switch_level = (traits_of(search, &plan) & TT_HAS_LEVELS) &&
                            layout->largest_switch > 1 &&
                            (plan.rail_leaders > 0 || layout->most == 1) &&
                            order != TT_PAIRWISE_ORDER && !plan.is_in_halves;
    if (plan.has_switch_level)
        try_each_radix(search, plan);
    plan.has_switch_level = false;
    try_each_radix(search, plan);
}

/* Returns whether a node's ranks may be reduced first, and the nodes after that. */
static bool nodes_keep_order(const struct search *search)
{
    const struct tt_layout *layout = search->planner->layout;
    const struct tt_problem *problem = search->problem;
    /* A scan's pairwise tree joins a part of the last node with whole nodes before it. */
    if (problem->order == TT_PAIRWISE_ORDER)
        return layout->is_aligned && !tt_is_scan(problem->collective);
    return layout->is_in_order || may_renumber(problem);
}

static bool can_have_levels(const struct search *search, const struct tt_plan *plan)
{
    const struct tt_layout *layout = search->planner->layout;
    const struct tt_problem *problem = search->problem;
    bool has_halves = problem->collective == TT_ALLREDUCE && tt_halves_of(plan->algorithm).reducing;
    return layout->nodes > 1 && layout->most > 1 && !problem->is_wide &&
           !problem->has_private_counts && !(traits_of(search, plan) & TT_IS_FLAT) &&
           (nodes_keep_order(search) || has_halves);
}

static void try_levels(struct search *search, struct tt_plan plan)
{
    const struct tt_layout *layout = search->planner->layout;
    enum tt_collective collective = search->problem->collective;
    enum tt_hierarchy wish = search->planner->forced->hierarchy;
    bool has_levels = wish != TT_HIERARCHY_OFF && can_have_levels(search, &plan);
    bool may_be_flat = layout->most == 1 || !(traits_of(search, &plan) & TT_MULTICASTS);
    if (may_be_flat && (!has_levels || wish != TT_HIERARCHY_ON))
        try_radices(search, plan);
    if (!has_levels)
        return;
    plan.rail_leaders = 1;
    plan.is_in_halves = !nodes_keep_order(search);
    plan.pads = tt_shapes[collective].counts == TT_PRIVATE_COUNTS;
    try_radices(search, plan);
    if (plan.is_in_halves || (collective != TT_ALLREDUCE && collective != TT_REDUCE))
        return;
    plan.rail_leaders = layout->domains;
    if (layout->domains > 1)
        try_radices(search, plan);
    plan.rail_leaders = layout->fewest;
    if (layout->fewest > layout->domains)
        try_radices(search, plan);
}

static void try_algorithm(struct search *search, enum tt_algorithm_id id)
{
    const struct tt_problem *problem = search->problem;
    const struct tt_shape *shape = &tt_shapes[problem->collective];
    const struct tt_algorithm *algorithm = tt_algorithm_find(problem->collective, id);
    if (!algorithm || (problem->order >= TT_RANK_ORDER && !(algorithm->traits & TT_KEEPS_ORDER)) ||
        (problem->order == TT_PAIRWISE_ORDER && !(algorithm->traits & TT_PAIRS_UP)))
        return;
    if ((algorithm->traits & TT_MULTICASTS) &&
        (!search->planner->model->has_multicast || problem->bytes > TT_MULTICAST_MAX ||
         search->planner->layout->nodes == 1))
        return;
    const struct tt_forced *forced = search->planner->forced;
    if ((algorithm->traits & TT_IS_NODE_LEVEL) && forced->hierarchy == TT_HIERARCHY_OFF &&
        forced_algorithm(forced, problem->collective) != id)
        return;
    if (tt_is_halo(problem->collective)) {
        try_chunks(search,
                   (struct tt_plan){id, .rail_leaders = tt_plan_has_halo_step(search->planner)});
        return;
    }
    struct tt_plan plan = {
        .algorithm = id,
        .by_switch = search->is_by_switch,
        .by_node = may_renumber(problem) && !search->planner->layout->is_in_order,
        .pads = shape->counts == TT_PRIVATE_COUNTS && (algorithm->traits & TT_MOVES_RUNS),
    };
    if (!plan.pads || !problem->has_private_counts)
        try_levels(search, plan);
}

static void try_algorithms(struct search search)
{
    struct tt_planner planner = *search.planner;
    search.is_by_switch = planner.layout->by_switch && may_renumber(search.problem);
    if (search.is_by_switch)
        planner.layout = planner.layout->by_switch;
    /* A switch has at least one uplink, so a few of its nodes cannot crowd them much. */
    struct tt_model model = *planner.model;
    double *taper = &model.links[model.network].taper;
    if (planner.layout->switches > 0)
        *taper = fmin(*taper, (double)planner.layout->nodes / planner.layout->switches);
    planner.model = &model;
    search.planner = &planner;
    try_algorithm(&search, forced_algorithm(planner.forced, search.problem->collective));
    /* The order that a reduction needs comes before the algorithm that the user would like. */
    if (search.visited == 0)
        for (enum tt_algorithm_id id = 0; id < TT_ALGORITHMS; id++)
            try_algorithm(&search, id);
}

void tt_plan_each(const struct tt_planner *planner, const struct tt_problem *problem,
                  tt_plan_visitor *visit, void *context)
{
    size_t smallest = problem->bytes > RING_BYTES ? SMALLEST_DIRECT_CHUNK : SMALLEST_CHUNK;
    if (planner->model->network == TT_TRANSPORT_TCP)
        smallest = SMALLEST_TCP_CHUNK;
    try_algorithms((struct search){planner, problem, visit, context, .smallest_chunk = smallest});
}

static struct tt_plan choose(const struct tt_planner *planner, const struct tt_problem *problem)
{
    struct tt_plan best = {0};
    tt_plan_each(planner, problem, keep_better, &best);
    size_t ample_chunk = AMPLE_SHARE * (size_t)planner->layout->nodes;
    if (planner->model->network != TT_TRANSPORT_VERBS || best.chunk >= ample_chunk ||
        problem->bytes / ample_chunk < FEWEST_AMPLE_CHUNKS)
        return best;
    struct tt_plan ample = {0};
    try_algorithms(
        (struct search){planner, problem, keep_better, &ample, .smallest_chunk = ample_chunk});
    bool is_as_good = ample.seconds <= WORTH_OF_AMPLE_CHUNKS * best.seconds &&
                      ample.scratch <= fmax(best.scratch, TT_SCRATCH_BUDGET);
    return is_as_good ? ample : best;
}

/* Ranks in different rounding modes could choose different plans, and then wait for each other. */
struct tt_plan tt_plan_choose(const struct tt_planner *planner, const struct tt_problem *problem)
{
    femode_t programs = tt_rounding_reset();
    struct tt_plan plan = choose(planner, problem);
    tt_rounding_restore(programs);
    return plan;
}

/* Agreeing on the largest count first pays if that makes the smallest blocks a third faster. */
static bool survey_pays(const struct tt_planner *planner, enum tt_collective collective)
{
    struct tt_problem small = {collective, .bytes = sizeof(uint64_t)};
    struct tt_plan informed = tt_plan_choose(planner, &small);
    if (!informed.pads || forced_algorithm(planner->forced, collective) != TT_ANY_ALGORITHM)
        return informed.pads;
    struct tt_plan survey =
        tt_plan_choose(planner, &(struct tt_problem){TT_ALLREDUCE, .bytes = small.bytes});
    small.has_private_counts = true;
    return 1.5 * (survey.seconds + informed.seconds) < tt_plan_choose(planner, &small).seconds;
}

bool tt_plan_needs_survey(const struct tt_planner *planner, enum tt_collective collective)
{
    femode_t programs = tt_rounding_reset();
    bool pays = survey_pays(planner, collective);
    tt_rounding_restore(programs);
    return pays;
}

const char *tt_plan_name(const struct tt_plan *plan, char text[TT_PLAN_TEXT])
{
    *text = '\0';
    if (plan->rail_leaders > 1)
        tt_append(text, TT_PLAN_TEXT, "shm%d+", plan->rail_leaders);
    tt_append(text, TT_PLAN_TEXT, "%s%s%s",
              plan->rail_leaders == 1 && !plan->is_in_halves ? "shm+" : "",
              plan->has_switch_level ? "switch+" : "", tt_algorithm_names[plan->algorithm]);
    if (plan->radix > 0)
        tt_append(text, TT_PLAN_TEXT, "-%d", plan->radix);
    if (plan->is_in_halves)
        tt_append(text, TT_PLAN_TEXT, "+shm");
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
