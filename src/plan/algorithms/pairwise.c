/* Pairwise alltoall: each block goes straight to its owner. In each round, two members whose
 * numbers have the round's sum swap blocks. Both directions share a round, so a call in place needs
 * little scratch.
 */
#include <math.h>

#include "plan/algorithm.h"

#define GOLDEN_SECTION 0.382

/* This many rounds run at once: enough to hide the latency, and too few to flood a peer. */
enum {
    WINDOW = 32
};

static int greatest_common_divisor(int a, int b)
{
    return b == 0 ? a : greatest_common_divisor(b, a % b);
}

/* Rounds that follow each other lie this far apart. So each window has partners from all over the
 * team, and neither a node's link nor a switch's uplinks idle while neighbours serve each other. */
static int stride_for(int size)
{
    int stride = size > WINDOW ? (int)(size * GOLDEN_SECTION) : 1;
    while (greatest_common_divisor(size, stride) != 1)
        stride++;
    return stride;
}

static void build(struct tt_team *team)
{
    int stride = stride_for(team->size);
    for (int round = 0, sum = 0; round < team->size; round++, sum = tt_wrap(team, sum + stride)) {
        int partner = tt_wrap(team, sum - team->me);
        struct tt_span sent = tt_in(team, partner, 1);
        if (partner != team->me) {
            if (team->in_place) {
                tt_copy(team, tt_temp(round % WINDOW, sent), sent);
                sent = tt_temp(round % WINDOW, sent);
            }
            tt_receive(team, partner, tt_out(team, partner, 1));
            tt_send(team, partner, sent);
        }
        if (round % WINDOW == WINDOW - 1)
            tt_wait(team);
    }
    tt_copy(team, tt_out(team, team->me, 1), tt_in(team, team->me, 1));
}

static void estimate(struct tt_estimate *cost)
{
    double block = cost->bytes / cost->size;
    int neighbours = tt_min_int(cost->team->sharers, cost->size) - 1;
    int remote_peers = cost->size - 1 - neighbours;
    struct tt_route across = {false, cost->team->sharers,
                              tt_route_group(cost->team, 1, cost->size).uplink_load};
    struct tt_estimate local = tt_cost_fresh(cost);
    struct tt_estimate window = tt_cost_fresh(cost);
    tt_cost_exchange(&local, TT_WITHIN_NODE, neighbours, block);
    tt_cost_copy(&local, block);
    tt_cost_exchange(&window, across, tt_min_int(WINDOW, remote_peers), block);
    double windows = fmax((double)remote_peers / WINDOW, 1);
    tt_cost_repeat(cost, &window, windows, windows);
    cost->cpu += local.cpu;
    cost->path = fmax(cost->path, fmax(local.path, cost->cpu));
    cost->scratch += tt_min_int(WINDOW, cost->size) * block;
}

const struct tt_algorithm tt_pairwise_alltoall = {build, estimate, TT_IS_FLAT};
