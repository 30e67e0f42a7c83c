#include "halo.h"

#include "../support/expect.h"
#include "../support/reference.h"

/* The lists that one rank passes. */
struct lists {
    int sources[MOST_NEIGHBORS];
    int destinations[MOST_NEIGHBORS];
    int in_degree;
    int out_degree;
};

static struct halo new_halo(int size)
{
    return (struct halo){size, allocate((size_t)size * sizeof(struct tt_graph)),
                         allocate((size_t)size * sizeof(struct origin[MOST_NEIGHBORS]))};
}

static void hand_out(const struct halo *halo, struct lists *lists, bool is_grid)
{
    for (int rank = 0; rank < halo->size; rank++) {
        struct tt_graph *graph = &halo->graphs[rank];
        const struct lists *own = &lists[rank];
        EXPECT(tt_edges_init(&graph->sources, own->sources, own->in_degree, is_grid) == TUTTI_OK &&
                   tt_edges_init(&graph->destinations, own->destinations, own->out_degree, false) ==
                       TUTTI_OK,
               "%s", tutti_last_error());
    }
    free(lists);
}

struct halo halo_draw_grid(int size, uint64_t *random)
{
    struct halo halo = new_halo(size);
    struct lists *lists = allocate((size_t)size * sizeof *lists);
    int dimensions = 1 + random_below(random, 3);
    for (int dimension = 0, stride = size; dimension < dimensions; dimension++) {
        int side = dimension + 1 == dimensions ? stride : 1 + random_below(random, stride);
        while (stride % side != 0)
            side--;
        stride /= side;
        bool is_periodic = random_below(random, 2);
        for (int at = 0; at < 2 * size; at++) {
            int rank = at / 2;
            int block = 2 * dimension + at % 2;
            int place = rank / stride % side;
            int next = place + (at % 2 ? 1 : -1);
            int peer = rank + ((next + side) % side - place) * stride;
            if (!is_periodic && (next < 0 || next == side))
                peer = TUTTI_NOBODY;
            lists[rank].sources[block] = peer;
            lists[rank].destinations[block] = peer;
            lists[rank].in_degree = block + 1;
            lists[rank].out_degree = block + 1;
            halo.origins[rank][block] = (struct origin){peer, at % 2 ? block - 1 : block + 1};
        }
    }
    hand_out(&halo, lists, true);
    return halo;
}

struct halo halo_draw_graph(int size, uint64_t *random)
{
    struct halo halo = new_halo(size);
    struct lists *lists = allocate((size_t)size * sizeof *lists);
    for (int edges = random_below(random, size * MOST_NEIGHBORS); edges > 0; edges--) {
        int from = random_below(random, size);
        int to = random_below(random, 2) ? random_below(random, size)
                                         : (from + random_below(random, 3)) % size;
        if (lists[from].out_degree == MOST_NEIGHBORS || lists[to].in_degree == MOST_NEIGHBORS)
            continue;
        halo.origins[to][lists[to].in_degree] = (struct origin){from, lists[from].out_degree};
        lists[from].destinations[lists[from].out_degree++] = to;
        lists[to].sources[lists[to].in_degree++] = from;
    }
    hand_out(&halo, lists, false);
    return halo;
}

void halo_destroy(struct halo *halo)
{
    for (int rank = 0; rank < halo->size; rank++)
        tt_graph_destroy(&halo->graphs[rank]);
    free(halo->graphs);
    free(halo->origins);
}
