/* Scans by recursive k-ary exchange, in ceil(log_k n) rounds.
 *
 * Aligned groups merge k at a time. A member learns the totals of the other groups, puts those of
 * the earlier ones in front of its prefix, and works out the merged total if anyone will need it.
 */
#include "plan/algorithm.h"

/* A group passes its total on only if another group comes after it. */
static bool needs_total(const struct tt_team *team, int span)
{
    int merged = span * team->radix;
    return team->me - team->me % merged + merged < team->size;
}

/* With `into_output`, there is just one total to receive. */
static void exchange_totals(struct tt_team *team, struct tt_span total, int span, bool into_output)
{
    int own = team->me / span % team->radix;
    bool both_ways = needs_total(team, span);
    for (int i = 1; i < team->radix; i++) {
        int other = (own + i) % team->radix;
        int member = team->me + (other - own) * span;
        if (member < team->size && (other > own || both_ways))
            tt_send(team, member, total);
        if (other < own || both_ways)
            tt_receive(team, member,
                       into_output ? tt_out(team, 0, 1) : tt_temp(other - (other > own), total));
    }
    tt_wait(team);
}

static void build(struct tt_team *team, bool includes_own)
{
    struct tt_span out = tt_out(team, 0, 1);
    struct tt_span total = tt_in(team, 0, 1);
    struct tt_span prefix = total;
    struct tt_span others = tt_temp(0, total);
    bool has_prefix = includes_own;
    for (int span = 1; span < team->size; span *= team->radix) {
        int earlier = team->me / span % team->radix;
        /* An exscan's first prefix may be a single total, which then needs no copy. */
        bool is_prefix = !has_prefix && earlier == 1 && !needs_total(team, span) && !team->in_place;
        exchange_totals(team, total, span, is_prefix);
        /* The total comes first, because in place the prefix overwrites the input. */
        if (needs_total(team, span)) {
            tt_combine(team, tt_blocks_of(team, TT_WORK, 0, 1), total, earlier, others,
                       team->radix);
            total = tt_blocks_of(team, TT_WORK, 0, 1);
        }
        if (earlier == 0)
            continue;
        if (has_prefix)
            tt_combine(team, out, prefix, earlier, others, earlier + 1);
        else if (!is_prefix)
            tt_combine(team, out, others, 0, tt_temp(1, total), earlier);
        prefix = out;
        has_prefix = true;
    }
    if (has_prefix)
        tt_copy(team, out, prefix);
}

static void scan(struct tt_team *team)
{
    build(team, true);
}

static void exscan(struct tt_team *team)
{
    build(team, false);
}

static void estimate(struct tt_estimate *cost)
{
    for (int level = 0; level < cost->team->levels.count; level++) {
        struct tt_merge merge = tt_merge_at(cost->team, level);
        bool is_last = merge.whole == cost->size;
        (is_last ? tt_cost_fan_out : tt_cost_exchange)(cost, merge.of_all, merge.groups - 1,
                                                       cost->bytes);
        tt_cost_reduce(cost, is_last ? merge.groups : 2 * merge.groups - 1, cost->bytes);
    }
    cost->scratch += cost->radix * cost->bytes;
}

enum {
    TRAITS = TT_HAS_RADIX | TT_KEEPS_ORDER | TT_PAIRS_UP
};

const struct tt_algorithm tt_recursive_scan = {scan, estimate, TRAITS};
const struct tt_algorithm tt_recursive_exscan = {exscan, estimate, TRAITS};
