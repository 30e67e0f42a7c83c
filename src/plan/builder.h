/* Puts an algorithm on a team, with whatever must come before and after it: a node level, and the
 * packing of blocks that lie apart. */
#ifndef TT_PLAN_BUILDER_H
#define TT_PLAN_BUILDER_H

#include "plan/algorithm.h"

struct tt_builder {
    const struct tt_plan *plan;
    const struct tt_algorithm *algorithm;
    enum tt_collective pattern;
    bool has_even_blocks;
    struct tt_role role;
    struct tt_team team;
};

/* In a node step, `owners` ranks of the node own `blocks` blocks each. They are consecutive, unless
 * `first` is TT_DOMAIN_LEADERS. */
struct tt_ownership {
    int first;
    int owners;
    int blocks;
};

/* build.c */
/* These make the builder's team that of all ranks, of this rank's node, or of a rail's leaders. */
void tt_join_all(struct tt_builder *builder);
void tt_join_node(struct tt_builder *builder);
void tt_join_rail_leaders(struct tt_builder *builder, int rail);
bool tt_has_domain_leaders(const struct tt_builder *builder);
/* Returns the place of the one rank that leads this node. A root leads its own. */
int tt_leader_place(const struct tt_builder *builder);
void tt_run_algorithm(struct tt_builder *builder, const struct tt_algorithm *algorithm);
/* Runs it among those leaders, each with the blocks of its node's ranks. */
void tt_run_among_nodes(struct tt_builder *builder, const struct tt_algorithm *algorithm);
void tt_reduce_in_node(struct tt_team *team, struct tt_ownership owned);
void tt_allgather_in_node(struct tt_team *team, struct tt_ownership owned);

static inline bool tt_has_neighbours(const struct tt_team *team)
{
    return tt_layout_node_size(team->layout, team->node) > 1;
}

/* build_vector.c */
void tt_build_on_vector(struct tt_builder *builder);

/* build_blocks.c */
void tt_build_on_blocks(struct tt_builder *builder);

#endif
