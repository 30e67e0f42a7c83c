/* Recursive k-ary exchange; at radix 2, recursive doubling. In each round, groups of k swap whole
 * vectors and all reduce them in the same order, so they get the same bits.
 *
 * It needs a core of k^j x r members, with r < k. Each member beyond that number hands its vector
 * to its neighbour first, and gets the result back last. */
#include "algo/algorithm.h"

static int core_size(int size, int radix)
{
    int power = 1;
    while (power <= size / radix)
        power *= radix;
    return size / power * power;
}

/* Of the first 2 x `extra` members, only the even ones are in the core. */
static int member_of(int index, int extra)
{
    return index < extra ? 2 * index : index + extra;
}

static void exchange(struct tt_team *team, struct tt_span partial, int index, int core)
{
    int extra = team->size - core;
    for (int distance = 1; distance < core; distance *= team->radix) {
        int group = tt_min_int(team->radix, core / distance);
        int digit = index / distance % group;
        for (int i = 1; i < group; i++) {
            int to = (digit + i) % group;
            int from = (digit - i + group) % group;
            tt_send(team, member_of(index + (to - digit) * distance, extra), partial);
            tt_receive(team, member_of(index + (from - digit) * distance, extra),
                       tt_temp(from - (from > digit), partial));
        }
        tt_wait(team);
        tt_combine(team, tt_out(team, 0, 1), partial, digit, tt_temp(0, partial), group);
        partial = tt_out(team, 0, 1);
    }
    tt_copy(team, tt_out(team, 0, 1), partial);
}

static void build(struct tt_team *team)
{
    struct tt_span in = tt_in(team, 0, 1);
    struct tt_span out = tt_out(team, 0, 1);
    int core = core_size(team->size, team->radix);
    int extra = team->size - core;
    if (team->me >= 2 * extra) {
        exchange(team, in, team->me - extra, core);
    } else if (team->me % 2 == 0) {
        tt_receive(team, team->me + 1, tt_temp(0, in));
        tt_wait(team);
        tt_combine(team, out, in, 0, tt_temp(0, in), 2);
        exchange(team, out, team->me / 2, core);
        tt_send(team, team->me + 1, out);
    } else {
        tt_send(team, team->me - 1, in);
        tt_wait(team);
        tt_receive(team, team->me - 1, out);
    }
}

static void estimate(struct tt_estimate *cost)
{
    int core = core_size(cost->size, cost->radix);
    if (core < cost->size) {
        tt_cost_fan(cost, 1, cost->bytes);
        tt_cost_reduce(cost, 2, cost->bytes);
        tt_cost_fan(cost, 1, cost->bytes);
    }
    for (int distance = 1; distance < core; distance *= cost->radix) {
        int group = tt_min_int(cost->radix, core / distance);
        tt_cost_exchange(cost, group - 1, cost->bytes);
        tt_cost_reduce(cost, group, cost->bytes);
    }
    cost->scratch = (cost->radix - 1) * cost->bytes;
}

const struct tt_algorithm tt_recursive_allreduce = {build, estimate, TT_HAS_RADIX};
