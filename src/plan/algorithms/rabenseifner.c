/* Rabenseifner's allreduce: reduce-scatter, then allgather. Each block is reduced by
 * one member alone, so all get the same bits. */
#include "plan/algorithms/circulant.h"

static void allreduce(struct tt_team *team)
{
    tt_circulant_reduce_scatter(team);
    tt_circulant_allgather(team, 2, false);
}

static void estimate_allreduce(struct tt_estimate *cost)
{
    tt_cost_circulant_reduce_scatter(cost);
    tt_cost_circulant_allgather(cost, 2);
}

const struct tt_algorithm tt_rabenseifner_allreduce = {allreduce, estimate_allreduce,
                                                       TT_CUTS_VECTOR};
