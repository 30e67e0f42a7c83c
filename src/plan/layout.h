/* How a communicator's ranks lie on nodes. */
#ifndef TT_PLAN_LAYOUT_H
#define TT_PLAN_LAYOUT_H

#include "base/error.h"

enum {
    TT_MOST_DOMAINS = 8
};

/* Nodes are numbered by their lowest rank, except in `by_switch`. A node's ranks keep their order.
 */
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

    /* A domain is the ranks of a node that share a socket and a NIC. Every node has at least this
     * many, and the first rank of each can lead it. It is 1 at first. */
    int domains;
    int *domain_leaders; /* their places, node by node */
    bool spans_sockets;  /* some node's ranks do */

    /* These are set if it is known which nodes share a leaf switch, there are several switches, and
     * each one's nodes are consecutive. */
    int switches;
    int *switch_of;      /* by node */
    int *switch_start;   /* by switch, and one more: its first node */
    int smallest_switch; /* these two count nodes */
    int largest_switch;
    /* If they are not consecutive, this is the same layout with its nodes renumbered so that they
     * are. It serves the calls that need not keep the ranks' order. */
    struct tt_layout *by_switch;
};

/* Ranks with equal keys share a node. */
tutti_status tt_layout_init(struct tt_layout *layout, const uint64_t *node_keys, int size);
/* `key_of` gives a number for a rank's domain. */
void tt_layout_find_domains(struct tt_layout *layout, uint32_t (*key_of)(const void *, int rank),
                            const void *argument);
/* `key_of` gives a number for a rank's leaf switch, or 0 if that is not known. */
tutti_status tt_layout_find_switches(struct tt_layout *layout,
                                     uint64_t (*key_of)(const void *, int rank),
                                     const void *argument);
/* Must follow any change to the leaders or the domains. */
void tt_layout_settle_leaders(struct tt_layout *layout);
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

static inline const int *tt_layout_domain_leaders(const struct tt_layout *layout, int node)
{
    return layout->domain_leaders + (ptrdiff_t)node * layout->domains;
}

/* Returns which of its node's domains a rank leads, or -1. */
static inline int tt_layout_domain_led_by(const struct tt_layout *layout, int rank)
{
    const int *leaders = tt_layout_domain_leaders(layout, layout->node_of[rank]);
    for (int domain = 0; domain < layout->domains; domain++)
        if (leaders[domain] == layout->local_of[rank])
            return domain;
    return -1;
}

#endif
