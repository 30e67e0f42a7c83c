/* Recursive k-ary exchange; at radix 2, recursive doubling.
 *
 * Aligned groups of 1, k, k^2 ... members merge k at a time. Each member gets the partial result of
 * each of the other groups, and all reduce them in the same order, so they get the same bits. The
 * members of a short last group serve several others each, so any n takes ceil(log_k n) rounds. */
#include <math.h>

#include "plan/algorithm.h"
#include "plan/algorithms/knomial.h"

static void exchange(struct tt_team *team, struct tt_span partial, int level)
{
    struct tt_group part = tt_group_of(team, team->me, level);
    struct tt_group whole = tt_group_of(team, team->me, level + 1);
    int offset = team->me - part.first;
    int served = (whole.count - offset + part.count - 1) / part.count;
    int own = tt_knomial_own(team, level);
    for (int i = 1; i <= served; i++) {
        int member = whole.first + offset + (own + i) % served * part.count;
        if (member < part.first || member >= part.first + part.count)
            tt_send(team, member, partial);
    }
    for (int i = 0; i < tt_knomial_siblings(team, level); i++) {
        struct tt_group other = tt_knomial_sibling(team, level, i);
        if (i != own)
            tt_receive(team, other.first + (team->me - whole.first) % other.count,
                       tt_temp(i - (i > own), partial));
    }
    tt_wait(team);
    tt_combine(team, tt_out(team, 0, 1), partial, own, tt_temp(0, partial),
               tt_knomial_siblings(team, level));
}

static void build(struct tt_team *team)
{
    struct tt_span partial = tt_in(team, 0, 1);
    for (int level = 0; level < team->levels.count; level++) {
        if (tt_knomial_siblings(team, level) == 1)
            continue;
        exchange(team, partial, level);
        partial = tt_out(team, 0, 1);
    }
    tt_complete(team);
    tt_copy(team, tt_out(team, 0, 1), partial);
}

static void estimate(struct tt_estimate *cost)
{
    double last_path = 0; /* of the last member, which may be ahead of the others or behind */
    for (int level = 0; level < cost->team->levels.count; level++) {
        struct tt_merge merge = tt_merge_at(cost->team, level);
        int groups = merge.groups;
        struct tt_route route = merge.of_all;
        struct tt_estimate usual = tt_cost_fresh(cost);
        tt_cost_exchange(&usual, route, groups - 1, cost->bytes);
        tt_cost_reduce(&usual, groups, cost->bytes);

        int part = merge.short_part;
        int whole = merge.short_whole;
        struct tt_estimate last = tt_cost_fresh(cost);
        route.sharers = cost->team->run > 1 ? fmin(route.sharers, part) : route.sharers;
        tt_cost_fan_out(&last, route, (whole - 1) / part, cost->bytes);
        tt_cost_reduce(&last, (whole - 1) / merge.part + 1, cost->bytes);
        last_path += last.path;

        if (whole > part)
            last_path = fmax(last_path, cost->path + (whole == cost->size ? usual.path : 0));
        cost->path = fmax(cost->path + usual.path, whole == cost->size ? last_path : 0);
        cost->rounds += usual.rounds;
        cost->pauses += usual.pauses;
        cost->in_step += fmax(usual.in_step, last.wire);
        cost->wire += fmax(usual.wire, last.wire);
        cost->cpu += fmax(usual.cpu, last.cpu);
    }
    cost->scratch += (cost->radix - 1) * cost->bytes;
}

const struct tt_algorithm tt_recursive_allreduce = {
    build, estimate, TT_HAS_RADIX | TT_HAS_LEVELS | TT_KEEPS_ORDER | TT_PAIRS_UP};
