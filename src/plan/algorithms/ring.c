/* Rings: the fewest bytes, between neighbours only and with the least scratch, in n - 1 rounds. */
#include "plan/algorithm.h"

static int block_behind(const struct tt_team *team, int rounds)
{
    return tt_wrap(team, team->me - rounds);
}

/* Each partial sum goes once round the ring, and ends at the owner of its block. */
static void reduce_scatter(struct tt_team *team)
{
    struct tt_span result = tt_out(team, team->me, 1);
    struct tt_span partial = tt_in(team, block_behind(team, 1), 1);
    for (int round = 1; round < team->size; round++) {
        struct tt_span own = tt_in(team, block_behind(team, round + 1), 1);
        struct tt_span got = tt_temp(round % 2, own);
        tt_send(team, team->me + 1, partial);
        tt_receive(team, team->me - 1, got);
        tt_wait(team);
        partial = round + 1 < team->size ? got : result;
        tt_combine(team, partial, own, 1, got, 2);
    }
    tt_complete(team);
    tt_copy(team, result, partial);
}

static void allgather(struct tt_team *team)
{
    for (int round = 1; round < team->size; round++) {
        tt_send(team, team->me + 1, tt_out(team, block_behind(team, round - 1), 1));
        tt_receive(team, team->me - 1, tt_out(team, block_behind(team, round), 1));
        tt_wait(team);
    }
}

static void allreduce(struct tt_team *team)
{
    reduce_scatter(team);
    allgather(team);
}

static void estimate_reduce_scatter(struct tt_estimate *cost)
{
    tt_cost_hops(cost, 2, cost->bytes / cost->size, cost->size - 1);
    cost->scratch += 2 * cost->bytes / cost->size;
}

static void estimate_allgather(struct tt_estimate *cost)
{
    tt_cost_hops(cost, 1, cost->bytes / cost->size, cost->size - 1);
}

static void estimate_allreduce(struct tt_estimate *cost)
{
    estimate_reduce_scatter(cost);
    estimate_allgather(cost);
}

const struct tt_algorithm tt_ring_allreduce = {allreduce, estimate_allreduce, TT_CUTS_VECTOR};
const struct tt_algorithm tt_ring_allgather = {allgather, estimate_allgather, TT_IS_FLAT};
const struct tt_algorithm tt_ring_reduce_scatter = {reduce_scatter, estimate_reduce_scatter,
                                                    TT_IS_FLAT};
