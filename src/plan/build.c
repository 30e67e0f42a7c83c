/* Puts an algorithm on a team, with whatever must come before and after it: a node level, and the
 * packing of blocks that lie apart. */
#include <stdlib.h>

#include "plan/algorithm.h"

struct builder {
    const struct tt_plan *plan;
    const struct tt_algorithm *algorithm;
    enum tt_collective pattern;
    bool has_even_blocks;
    struct tt_role role;
    struct tt_team team;
};

static void join_all(struct builder *builder)
{
    struct tt_team *team = &builder->team;
    struct tt_role role = builder->role;
    bool by_node = builder->plan->by_node;
    team->kind = by_node ? TT_TEAM_BY_NODE : TT_TEAM_BY_RANK;
    team->size = team->layout->size;
    team->me = by_node ? tt_layout_position(team->layout, role.rank) : role.rank;
    team->root = role.root < 0 ? 0
                 : by_node     ? tt_layout_position(team->layout, role.root)
                               : role.root;
    team->first_block = 0;
    team->starts = NULL;
}

/* Makes the team of this rank's node, whose blocks are those of the node's ranks. */
static void join_node(struct builder *builder)
{
    struct tt_team *team = &builder->team;
    team->kind = TT_TEAM_OF_NODE;
    team->size = tt_layout_node_size(team->layout, team->node);
    team->me = team->layout->local_of[builder->role.rank];
    team->root = team->layout->leader_of[team->node];
    team->first_block = team->layout->node_start[team->node];
    team->starts = NULL;
}

static bool has_domain_leaders(const struct builder *builder)
{
    const struct tt_layout *layout = builder->team.layout;
    return builder->plan->rail_leaders > 1 && builder->plan->rail_leaders == layout->domains;
}

static void join_rail_leaders(struct builder *builder, int rail)
{
    struct tt_team *team = &builder->team;
    team->kind = TT_TEAM_OF_RAIL_LEADERS;
    team->size = team->layout->nodes;
    team->me = team->node;
    team->root = builder->role.root < 0 ? 0 : team->layout->node_of[builder->role.root];
    team->rail = rail;
    team->has_node_leaders = builder->plan->rail_leaders == 1;
    team->has_domain_leaders = has_domain_leaders(builder);
    team->first_block = 0;
}

static bool has_neighbours(const struct tt_team *team)
{
    return tt_layout_node_size(team->layout, team->node) > 1;
}

/* In a node step, `owners` ranks of the node own `blocks` blocks each. They are consecutive, unless
 * `first` is TT_DOMAIN_LEADERS. */
struct ownership {
    int first;
    int owners;
    int blocks;
};

static void reduce_in_node(struct tt_team *team, struct ownership owned)
{
    if (!has_neighbours(team))
        return;
    tt_add_step(team, (struct tt_step){TT_STEP_NODE_REDUCE, owned.first, owned.owners,
                                       .count = owned.blocks, .to = {team->out, 0, 0},
                                       .from = {team->in, 0, 0}});
    team->in = team->out;
}

static void allgather_in_node(struct tt_team *team, struct ownership owned)
{
    if (has_neighbours(team))
        tt_add_step(team, (struct tt_step){TT_STEP_NODE_ALLGATHER, owned.first, owned.owners,
                                           .count = owned.blocks, .to = {team->out, 0, 0},
                                           .from = {team->out, 0, 0}});
}

/* ---- Collectives on one vector ---- */

static int blocks_for(const struct tt_algorithm *algorithm, int team_size)
{
    return algorithm->traits & TT_CUTS_VECTOR ? team_size : 1;
}

/* The parts of a reduce all end on the root's node, but each at its own rail leader. */
static void bring_to_root(struct builder *builder, struct ownership owned)
{
    struct tt_team *team = &builder->team;
    int root = team->layout->local_of[builder->role.root];
    join_node(builder);
    team->first_block = 0;
    for (int rail = 0; rail < owned.owners; rail++) {
        struct tt_span part = tt_out(team, rail * owned.blocks, owned.blocks);
        int leader = has_domain_leaders(builder)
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
static void build_on_rail_leaders(struct builder *builder)
{
    struct tt_team *team = &builder->team;
    const struct tt_layout *layout = team->layout;
    int root = builder->role.root;
    bool is_with_root = root >= 0 && layout->node_of[root] == team->node;
    struct ownership owned = {0, builder->plan->rail_leaders,
                              blocks_for(builder->algorithm, layout->nodes)};
    team->stand_in = owned.owners == 1 ? root : -1;
    if (owned.owners == 1)
        owned.first = is_with_root ? layout->local_of[root] : layout->leader_of[team->node];
    int rail = layout->local_of[builder->role.rank] - owned.first;
    if (has_domain_leaders(builder)) {
        owned.first = TT_DOMAIN_LEADERS;
        rail = team->schedule->domain;
    }
    team->schedule->blocks = owned.owners * owned.blocks;

    if (builder->pattern != TT_BCAST)
        reduce_in_node(team, owned);
    join_rail_leaders(builder, rail);
    team->first_block = team->rail * owned.blocks;
    if (team->rail >= 0 && team->rail < owned.owners)
        builder->algorithm->build(team);
    /* A broadcast's last sends only read, so the node can be served while they are under way. */
    if (builder->pattern != TT_BCAST)
        tt_wait(team);
    if (builder->pattern != TT_REDUCE)
        allgather_in_node(team, owned);
    else if (is_with_root && owned.owners > 1)
        bring_to_root(builder, owned);
}

/* Only the node leaders have joined the group, so another root goes through its own. */
static void build_multicast(struct builder *builder)
{
    struct tt_team *team = &builder->team;
    const struct tt_layout *layout = team->layout;
    int root = builder->role.root;
    int leader = layout->leader_of[team->node];
    bool is_handed_over = layout->node_of[root] == team->node && layout->local_of[root] != leader;
    team->schedule->blocks = 1;
    if (is_handed_over)
        allgather_in_node(team, (struct ownership){layout->local_of[root], 1, 1});
    join_rail_leaders(builder, layout->local_of[builder->role.rank] - leader);
    if (team->rail == 0)
        builder->algorithm->build(team);
    if (!is_handed_over)
        allgather_in_node(team, (struct ownership){leader, 1, 1});
}

static void build_on_vector(struct builder *builder)
{
    struct tt_team *team = &builder->team;
    if (builder->pattern == TT_BCAST)
        team->in = TT_OUT;
    if (builder->pattern == TT_REDUCE && builder->role.rank != builder->role.root)
        team->out = TT_WORK;
    if (builder->plan->rail_leaders > 0 && (builder->algorithm->traits & TT_MULTICASTS)) {
        build_multicast(builder);
        return;
    }
    if (builder->plan->rail_leaders > 0) {
        build_on_rail_leaders(builder);
        return;
    }
    team->schedule->blocks = blocks_for(builder->algorithm, team->size);
    builder->algorithm->build(team);
}

/* ---- Collectives with a block for each rank. Their node level has one leader a node. ---- */

static void copy_own(struct tt_team *team, enum tt_buffer to, enum tt_buffer from)
{
    tt_copy(team, tt_blocks_of(team, to, team->me, 1), tt_blocks_of(team, from, team->me, 1));
}

static void copy_all(struct builder *builder, enum tt_buffer to, enum tt_buffer from)
{
    struct tt_team *team = &builder->team;
    join_all(builder);
    tt_copy(team, tt_blocks_of(team, to, 0, team->size), tt_blocks_of(team, from, 0, team->size));
}

static struct ownership all_at_leader(const struct tt_team *team)
{
    return (struct ownership){team->layout->leader_of[team->node], 1, team->layout->size};
}

static void run_among_nodes(struct builder *builder)
{
    struct tt_team *team = &builder->team;
    join_rail_leaders(builder, team->layout->local_of[builder->role.rank] -
                                   team->layout->leader_of[team->node]);
    team->starts = team->layout->node_start;
    if (team->rail == 0)
        builder->algorithm->build(team);
    tt_wait(team);
}

/* Uneven blocks go as messages, since a node step has one size for all. */
static void gather_at_leader(const struct builder *builder, struct tt_team *team)
{
    struct tt_span own = tt_in(team, team->me, 1);
    if (builder->has_even_blocks && has_neighbours(team)) {
        tt_add_step(team, (struct tt_step){TT_STEP_NODE_GATHER, team->root, team->size, own.block,
                                           1, .to = tt_out(team, 0, 1).place, .from = own.place});
        return;
    }
    if (team->me == team->root)
        copy_own(team, team->out, TT_IN);
    tt_linear_gather.build(team);
}

static void scatter_from_leader(const struct builder *builder, struct tt_team *team)
{
    struct tt_span own = tt_out(team, team->me, 1);
    if (builder->has_even_blocks && has_neighbours(team)) {
        tt_add_step(team, (struct tt_step){TT_STEP_NODE_SCATTER, team->root, team->size, own.block,
                                           1, .to = own.place, .from = tt_in(team, 0, 1).place});
        return;
    }
    tt_linear_scatter.build(team);
    if (team->me == team->root)
        copy_own(team, TT_OUT, TT_WORK);
}

static bool sends_own_block(const struct tt_team *team, const struct tt_step *step)
{
    return step->kind == TT_STEP_SEND && step->block == team->me && step->count == 1;
}

/* A first round that sends only this rank's block can take it from the input. So the copy at step
 * `copy` moves to the end of that round, where it fills the wait. */
static void copy_own_meanwhile(const struct tt_team *team, int copy)
{
    const struct tt_schedule *schedule = team->schedule;
    struct tt_step *steps = schedule->steps;
    int end = copy + 1;
    while (end < schedule->length &&
           (steps[end].kind == TT_STEP_RECEIVE || sends_own_block(team, &steps[end])))
        end++;
    if (schedule->is_out_of_memory || end == schedule->length || steps[end].kind != TT_STEP_WAIT)
        return;
    struct tt_step own = steps[copy];
    for (int i = copy; i + 1 < end; i++) {
        steps[i] = steps[i + 1];
        if (steps[i].kind == TT_STEP_SEND)
            steps[i].from = own.from;
    }
    steps[end - 1] = own;
}

static void build_allgather(struct builder *builder)
{
    struct tt_team *team = &builder->team;
    team->out = builder->plan->packs ? TT_WORK : TT_OUT;
    if (builder->plan->rail_leaders == 0) {
        int copy = team->schedule->length;
        copy_own(team, team->out, TT_IN);
        builder->algorithm->build(team);
        copy_own_meanwhile(team, copy);
    } else {
        join_node(builder);
        gather_at_leader(builder, team);
        run_among_nodes(builder);
        allgather_in_node(team, all_at_leader(team));
    }
    copy_all(builder, TT_OUT, team->out);
}

static void build_reduce_scatter(struct builder *builder)
{
    struct tt_team *team = &builder->team;
    team->in = builder->plan->packs ? TT_WORK : TT_IN;
    team->out = builder->algorithm->traits & TT_MOVES_RUNS ? TT_WORK : TT_OUT;
    copy_all(builder, team->in, TT_IN);
    if (builder->plan->rail_leaders == 0) {
        builder->algorithm->build(team);
        copy_own(team, TT_OUT, team->out);
        return;
    }
    reduce_in_node(team, all_at_leader(team));
    run_among_nodes(builder);
    join_node(builder);
    team->in = TT_WORK;
    team->out = TT_OUT;
    scatter_from_leader(builder, team);
}

static void build_gather(struct builder *builder)
{
    struct tt_team *team = &builder->team;
    bool is_root = team->me == team->root;
    team->out = is_root && !builder->plan->packs ? TT_OUT : TT_WORK;
    if (is_root)
        copy_own(team, team->out, TT_IN);
    builder->algorithm->build(team);
    if (is_root)
        copy_all(builder, TT_OUT, team->out);
}

static void build_scatter(struct builder *builder)
{
    struct tt_team *team = &builder->team;
    bool is_root = team->me == team->root;
    team->in = is_root && !builder->plan->packs ? TT_IN : TT_WORK;
    if (is_root)
        copy_all(builder, team->in, TT_IN);
    builder->algorithm->build(team);
    if (is_root)
        copy_own(team, TT_OUT, TT_IN);
}

static void build_strand(struct builder *builder)
{
    struct tt_team *team = &builder->team;
    join_all(builder);
    team->schedule->blocks = team->size;
    if (!tt_has_blocks(builder->pattern))
        build_on_vector(builder);
    else if (builder->pattern == TT_ALLGATHER)
        build_allgather(builder);
    else if (builder->pattern == TT_REDUCE_SCATTER_BLOCK)
        build_reduce_scatter(builder);
    else if (builder->pattern == TT_GATHER)
        build_gather(builder);
    else if (builder->pattern == TT_SCATTER)
        build_scatter(builder);
    else
        builder->algorithm->build(team);
    tt_wait(team);
}

static int by_kind_peer_and_place(const void *left, const void *right)
{
    const struct tt_step *a = *(const struct tt_step *const *)left;
    const struct tt_step *b = *(const struct tt_step *const *)right;
    if (a->kind != b->kind)
        return a->kind < b->kind ? -1 : 1;
    return a->peer != b->peer ? a->peer - b->peer : (a > b) - (a < b);
}

/* Sets the `width` of the sends and receives from step `first` on. */
static void number_transfers(struct tt_schedule *schedule, int first)
{
    struct tt_step **sorted =
        malloc((size_t)(schedule->length - first + 1) * sizeof(struct tt_step *));
    size_t count = 0;
    schedule->is_out_of_memory |= !sorted;
    if (!sorted)
        return;
    for (int i = first; i < schedule->length; i++)
        if (schedule->steps[i].kind < TT_STEP_WAIT)
            sorted[count++] = &schedule->steps[i];
    qsort(sorted, count, sizeof(struct tt_step *), by_kind_peer_and_place);
    for (size_t i = 1; i < count; i++)
        if (sorted[i]->kind == sorted[i - 1]->kind && sorted[i]->peer == sorted[i - 1]->peer)
            sorted[i]->width = sorted[i - 1]->width + 1;
    free(sorted);
}

tutti_status tt_plan_build(const struct tt_plan *plan, enum tt_collective collective,
                           const struct tt_layout *layout, struct tt_role role,
                           struct tt_schedule *schedule)
{
    struct builder builder = {plan, tt_algorithm_find(collective, plan->algorithm),
                              tt_shapes[collective].pattern,
                              tt_shapes[collective].pattern == collective, .role = role};
    *schedule = (struct tt_schedule){
        .steps = schedule->steps,
        .capacity = schedule->capacity,
        .strands = builder.algorithm->traits & TT_TWO_STRANDS ? 2 : 1,
        .local_rank = layout->local_of[role.rank],
        .domain = tt_layout_domain_led_by(layout, role.rank),
        .owners = plan->by_node && tt_has_blocks(collective) ? layout->members : NULL,
    };
    for (int strand = 0; strand < schedule->strands; strand++) {
        builder.team = (struct tt_team){
            .radix = plan->radix,
            .strand = strand,
            .in_place = role.in_place,
            .in = TT_IN,
            .out = TT_OUT,
            .graph = role.graph,
            .has_halo_step = plan->rail_leaders > 0,
            .schedule = schedule,
            .layout = layout,
            .node = layout->node_of[role.rank],
            .stand_in = -1,
        };
        build_strand(&builder);
        number_transfers(schedule, schedule->start[strand]);
        schedule->start[strand + 1] = schedule->length;
    }
    return schedule->is_out_of_memory ? TT_NO_MEMORY("a schedule") : TUTTI_OK;
}
