/* Reduce-scatter and allgather on a circulant graph (Bruck et al., Träff). For any n they take
 * ceil(log2 n) rounds and move n - 1 blocks a member: both the fewest possible.
 *
 * A member holds a window of the blocks that starts at its own. Reduce-scatter halves the window
 * each round, rounding up. Allgather retraces those steps, or larger ones at a larger radix. */
#ifndef TT_PLAN_ALGORITHMS_CIRCULANT_H
#define TT_PLAN_ALGORITHMS_CIRCULANT_H

#include "plan/algorithm.h"

/* Reduces block i of all members' `in` into member i's `out`, the rest of which is scratch. */
void tt_circulant_reduce_scatter(struct tt_team *team);
/* Gives all members block i of member i's `out`. If `root_has_all`, the root is sent nothing. */
void tt_circulant_allgather(struct tt_team *team, int radix, bool root_has_all);

void tt_cost_circulant_reduce_scatter(struct tt_estimate *cost);
void tt_cost_circulant_allgather(struct tt_estimate *cost, int radix);

#endif
