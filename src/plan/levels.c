#include "plan/levels.h"

static int depth_of(int size, int radix)
{
    int depth = 0;
    for (; size > 1; size = (size + radix - 1) / radix)
        depth++;
    return depth;
}

/* Returns the least radix that takes no more levels than `most` does. */
static int least_radix(int size, int most)
{
    int radix = most;
    while (radix > 2 && depth_of(size, radix - 1) == depth_of(size, most))
        radix--;
    return radix;
}

static void add_levels(struct tt_levels *levels, int size, int radix)
{
    for (int span = 1; span < size; span *= radix) {
        levels->span[levels->count] = span;
        levels->radix[levels->count++] = radix;
    }
}

struct tt_levels tt_levels_for(int size, int radix, const struct tt_layout *switched)
{
    struct tt_levels levels = {0};
    if (switched)
        add_levels(&levels, switched->largest_switch, least_radix(switched->largest_switch, radix));
    else
        add_levels(&levels, size, radix);
    levels.inner = levels.count;
    if (switched)
        add_levels(&levels, switched->switches, least_radix(switched->switches, radix));
    levels.span[levels.count] = switched ? switched->switches : 1;
    return levels;
}
