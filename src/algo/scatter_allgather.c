/* Van de Geijn's broadcast: scatter the blocks down a binomial tree, then allgather them. */
#include "algo/circulant.h"
#include "algo/knomial.h"

static struct tt_span subtree_blocks(const struct tt_team *team, int member, int reach)
{
    return tt_out(team, member, tt_min_int(reach, team->size - member));
}

static void bcast(struct tt_team *team)
{
    int reach = tt_knomial_reach(team->me, team->size, 2);
    if (team->me > 0)
        tt_receive(team, team->me - reach, subtree_blocks(team, team->me, reach));
    tt_wait(team);
    for (int distance = reach / 2; distance > 0; distance /= 2)
        if (team->me + distance < team->size)
            tt_send(team, team->me + distance, subtree_blocks(team, team->me + distance, distance));
    tt_wait(team);
    tt_circulant_allgather(team, true);
}

static void estimate(struct tt_estimate *cost)
{
    for (int distance = 1; distance < cost->size; distance *= 2)
        tt_cost_fan(cost, 1,
                    tt_min_int(distance, cost->size - distance) * cost->bytes / cost->size);
    tt_cost_circulant_allgather(cost);
}

const struct tt_algorithm tt_scatter_allgather_bcast = {bcast, estimate, TT_BLOCK_PER_MEMBER};
