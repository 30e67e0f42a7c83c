/* Writes a schedule strand by strand, and makes the teams that it runs on. */
#include <stdlib.h>

#include "plan/builder.h"

void tt_join_all(struct tt_builder *builder)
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

int tt_leader_place(const struct tt_builder *builder)
{
    const struct tt_layout *layout = builder->team.layout;
    int root = builder->role.root;
    bool is_with_root = root >= 0 && layout->node_of[root] == builder->team.node;
    return is_with_root ? layout->local_of[root] : layout->leader_of[builder->team.node];
}

/* The team's blocks are those of the node's ranks. */
void tt_join_node(struct tt_builder *builder)
{
    struct tt_team *team = &builder->team;
    team->kind = TT_TEAM_OF_NODE;
    team->size = tt_layout_node_size(team->layout, team->node);
    team->me = team->layout->local_of[builder->role.rank];
    team->root = tt_leader_place(builder);
    team->first_block = team->layout->node_start[team->node];
    team->starts = NULL;
}

bool tt_has_domain_leaders(const struct tt_builder *builder)
{
    const struct tt_layout *layout = builder->team.layout;
    return builder->plan->rail_leaders > 1 && builder->plan->rail_leaders == layout->domains;
}

void tt_join_rail_leaders(struct tt_builder *builder, int rail)
{
    struct tt_team *team = &builder->team;
    team->kind = TT_TEAM_OF_RAIL_LEADERS;
    team->size = team->layout->nodes;
    team->me = team->node;
    team->root = builder->role.root < 0 ? 0 : team->layout->node_of[builder->role.root];
    team->rail = rail;
    team->has_node_leaders = builder->plan->rail_leaders == 1;
    team->has_domain_leaders = tt_has_domain_leaders(builder);
    team->first_block = 0;
}

void tt_run_algorithm(struct tt_builder *builder, const struct tt_algorithm *algorithm)
{
    struct tt_team *team = &builder->team;
    team->has_switch_level = builder->plan->has_switch_level;
    team->levels = tt_levels_for(team->size, tt_max_int(team->radix, 2),
                                 team->has_switch_level ? team->layout : NULL);
    algorithm->build(team);
}

void tt_run_among_nodes(struct tt_builder *builder, const struct tt_algorithm *algorithm)
{
    struct tt_team *team = &builder->team;
    team->stand_in = builder->role.root;
    tt_join_rail_leaders(builder,
                         team->layout->local_of[builder->role.rank] - tt_leader_place(builder));
    team->starts = team->layout->node_start;
    if (team->rail == 0)
        tt_run_algorithm(builder, algorithm);
    tt_wait(team);
}

void tt_reduce_in_node(struct tt_team *team, struct tt_ownership owned)
{
    if (!tt_has_neighbours(team))
        return;
    tt_add_step(team, (struct tt_step){TT_STEP_NODE_REDUCE, owned.first, owned.owners,
                                       .count = owned.blocks, .to = {team->out, 0, 0},
                                       .from = {team->in, 0, 0}});
    team->in = team->out;
}

void tt_allgather_in_node(struct tt_team *team, struct tt_ownership owned)
{
    if (tt_has_neighbours(team))
        tt_add_step(team, (struct tt_step){TT_STEP_NODE_ALLGATHER, owned.first, owned.owners,
                                           .count = owned.blocks, .to = {team->out, 0, 0},
                                           .from = {team->out, 0, 0}});
}

static void build_strand(struct tt_builder *builder)
{
    struct tt_team *team = &builder->team;
    tt_join_all(builder);
    team->schedule->blocks = team->size;
    if (tt_has_blocks(builder->pattern))
        tt_build_on_blocks(builder);
    else
        tt_build_on_vector(builder);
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
    layout = plan->by_switch ? layout->by_switch : layout;
    struct tt_builder builder = {
        plan, tt_algorithm_find(collective, plan->algorithm), tt_shapes[collective].pattern,
        tt_shapes[collective].pattern == collective || plan->pads, .role = role};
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
