/* A rank's relatives in the tree that a small allreduce climbs. It follows the machine: first the
 * ranks under one L3, then one from each L3 of a NUMA node, and so on, at most TT_NODE_FAN_IN at a
 * time. */
#ifndef TT_NODE_FAMILY_H
#define TT_NODE_FAMILY_H

#include "base/error.h"
#include "base/place.h"

enum {
    /* A power of two, so that without places the operands keep their order. */
    TT_NODE_FAN_IN = 8,
    TT_MOST_GENERATIONS = 12,
};

struct tt_family {
    int informant; /* from whom it has the result; -1 for the root */
    bool informs;  /* others */
    int generations;
    int ends[TT_MOST_GENERATIONS]; /* of each one's children */
    int children[TT_MOST_GENERATIONS * (TT_NODE_FAN_IN - 1)];
};

/* Without `places`, the tree is over consecutive ranks. */
tutti_status tt_family_find(struct tt_family *family, const uint32_t *places, int rank, int size);

#endif
