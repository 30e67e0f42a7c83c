/* Van de Geijn's broadcast: scatter the blocks down a k-nomial tree, then allgather them. */
#include "plan/algorithms/circulant.h"

static void bcast(struct tt_team *team)
{
    tt_tree_scatter.build(team);
    tt_circulant_allgather(team, team->radix, true);
}

static void estimate(struct tt_estimate *cost)
{
    tt_tree_scatter.estimate(cost);
    tt_cost_circulant_allgather(cost, cost->radix);
    /* Subtrees get their blocks at different times, so the allgather's rounds start unevenly. */
    cost->path *= 1.1;
    cost->scratch = 0;
}

const struct tt_algorithm tt_scatter_allgather_bcast = {bcast, estimate,
                                                        TT_HAS_RADIX | TT_CUTS_VECTOR};
