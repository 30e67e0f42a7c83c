/* Pairwise alltoall: each block goes straight to its owner. In round r, two members whose numbers
 * add up to r swap blocks. Both directions share a round, so a call in place needs little scratch.
 */
#include <math.h>

#include "plan/algorithm.h"

/* This many rounds run at once: enough to hide the latency, and too few to flood a peer. */
enum {
    WINDOW = 32
};

static void build(struct tt_team *team)
{
    for (int round = 0; round < team->size; round++) {
        int partner = tt_wrap(team, round - team->me);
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
    int neighbours = tt_min_int(cost->sharers, cost->size) - 1;
    int remote_peers = cost->size - 1 - neighbours;
    struct tt_route across = {false, cost->sharers};
    struct tt_estimate local = tt_cost_fresh(cost);
    struct tt_estimate window = tt_cost_fresh(cost);
    tt_cost_exchange(&local, (struct tt_route){true, 0}, neighbours, block);
    tt_cost_copy(&local, block);
    tt_cost_exchange(&window, across, tt_min_int(WINDOW, remote_peers), block);
    double windows = fmax((double)remote_peers / WINDOW, 1);
    tt_cost_repeat(cost, &window, windows, windows);
    cost->cpu += local.cpu;
    /* The link idles in the windows in which a node's ranks serve each other. */
    double idle =
        cost->size > WINDOW && remote_peers > 0 ? cost->wire * neighbours / remote_peers : 0;
    cost->pauses += idle;
    cost->path = fmax(cost->path + idle, fmax(local.path, cost->cpu));
    cost->scratch += tt_min_int(WINDOW, cost->size) * block;
}

const struct tt_algorithm tt_pairwise_alltoall = {build, estimate, TT_IS_FLAT};
