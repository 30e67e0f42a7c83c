#include "plan/algorithms/knomial.h"

struct tt_group tt_group_of(const struct tt_team *team, int member, int level)
{
    int span = team->levels.span[level];
    int under = tt_switch_of(team, member);
    int first = 0;
    int end = 0;
    if (level < team->levels.inner) {
        first = member - (member - tt_switch_start(team, under)) % span;
        end = tt_min_int(first + span, tt_switch_start(team, under + 1));
    } else {
        first = tt_switch_start(team, under - under % span);
        end = tt_switch_start(team, under - under % span + span);
    }
    bool has_root = team->root >= first && team->root < end;
    return (struct tt_group){first, end - first, has_root ? team->root : first};
}

int tt_knomial_reach(const struct tt_team *team)
{
    int level = 0;
    while (level < team->levels.count && tt_group_of(team, team->me, level + 1).leader == team->me)
        level++;
    return level;
}

int tt_knomial_parent(const struct tt_team *team)
{
    return tt_group_of(team, team->me, tt_knomial_reach(team) + 1).leader;
}

/* Returns which of this member's siblings `member` is in. */
static int sibling_with(const struct tt_team *team, int level, int member)
{
    int first = tt_group_of(team, team->me, level + 1).first;
    int offset = level < team->levels.inner
                     ? member - first
                     : tt_switch_of(team, member) - tt_switch_of(team, first);
    return offset / team->levels.span[level];
}

int tt_knomial_siblings(const struct tt_team *team, int level)
{
    struct tt_group whole = tt_group_of(team, team->me, level + 1);
    return sibling_with(team, level, whole.first + whole.count - 1) + 1;
}

int tt_knomial_own(const struct tt_team *team, int level)
{
    return sibling_with(team, level, team->me);
}

struct tt_group tt_knomial_sibling(const struct tt_team *team, int level, int index)
{
    int first = tt_group_of(team, team->me, level + 1).first;
    int offset = index * team->levels.span[level];
    int member = level < team->levels.inner
                     ? first + offset
                     : tt_switch_start(team, tt_switch_of(team, first) + offset);
    return tt_group_of(team, member, level);
}
