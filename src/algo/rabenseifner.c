/* Rabenseifner's allreduce: reduce-scatter, then allgather. Each block is reduced by
 * one member alone, so all get the same bits. The radix is that of the second half. */
#include "algo/circulant.h"

static void allreduce(struct tt_team *team)
{
    tt_circulant_reduce_scatter(team);
    tt_circulant_allgather(team, team->radix, false);
}

static void estimate_allreduce(struct tt_estimate *cost)
{
    tt_cost_circulant_reduce_scatter(cost);
    tt_cost_circulant_allgather(cost, cost->radix);
}

const struct tt_algorithm tt_rabenseifner_allreduce = {allreduce, estimate_allreduce,
                                                       TT_HAS_RADIX | TT_CUTS_VECTOR};
