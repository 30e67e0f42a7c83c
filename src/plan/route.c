#include "plan/route.h"

#include <math.h>

/* A few flows spread less evenly over the uplinks than many, so the busiest has more than its
 * share. */
#define UNEVENNESS 1.5

static bool has_uplinks(const struct tt_spread *team)
{
    return team->switch_run < team->size;
}

struct tt_route tt_route_shift(const struct tt_spread *team, int distance)
{
    if (team->run >= team->size)
        return TT_WITHIN_NODE;
    struct tt_route route = {.sharers = team->sharers};
    if (team->run > 1)
        route = (struct tt_route){distance < team->run, .sharers = tt_min_int(distance, team->run)};
    /* The load is a share of what leaves the nodes, so any hop to the next node counts in full. */
    int way = tt_min_int(distance, team->size - distance);
    if (has_uplinks(team))
        route.uplink_load = fmin(UNEVENNESS * tt_max_int(way, team->run) / team->switch_run, 1);
    return route;
}

static struct tt_route between_nodes(const struct tt_spread *team, int distance, int group)
{
    int span = distance * group;
    if (team->run >= team->size || (team->is_even && team->run % span == 0))
        return TT_WITHIN_NODE;
    if (team->run == 1 || distance >= team->run)
        return (struct tt_route){.sharers = team->sharers};
    /* At worst, a node's border cuts a group in half. */
    if (span <= team->run)
        return (struct tt_route){true,
                                 .sharers = fmin(team->run, span * group / (2.0 * (group - 1)))};
    double together = team->is_even && span % team->run == 0 ? team->run : team->run / 2.0;
    return (struct tt_route){true, .sharers = team->run *
                                              fmin((1 - together / span) * group / (group - 1), 1)};
}

struct tt_route tt_route_group(const struct tt_spread *team, int distance, int group)
{
    struct tt_route route = between_nodes(team, distance, group);
    double span = fmin((double)distance * group, team->size);
    double run = team->switch_run;
    if (route.sharers == 0 || !has_uplinks(team) ||
        (team->are_switches_even && fmod(run, span) == 0))
        return route;
    /* At worst, each of a switch's two borders cuts a group in half. */
    double leaving = span <= run ? span / (2 * run) : 1 - run / (2 * span);
    route.uplink_load = fmin(UNEVENNESS * fmax(leaving, distance / run), 1);
    return route;
}

static struct tt_route among_leaders(const struct tt_spread *team, struct tt_route route,
                                     int distance)
{
    if (team->run > 1)
        route.sharers = fmin(route.sharers, 1);
    route.uplink_load /= tt_max_int(distance / team->run, 1);
    return route;
}

struct tt_route tt_route_tree(const struct tt_spread *team, int distance, int group)
{
    return among_leaders(team, tt_route_group(team, distance, group), distance);
}

/* Describes the merge of `size` things in a row, as if those were members. */
static struct tt_merge merge_in_row(int size, int span, int radix)
{
    return (struct tt_merge){
        .groups = tt_min_int(radix, (size + span - 1) / span),
        .part = span,
        .whole = tt_min_int(span * radix, size),
        .short_part = (size - 1) % span + 1,
        .short_whole = (size - 1) % (span * radix) + 1,
    };
}

static int members_of(const struct tt_layout *layout, int switches)
{
    return (int)((int64_t)switches * layout->nodes / layout->switches);
}

static struct tt_merge merge_of_switches(const struct tt_layout *layout, int span, int radix)
{
    struct tt_merge merge = merge_in_row(layout->switches, span, radix);
    merge.part = members_of(layout, merge.part);
    merge.whole = members_of(layout, merge.whole);
    merge.short_part = span == 1 ? layout->smallest_switch : members_of(layout, merge.short_part);
    merge.short_whole = span == 1 ? merge.whole : members_of(layout, merge.short_whole);
    return merge;
}

struct tt_merge tt_merge_at(const struct tt_spread *team, int level)
{
    int span = team->levels.span[level];
    int radix = team->levels.radix[level];
    const struct tt_layout *layout = team->has_switch_level ? team->layout : NULL;
    bool is_outer = layout && level >= team->levels.inner;
    struct tt_merge merge =
        is_outer ? merge_of_switches(layout, span, radix)
                 : merge_in_row(layout ? layout->largest_switch : team->size, span, radix);
    merge.of_all = layout ? (struct tt_route){false, team->sharers, is_outer}
                          : tt_route_group(team, span, merge.groups);
    merge.of_leaders = among_leaders(team, merge.of_all, merge.part);
    return merge;
}
