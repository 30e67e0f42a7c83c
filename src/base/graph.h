/* One rank's neighbours, for the halo exchanges.
 *
 * Two ranks may be joined by several edges, as on a ring of two. Both ends number those alike, from
 * 0 on, and that number is an edge's *ordinal*. */
#ifndef TT_BASE_GRAPH_H
#define TT_BASE_GRAPH_H

#include "base/error.h"

/* The edges that come in, or those that go out. They are sorted by rank, and then by ordinal. */
struct tt_edges {
    int count;
    int *ranks;
    int *ordinals;
    int *blocks;   /* of the buffer */
    int degree;    /* the buffer's blocks, with those for TUTTI_NOBODY, which have no edge */
    bool *is_edge; /* by block */
};

struct tt_graph {
    struct tt_edges sources;
    struct tt_edges destinations;
};

/* Makes the edges to `peers`, which are by block. Edges between the same two ranks get their
 * ordinals in the order of their blocks. But in a grid, what is sent to one side comes from the
 * other, so with `swaps_sides` each two blocks count the other way round. */
tutti_status tt_edges_init(struct tt_edges *edges, const int *peers, int degree, bool swaps_sides);
void tt_graph_destroy(struct tt_graph *graph);

/* Returns the index of the first edge to `rank`, or of the next higher rank's. */
int tt_edges_find(const struct tt_edges *edges, int rank);
int tt_edges_count_to(const struct tt_edges *edges, int rank);

#endif
