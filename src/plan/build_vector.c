/* The schedules of the collectives on one vector. */
#include "plan/builder.h"

static int blocks_for(const struct tt_algorithm *algorithm, int team_size)
{
    return algorithm->traits & TT_CUTS_VECTOR ? team_size : 1;
}

/* The parts of a reduce all end on the root's node, but each at its own rail leader. */
static void bring_to_root(struct tt_builder *builder, struct tt_ownership owned)
{
    struct tt_team *team = &builder->team;
    int root = team->layout->local_of[builder->role.root];
    tt_join_node(builder);
    team->first_block = 0;
    for (int rail = 0; rail < owned.owners; rail++) {
        struct tt_span part = tt_out(team, rail * owned.blocks, owned.blocks);
        int leader = tt_has_domain_leaders(builder)
                         ? tt_layout_domain_leaders(team->layout, team->node)[rail]
                         : rail;
        if (leader != root && team->me == leader)
            tt_send(team, root, part);
        else if (leader != root && team->me == root)
            tt_receive(team, leader, part);
    }
}

/* Each domain's leader, or each of a node's first ranks, is a rail leader. It owns a part of the
 * vector, and runs the algorithm on that part with the leaders of the same rail on the other nodes.
 * If there is only one rail, a root leads its own node, and each other node has its node leader. */
static void build_on_rail_leaders(struct tt_builder *builder)
{
    struct tt_team *team = &builder->team;
    const struct tt_layout *layout = team->layout;
    int root = builder->role.root;
    bool is_with_root = root >= 0 && layout->node_of[root] == team->node;
    struct tt_ownership owned = {0, builder->plan->rail_leaders,
                                 blocks_for(builder->algorithm, layout->nodes)};
    team->stand_in = owned.owners == 1 ? root : -1;
    if (owned.owners == 1)
        owned.first = tt_leader_place(builder);
    int rail = layout->local_of[builder->role.rank] - owned.first;
    if (tt_has_domain_leaders(builder)) {
        owned.first = TT_DOMAIN_LEADERS;
        rail = team->schedule->domain;
    }
    team->schedule->blocks = owned.owners * owned.blocks;

    if (builder->pattern != TT_BCAST)
        tt_reduce_in_node(team, owned);
    tt_join_rail_leaders(builder, rail);
    team->first_block = team->rail * owned.blocks;
    if (team->rail >= 0 && team->rail < owned.owners)
        tt_run_algorithm(builder, builder->algorithm);
    /* A broadcast's last sends only read, so the node can be served while they are under way. */
    if (builder->pattern != TT_BCAST)
        tt_wait(team);
    if (builder->pattern != TT_REDUCE)
        tt_allgather_in_node(team, owned);
    else if (is_with_root && owned.owners > 1)
        bring_to_root(builder, owned);
}

/* Only the node leaders have joined the group, so another root goes through its own. */
static void build_multicast(struct tt_builder *builder)
{
    struct tt_team *team = &builder->team;
    const struct tt_layout *layout = team->layout;
    int root = builder->role.root;
    int leader = layout->leader_of[team->node];
    bool is_handed_over = layout->node_of[root] == team->node && layout->local_of[root] != leader;
    if (is_handed_over)
        tt_allgather_in_node(team, (struct tt_ownership){layout->local_of[root], 1, 1});
    tt_join_rail_leaders(builder, layout->local_of[builder->role.rank] - leader);
    if (team->rail == 0)
        tt_run_algorithm(builder, builder->algorithm);
    if (!is_handed_over)
        tt_allgather_in_node(team, (struct tt_ownership){leader, 1, 1});
}

/* After a reduce-scatter each rank has the block of its number. This brings each node's leader the
 * blocks of its ranks' positions. */
static void hand_to_leaders(struct tt_builder *builder)
{
    struct tt_team *team = &builder->team;
    const struct tt_layout *layout = team->layout;
    int node = layout->node_of[layout->members[team->me]];
    int leader = tt_layout_rank(layout, node, layout->leader_of[node]);
    bool leads = layout->local_of[team->me] == tt_leader_place(builder);
    if (leader != team->me)
        tt_send(team, leader, tt_out(team, team->me, 1));
    for (int block = layout->node_start[team->node];
         leads && block < layout->node_start[team->node + 1]; block++)
        if (block != team->me)
            tt_receive(team, block, tt_out(team, block, 1));
    tt_wait(team);
}

/* Only the first half of an allreduce must keep the order, so the second can have a node level. */
static void build_in_halves(struct tt_builder *builder)
{
    struct tt_team *team = &builder->team;
    struct tt_halves halves = tt_halves_of(builder->plan->algorithm);
    tt_run_algorithm(builder, halves.reducing);
    if (builder->algorithm->traits & TT_CUTS_VECTOR) {
        hand_to_leaders(builder);
        tt_run_among_nodes(builder, halves.spreading);
    } else {
        builder->role.root = 0;
        team->stand_in = 0;
        tt_join_rail_leaders(builder,
                             team->layout->local_of[builder->role.rank] - tt_leader_place(builder));
        if (team->rail == 0)
            tt_run_algorithm(builder, halves.spreading);
    }
    tt_allgather_in_node(
        team, (struct tt_ownership){tt_leader_place(builder), 1, team->schedule->blocks});
}

/* Each node's first rank learns the total of the nodes before it, and puts that in front of its own
 * input. A scan within the node then gives each rank its result. */
static void build_scan_by_nodes(struct tt_builder *builder)
{
    struct tt_team *team = &builder->team;
    struct tt_span in = tt_in(team, 0, 1);
    struct tt_span out = tt_out(team, 0, 1);
    /* The algorithm has the slots before this one. */
    team->slot = tt_max_int(team->radix, 2);
    struct tt_span total = tt_temp(team->slot, in);
    struct tt_span with_own = tt_has_neighbours(team) ? tt_temp(0, in) : out;
    bool leads = team->layout->local_of[builder->role.rank] == 0;
    bool is_last = team->node + 1 == team->layout->nodes;
    if (!is_last && tt_has_neighbours(team))
        tt_add_step(team,
                    (struct tt_step){TT_STEP_NODE_REDUCE, 0, 1, .count = 1,
                                     .to = leads ? total.place : with_own.place, .from = in.place});
    else if (!is_last)
        tt_copy(team, total, in);

    tt_join_rail_leaders(builder, 0);
    team->has_node_leaders = false;
    team->in = TT_TEMP;
    team->out = TT_TEMP;
    team->in_place = true;
    if (leads)
        tt_run_algorithm(builder, tt_algorithm_find(TT_EXSCAN, builder->plan->algorithm));
    tt_wait(team);

    bool needs_own = builder->pattern == TT_SCAN || tt_has_neighbours(team);
    if (leads && team->node > 0 && needs_own) {
        tt_combine(team, with_own, in, 1, total, 2);
        in = with_own;
    }
    if (leads && team->node > 0 && builder->pattern == TT_EXSCAN)
        tt_copy(team, out, total);
    if (tt_has_neighbours(team))
        tt_add_step(team, (struct tt_step){TT_STEP_NODE_SCAN, 0, 1, .count = 1, .to = out.place,
                                           .from = in.place});
    else if (needs_own)
        tt_copy(team, out, in);
}

void tt_build_on_vector(struct tt_builder *builder)
{
    struct tt_team *team = &builder->team;
    const struct tt_plan *plan = builder->plan;
    if (builder->pattern == TT_BCAST)
        team->in = TT_OUT;
    if (builder->pattern == TT_REDUCE && builder->role.rank != builder->role.root)
        team->out = TT_WORK;
    team->schedule->blocks = blocks_for(builder->algorithm, team->size);
    if (plan->rail_leaders == 0)
        tt_run_algorithm(builder, builder->algorithm);
    else if (builder->algorithm->traits & TT_MULTICASTS)
        build_multicast(builder);
    else if (plan->is_in_halves)
        build_in_halves(builder);
    else if (tt_is_scan(builder->pattern))
        build_scan_by_nodes(builder);
    else
        build_on_rail_leaders(builder);
}
