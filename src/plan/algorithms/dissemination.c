/* Dissemination (Hensgen, Finkel and Manber): after each round a member has heard, at first or
 * second hand, from radix times as many. ceil(log_radix n) rounds for any n. */
#include "plan/algorithm.h"

static int partners(int size, int radix, int distance)
{
    return tt_min_int(radix - 1, (size - 1) / distance);
}

static void build(struct tt_team *team)
{
    struct tt_span nothing = tt_out(team, 0, 0);
    for (int distance = 1; distance < team->size; distance *= team->radix) {
        for (int i = 1; i <= partners(team->size, team->radix, distance); i++) {
            tt_send(team, team->me + i * distance, nothing);
            tt_receive(team, team->me - i * distance, nothing);
        }
        tt_wait(team);
    }
}

static void estimate(struct tt_estimate *cost)
{
    for (int distance = 1; distance < cost->size; distance *= cost->radix)
        tt_cost_exchange(cost, tt_route_shift(cost->team, distance),
                         partners(cost->size, cost->radix, distance), 0);
}

const struct tt_algorithm tt_dissemination_barrier = {build, estimate, TT_HAS_RADIX};
