/* The shape of a k-nomial tree with any root.
 *
 * At each level, aligned groups of 1, k, k^2 ... consecutive members merge k at a time. A group's
 * leader is the root if that is in it, and else its first member. So each subtree is a run that
 * never wraps, and a reduction keeps the members' order whoever the root is. */
#ifndef TT_PLAN_KNOMIAL_H
#define TT_PLAN_KNOMIAL_H

#include "plan/team.h"

struct tt_group {
    int first;
    int count;
    int leader;
};

/* Returns the group of up to `span` members that `member` is in. */
static inline struct tt_group tt_group_of(const struct tt_team *team, int member, int span)
{
    int first = member - member % span;
    int count = tt_min_int(span, team->size - first);
    bool has_root = team->root >= first && team->root < first + count;
    return (struct tt_group){first, count, has_root ? team->root : first};
}

/* Returns the span of the largest group that this member leads. */
static inline int tt_knomial_reach(const struct tt_team *team)
{
    int span = 1;
    while (span < team->size && tt_group_of(team, team->me, span * team->radix).leader == team->me)
        span *= team->radix;
    return span;
}

static inline int tt_knomial_parent(const struct tt_team *team)
{
    return tt_group_of(team, team->me, tt_knomial_reach(team) * team->radix).leader;
}

/* Returns how many groups of `span` merge into the next larger group of this member. */
static inline int tt_knomial_siblings(const struct tt_team *team, int span)
{
    return (tt_group_of(team, team->me, span * team->radix).count + span - 1) / span;
}

/* Returns one of the groups that tt_knomial_siblings counts. */
static inline struct tt_group tt_knomial_sibling(const struct tt_team *team, int span, int index)
{
    return tt_group_of(team, tt_group_of(team, team->me, span * team->radix).first + index * span,
                       span);
}

/* Returns the most groups of `span` that merge anywhere in the tree. Estimates use that. */
static inline int tt_knomial_widest(int size, int radix, int span)
{
    return tt_min_int(radix, (size + span - 1) / span);
}

#endif
