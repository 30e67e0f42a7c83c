/* Recursive k-ary splitting: a reduce-scatter that keeps the members' order, at any n.
 *
 * Groups of members merge level by level, as in a k-nomial tree. A group's
 * partial result is split among its members, in order. At each merge a member takes its new,
 * smaller share from whoever holds it in each of the k groups. The largest messages go to the
 * nearest members, and a member sends about 1 + 1/k^2 vectors in all. Allgather retraces these
 * steps, so with a switch level each block enters each switch once. */
#include <math.h>

#include "plan/algorithm.h"
#include "plan/algorithms/knomial.h"

/* When `part` merges into `whole`, its member i hands its share on to some consecutive members of
 * `whole`, its successors. This returns the first of them. */
static int first_successor(struct tt_group part, struct tt_group whole, int i)
{
    return whole.first + (int)((int64_t)i * whole.count / part.count);
}

/* Returns the member of `part` that holds the share of `successor`. */
static int holder_of(struct tt_group part, struct tt_group whole, int successor)
{
    return part.first +
           (int)(((int64_t)(successor - whole.first + 1) * part.count - 1) / whole.count);
}

/* Returns the first block that `member` holds before the merge at `level`. */
static int share_start(const struct tt_team *team, int member, int level)
{
    for (; level < team->levels.count; level++) {
        struct tt_group part = tt_group_of(team, member, level);
        member = first_successor(part, tt_group_of(team, member, level + 1), member - part.first);
    }
    return member;
}

static struct tt_span share_of(const struct tt_team *team, enum tt_buffer buffer, int member,
                               int level)
{
    struct tt_group group = tt_group_of(team, member, level);
    int first = share_start(team, member, level);
    bool is_last = member + 1 == group.first + group.count;
    int end = is_last ? team->size : share_start(team, member + 1, level);
    return tt_blocks_of(team, buffer, first, end - first);
}

/* Starts a transfer with each successor of this member's share. */
static void with_successors(struct tt_team *team, enum tt_buffer buffer, int level,
                            void (*transfer)(struct tt_team *, int, struct tt_span))
{
    struct tt_group part = tt_group_of(team, team->me, level);
    struct tt_group whole = tt_group_of(team, team->me, level + 1);
    int first = first_successor(part, whole, team->me - part.first);
    int successors = first_successor(part, whole, team->me - part.first + 1) - first;
    /* Each group starts at another successor, so that they do not all crowd one link. */
    for (int i = 0; i < successors; i++) {
        int successor = first + (i + tt_knomial_own(team, level)) % successors;
        if (successor != team->me)
            transfer(team, successor, share_of(team, buffer, successor, level + 1));
    }
}

static int holder_in_sibling(const struct tt_team *team, int level, int sibling)
{
    return holder_of(tt_knomial_sibling(team, level, sibling),
                     tt_group_of(team, team->me, level + 1), team->me);
}

static void split(struct tt_team *team, enum tt_buffer partial, int level)
{
    struct tt_span share = share_of(team, partial, team->me, level + 1);
    int operands = tt_knomial_siblings(team, level);
    int own = tt_knomial_own(team, level);
    with_successors(team, partial, level, tt_send);
    /* The own group's operand comes last in scratch, unless this member holds it already. */
    for (int i = 0; i < operands; i++) {
        int holder = holder_in_sibling(team, level, i);
        int slot = i == own ? operands - 1 : i - (i > own);
        if (holder != team->me)
            tt_receive(team, holder, tt_temp(slot * share.count, share));
    }
    tt_wait(team);
    bool holds_own = holder_in_sibling(team, level, own) == team->me;
    tt_combine(team, share_of(team, team->out, team->me, level + 1),
               holds_own ? share : tt_temp((operands - 1) * share.count, share), own,
               tt_temp(0, share), operands);
}

/* A member that has all blocks already may be `spared`. It is sent nothing. */
static void merge(struct tt_team *team, int level, int spared)
{
    int siblings = tt_knomial_siblings(team, level);
    for (int i = 0; i < siblings; i++) {
        int holder = holder_in_sibling(team, level, (i + team->me) % siblings);
        if (holder != team->me && holder != spared)
            tt_send(team, holder, share_of(team, team->out, team->me, level + 1));
    }
    if (team->me != spared)
        with_successors(team, team->out, level, tt_receive);
    tt_wait(team);
}

static void merge_all(struct tt_team *team, int spared)
{
    for (int level = team->levels.count - 1; level >= 0; level--)
        merge(team, level, spared);
}

static void reduce_scatter(struct tt_team *team)
{
    enum tt_buffer partial = team->in;
    for (int level = 0; level < team->levels.count; level++) {
        if (tt_knomial_siblings(team, level) == 1)
            continue;
        split(team, partial, level);
        partial = team->out;
    }
    tt_complete(team);
    tt_copy(team, tt_out(team, team->me, 1), tt_blocks_of(team, partial, team->me, 1));
}

static void allgather(struct tt_team *team)
{
    merge_all(team, -1);
}

static void allreduce(struct tt_team *team)
{
    reduce_scatter(team);
    allgather(team);
}

static void bcast(struct tt_team *team)
{
    tt_tree_scatter.build(team);
    merge_all(team, team->root);
}

static void reduce(struct tt_team *team)
{
    reduce_scatter(team);
    team->in = team->out;
    tt_tree_gather.build(team);
}

static void estimate_sweep(struct tt_estimate *cost, bool reduces)
{
    for (int level = 0; level < cost->team->levels.count; level++) {
        struct tt_merge merge = tt_merge_at(cost->team, level);
        struct tt_route route = merge.of_all;
        double share = cost->bytes / merge.whole;
        struct tt_estimate usual = tt_cost_fresh(cost);
        /* Past the first level, a member mostly hands on the share of its own group too. */
        route.uplink_load *= level == 0 ? 1 : 1 - 1.0 / merge.groups;
        tt_cost_exchange(&usual, route, merge.groups - (level == 0),
                         share * (merge.whole == cost->size ? cost->imbalance : 1));
        /* The members of a short group have more successors each. */
        int part = merge.short_part;
        struct tt_estimate last = tt_cost_fresh(cost);
        route = merge.of_leaders;
        route.sharers = cost->team->run > 1 ? fmin(merge.of_all.sharers, part) : route.sharers;
        if (part < merge.part && merge.short_whole > part)
            tt_cost_fan_out(&last, route, (merge.short_whole + part - 1) / part,
                            cost->bytes / merge.short_whole);
        tt_cost_repeat(cost, last.path > usual.path ? &last : &usual, 1, 1);
        tt_cost_reduce(cost, reduces ? merge.groups : 1, share);
    }
}

static void estimate_allgather(struct tt_estimate *cost)
{
    estimate_sweep(cost, false);
}

static void estimate_bcast(struct tt_estimate *cost)
{
    tt_tree_scatter.estimate(cost);
    estimate_allgather(cost);
    cost->scratch = 0;
}

static void estimate_reduce_scatter(struct tt_estimate *cost)
{
    estimate_sweep(cost, true);
    cost->scratch += cost->bytes;
}

static void estimate_allreduce(struct tt_estimate *cost)
{
    estimate_reduce_scatter(cost);
    estimate_sweep(cost, false);
}

static void estimate_reduce(struct tt_estimate *cost)
{
    estimate_reduce_scatter(cost);
    tt_tree_gather.estimate(cost);
}

enum {
    MOVING = TT_HAS_RADIX | TT_HAS_LEVELS | TT_CUTS_VECTOR | TT_MOVES_RUNS,
    TRAITS = MOVING | TT_KEEPS_ORDER | TT_PAIRS_UP,
};

const struct tt_algorithm tt_splitting_allgather = {allgather, estimate_allgather, MOVING};
const struct tt_algorithm tt_splitting_bcast = {bcast, estimate_bcast, MOVING};
const struct tt_algorithm tt_splitting_allreduce = {allreduce, estimate_allreduce, TRAITS};
const struct tt_algorithm tt_splitting_reduce = {reduce, estimate_reduce, TRAITS};
const struct tt_algorithm tt_splitting_reduce_scatter = {reduce_scatter, estimate_reduce_scatter,
                                                         TRAITS};
