/* The levels at which a team's members merge into ever larger groups.
 *
 * Without a switch level, the groups are aligned runs of 1, k, k^2 ... members. With one, the inner
 * levels merge the members under each switch in that way, and the outer ones then merge whole
 * switches. So data crosses the uplinks only at the outer levels. */
#ifndef TT_PLAN_LEVELS_H
#define TT_PLAN_LEVELS_H

#include "plan/layout.h"

enum {
    TT_MOST_LEVELS = 34
};

struct tt_levels {
    int count;
    int inner;
    int radix[TT_MOST_LEVELS];
    /* The length of a level's groups: in members below `inner`, and in switches from there on.
     * Level `count` has one group, which is the whole team. */
    int span[TT_MOST_LEVELS];
};

/* `switched` is NULL unless the members are its nodes, and there is to be a switch level. */
struct tt_levels tt_levels_for(int size, int radix, const struct tt_layout *switched);

#endif
