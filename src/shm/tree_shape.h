/* A rank's place in the two trees of a small allreduce.
 *
 * The tree on the way up follows the machine. The ranks under one L3 meet first, then one from each
 * L3 of a NUMA node, and so on, at most TT_NODE_FAN_IN at a time. The tree on the way down has two
 * levels: the result goes from the root to the first rank under each L3, and from that to the rest.
 */
#ifndef TT_SHM_TREE_SHAPE_H
#define TT_SHM_TREE_SHAPE_H

#include "base/error.h"
#include "base/place.h"

enum {
    /* A power of two, so that without places the operands keep their order. */
    TT_NODE_FAN_IN = 8,
    TT_MOST_TREE_LEVELS = 12,
};

struct tt_tree_shape {
    int parent;    /* on the way down; -1 for the root */
    bool forwards; /* the result, to children on the way down */
    int levels;
    int ends[TT_MOST_TREE_LEVELS]; /* of each level's children on the way up */
    int children[TT_MOST_TREE_LEVELS * (TT_NODE_FAN_IN - 1)];
};

/* Without `places`, the tree is over consecutive ranks. */
tutti_status tt_tree_shape_find(struct tt_tree_shape *tree, const uint32_t *places, int rank,
                                int size);

#endif
