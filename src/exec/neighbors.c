/* Gives a context its graph, and works out which of the edges go through shared memory. */
#include <stdlib.h>

#include "exec/context.h"

/* The edges within the node keep their blocks, and their order gives them the same ordinals. */
static tutti_status keep_local(const struct tt_context *context, const struct tt_edges *all,
                               bool swaps_sides, struct tt_edges *local)
{
    int *peers = malloc(((size_t)all->degree + 1) * sizeof *peers);
    if (!peers)
        return TT_NO_MEMORY("a communicator's neighbours");
    for (int block = 0; block < all->degree; block++)
        peers[block] = TUTTI_NOBODY;
    for (int edge = 0; edge < all->count; edge++)
        if (all->ranks[edge] != context->rank &&
            tt_is_in_halo_step(&context->layout, context->rank, all, edge))
            peers[all->blocks[edge]] = context->layout.local_of[all->ranks[edge]];
    tutti_status status = tt_edges_init(local, peers, all->degree, swaps_sides);
    free(peers);
    return status;
}

static tutti_status build(struct tt_context *context, const struct tt_neighbors *neighbors)
{
    struct tt_edges *sources = &context->graph.sources;
    struct tt_edges *destinations = &context->graph.destinations;
    struct tt_node_graph *local = &context->node_graph;
    TT_TRY(tt_edges_init(sources, neighbors->sources, neighbors->in_degree, neighbors->is_grid));
    TT_TRY(tt_edges_init(destinations, neighbors->destinations, neighbors->out_degree, false));
    local->loops = tt_edges_count_to(sources, context->rank);
    if (local->loops != tt_edges_count_to(destinations, context->rank))
        return TT_FAIL(TUTTI_ERR_ARGUMENT,
                       "rank %d is its own source %d times, but its own destination %d times",
                       context->rank, local->loops, tt_edges_count_to(destinations, context->rank));
    local->loop_sources = destinations->blocks + tt_edges_find(destinations, context->rank);
    local->loop_targets = sources->blocks + tt_edges_find(sources, context->rank);
    TT_TRY(keep_local(context, sources, neighbors->is_grid, &local->sources));
    return keep_local(context, destinations, false, &local->destinations);
}

tutti_status tt_context_set_neighbors(struct tt_context *context,
                                      const struct tt_neighbors *neighbors)
{
    tutti_status status = build(context, neighbors);
    if (status != TUTTI_OK) {
        tt_context_drop_neighbors(context);
        return status;
    }
    /* A schedule that is only its node step does the same as a direct call, so each rank may choose
     * by its own edges. */
    const struct tt_node_graph *local = &context->node_graph;
    context->is_direct[TT_HALO] =
        tt_plan_has_halo_step(&context->planner) && context->channel.size > 1 &&
        local->sources.count + local->loops == context->graph.sources.count &&
        local->destinations.count + local->loops == context->graph.destinations.count;
    return TUTTI_OK;
}

void tt_context_drop_neighbors(struct tt_context *context)
{
    tt_graph_destroy(&context->graph);
    tt_graph_destroy(
        &(struct tt_graph){context->node_graph.sources, context->node_graph.destinations});
    context->node_graph = (struct tt_node_graph){0};
}
