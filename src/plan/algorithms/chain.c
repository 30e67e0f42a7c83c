/* Pipelined chains: chunks flow from member to member, so each link carries the vector once. */
#include "plan/algorithm.h"

static void bcast(struct tt_team *team)
{
    if (team->me != team->root)
        tt_receive(team, team->me - 1, tt_out(team, 0, 1));
    tt_wait(team);
    if (tt_wrap(team, team->me + 1) != team->root)
        tt_send(team, team->me + 1, tt_out(team, 0, 1));
}

/* Adds this member's input to what its predecessor passes on, and returns where the result is. */
static struct tt_span add_to_chain(struct tt_team *team, bool is_head, int previous)
{
    struct tt_span own = tt_in(team, 0, 1);
    if (is_head)
        return own;
    tt_receive(team, previous, tt_temp(0, own));
    tt_wait(team);
    tt_combine(team, tt_out(team, 0, 1), own, 1, tt_temp(0, own), 2);
    return tt_out(team, 0, 1);
}

static void reduce(struct tt_team *team)
{
    struct tt_span partial =
        add_to_chain(team, tt_wrap(team, team->me + 1) == team->root, team->me + 1);
    if (team->me != team->root) {
        tt_send(team, team->me - 1, partial);
        return;
    }
    tt_complete(team);
    tt_copy(team, tt_out(team, 0, 1), partial);
}

static void scan(struct tt_team *team)
{
    struct tt_span prefix = add_to_chain(team, team->me == 0, team->me - 1);
    if (team->me + 1 < team->size)
        tt_send(team, team->me + 1, prefix);
    tt_copy(team, tt_out(team, 0, 1), prefix);
}

static void exscan(struct tt_team *team)
{
    struct tt_span out = tt_out(team, 0, 1);
    struct tt_span passed = tt_in(team, 0, 1);
    /* In place, the input is still needed after the output has arrived. */
    struct tt_span got = team->in_place ? tt_temp(1, out) : out;
    bool is_last = team->me + 1 == team->size;
    if (team->me > 0)
        tt_receive(team, team->me - 1, got);
    tt_wait(team);
    if (team->me > 0 && !is_last) {
        tt_combine(team, tt_temp(0, out), passed, 1, got, 2);
        passed = tt_temp(0, out);
    }
    if (!is_last)
        tt_send(team, team->me + 1, passed);
    if (team->me > 0)
        tt_copy(team, out, got);
}

static void estimate_bcast(struct tt_estimate *cost)
{
    tt_cost_hops(cost, 1, cost->bytes, 1);
}

static void estimate_reducing(struct tt_estimate *cost)
{
    tt_cost_hops(cost, 2, cost->bytes, 1);
    cost->scratch += 2 * cost->bytes;
}

const struct tt_algorithm tt_chain_bcast = {bcast, estimate_bcast, 0};
const struct tt_algorithm tt_chain_reduce = {reduce, estimate_reducing, 0};
const struct tt_algorithm tt_chain_scan = {scan, estimate_reducing, TT_KEEPS_ORDER};
const struct tt_algorithm tt_chain_exscan = {exscan, estimate_reducing, TT_KEEPS_ORDER};
