/* Double binary trees (Sanders, Speck and Träff): a tree's latency with a ring's bandwidth.
 *
 * Half of a binary tree is leaves, which never send. So chunks take turns on two trees, built so
 * that a member with children in one is a leaf in the other. */
#include <math.h>

#include "plan/algorithm.h"

struct tree_node {
    int parent; /* -1 at the top */
    int children[2];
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

/* The second tree is the first, shifted by one member. Members count from the root here. */
static int member_at(const struct tt_team *team, int first, int position)
{
    int size = team->size - first;
    return tt_wrap(team, team->root + first + (position - 1 - team->strand + size) % size);
}

/* Returns this member's parent and children in the tree on the members from `first` on. */
static struct tree_node tree_node_of(const struct tt_team *team, int first)
{
    int size = team->size - first;
    int own = (tt_wrap(team, team->me - team->root) - first + team->strand) % size + 1;
    struct tree_node node = {.parent = -1};
    for (int at = top_of(size); at != own; at = own < at ? left_of(at) : right_of(at, size))
        node.parent = member_at(team, first, at);
    if (left_of(own))
        node.children[node.child_count++] = member_at(team, first, left_of(own));
    if (right_of(own, size))
        node.children[node.child_count++] = member_at(team, first, right_of(own, size));
    return node;
}

/* A root stands above both trees, so that it sends each chunk only once. */
static struct tree_node node_under_root(const struct tt_team *team)
{
    if (team->size == 1)
        return (struct tree_node){.parent = -1};
    if (team->me == team->root)
        return (struct tree_node){-1, {member_at(team, 1, top_of(team->size - 1))}, 1};
    struct tree_node node = tree_node_of(team, 1);
    if (node.parent < 0)
        node.parent = team->root;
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
    pass_down(team, node_under_root(team));
}

static void reduce(struct tt_team *team)
{
    pass_up(team, node_under_root(team));
}

static void allreduce(struct tt_team *team)
{
    pass_up(team, tree_node_of(team, 0));
    pass_down(team, tree_node_of(team, 0));
}

/* Estimates one pass up or down a tree of `size` members, with `operands` reduced at each level. */
static void estimate_sweep(struct tt_estimate *cost, int size, int operands)
{
    struct tt_estimate busiest = tt_cost_fresh(cost);
    for (int distance = top_of(tt_max_int(size, 1)) / 2; distance > 0; distance /= 2) {
        struct tt_route route = tt_route_tree(cost, distance, 2);
        struct tt_estimate level = tt_cost_fresh(cost);
        (operands > 1 ? tt_cost_fan_in : tt_cost_fan_out)(&level, route, 2, cost->bytes);
        tt_cost_reduce(&level, operands, cost->bytes);
        cost->path += level.path;
        /* A member has children only for every other chunk, but a parent for all. */
        busiest.cpu = fmax(busiest.cpu, level.cpu - (operands - 1) * cost->bytes *
                                                        cost->model->reduce_per_byte / 2);
        busiest.wire = fmax(busiest.wire, level.wire / 2);
    }
    /* A node of several members has an edge that leaves it at each level that it spans. */
    cost->wire += busiest.wire * (cost->run > 1 ? 1 + log2(cost->run) : 1);
    cost->cpu += busiest.cpu;
}

static void estimate_under_root(struct tt_estimate *cost, int operands)
{
    struct tt_estimate top = tt_cost_fresh(cost);
    tt_cost_fan_out(&top, tt_route_tree(cost, cost->size / 2 + 1, 2), 1, cost->bytes);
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

const struct tt_algorithm tt_double_tree_bcast = {bcast, estimate_bcast, TT_TWO_STRANDS};
const struct tt_algorithm tt_double_tree_reduce = {reduce, estimate_reduce, TT_TWO_STRANDS};
const struct tt_algorithm tt_double_tree_allreduce = {allreduce, estimate_allreduce,
                                                      TT_TWO_STRANDS};
