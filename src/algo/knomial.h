/* The shape of a k-nomial tree on members 0 to size - 1, with 0 as its root. A member's children
 * lie at multiples of 1, k, k^2 ... after it, and each subtree is a run of consecutive members. */
#ifndef TT_ALGO_KNOMIAL_H
#define TT_ALGO_KNOMIAL_H

#include "base/util.h"

/* The length that the member's subtree would have in a team without end: a power of k. */
static inline int tt_knomial_reach(int member, int size, int radix)
{
    int reach = 1;
    while (reach < size && member % (reach * radix) == 0)
        reach *= radix;
    return reach;
}

static inline int tt_knomial_parent(int member, int reach, int radix)
{
    return member - member % (reach * radix);
}

/* How many children lie at multiples of `distance`, which must be less than the member's reach. */
static inline int tt_knomial_children(int member, int distance, int size, int radix)
{
    return tt_min_int(radix - 1, (size - 1 - member) / distance);
}

#endif
