/* Puts an algorithm on a team, with a node level before and after it if the plan has one. */
#include "algo/algorithm.h"

static int blocks_for(const struct tt_algorithm *algorithm, int team_size)
{
    return algorithm->traits & TT_BLOCK_PER_MEMBER ? team_size : 1;
}

static void build_flat(struct tt_team *team, const struct tt_algorithm *algorithm,
                       struct tt_role role)
{
    team->size = team->layout->size;
    team->column = -1;
    team->rotation = tt_max_int(role.root, 0);
    team->me = tt_wrap(team, role.rank - team->rotation);
    team->schedule->blocks = blocks_for(algorithm, team->size);
    algorithm->build(team);
    tt_wait(team);
}

/* Each of a node's first `columns` ranks owns a part of the data, and runs the algorithm on that
 * part with its likes on the other nodes. */
static void build_in_columns(struct tt_team *team, const struct tt_algorithm *algorithm,
                             enum tt_collective collective, int columns, struct tt_role role)
{
    const struct tt_layout *layout = team->layout;
    int node = layout->node_of[role.rank];
    int first_owner =
        role.root >= 0 && layout->node_of[role.root] == node ? layout->local_of[role.root] : 0;
    int blocks = blocks_for(algorithm, layout->nodes);
    bool has_neighbours = tt_layout_node_size(layout, node) > 1;

    team->size = layout->nodes;
    team->column = layout->local_of[role.rank] - first_owner;
    team->root = role.root;
    team->rotation = role.root >= 0 ? layout->node_of[role.root] : 0;
    team->me = tt_wrap(team, node - team->rotation);
    team->first_block = team->column * blocks;
    team->schedule->blocks = columns * blocks;

    struct tt_step node_step = {TT_STEP_NODE_REDUCE, first_owner,          columns,
                                .count = blocks,     .to = {team->out, 0}, .from = {team->in, 0}};
    if (has_neighbours && collective != TT_BCAST) {
        tt_add_step(team, node_step);
        team->in = team->out;
    }
    if (team->column >= 0 && team->column < columns)
        algorithm->build(team);
    node_step.kind = TT_STEP_NODE_SHARE;
    node_step.from = node_step.to;
    /* A broadcast's last sends only read, so the node can be served while they are under way. */
    if (collective != TT_BCAST)
        tt_wait(team);
    if (has_neighbours)
        tt_add_step(team, node_step);
    tt_wait(team);
}

tutti_status tt_plan_build(const struct tt_plan *plan, enum tt_collective collective,
                           const struct tt_layout *layout, struct tt_role role,
                           struct tt_schedule *schedule)
{
    const struct tt_algorithm *algorithm = tt_algorithm_find(collective, plan->algorithm);
    *schedule = (struct tt_schedule){
        .steps = schedule->steps,
        .capacity = schedule->capacity,
        .strands = algorithm->traits & TT_TWO_STRANDS ? 2 : 1,
    };
    for (int strand = 0; strand < schedule->strands; strand++) {
        struct tt_team team = {
            .radix = plan->radix,
            .strand = strand,
            .in = role.in_place ? TT_OUT : TT_IN,
            .out = TT_OUT,
            .schedule = schedule,
            .layout = layout,
        };
        if (plan->columns > 0)
            build_in_columns(&team, algorithm, collective, plan->columns, role);
        else
            build_flat(&team, algorithm, role);
        schedule->start[strand + 1] = schedule->length;
    }
    return schedule->starved ? TT_NO_MEMORY("a schedule") : TUTTI_OK;
}
