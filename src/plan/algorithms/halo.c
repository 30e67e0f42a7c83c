/* The halo exchange: each block goes straight to its neighbour, and all go in one round. With a
 * node level, the edges within a node are one step on shared memory, which fills the wait for the
 * others. */
#include "plan/algorithm.h"

enum {
    /* A node step has a share of one payload for each edge. These two bound their number, and so
     * keep a share at a few cache lines or more. A grid needs two edges between a pair of ranks. */
    MOST_RANKS_IN_STEP = 512,
    MOST_EDGES_OF_PAIR = 2,
};

bool tt_plan_has_halo_step(const struct tt_planner *planner)
{
    return planner->layout->most > 1 && planner->layout->most <= MOST_RANKS_IN_STEP &&
           planner->forced->hierarchy != TT_HIERARCHY_OFF;
}

bool tt_is_in_halo_step(const struct tt_layout *layout, int rank, const struct tt_edges *edges,
                        int edge)
{
    int node = layout->node_of[rank];
    int peer = edges->ranks[edge];
    return layout->node_of[peer] == node && tt_layout_node_size(layout, node) > 1 &&
           (peer == rank || edges->ordinals[edge] < MOST_EDGES_OF_PAIR);
}

static bool is_message(const struct tt_team *team, const struct tt_edges *edges, int edge)
{
    return edges->ranks[edge] != team->me &&
           !(team->has_halo_step && tt_is_in_halo_step(team->layout, team->me, edges, edge));
}

static void copy_to_self(struct tt_team *team)
{
    const struct tt_edges *sources = &team->graph->sources;
    const struct tt_edges *destinations = &team->graph->destinations;
    const int *to = sources->blocks + tt_edges_find(sources, team->me);
    const int *from = destinations->blocks + tt_edges_find(destinations, team->me);
    for (int i = tt_edges_count_to(sources, team->me) - 1; i >= 0; i--)
        tt_copy(team, tt_out(team, to[i], 1), tt_in(team, from[i], 1));
}

/* Messages between two ranks match in order, which is that of their edges' ordinals. */
static void build(struct tt_team *team)
{
    const struct tt_edges *sources = &team->graph->sources;
    const struct tt_edges *destinations = &team->graph->destinations;
    for (int edge = 0; edge < sources->count; edge++)
        if (is_message(team, sources, edge))
            tt_receive(team, sources->ranks[edge], tt_out(team, sources->blocks[edge], 1));
    for (int edge = 0; edge < destinations->count; edge++)
        if (is_message(team, destinations, edge))
            tt_send(team, destinations->ranks[edge], tt_in(team, destinations->blocks[edge], 1));
    if (team->has_halo_step && tt_layout_node_size(team->layout, team->node) > 1)
        tt_add_step(team, (struct tt_step){.kind = TT_STEP_NODE_HALO});
    else
        copy_to_self(team);
}

/* There is nothing to choose, so this only gives an idea: it is the cost on a ring. */
static void estimate(struct tt_estimate *cost)
{
    tt_cost_exchange(cost, (struct tt_route){.sharers = cost->team->sharers}, 2,
                     cost->bytes / cost->size);
}

const struct tt_algorithm tt_linear_halo = {build, estimate, 0};
