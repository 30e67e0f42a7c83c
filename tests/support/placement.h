/* Imagined clusters. */
#ifndef TESTS_PLACEMENT_H
#define TESTS_PLACEMENT_H

#include <math.h>

#include "expect.h"
#include "plan/layout.h"
#include "reference.h"

enum placement {
    IN_BLOCKS,
    ROUND_ROBIN,
    IN_UNEVEN_BLOCKS, /* of up to so many ranks */
    SCATTERED,
    PLACEMENTS,
};

/* Pairs of ranks take turns on two sockets, or on three. */
static inline uint32_t socket_of(const void *layout, int rank)
{
    const struct tt_layout *placed = layout;
    return (uint32_t)((placed->local_of[rank] + placed->node_of[rank] % 2) / 2 %
                      (2 + placed->size % 2));
}

/* By the size of the job, the switches are unknown, equal, uneven, or have their nodes scattered.
 */
static inline uint64_t switch_of(const void *layout, int rank)
{
    const struct tt_layout *placed = layout;
    uint64_t node = (uint64_t)placed->node_of[rank];
    uint64_t per_switch = 2 + (uint64_t)placed->size / 4 % 7;
    switch ((placed->size + placed->most) % 4) {
    case 0:
        return 0;
    case 1:
        return 1 + node / per_switch;
    case 2:
        return 1 + (uint64_t)sqrt((double)(node * per_switch) / 2);
    default:
        return 1 + node * node / 3 % per_switch;
    }
}

static inline struct tt_layout place_ranks(int size, int per_node, enum placement placement)
{
    uint64_t *nodes = allocate((size_t)size * sizeof *nodes);
    uint64_t random = (uint64_t)size * 1000 + (uint64_t)per_node;
    int node_count = (size + per_node - 1) / per_node;
    for (int rank = 0, node = 0, left = 0; rank < size; rank++) {
        if (left-- == 0) {
            left = placement == IN_BLOCKS ? per_node - 1 : random_below(&random, per_node);
            node++;
        }
        nodes[rank] = (uint64_t)(placement == ROUND_ROBIN ? rank % node_count
                                 : placement == SCATTERED ? random_below(&random, node_count)
                                                          : node);
    }
    struct tt_layout layout;
    EXPECT(tt_layout_init(&layout, nodes, size) == TUTTI_OK, "%s", tutti_last_error());
    for (int node = 0; placement >= IN_UNEVEN_BLOCKS && node < layout.nodes; node++)
        layout.leader_of[node] = random_below(&random, tt_layout_node_size(&layout, node));
    tt_layout_find_domains(&layout, socket_of, &layout);
    EXPECT(tt_layout_find_switches(&layout, switch_of, &layout) == TUTTI_OK, "%s",
           tutti_last_error());
    free(nodes);
    return layout;
}

#endif
