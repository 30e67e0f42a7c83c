/* Gather and scatter: along a k-nomial tree, whose inner members keep their subtree's blocks, or
 * linear, straight between the root and each member. The root's own block is the caller's job. */
#include <math.h>

#include "plan/algorithm.h"
#include "plan/algorithms/knomial.h"

static struct tt_span blocks_of(const struct tt_team *team, enum tt_buffer buffer,
                                struct tt_group group)
{
    return tt_blocks_of(team, buffer, group.first, group.count);
}

/* Starts a transfer with each child, the largest subtrees first. */
static void with_children(struct tt_team *team, enum tt_buffer buffer,
                          void (*transfer)(struct tt_team *, int, struct tt_span))
{
    for (int level = tt_knomial_reach(team) - 1; level >= 0; level--) {
        for (int i = 0; i < tt_knomial_siblings(team, level); i++) {
            struct tt_group child = tt_knomial_sibling(team, level, i);
            if (child.leader != team->me)
                transfer(team, child.leader, blocks_of(team, buffer, child));
        }
    }
}

static void tree_gather(struct tt_team *team)
{
    struct tt_group subtree = tt_group_of(team, team->me, tt_knomial_reach(team));
    with_children(team, team->out, tt_receive);
    if (team->me != team->root) {
        if (subtree.count > 1)
            tt_copy(team, tt_out(team, team->me, 1), tt_in(team, team->me, 1));
        tt_wait(team);
        tt_send(team, tt_knomial_parent(team),
                blocks_of(team, subtree.count > 1 ? team->out : team->in, subtree));
    }
    tt_wait(team);
}

static void tree_scatter(struct tt_team *team)
{
    struct tt_group subtree = tt_group_of(team, team->me, tt_knomial_reach(team));
    bool is_root = team->me == team->root;
    if (!is_root)
        tt_receive(team, tt_knomial_parent(team),
                   blocks_of(team, subtree.count > 1 ? team->in : team->out, subtree));
    tt_wait(team);
    with_children(team, team->in, tt_send);
    if (!is_root && subtree.count > 1)
        tt_copy(team, tt_out(team, team->me, 1), tt_in(team, team->me, 1));
    tt_wait(team);
}

static void linear_gather(struct tt_team *team)
{
    if (team->me != team->root)
        tt_send(team, team->root, tt_in(team, team->me, 1));
    for (int i = 1; i < team->size && team->me == team->root; i++)
        tt_receive(team, team->me + i, tt_out(team, tt_wrap(team, team->me + i), 1));
    tt_wait(team);
}

static void linear_scatter(struct tt_team *team)
{
    if (team->me != team->root)
        tt_receive(team, team->root, tt_out(team, team->me, 1));
    /* The root goes backwards, so that the network is busy while it serves its own node. */
    for (int i = 1; i < team->size && team->me == team->root; i++)
        tt_send(team, team->me - i, tt_in(team, tt_wrap(team, team->me - i), 1));
    tt_wait(team);
}

static void estimate_tree(struct tt_estimate *cost, tt_cost_fan_fn *fan)
{
    double block = cost->bytes / cost->size;
    for (int level = 0; level < cost->team->levels.count; level++) {
        struct tt_merge merge = tt_merge_at(cost->team, level);
        int others = merge.groups - 1;
        fan(cost, merge.of_leaders, others, block * (merge.whole - merge.part) / others);
    }
    cost->scratch += cost->bytes / cost->radix;
}

static void estimate_linear(struct tt_estimate *cost, tt_cost_fan_fn *fan)
{
    double block = cost->bytes / cost->size;
    int neighbours = tt_min_int(cost->team->sharers, cost->size) - 1;
    struct tt_estimate local = tt_cost_fresh(cost);
    struct tt_estimate remote = tt_cost_fresh(cost);
    fan(&local, TT_WITHIN_NODE, neighbours, block);
    fan(&remote, (struct tt_route){.sharers = 1}, cost->size - 1 - neighbours, block);
    cost->cpu += local.cpu + remote.cpu;
    cost->wire += remote.wire;
    cost->path += fmax(fmax(local.path, remote.path), local.cpu + remote.cpu);
}

static void estimate_tree_gather(struct tt_estimate *cost)
{
    estimate_tree(cost, tt_cost_fan_in);
}

static void estimate_tree_scatter(struct tt_estimate *cost)
{
    estimate_tree(cost, tt_cost_fan_out);
}

static void estimate_linear_gather(struct tt_estimate *cost)
{
    estimate_linear(cost, tt_cost_fan_in);
}

static void estimate_linear_scatter(struct tt_estimate *cost)
{
    estimate_linear(cost, tt_cost_fan_out);
}

enum {
    TREE = TT_HAS_RADIX | TT_HAS_LEVELS | TT_MOVES_RUNS
};

const struct tt_algorithm tt_tree_gather = {tree_gather, estimate_tree_gather, TREE};
const struct tt_algorithm tt_tree_scatter = {tree_scatter, estimate_tree_scatter, TREE};
const struct tt_algorithm tt_linear_gather = {linear_gather, estimate_linear_gather, 0};
const struct tt_algorithm tt_linear_scatter = {linear_scatter, estimate_linear_scatter, 0};
