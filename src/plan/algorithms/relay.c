/* Allgather by relay: each block enters each switch once, and is spread there by the member that
 * took it in. While one switch's blocks are being spread, the next one's come over the uplinks, so
 * neither kind of link idles. Blocks travel one by one, and need no packing. */
#include "plan/algorithm.h"

struct members {
    int first;
    int count;
};

/* Returns the members of the switch that lies `distance` beyond this member's. */
static struct members switch_at(const struct tt_team *team, int distance)
{
    int count = tt_switch_count(team);
    int index = (tt_switch_of(team, team->me) + distance + count) % count;
    int first = tt_switch_start(team, index);
    return (struct members){first, tt_switch_start(team, index + 1) - first};
}

/* Returns the one of `takers` that takes in the block of a switch's `index`th member. */
static int taker_of(struct members takers, int index)
{
    // NOLINTNEXTLINE(clang-analyzer-core.DivideZero): no switch is empty
    return takers.first + index % takers.count;
}

static void cross(struct tt_team *team, int distance)
{
    struct members own = switch_at(team, 0);
    struct members source = switch_at(team, -distance);
    int place = team->me - own.first;
    for (int index = place; index < source.count; index += own.count)
        tt_receive(team, source.first + index, tt_out(team, source.first + index, 1));
    tt_send(team, taker_of(switch_at(team, distance), place), tt_out(team, team->me, 1));
}

static void spread(struct tt_team *team, int distance)
{
    struct members own = switch_at(team, 0);
    struct members source = switch_at(team, -distance);
    int place = team->me - own.first;
    for (int index = 0; index < source.count; index++)
        if (taker_of(own, index) != team->me)
            tt_receive(team, taker_of(own, index), tt_out(team, source.first + index, 1));
    for (int index = place; index < source.count; index += own.count)
        for (int i = 1; i < own.count; i++)
            tt_send(team, taker_of(own, place + i), tt_out(team, source.first + index, 1));
}

static void build(struct tt_team *team)
{
    for (int distance = 0; distance < tt_switch_count(team); distance++) {
        if (distance + 1 < tt_switch_count(team))
            cross(team, distance + 1);
        spread(team, distance);
        tt_wait(team);
    }
}

static void estimate(struct tt_estimate *cost)
{
    const struct tt_spread *team = cost->team;
    double block = cost->bytes / cost->size * cost->imbalance;
    if (!team->has_switch_level) {
        tt_cost_exchange(cost, tt_route_group(team, 1, cost->size), cost->size - 1, block);
        return;
    }
    /* In a round, every member receives all the blocks of one other switch. A member of a small
     * switch takes in several of those, and must send each to all its neighbours. */
    const struct tt_layout *layout = team->layout;
    int most = layout->largest_switch;
    int spread = (most + layout->smallest_switch - 1) / layout->smallest_switch *
                 (layout->smallest_switch - 1);
    struct tt_estimate round = tt_cost_fresh(cost);
    tt_cost_exchange(&round, (struct tt_route){false, team->sharers, 1.0 / most},
                     tt_max_int(most, spread + 1), block);
    tt_cost_repeat(cost, &round, layout->switches - 1, layout->switches - 1);
    tt_cost_exchange(cost, (struct tt_route){.sharers = team->sharers},
                     tt_max_int(most - 1, spread), block);
}

const struct tt_algorithm tt_relay_allgather = {build, estimate, TT_HAS_LEVELS};
