/* Reads a communicator's neighbours from the host. So it does not matter which constructor gave it
 * its topology, nor whether that reordered the ranks. */
#include <stdlib.h>

#include "mpi/interposer.h"

/* `room` holds a list of sources, one of destinations, and the weights of both. */
static tutti_status set_graph(const struct tt_shadow *shadow, int kind, int *room)
{
    int in_degree = shadow->in_degree;
    int out_degree = shadow->out_degree;
    int *sources = room;
    int *destinations = kind == MPI_GRAPH ? room : room + in_degree;
    int *weights = room + in_degree + out_degree;
    if (kind == MPI_GRAPH)
        tt_host.Graph_neighbors(shadow->original, shadow->rank, in_degree, sources);
    else
        tt_host.Dist_graph_neighbors(shadow->original, in_degree, sources, weights, out_degree,
                                     destinations, weights + in_degree);
    for (int i = 0; i < in_degree + out_degree; i++)
        room[i] = room[i] == MPI_PROC_NULL ? TUTTI_NOBODY : room[i];
    return tt_tutti.comm_set_graph(shadow->comm, sources, in_degree, destinations, out_degree);
}

static tutti_status set_grid(const struct tt_shadow *shadow, int *room)
{
    int dimensions = shadow->in_degree / 2;
    int *is_periodic = room + dimensions;
    tt_host.Cart_get(shadow->original, dimensions, room, is_periodic, is_periodic + dimensions);
    return tt_tutti.comm_set_grid(shadow->comm, dimensions, room, is_periodic);
}

int tt_copy_topology(struct tt_shadow *shadow)
{
    int kind = MPI_UNDEFINED;
    tt_host.Topo_test(shadow->original, &kind);
    if (kind == MPI_CART) {
        tt_host.Cartdim_get(shadow->original, &shadow->in_degree);
        shadow->in_degree *= 2;
    } else if (kind == MPI_GRAPH) {
        tt_host.Graph_neighbors_count(shadow->original, shadow->rank, &shadow->in_degree);
    } else if (kind != MPI_DIST_GRAPH) {
        return TT_PASS_ON;
    }
    shadow->out_degree = shadow->in_degree;
    if (kind == MPI_DIST_GRAPH)
        tt_host.Dist_graph_neighbors_count(shadow->original, &shadow->in_degree,
                                           &shadow->out_degree, &(int){0});
    int *room =
        calloc((size_t)shadow->in_degree + (size_t)shadow->out_degree + 1, 2 * sizeof *room);
    if (!room)
        return tt_mpi_abandon(shadow, MPI_ERR_NO_MEM, "out of memory for a list of neighbours");
    tutti_status status = kind == MPI_CART ? set_grid(shadow, room) : set_graph(shadow, kind, room);
    free(room);
    shadow->has_neighbors = status == TUTTI_OK;
    if (status != TUTTI_OK)
        return tt_mpi_abandon(shadow, status == TUTTI_ERR_RESOURCE ? MPI_ERR_NO_MEM : MPI_ERR_OTHER,
                              "%s", tt_tutti.last_error());
    return MPI_SUCCESS;
}
