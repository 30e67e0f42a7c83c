/* The schedules of the collectives with a block for each rank. Their node level has one leader a
 * node. */
#include "plan/builder.h"

static void copy_own(struct tt_team *team, enum tt_buffer to, enum tt_buffer from)
{
    tt_copy(team, tt_blocks_of(team, to, team->me, 1), tt_blocks_of(team, from, team->me, 1));
}

static void copy_all(struct tt_builder *builder, enum tt_buffer to, enum tt_buffer from)
{
    struct tt_team *team = &builder->team;
    tt_join_all(builder);
    tt_copy(team, tt_blocks_of(team, to, 0, team->size), tt_blocks_of(team, from, 0, team->size));
}

static struct tt_ownership all_at_leader(const struct tt_team *team)
{
    return (struct tt_ownership){team->layout->leader_of[team->node], 1, team->layout->size};
}

/* Uneven blocks go as messages, since a node step has one size for all. */
static void gather_at_leader(const struct tt_builder *builder, struct tt_team *team)
{
    struct tt_span own = tt_in(team, team->me, 1);
    if (builder->has_even_blocks && tt_has_neighbours(team)) {
        tt_add_step(team, (struct tt_step){TT_STEP_NODE_GATHER, team->root, team->size, own.block,
                                           1, .to = tt_out(team, 0, 1).place, .from = own.place});
        return;
    }
    if (team->me == team->root)
        copy_own(team, team->out, TT_IN);
    tt_linear_gather.build(team);
}

static void scatter_from_leader(const struct tt_builder *builder, struct tt_team *team)
{
    struct tt_span own = tt_out(team, team->me, 1);
    if (builder->has_even_blocks && tt_has_neighbours(team)) {
        /* In place, a root's own block lies in its input, which may be read-only. */
        if (builder->role.rank == builder->role.root)
            own = tt_temp(0, own);
        tt_add_step(team, (struct tt_step){TT_STEP_NODE_SCATTER, team->root, team->size, own.block,
                                           1, .to = own.place, .from = tt_in(team, 0, 1).place});
        return;
    }
    tt_linear_scatter.build(team);
    if (team->me == team->root && builder->role.rank != builder->role.root)
        copy_own(team, TT_OUT, team->in);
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

static void build_allgather(struct tt_builder *builder)
{
    struct tt_team *team = &builder->team;
    team->out = builder->plan->packs ? TT_WORK : TT_OUT;
    if (builder->plan->rail_leaders == 0) {
        int copy = team->schedule->length;
        copy_own(team, team->out, TT_IN);
        tt_run_algorithm(builder, builder->algorithm);
        copy_own_meanwhile(team, copy);
    } else {
        tt_join_node(builder);
        gather_at_leader(builder, team);
        tt_run_among_nodes(builder, builder->algorithm);
        tt_allgather_in_node(team, all_at_leader(team));
    }
    copy_all(builder, TT_OUT, team->out);
}

static void build_reduce_scatter(struct tt_builder *builder)
{
    struct tt_team *team = &builder->team;
    team->in = builder->plan->packs ? TT_WORK : TT_IN;
    team->out = builder->algorithm->traits & TT_MOVES_RUNS ? TT_WORK : TT_OUT;
    copy_all(builder, team->in, TT_IN);
    if (builder->plan->rail_leaders == 0) {
        tt_run_algorithm(builder, builder->algorithm);
        copy_own(team, TT_OUT, team->out);
        return;
    }
    tt_reduce_in_node(team, all_at_leader(team));
    tt_run_among_nodes(builder, builder->algorithm);
    tt_join_node(builder);
    team->in = TT_WORK;
    team->out = TT_OUT;
    scatter_from_leader(builder, team);
}

static void build_gather(struct tt_builder *builder)
{
    struct tt_team *team = &builder->team;
    bool is_root = team->me == team->root;
    team->out = is_root && !builder->plan->packs ? TT_OUT : TT_WORK;
    if (builder->plan->rail_leaders > 0) {
        tt_join_node(builder);
        gather_at_leader(builder, team);
        team->in = team->out;
        tt_run_among_nodes(builder, builder->algorithm);
    } else {
        if (is_root)
            copy_own(team, team->out, TT_IN);
        tt_run_algorithm(builder, builder->algorithm);
    }
    if (is_root)
        copy_all(builder, TT_OUT, team->out);
}

static void build_scatter(struct tt_builder *builder)
{
    struct tt_team *team = &builder->team;
    bool is_root = team->me == team->root;
    team->in = is_root && !builder->plan->packs ? TT_IN : TT_WORK;
    if (is_root)
        copy_all(builder, team->in, TT_IN);
    if (builder->plan->rail_leaders > 0) {
        team->out = TT_WORK;
        tt_run_among_nodes(builder, builder->algorithm);
        tt_join_node(builder);
        team->out = TT_OUT;
        scatter_from_leader(builder, team);
    } else {
        tt_run_algorithm(builder, builder->algorithm);
    }
    if (is_root)
        copy_own(team, TT_OUT, TT_IN);
}

void tt_build_on_blocks(struct tt_builder *builder)
{
    if (builder->pattern == TT_ALLGATHER)
        build_allgather(builder);
    else if (builder->pattern == TT_REDUCE_SCATTER_BLOCK)
        build_reduce_scatter(builder);
    else if (builder->pattern == TT_GATHER)
        build_gather(builder);
    else if (builder->pattern == TT_SCATTER)
        build_scatter(builder);
    else
        tt_run_algorithm(builder, builder->algorithm);
}
