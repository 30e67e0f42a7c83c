/* Double binary trees (Sanders, Speck and Träff): a tree's latency with a ring's bandwidth.
 *
 * Half of a binary tree is leaves, which never send. So chunks take turns on two trees, built so
 * that a member with children in one is a leaf in the other.
 *
 * With a switch level, each switch has two such trees, and the switches form two more. A pair of
 * trees leaves its members the time for two more children, which lead to other switches. */
#include <math.h>

#include "plan/algorithm.h"

/* A switch that the trees ignore is as loaded as if so many of its nodes sent over its uplinks. */
#define CROSSING_EDGES 8.0

struct tree_node {
    int parent; /* -1 at the top */
    int children[4];
    int child_count;
};

/* The trees are laid out in order on the positions 1 to `size`. A position's lowest set bit gives
 * its height, so the odd positions are leaves. */
static int top_of(int size)
{
    return 1 << (31 - __builtin_clz((unsigned)size));
}

/* These two functions return 0 if there is no such child. */
static int left_of(int position)
{
    return position % 2 == 1 ? 0 : position - (position & -position) / 2;
}

static int right_of(int position, int size)
{
    int offset = (position & -position) / 2;
    while (offset > 0 && position + offset > size)
        offset /= 2;
    return offset > 0 ? position + offset : 0;
}

/* The second tree is the first, shifted by one. */
static int index_at(int position, int size, int strand)
{
    // NOLINTNEXTLINE(clang-analyzer-core.DivideZero): no tree is empty
    return (position - 1 - strand + size) % size;
}

/* Returns the parent and the children of one of `size` things, as indices among those. */
static struct tree_node place_in_tree(int index, int size, int strand)
{
    // NOLINTNEXTLINE(clang-analyzer-core.DivideZero): no tree is empty
    int own = (index + strand) % size + 1;
    struct tree_node node = {.parent = -1};
    for (int at = top_of(size); at != own; at = own < at ? left_of(at) : right_of(at, size))
        node.parent = index_at(at, size, strand);
    if (left_of(own))
        node.children[node.child_count++] = index_at(left_of(own), size, strand);
    if (right_of(own, size))
        node.children[node.child_count++] = index_at(right_of(own, size), size, strand);
    return node;
}

/* The members that are in the trees. A root stands above both of its switch's, so that it sends
 * each chunk once. That switch stands above both trees of switches, for the same reason. */
struct forest {
    const struct tt_team *team;
    int root;        /* -1 if there is none */
    int root_switch; /* or else the number of switches */
    int others;      /* switches */
};

/* A switch's members but the root. */
struct row {
    int first;
    int count;
    int gap;
};

static struct row row_of(const struct forest *forest, int index)
{
    int first = tt_switch_start(forest->team, index);
    int end = tt_switch_start(forest->team, index + 1);
    bool has_root = index == forest->root_switch;
    return (struct row){first, end - first - has_root, has_root ? forest->root : end};
}

static struct row other_row(const struct forest *forest, int index)
{
    return row_of(forest, index + (index >= forest->root_switch));
}

static int member_in(struct row row, int index)
{
    return row.first + index + (row.first + index >= row.gap);
}

static int top_in(struct row row, int strand)
{
    return member_in(row, index_at(top_of(row.count), row.count, strand));
}

/* Returns who feeds the switch's first or second child. In an even row, each of the last two has
 * one child only, and the one that lies higher takes the first. In an odd row, the last has none.
 */
static int feeder_in(struct row row, int child, int strand)
{
    return member_in(row, row.count - 1 - (row.count % 2 == 0 ? child ^ strand : 0));
}

static int feeder_of_root(const struct forest *forest)
{
    struct row row = row_of(forest, forest->root_switch);
    return row.count > 0 ? feeder_in(row, 0, forest->team->strand) : forest->root;
}

/* Returns this member's children on other switches, and the parent of its own switch's top. */
static struct tree_node place_among_switches(const struct forest *forest)
{
    const struct tt_team *team = forest->team;
    int own = tt_switch_of(team, team->me);
    struct tree_node node = {.parent = forest->root};
    if (own == forest->root_switch) {
        if (forest->others > 0 && feeder_of_root(forest) == team->me) {
            int top = index_at(top_of(forest->others), forest->others, team->strand);
            node.children[node.child_count++] = top_in(other_row(forest, top), team->strand);
        }
        return node;
    }
    own -= own > forest->root_switch;
    struct tree_node outer = place_in_tree(own, forest->others, team->strand);
    if (outer.parent >= 0) {
        int first = place_in_tree(outer.parent, forest->others, team->strand).children[0];
        node.parent = feeder_in(other_row(forest, outer.parent), first != own, team->strand);
    } else if (forest->root >= 0) {
        node.parent = feeder_of_root(forest);
    }
    for (int i = 0; i < outer.child_count; i++)
        if (feeder_in(other_row(forest, own), i, team->strand) == team->me)
            node.children[node.child_count++] =
                top_in(other_row(forest, outer.children[i]), team->strand);
    return node;
}

static struct tree_node tree_node_of(const struct tt_team *team, int root)
{
    int switches = tt_switch_count(team);
    struct forest forest = {team, root, root < 0 ? switches : tt_switch_of(team, root),
                            switches - (root >= 0)};
    struct tree_node node = place_among_switches(&forest);
    struct row row = row_of(&forest, tt_switch_of(team, team->me));
    if (team->me == root) {
        node.parent = -1;
        if (row.count > 0)
            node.children[node.child_count++] = top_in(row, team->strand);
        return node;
    }
    struct tree_node inner =
        place_in_tree(team->me - row.first - (team->me > row.gap), row.count, team->strand);
    if (inner.parent >= 0)
        node.parent = member_in(row, inner.parent);
    for (int i = 0; i < inner.child_count; i++)
        node.children[node.child_count++] = member_in(row, inner.children[i]);
    return node;
}

static void pass_down(struct tt_team *team, struct tree_node node)
{
    if (node.parent >= 0)
        tt_receive(team, node.parent, tt_out(team, 0, 1));
    tt_wait(team);
    for (int i = 0; i < node.child_count; i++)
        tt_send(team, node.children[i], tt_out(team, 0, 1));
}

static void pass_up(struct tt_team *team, struct tree_node node)
{
    struct tt_span partial = tt_in(team, 0, 1);
    for (int i = 0; i < node.child_count; i++)
        tt_receive(team, node.children[i], tt_temp(i, partial));
    tt_wait(team);
    if (node.child_count > 0 || node.parent < 0) {
        tt_combine(team, tt_out(team, 0, 1), partial, 0, tt_temp(0, partial), node.child_count + 1);
        partial = tt_out(team, 0, 1);
    }
    if (node.parent >= 0)
        tt_send(team, node.parent, partial);
    else
        tt_complete(team);
    tt_wait(team);
}

static void bcast(struct tt_team *team)
{
    pass_down(team, tree_node_of(team, team->root));
}

static void reduce(struct tt_team *team)
{
    pass_up(team, tree_node_of(team, team->root));
}

static void allreduce(struct tt_team *team)
{
    pass_up(team, tree_node_of(team, -1));
    pass_down(team, tree_node_of(team, -1));
}

/* Estimates one pass up or down a tree of `size` members, with `operands` reduced at each level. */
static void estimate_sweep(struct tt_estimate *cost, int size, int operands)
{
    const struct tt_spread *team = cost->team;
    struct tt_estimate busiest = tt_cost_fresh(cost);
    /* The way to another switch leads through about half of a switch's own tree. */
    double depths = team->has_switch_level ? 1 + log2(team->layout->switches) / 2 : 1;
    if (team->has_switch_level)
        size = tt_max_int(team->layout->largest_switch, 2);
    for (int distance = top_of(tt_max_int(size, 1)) / 2; distance > 0; distance /= 2) {
        struct tt_route route = tt_route_tree(team, distance, 2);
        /* All levels work at once, and the edges of several leave each switch. */
        if (team->has_switch_level)
            route.uplink_load = 0;
        else if (route.uplink_load > 0)
            route.uplink_load = fmin(CROSSING_EDGES / team->switch_run * team->run, 1);
        struct tt_estimate level = tt_cost_fresh(cost);
        (operands > 1 ? tt_cost_fan_in : tt_cost_fan_out)(&level, route, 2, cost->bytes);
        tt_cost_reduce(&level, operands, cost->bytes);
        cost->path += depths * level.path;
        /* A member has children only for every other chunk, but a parent for all. */
        busiest.cpu = fmax(busiest.cpu, level.cpu - (operands - 1) * cost->bytes *
                                                        cost->model->reduce_per_byte / 2);
        busiest.wire = fmax(busiest.wire, level.wire / 2);
    }
    if (team->has_switch_level) {
        struct tt_estimate hop = tt_cost_fresh(cost);
        struct tt_route route = {false, team->sharers, 1.0 / team->size};
        (operands > 1 ? tt_cost_fan_in : tt_cost_fan_out)(&hop, route, 2, cost->bytes);
        cost->path += floor(log2(team->layout->switches)) * hop.path;
    }
    /* A node of several members has an edge that leaves it at each level that it spans. */
    cost->wire += busiest.wire * (cost->team->run > 1 ? 1 + log2(cost->team->run) : 1);
    cost->cpu += busiest.cpu;
}

static void estimate_under_root(struct tt_estimate *cost, int operands)
{
    struct tt_estimate top = tt_cost_fresh(cost);
    tt_cost_fan_out(&top, tt_route_tree(cost->team, cost->size / 2 + 1, 2), 1, cost->bytes);
    tt_cost_reduce(&top, tt_min_int(operands, 2), cost->bytes);
    estimate_sweep(cost, cost->size - 1, operands);
    cost->path += top.path;
    cost->wire = fmax(cost->wire, top.wire);
    cost->cpu = fmax(cost->cpu, top.cpu);
}

static void estimate_bcast(struct tt_estimate *cost)
{
    estimate_under_root(cost, 1);
}

static void estimate_reduce(struct tt_estimate *cost)
{
    estimate_under_root(cost, 3);
    cost->scratch += 3 * cost->bytes;
}

static void estimate_allreduce(struct tt_estimate *cost)
{
    estimate_sweep(cost, cost->size, 3);
    estimate_sweep(cost, cost->size, 1);
    cost->scratch += 2 * cost->bytes;
}

const struct tt_algorithm tt_double_tree_bcast = {bcast, estimate_bcast,
                                                  TT_TWO_STRANDS | TT_HAS_LEVELS};
const struct tt_algorithm tt_double_tree_reduce = {reduce, estimate_reduce,
                                                   TT_TWO_STRANDS | TT_HAS_LEVELS};
const struct tt_algorithm tt_double_tree_allreduce = {allreduce, estimate_allreduce,
                                                      TT_TWO_STRANDS | TT_HAS_LEVELS};
