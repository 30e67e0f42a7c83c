/* The neighbourhood collectives on all three kinds of topology. Hosts match several edges between
 * two ranks in different orders, so the reference sends the messages that the standard defines. */
#include "differential.h"

enum {
    MOST_EDGES = MOST_BLOCKS / MOST_RANKS /* between two ranks */
};

/* An edge's tag is the same at both its ends, and tells it from its sender's others. */
struct neighbors {
    int count;
    int ranks[MOST_BLOCKS];
    int tags[MOST_BLOCKS];
};

struct topology {
    MPI_Comm comm;
    struct neighbors sources;
    struct neighbors destinations;
};

static void add(struct neighbors *neighbors, int rank, int tag)
{
    neighbors->ranks[neighbors->count] = rank;
    neighbors->tags[neighbors->count++] = tag;
}

static void make_grid(const struct step *step, struct topology *topology)
{
    int dimensions = 1 + shared_choice(3);
    int sides[3] = {0};
    int is_periodic[] = {shared_choice(2), shared_choice(2), shared_choice(2)};
    MPI_Dims_create(step->size, dimensions, sides);
    MPI_Cart_create(step->comm, dimensions, sides, is_periodic, 0, &topology->comm);
    for (int block = 0; block < 2 * dimensions; block++) {
        int peers[2];
        MPI_Cart_shift(topology->comm, block / 2, 1, &peers[0], &peers[1]);
        add(&topology->destinations, peers[block % 2], block);
        add(&topology->sources, peers[block % 2], block ^ 1);
    }
}

static void draw_edges(int edges[][MOST_RANKS], int size, bool is_symmetric)
{
    for (int from = 0; from < size; from++)
        for (int to = 0; to < size; to++)
            edges[from][to] = is_symmetric && to < from
                                  ? edges[to][from]
                                  : shared_choice(2) * (1 + shared_choice(MOST_EDGES));
}

static void make_graph(const struct step *step, struct topology *topology, bool is_distributed)
{
    int edges[MOST_RANKS][MOST_RANKS];
    int ends[MOST_RANKS];
    int all[MOST_RANKS * MOST_BLOCKS];
    int total = 0;
    draw_edges(edges, step->size, !is_distributed);
    for (int from = 0; from < step->size; from++) {
        /* Each rank lists its neighbours backwards, and the edges to one of them apart. */
        for (int edge = 0; edge < MOST_EDGES; edge++) {
            for (int to = step->size - 1; to >= 0; to--) {
                if (edge < edges[from][to])
                    all[total++] = to;
                if (from == step->rank && edge < edges[from][to])
                    add(&topology->destinations, to, to * MOST_EDGES + edge);
                if (from == step->rank && edge < edges[to][from])
                    add(&topology->sources, to, from * MOST_EDGES + edge);
            }
        }
        ends[from] = total;
    }
    int weights[MOST_BLOCKS] = {0};
    /* Open MPI 5 takes a graph that is made from a grid for a grid. */
    MPI_Comm plain;
    MPI_Comm_split(step->comm, 0, step->rank, &plain);
    if (is_distributed)
        MPI_Dist_graph_create_adjacent(plain, topology->sources.count, topology->sources.ranks,
                                       weights, topology->destinations.count,
                                       topology->destinations.ranks, weights, MPI_INFO_NULL, 0,
                                       &topology->comm);
    else
        MPI_Graph_create(plain, step->size, ends, all, 0, &topology->comm);
    MPI_Comm_free(&plain);
}

enum kind {
    ALLGATHER,
    ALLTOALL,
    ALLGATHERV,
    ALLTOALLV,
    ALLTOALLW,
    KINDS,
};

static int send_messages(const struct topology *topology, bool gathers, const struct buffer *in,
                         const struct buffer *out)
{
    MPI_Request requests[2 * MOST_BLOCKS];
    int count = 0;
    for (int i = 0; i < topology->sources.count; i++)
        MPI_Irecv(block_of(out, i), out->table.counts[i], out->types[i], topology->sources.ranks[i],
                  topology->sources.tags[i], topology->comm, &requests[count++]);
    for (int i = 0; i < topology->destinations.count; i++)
        MPI_Isend(block_of(in, gathers ? 0 : i), in->table.counts[gathers ? 0 : i],
                  in->types[gathers ? 0 : i], topology->destinations.ranks[i],
                  topology->destinations.tags[i], topology->comm, &requests[count++]);
    MPI_Status statuses[2 * MOST_BLOCKS];
    return MPI_Waitall(count, requests, statuses);
}

static int call(const struct step *step, enum kind kind, MPI_Comm comm, struct buffer *in,
                struct buffer *out)
{
    switch (kind) {
    case ALLGATHER:
        return CALL(Neighbor_allgather, Ineighbor_allgather, EVEN(in), EVEN(out), comm);
    case ALLTOALL:
        return CALL(Neighbor_alltoall, Ineighbor_alltoall, EVEN(in), EVEN(out), comm);
    case ALLGATHERV:
        return IN_EITHER_SIZE(Neighbor_allgatherv, Ineighbor_allgatherv,
                              (EVEN(in), SMALL(out), out->type, comm),
                              (EVEN(in), LARGE(out), out->type, comm));
    case ALLTOALLV:
        return IN_EITHER_SIZE(Neighbor_alltoallv, Ineighbor_alltoallv,
                              (SMALL(in), in->type, SMALL(out), out->type, comm),
                              (LARGE(in), in->type, LARGE(out), out->type, comm));
    default:
        return IN_EITHER_SIZE(Neighbor_alltoallw, Ineighbor_alltoallw,
                              (in->base, in->table.counts, in->starts, in->types, out->base,
                               out->table.counts, out->starts, out->types, comm),
                              (LARGE(in), in->types, LARGE(out), out->types, comm));
    }
}

const char *exchange_with_neighbors(struct step *step)
{
    static const char *const names[KINDS] = {"neighbor_allgather", "neighbor_alltoall",
                                             "neighbor_allgatherv", "neighbor_alltoallv",
                                             "neighbor_alltoallw"};
    struct topology topology = {0};
    int way = shared_choice(4);
    if (way < 2)
        make_grid(step, &topology);
    else
        make_graph(step, &topology, way == 3);
    enum kind kind = (enum kind)shared_choice(KINDS);
    bool gathers = kind == ALLGATHER || kind == ALLGATHERV;
    int records[MOST_RANKS][MOST_BLOCKS]; /* by sender and tag */
    int even = shared_count();
    for (int from = 0; from < step->size; from++)
        for (int tag = 0; tag < MOST_BLOCKS; tag++)
            records[from][tag] = kind < ALLGATHERV    ? even
                                 : gathers && tag > 0 ? records[from][0]
                                                      : shared_count();
    int sent[MOST_BLOCKS] = {records[step->rank][0]};
    int received[MOST_BLOCKS] = {0};
    for (int i = 0; i < topology.destinations.count; i++)
        sent[i] = records[step->rank][topology.destinations.tags[i]];
    for (int i = 0; i < topology.sources.count; i++) {
        int source = topology.sources.ranks[i];
        received[i] = source == MPI_PROC_NULL ? even : records[source][topology.sources.tags[i]];
    }
    enum spacing spacing = kind == ALLTOALLW    ? TYPED_BLOCKS
                           : kind >= ALLGATHERV ? UNEVEN_BLOCKS
                                                : EVEN_BLOCKS;
    enum shape shape = draw_shape(SHAPES);
    struct buffer in = make_buffer(shape, sent, gathers ? 1 : topology.destinations.count,
                                   gathers ? EVEN_BLOCKS : spacing);
    struct buffer out = make_buffer(own_choice(2) ? shape : draw_shape(SHAPES), received,
                                    topology.sources.count, spacing);
    int result = is_reference() ? send_messages(&topology, gathers, &in, &out)
                                : call(step, kind, topology.comm, &in, &out);
    EXPECT(result == MPI_SUCCESS, "%s", names[kind]);
    free_types(&in);
    free_types(&out);
    MPI_Comm_free(&topology.comm);
    see_through(step);
    finish_buffer(step, &in);
    finish_buffer(step, &out);
    return names[kind];
}
