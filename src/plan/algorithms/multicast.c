/* A small broadcast as one datagram, which the switches copy. A k-nomial tree repairs its losses,
 * and takes its place where the fabric has no multicast. */
#include "plan/algorithm.h"
#include "plan/algorithms/knomial.h"

/* The share of a tree's time that votes, repairs and the first calls are taken to cost. It also
 * makes the planner choose the best radix for the tree. */
#define OVERHEAD 0.2

static void bcast(struct tt_team *team)
{
    struct tt_schedule *schedule = team->schedule;
    int at = schedule->length;
    int parent = team->me == team->root ? -1 : tt_team_rank(team, tt_knomial_parent(team));
    struct tt_span data = tt_out(team, 0, 1);
    tt_add_step(team, (struct tt_step){TT_STEP_MULTICAST, parent, .block = data.block,
                                       .count = data.count, .to = data.place});
    tt_tree_bcast.build(team);
    if (!schedule->is_out_of_memory)
        schedule->steps[at].width = schedule->length - at - 1;
}

static void estimate(struct tt_estimate *cost)
{
    struct tt_estimate tree = tt_cost_fresh(cost);
    tt_tree_bcast.estimate(&tree);
    tt_cost_fan_out(cost, tt_route_tree(cost->team, 1, cost->size), 1, cost->bytes);
    tt_cost_repeat(cost, &tree, OVERHEAD, OVERHEAD);
}

const struct tt_algorithm tt_multicast_bcast = {bcast, estimate,
                                                TT_HAS_RADIX | TT_HAS_LEVELS | TT_MULTICASTS};
