/* Sets a communicator's neighbours. */
#include <stdlib.h>

#include "api/check.h"

enum {
    MOST_DIMENSIONS = 1 << 16
};

static tutti_status check_list(const int *ranks, int degree, const char *role,
                               const tutti_comm *comm)
{
    if (degree < 0 || (!ranks && degree > 0))
        return TT_REFUSE("the list of %ss is null, or its length negative", role);
    for (int i = 0; i < degree; i++)
        if (ranks[i] != TUTTI_NOBODY)
            TT_TRY(tt_check_rank(ranks[i], role, comm));
    return TUTTI_OK;
}

static tutti_status set(tutti_comm *comm, const struct tt_neighbors *neighbors)
{
    if (tt_context_has_neighbors(&comm->context))
        return TT_REFUSE("the communicator has its neighbours already; duplicate it for others");
    TT_TRY(check_list(neighbors->sources, neighbors->in_degree, "source", comm));
    TT_TRY(check_list(neighbors->destinations, neighbors->out_degree, "destination", comm));
    return tt_context_set_neighbors(&comm->context, neighbors);
}

tutti_status tutti_comm_set_graph(tutti_comm *comm, const int *sources, int in_degree,
                                  const int *destinations, int out_degree)
{
    static const char function[] = "tutti_comm_set_graph";
    if (!comm)
        return TT_NULL_ARGUMENT(function, "comm");
    TT_TRY(tt_comm_enter(comm, function));
    tutti_status status =
        set(comm, &(struct tt_neighbors){sources, in_degree, destinations, out_degree, false});
    return status == TUTTI_OK ? status : TT_FAIL(status, "%s: %s", function, tutti_last_error());
}

static tutti_status check_sides(int dimensions, const int *sides, const int *is_periodic, int size)
{
    if (dimensions < 0 || dimensions > MOST_DIMENSIONS)
        return TT_REFUSE("a grid has from 0 to %d dimensions, and not %d", MOST_DIMENSIONS,
                         dimensions);
    if (dimensions > 0 && (!sides || !is_periodic))
        return TT_REFUSE("%s is null", sides ? "is_periodic" : "sides");
    int left = size;
    for (int i = 0; i < dimensions && left > 0; i++)
        left = sides[i] > 0 && left % sides[i] == 0 ? left / sides[i] : 0;
    return left == 1 ? TUTTI_OK : TT_REFUSE("the sides do not multiply to the %d ranks", size);
}

static tutti_status set_grid(tutti_comm *comm, int dimensions, const int *sides,
                             const int *is_periodic)
{
    TT_TRY(check_sides(dimensions, sides, is_periodic, tutti_size(comm)));
    int(*peers)[2] = calloc((size_t)dimensions + 1, sizeof *peers);
    if (!peers)
        return TT_NO_MEMORY("a communicator's neighbours");
    int rank = tutti_rank(comm);
    int stride = tutti_size(comm);
    for (int i = 0; i < dimensions; i++) {
        stride /= sides[i];
        int place = rank / stride % sides[i];
        int across = (sides[i] - 1) * stride;
        peers[i][0] = place > 0 ? rank - stride : is_periodic[i] ? rank + across : TUTTI_NOBODY;
        peers[i][1] = place + 1 < sides[i] ? rank + stride
                      : is_periodic[i]     ? rank - across
                                           : TUTTI_NOBODY;
    }
    const int *list = (const int *)peers;
    tutti_status status =
        set(comm, &(struct tt_neighbors){list, 2 * dimensions, list, 2 * dimensions, true});
    free(peers);
    return status;
}

tutti_status tutti_comm_set_grid(tutti_comm *comm, int dimensions, const int *sides,
                                 const int *is_periodic)
{
    static const char function[] = "tutti_comm_set_grid";
    if (!comm)
        return TT_NULL_ARGUMENT(function, "comm");
    TT_TRY(tt_comm_enter(comm, function));
    tutti_status status = set_grid(comm, dimensions, sides, is_periodic);
    return status == TUTTI_OK ? status : TT_FAIL(status, "%s: %s", function, tutti_last_error());
}
