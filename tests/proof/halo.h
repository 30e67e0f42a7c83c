/* Graphs for the proof of the halo exchange. Each is drawn as a list of edges that says which block
 * must arrive where, and only then given to the ranks as the lists that a program would pass. */
#ifndef TESTS_PROOF_HALO_H
#define TESTS_PROOF_HALO_H

#include "base/graph.h"

enum {
    MOST_NEIGHBORS = 12
};

struct origin {
    int rank; /* TUTTI_NOBODY if the block must stay as it is */
    int block;
};

struct halo {
    int size;
    struct tt_graph *graphs;                  /* by rank */
    struct origin (*origins)[MOST_NEIGHBORS]; /* by rank, and block of its output */
};

struct halo halo_draw_grid(int size, uint64_t *random);
/* It has loops, and several edges between two ranks. */
struct halo halo_draw_graph(int size, uint64_t *random);
void halo_destroy(struct halo *halo);

#endif
