/* Vectors on k-nomial trees: the fewest messages, and ceil(log_k n) rounds for any n. */
#include "plan/algorithm.h"
#include "plan/algorithms/knomial.h"

static void bcast(struct tt_team *team)
{
    struct tt_span data = tt_out(team, 0, 1);
    if (team->me != team->root)
        tt_receive(team, tt_knomial_parent(team), data);
    tt_wait(team);
    /* The largest subtrees come first, since their data has the longest way to go. */
    for (int level = tt_knomial_reach(team) - 1; level >= 0; level--) {
        for (int i = 0; i < tt_knomial_siblings(team, level); i++) {
            int child = tt_knomial_sibling(team, level, i).leader;
            if (child != team->me)
                tt_send(team, child, data);
        }
    }
}

static void reduce(struct tt_team *team)
{
    struct tt_span partial = tt_in(team, 0, 1);
    int reach = tt_knomial_reach(team);
    for (int level = 0; level < reach; level++) {
        int operands = tt_knomial_siblings(team, level);
        int own = tt_knomial_own(team, level);
        if (operands == 1)
            continue;
        for (int i = 0; i < operands; i++)
            if (i != own)
                tt_receive(team, tt_knomial_sibling(team, level, i).leader,
                           tt_temp(i - (i > own), partial));
        tt_wait(team);
        tt_combine(team, tt_out(team, 0, 1), partial, own, tt_temp(0, partial), operands);
        partial = tt_out(team, 0, 1);
    }
    if (team->me == team->root) {
        tt_complete(team);
        tt_copy(team, tt_out(team, 0, 1), partial);
    } else {
        tt_send(team, tt_knomial_parent(team), partial);
    }
    tt_wait(team);
}

static void allreduce(struct tt_team *team)
{
    reduce(team);
    bcast(team);
}

static void estimate_sweep(struct tt_estimate *cost, bool reduces)
{
    for (int level = 0; level < cost->team->levels.count; level++) {
        struct tt_merge merge = tt_merge_at(cost->team, level);
        (reduces ? tt_cost_fan_in : tt_cost_fan_out)(cost, merge.of_leaders, merge.groups - 1,
                                                     cost->bytes);
        tt_cost_reduce(cost, reduces ? merge.groups : 1, cost->bytes);
    }
}

static void estimate_bcast(struct tt_estimate *cost)
{
    estimate_sweep(cost, false);
}

static void estimate_reduce(struct tt_estimate *cost)
{
    estimate_sweep(cost, true);
    cost->scratch += cost->radix * cost->bytes;
}

static void estimate_allreduce(struct tt_estimate *cost)
{
    estimate_reduce(cost);
    double one_way = cost->wire;
    estimate_bcast(cost);
    cost->wire = one_way; /* links carry both directions at once */
}

enum {
    REDUCING = TT_HAS_RADIX | TT_HAS_LEVELS | TT_KEEPS_ORDER | TT_PAIRS_UP
};

const struct tt_algorithm tt_tree_bcast = {bcast, estimate_bcast, TT_HAS_RADIX | TT_HAS_LEVELS};
const struct tt_algorithm tt_tree_reduce = {reduce, estimate_reduce, REDUCING};
const struct tt_algorithm tt_tree_allreduce = {allreduce, estimate_allreduce, REDUCING};
