/* Rings: the fewest bytes, between neighbours only and with the least scratch, in n - 1 rounds. */
#include "algo/algorithm.h"

static int block_behind(const struct tt_team *team, int rounds)
{
    return tt_wrap(team, team->me - rounds);
}

/* Each partial sum goes once round the ring, and ends in `result` at the owner of its block. */
static void reduce_scatter(struct tt_team *team, struct tt_span result)
{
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
    reduce_scatter(team, tt_out(team, team->me, 1));
    allgather(team);
}

/* A chain, which chunks flow along. */
static void bcast(struct tt_team *team)
{
    if (team->me > 0)
        tt_receive(team, team->me - 1, tt_out(team, 0, 1));
    tt_wait(team);
    if (team->me + 1 < team->size)
        tt_send(team, team->me + 1, tt_out(team, 0, 1));
}

static void estimate_rounds(struct tt_estimate *cost, int operands)
{
    struct tt_estimate round = tt_cost_fresh(cost);
    tt_cost_exchange(&round, 1, cost->bytes / cost->size);
    tt_cost_reduce(&round, operands, cost->bytes / cost->size);
    tt_cost_repeat(cost, &round, cost->size - 1, cost->size - 1);
}

static void estimate_allreduce(struct tt_estimate *cost)
{
    estimate_rounds(cost, 2);
    estimate_rounds(cost, 1);
    cost->scratch = 2 * cost->bytes / cost->size;
}

static void estimate_bcast(struct tt_estimate *cost)
{
    struct tt_estimate hop = tt_cost_fresh(cost);
    tt_cost_exchange(&hop, 1, cost->bytes);
    tt_cost_repeat(cost, &hop, cost->size - 1, 1);
}

const struct tt_algorithm tt_ring_allreduce = {allreduce, estimate_allreduce, TT_BLOCK_PER_MEMBER};
const struct tt_algorithm tt_ring_bcast = {bcast, estimate_bcast, 0};
