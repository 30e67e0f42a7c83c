/* Recursive k-ary splitting: a reduce-scatter that keeps the members' order, at any n.
 *
 * Aligned groups of 1, k, k^2 ... members merge k at a time, as in a k-nomial tree. A group's
 * partial result is split among its members, in order. At each merge a member takes its new,
 * smaller share from whoever holds it in each of the k groups. The largest messages go to the
 * nearest members, and a member sends about 1 + 1/k^2 vectors in all. Allgather retraces these
 * steps. */
#include <math.h>

#include "plan/algorithm.h"
#include "plan/knomial.h"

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

/* Returns the first block that `member` holds while the groups have `span` members. */
static int share_start(const struct tt_team *team, int member, int span)
{
    for (; span < team->size; span *= team->radix) {
        struct tt_group part = tt_group_of(team, member, span);
        member = first_successor(part, tt_group_of(team, member, span * team->radix),
                                 member - part.first);
    }
    return member;
}

static struct tt_span share_of(const struct tt_team *team, enum tt_buffer buffer, int member,
                               int span)
{
    struct tt_group group = tt_group_of(team, member, span);
    int first = share_start(team, member, span);
    bool is_last = member + 1 == group.first + group.count;
    int end = is_last ? team->size : share_start(team, member + 1, span);
    return tt_blocks_of(team, buffer, first, end - first);
}

/* Starts a transfer with each successor of this member's share. */
static void with_successors(struct tt_team *team, enum tt_buffer buffer, int span,
                            void (*transfer)(struct tt_team *, int, struct tt_span))
{
    struct tt_group part = tt_group_of(team, team->me, span);
    struct tt_group whole = tt_group_of(team, team->me, span * team->radix);
    int first = first_successor(part, whole, team->me - part.first);
    int successors = first_successor(part, whole, team->me - part.first + 1) - first;
    /* Each group starts at another successor, so that they do not all crowd one link. */
    for (int i = 0; i < successors; i++) {
        int successor = first + (i + team->me / span) % successors;
        if (successor != team->me)
            transfer(team, successor, share_of(team, buffer, successor, span * team->radix));
    }
}

static int holder_in_sibling(const struct tt_team *team, int span, int sibling)
{
    return holder_of(tt_knomial_sibling(team, span, sibling),
                     tt_group_of(team, team->me, span * team->radix), team->me);
}

static void split(struct tt_team *team, enum tt_buffer partial, int span)
{
    struct tt_span share = share_of(team, partial, team->me, span * team->radix);
    int operands = tt_knomial_siblings(team, span);
    int own = team->me / span % team->radix;
    with_successors(team, partial, span, tt_send);
    /* The own group's operand comes last in scratch, unless this member holds it already. */
    for (int i = 0; i < operands; i++) {
        int holder = holder_in_sibling(team, span, i);
        int slot = i == own ? operands - 1 : i - (i > own);
        if (holder != team->me)
            tt_receive(team, holder, tt_temp(slot * share.count, share));
    }
    tt_wait(team);
    bool holds_own = holder_in_sibling(team, span, own) == team->me;
    tt_combine(team, share_of(team, team->out, team->me, span * team->radix),
               holds_own ? share : tt_temp((operands - 1) * share.count, share), own,
               tt_temp(0, share), operands);
}

static void merge(struct tt_team *team, int span)
{
    int siblings = tt_knomial_siblings(team, span);
    for (int i = 0; i < siblings; i++) {
        int holder = holder_in_sibling(team, span, (i + team->me) % siblings);
        if (holder != team->me)
            tt_send(team, holder, share_of(team, team->out, team->me, span * team->radix));
    }
    with_successors(team, team->out, span, tt_receive);
    tt_wait(team);
}

static void reduce_scatter(struct tt_team *team)
{
    enum tt_buffer partial = team->in;
    for (int span = 1; span < team->size; span *= team->radix) {
        if (tt_knomial_siblings(team, span) == 1)
            continue;
        split(team, partial, span);
        partial = team->out;
    }
    tt_complete(team);
    tt_copy(team, tt_out(team, team->me, 1), tt_blocks_of(team, partial, team->me, 1));
}

static void allreduce(struct tt_team *team)
{
    reduce_scatter(team);
    int top = 1;
    while (top * team->radix < team->size)
        top *= team->radix;
    for (int span = top; span > 0; span /= team->radix)
        merge(team, span);
}

static void reduce(struct tt_team *team)
{
    reduce_scatter(team);
    team->in = team->out;
    tt_tree_gather.build(team);
}

static void estimate_sweep(struct tt_estimate *cost, bool reduces)
{
    for (int span = 1; span < cost->size; span *= cost->radix) {
        int whole = tt_min_int(span * cost->radix, cost->size);
        int groups = tt_knomial_widest(cost->size, cost->radix, span);
        struct tt_route route = tt_route_group(cost, span, groups);
        struct tt_estimate usual = tt_cost_fresh(cost);
        tt_cost_exchange(&usual, route, groups - (span == 1),
                         cost->bytes / whole * (whole == cost->size ? cost->imbalance : 1));
        /* The members of a short last group have more successors each. */
        int last_part = (cost->size - 1) % span + 1;
        int last_whole = (cost->size - 1) % (span * cost->radix) + 1;
        struct tt_estimate last = tt_cost_fresh(cost);
        route.sharers = cost->run > 1 ? fmin(route.sharers, last_part) : route.sharers;
        if (last_part < span && last_whole > last_part)
            tt_cost_fan_out(&last, route, (last_whole + last_part - 1) / last_part,
                            cost->bytes / last_whole);
        tt_cost_repeat(cost, last.path > usual.path ? &last : &usual, 1, 1);
        tt_cost_reduce(cost, reduces ? groups : 1, cost->bytes / whole);
    }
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
    TRAITS = TT_HAS_RADIX | TT_CUTS_VECTOR | TT_MOVES_RUNS | TT_KEEPS_ORDER | TT_PAIRS_UP
};

const struct tt_algorithm tt_splitting_allreduce = {allreduce, estimate_allreduce, TRAITS};
const struct tt_algorithm tt_splitting_reduce = {reduce, estimate_reduce, TRAITS};
const struct tt_algorithm tt_splitting_reduce_scatter = {reduce_scatter, estimate_reduce_scatter,
                                                         TRAITS};
