/* How a communicator's ranks lie on nodes. */
#ifndef TT_PLAN_LAYOUT_H
#define TT_PLAN_LAYOUT_H

#include "base/error.h"

/* Nodes are numbered by their lowest rank, and a node's ranks keep their order. */
struct tt_layout {
    int size;
    int nodes;
    int fewest; /* ranks on a node */
    int most;
    bool is_in_order; /* each node's ranks are consecutive */
    /* In an aligned layout, each node is also a whole subtree of the pairwise tree on the ranks. */
    bool is_aligned;
    int *node_of;    /* by rank */
    int *local_of;   /* by rank: its place on its node */
    int *members;    /* the ranks, node by node */
    int *node_start; /* by node, and one more: where its ranks start in `members` */
    int *leader_of;  /* by node: the place of its node leader; 0 at first */
};

/* Ranks with equal keys share a node. */
tutti_status tt_layout_init(struct tt_layout *layout, const uint64_t *node_keys, int size);
void tt_layout_destroy(struct tt_layout *layout);

static inline int tt_layout_node_size(const struct tt_layout *layout, int node)
{
    return layout->node_start[node + 1] - layout->node_start[node];
}

/* Returns a rank's index in `members`. */
static inline int tt_layout_position(const struct tt_layout *layout, int rank)
{
    return layout->node_start[layout->node_of[rank]] + layout->local_of[rank];
}

static inline int tt_layout_rank(const struct tt_layout *layout, int node, int local)
{
    return layout->members[layout->node_start[node] + local];
}

#endif
