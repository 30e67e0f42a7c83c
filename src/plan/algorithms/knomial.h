/* The shape of a k-nomial tree with any root.
 *
 * At each of the team's levels, groups of consecutive members merge. A group's leader is the root
 * if that is in it, and else its first member. So each subtree is a run that never wraps, and a
 * reduction keeps the members' order whoever the root is. */
#ifndef TT_PLAN_ALGORITHMS_KNOMIAL_H
#define TT_PLAN_ALGORITHMS_KNOMIAL_H

#include "plan/team.h"

struct tt_group {
    int first;
    int count;
    int leader;
};

/* Returns the group that `member` is in before the merge at `level`. */
struct tt_group tt_group_of(const struct tt_team *team, int member, int level);

/* Returns the level of the largest group that this member leads, and that group's parent. */
int tt_knomial_reach(const struct tt_team *team);
int tt_knomial_parent(const struct tt_team *team);

/* These are about the groups that merge with this member's at `level`, its own included: how many
 * there are, which of them is its own, and one of them. */
int tt_knomial_siblings(const struct tt_team *team, int level);
int tt_knomial_own(const struct tt_team *team, int level);
struct tt_group tt_knomial_sibling(const struct tt_team *team, int level, int index);

#endif
