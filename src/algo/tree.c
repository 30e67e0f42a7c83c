/* k-nomial trees: the fewest messages, and ceil(log_k n) rounds for any n. */
#include "algo/algorithm.h"
#include "algo/knomial.h"

static void bcast(struct tt_team *team)
{
    struct tt_span data = tt_out(team, 0, 1);
    int reach = tt_knomial_reach(team->me, team->size, team->radix);
    if (team->me > 0)
        tt_receive(team, tt_knomial_parent(team->me, reach, team->radix), data);
    tt_wait(team);
    /* The largest subtrees first: they have the longest way to go. */
    for (int distance = reach / team->radix; distance > 0; distance /= team->radix)
        for (int i = 1; i <= tt_knomial_children(team->me, distance, team->size, team->radix); i++)
            tt_send(team, team->me + i * distance, data);
}

/* Leaves the result in member 0's `out`. */
static void reduce(struct tt_team *team)
{
    struct tt_span partial = tt_in(team, 0, 1);
    int reach = tt_knomial_reach(team->me, team->size, team->radix);
    for (int distance = 1; distance < reach; distance *= team->radix) {
        int children = tt_knomial_children(team->me, distance, team->size, team->radix);
        if (children == 0)
            break;
        for (int i = 1; i <= children; i++)
            tt_receive(team, team->me + i * distance, tt_temp(i - 1, partial));
        tt_wait(team);
        tt_combine(team, tt_out(team, 0, 1), partial, 0, tt_temp(0, partial), children + 1);
        partial = tt_out(team, 0, 1);
    }
    if (team->me > 0)
        tt_send(team, tt_knomial_parent(team->me, reach, team->radix), partial);
    else
        tt_copy(team, tt_out(team, 0, 1), partial);
    tt_wait(team);
}

static void allreduce(struct tt_team *team)
{
    reduce(team);
    bcast(team);
}

static void estimate_bcast(struct tt_estimate *cost)
{
    for (int distance = 1; distance < cost->size; distance *= cost->radix)
        tt_cost_fan(cost, tt_knomial_children(0, distance, cost->size, cost->radix), cost->bytes);
}

static void estimate_reduce(struct tt_estimate *cost)
{
    estimate_bcast(cost);
    for (int distance = 1; distance < cost->size; distance *= cost->radix)
        tt_cost_reduce(cost, 1 + tt_knomial_children(0, distance, cost->size, cost->radix),
                       cost->bytes);
    cost->scratch = (cost->radix - 1) * cost->bytes;
}

static void estimate_allreduce(struct tt_estimate *cost)
{
    estimate_reduce(cost);
    double one_way = cost->wire;
    estimate_bcast(cost);
    cost->wire = one_way; /* links carry both directions at once */
}

const struct tt_algorithm tt_tree_bcast = {bcast, estimate_bcast, TT_HAS_RADIX};
const struct tt_algorithm tt_tree_allreduce = {allreduce, estimate_allreduce, TT_HAS_RADIX};
