#include "base/graph.h"

#include <stdlib.h>

struct order {
    const int *peers;
    bool swaps_sides;
};

static int by_rank_then_block(const void *left, const void *right, void *argument)
{
    const struct order *order = argument;
    int a = *(const int *)left;
    int b = *(const int *)right;
    if (order->peers[a] != order->peers[b])
        return order->peers[a] - order->peers[b];
    return (a ^ order->swaps_sides) - (b ^ order->swaps_sides);
}

tutti_status tt_edges_init(struct tt_edges *edges, const int *peers, int degree, bool swaps_sides)
{
    size_t room = (size_t)degree + 1;
    int *memory = calloc(room, 3 * sizeof(int) + sizeof(bool));
    if (!memory)
        return TT_NO_MEMORY("a communicator's neighbours");
    *edges = (struct tt_edges){
        0, memory, memory + room, memory + 2 * room, degree, (bool *)(memory + 3 * room)};
    for (int block = 0; block < degree; block++) {
        edges->is_edge[block] = peers[block] != TUTTI_NOBODY;
        if (edges->is_edge[block])
            edges->blocks[edges->count++] = block;
    }
    qsort_r(edges->blocks, (size_t)edges->count, sizeof *edges->blocks, by_rank_then_block,
            &(struct order){peers, swaps_sides});
    for (int i = 0; i < edges->count; i++) {
        edges->ranks[i] = peers[edges->blocks[i]];
        if (i > 0 && edges->ranks[i] == edges->ranks[i - 1])
            edges->ordinals[i] = edges->ordinals[i - 1] + 1;
    }
    return TUTTI_OK;
}

void tt_graph_destroy(struct tt_graph *graph)
{
    free(graph->sources.ranks);
    free(graph->destinations.ranks);
    *graph = (struct tt_graph){0};
}

int tt_edges_find(const struct tt_edges *edges, int rank)
{
    int low = 0;
    for (int high = edges->count; low < high;) {
        int middle = low + (high - low) / 2;
        if (edges->ranks[middle] < rank)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

int tt_edges_count_to(const struct tt_edges *edges, int rank)
{
    return tt_edges_find(edges, rank + 1) - tt_edges_find(edges, rank);
}
