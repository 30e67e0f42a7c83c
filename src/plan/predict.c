#include "plan/predict.h"

#include <math.h>

#include "plan/algorithm.h"

/* Fewer fragments leave the link idle while the core works; more gain nothing in simulation without
 * congestion. */
enum {
    FRAGMENTS_PER_STRAND = 48
};

/* Fragments tend to move in step, so two resources never overlap fully. These constants say how
 * much of the lesser one's time is lost. They and the halves below were fitted to a
 * simulation without congestion. */
#define LOST_OF_LINK_AND_CORE 0.1
#define LOST_OF_TEAM_AND_NODE 0.25

static double switch_run_of(const struct tt_layout *layout, const struct tt_spread *team)
{
    if (layout->by_switch)
        return team->run;
    /* Ranks that are dealt out to the nodes still take those in order. */
    double nodes =
        layout->switches > 0 ? (double)layout->nodes / layout->switches : TT_MODEL_SWITCH_NODES;
    return nodes < layout->nodes ? nodes * team->run : team->size;
}

static struct tt_spread spread_of(const struct tt_plan *plan, const struct tt_layout *layout)
{
    bool is_flat = plan->rail_leaders == 0;
    struct tt_spread team = {
        .layout = layout,
        .size = is_flat ? layout->size : layout->nodes,
        .sharers = is_flat ? layout->most : plan->rail_leaders,
        .is_scattered = is_flat && !plan->by_node && !layout->is_in_order,
        .is_even = layout->fewest == layout->most,
        .has_switch_level = plan->has_switch_level,
    };
    team.run = is_flat && !team.is_scattered ? layout->most : 1;
    team.switch_run = switch_run_of(layout, &team);
    team.are_switches_even = layout->switches > 0 && (team.is_even || !is_flat) &&
                             layout->smallest_switch == layout->largest_switch;
    team.levels = tt_levels_for(team.size, tt_max_int(plan->radix, 2),
                                plan->has_switch_level ? layout : NULL);
    return team;
}

/* `among_nodes` is an empty estimate for the node leaders. */
static struct tt_estimate estimate_halves(const struct tt_plan *plan,
                                          struct tt_estimate among_nodes)
{
    const struct tt_layout *layout = among_nodes.team->layout;
    struct tt_halves halves = tt_halves_of(plan->algorithm);
    struct tt_spread all = spread_of(&(struct tt_plan){.radix = plan->radix}, layout);
    struct tt_estimate flat = among_nodes;
    flat.team = &all;
    flat.size = all.size;
    halves.reducing->estimate(&flat);
    if (halves.reducing->traits & TT_CUTS_VECTOR)
        tt_cost_fan_in(&flat, layout->is_in_order ? TT_WITHIN_NODE : (struct tt_route){false, 1, 1},
                       layout->most, flat.bytes / flat.size);
    halves.spreading->estimate(&among_nodes);
    tt_cost_repeat(&among_nodes, &flat, 1, 1);
    among_nodes.scratch += flat.scratch;
    return among_nodes;
}

/* `bytes` is the size of the vector, or of all blocks together. */
static struct tt_estimate estimate_team(const struct tt_plan *plan,
                                        const struct tt_planner *planner,
                                        const struct tt_spread *team, enum tt_collective collective,
                                        double bytes)
{
    const struct tt_layout *layout = planner->layout;
    bool is_flat = plan->rail_leaders == 0;
    struct tt_estimate cost = {
        .model = planner->model,
        .team = team,
        .size = team->size,
        .radix = plan->radix,
        .bytes = is_flat ? bytes : bytes / plan->rail_leaders,
        .imbalance = is_flat || !tt_has_blocks(collective)
                         ? 1
                         : (double)layout->most * layout->nodes / layout->size,
    };
    if (plan->is_in_halves)
        return estimate_halves(plan, cost);
    tt_algorithm_find(collective, plan->algorithm)->estimate(&cost);
    return cost;
}

static void add_node_level(struct tt_estimate *cost, const struct tt_plan *plan,
                           const struct tt_layout *layout, const struct tt_problem *problem,
                           double bytes)
{
    int ranks = layout->most;
    enum tt_collective pattern = tt_shapes[problem->collective].pattern;
    if ((tt_shapes[pattern].reduces || pattern == TT_BARRIER) && !plan->is_in_halves)
        tt_cost_node_reduce(cost, layout, plan->rail_leaders, bytes);
    if (tt_has_blocks(pattern) && (pattern == problem->collective || plan->pads))
        tt_cost_node_allgather(cost, layout, 1, bytes / cost->size);
    else if (tt_has_blocks(pattern))
        tt_cost_fan_out(cost, TT_WITHIN_NODE, ranks - 1, bytes / ranks / cost->size);
    if (pattern == TT_REDUCE)
        tt_cost_fan_out(cost, TT_WITHIN_NODE, plan->rail_leaders - 1, bytes / plan->rail_leaders);
    else if (tt_is_scan(pattern))
        tt_cost_node_scan(cost, layout, bytes);
    else if (!tt_has_blocks(pattern) || pattern == TT_ALLGATHER)
        tt_cost_node_allgather(cost, layout, plan->rail_leaders, bytes);
}

static unsigned traits_of(const struct tt_plan *plan, enum tt_collective collective)
{
    return tt_algorithm_find(collective, plan->algorithm)->traits;
}

/* After the first chunk, the others follow at the pace of the busier of link and core. */
static double team_seconds(const struct tt_plan *plan, enum tt_collective collective,
                           const struct tt_estimate *team, double chunks)
{
    double pace = fmax(team->wire, team->cpu);
    bool starts_two = (traits_of(plan, collective) & TT_TWO_STRANDS) && collective != TT_BCAST;
    double followers = fmax(chunks - 1 - starts_two, 0);
    if (team->rounds == 0)
        return team->path +
               followers * (pace + LOST_OF_LINK_AND_CORE * fmin(team->wire, team->cpu));
    /* A ring's rounds are all alike, so its fragments fall into a rhythm and fill each other's
     * pauses.
     */
    if (plan->algorithm == TT_RING)
        return team->path + fmax(followers * pace - team->pauses * (1 - 1 / team->rounds),
                                 followers * pace / team->rounds);
    double lost =
        fmax(team->in_step - pace, 0) / 2 + LOST_OF_LINK_AND_CORE * fmin(team->wire, team->cpu);
    return team->path + followers * pace + (plan->fragments - 1) * lost;
}

void tt_plan_predict(struct tt_plan *plan, const struct tt_planner *planner,
                     const struct tt_problem *problem)
{
    enum tt_collective collective = problem->collective;
    double chunks = (double)tt_max(tt_divide_up(problem->bytes, plan->chunk), 1);
    double bytes = (double)(problem->bytes + (plan->pads ? TT_PADDING_HEADER : 0)) / chunks;
    if (tt_has_blocks(collective))
        bytes *= planner->layout->size;
    struct tt_spread spread = spread_of(plan, planner->layout);
    struct tt_estimate team = estimate_team(plan, planner, &spread, collective, bytes);
    struct tt_estimate node = tt_cost_fresh(&team);
    if (plan->rail_leaders > 0)
        add_node_level(&node, plan, planner->layout, problem, bytes);
    else if (planner->layout->spans_sockets)
        node.path += tt_model_socket_crossing(planner->model);
    int copies = plan->packs + plan->pads * (collective == TT_ALLTOALLV ? 2 : 1);
    tt_cost_copy(&node, copies * bytes);

    plan->fragments = (int)fmin(chunks, FRAGMENTS_PER_STRAND *
                                            (traits_of(plan, collective) & TT_TWO_STRANDS ? 2 : 1));
    plan->scratch = (team.scratch + copies * bytes) * plan->fragments;
    if (team.registers)
        node.path += tt_model_registration(planner->model, bytes * chunks);
    plan->seconds = team_seconds(plan, collective, &team, chunks) + node.path;
    if (chunks == 1 || node.cpu == 0)
        return;
    /* These have node work before and after the team's, so only half delays the next chunk. */
    bool is_on_both_sides =
        collective == TT_ALLREDUCE || (collective == TT_ALLGATHER && plan->rail_leaders > 0);
    double in_the_way = is_on_both_sides ? node.cpu / 2 : node.cpu;
    double on_core = fmax(chunks * (team.cpu + node.cpu) + (team.path - team.cpu) / 2,
                          team.path + node.path + (chunks - 1) * in_the_way);
    double lost = team.rounds > 0 ? LOST_OF_TEAM_AND_NODE * fmin(plan->seconds, on_core) *
                                        (plan->fragments - 1) / chunks
                                  : 0;
    plan->seconds = fmax(plan->seconds, on_core) + lost;
}
