#include "mpi_calls.h"

#include <stdlib.h>

static void *zeros(int count, size_t bytes)
{
    void *memory = calloc((size_t)count + 1, bytes);
    if (!memory) {
        MPI_Abort(MPI_COMM_WORLD, 2);
        exit(2);
    }
    return memory;
}

// NOLINTNEXTLINE(readability-non-const-parameter): MPI dictates the type.
static void add(void *in, void *in_out, int *count, MPI_Datatype *type)
{
    (void)type;
    const float *terms = in;
    float *sums = in_out;
    for (int i = 0, length = *count; i < length; i++)
        sums[i] += terms[i];
}

static int uneven_count(int count, int rank)
{
    return rank % 2 == 0 ? count : count / 2;
}

struct arguments arguments_make(int count)
{
    struct arguments at = {.count = count};
    MPI_Comm_rank(MPI_COMM_WORLD, &at.rank);
    MPI_Comm_size(MPI_COMM_WORLD, &at.size);
    size_t block_bytes = ((size_t)count + 1) * sizeof(float);
    at.in = zeros(at.size, block_bytes);
    at.out = zeros(at.size, block_bytes);
    at.counts = zeros(at.size, sizeof(int));
    at.offsets = zeros(at.size, sizeof(int));
    at.own_counts = zeros(at.size, sizeof(int));
    at.own_offsets = zeros(at.size, sizeof(int));
    at.ones = zeros(at.size, sizeof(int));
    at.byte_offsets = zeros(at.size, sizeof(int));
    at.block_types = zeros(at.size, sizeof(MPI_Datatype));
    for (int peer = 0; peer < at.size; peer++) {
        at.counts[peer] = uneven_count(count, peer);
        at.offsets[peer] = at.total;
        at.total += at.counts[peer];
        at.own_counts[peer] = uneven_count(count, at.rank);
        at.own_offsets[peer] = peer * count;
        at.ones[peer] = 1;
        at.byte_offsets[peer] = peer * count * (int)sizeof(float);
        MPI_Type_contiguous(count, MPI_FLOAT, &at.block_types[peer]);
        MPI_Type_commit(&at.block_types[peer]);
    }
    MPI_Type_vector(count / 2, 1, 2, MPI_FLOAT, &at.every_other);
    MPI_Type_commit(&at.every_other);
    const int is_periodic = 1;
    MPI_Cart_create(MPI_COMM_WORLD, 1, &at.size, &is_periodic, 0, &at.ring);
    MPI_Op_create(add, 1, &at.add);
    return at;
}

void arguments_free(struct arguments *at)
{
    MPI_Op_free(&at->add);
    MPI_Comm_free(&at->ring);
    MPI_Type_free(&at->every_other);
    for (int peer = 0; peer < at->size; peer++)
        MPI_Type_free(&at->block_types[peer]);
    void *arrays[] = {at->in,          at->out,  at->counts,       at->offsets,    at->own_counts,
                      at->own_offsets, at->ones, at->byte_offsets, at->block_types};
    for (size_t i = 0; i < sizeof arrays / sizeof *arrays; i++)
        free(arrays[i]);
}

static struct result copies(int count)
{
    return (struct result){.count = count, .terms = 1};
}

static struct result sums(int count, int terms)
{
    return (struct result){.count = count, .terms = terms};
}

static struct result allreduce(const struct arguments *at, int root)
{
    (void)root;
    MPI_Allreduce(at->in, at->out, at->count, MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD);
    return sums(at->count, at->size);
}

static struct result bcast(const struct arguments *at, int root)
{
    MPI_Bcast(at->rank == root ? at->in : at->out, at->count, MPI_FLOAT, root, MPI_COMM_WORLD);
    return copies(at->rank == root ? 0 : at->count);
}

static struct result reduce(const struct arguments *at, int root)
{
    MPI_Reduce(at->in, at->out, at->count, MPI_FLOAT, MPI_SUM, root, MPI_COMM_WORLD);
    return sums(at->rank == root ? at->count : 0, at->size);
}

static struct result allgather(const struct arguments *at, int root)
{
    (void)root;
    MPI_Allgather(at->in, at->count, MPI_FLOAT, at->out, at->count, MPI_FLOAT, MPI_COMM_WORLD);
    return copies(at->size * at->count);
}

static struct result reduce_scatter(const struct arguments *at, int root)
{
    (void)root;
    MPI_Reduce_scatter_block(at->in, at->out, at->count, MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD);
    return sums(at->count, at->size);
}

static struct result alltoall(const struct arguments *at, int root)
{
    (void)root;
    MPI_Alltoall(at->in, at->count, MPI_FLOAT, at->out, at->count, MPI_FLOAT, MPI_COMM_WORLD);
    return copies(at->size * at->count);
}

static struct result barrier(const struct arguments *at, int root)
{
    (void)root;
    (void)at;
    MPI_Barrier(MPI_COMM_WORLD);
    return copies(0);
}

const struct collective plain_calls[] = {
    {"allreduce", allreduce, ONE_BLOCK},
    {"bcast", bcast, ONE_BLOCK},
    {"reduce", reduce, ONE_BLOCK},
    {"allgather", allgather, ONE_BLOCK},
    {"reduce_scatter", reduce_scatter, BLOCK_FOR_EACH},
    {"alltoall", alltoall, BLOCK_FOR_EACH},
    {"barrier", barrier, NO_INPUT},
    {NULL, NULL, NO_INPUT},
};

static struct result iallreduce(const struct arguments *at, int root)
{
    (void)root;
    MPI_Request request = MPI_REQUEST_NULL;
    MPI_Iallreduce(at->in, at->out, at->count, MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    return sums(at->count, at->size);
}

static struct result ialltoall(const struct arguments *at, int root)
{
    (void)root;
    MPI_Request request = MPI_REQUEST_NULL;
    MPI_Ialltoall(at->in, at->count, MPI_FLOAT, at->out, at->count, MPI_FLOAT, MPI_COMM_WORLD,
                  &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    return copies(at->size * at->count);
}

static struct result allgatherv(const struct arguments *at, int root)
{
    (void)root;
    MPI_Allgatherv(at->in, at->counts[at->rank], MPI_FLOAT, at->out, at->counts, at->offsets,
                   MPI_FLOAT, MPI_COMM_WORLD);
    return copies(at->total);
}

static struct result gatherv(const struct arguments *at, int root)
{
    MPI_Gatherv(at->in, at->counts[at->rank], MPI_FLOAT, at->out, at->counts, at->offsets,
                MPI_FLOAT, root, MPI_COMM_WORLD);
    return copies(at->rank == root ? at->total : 0);
}

static struct result scatterv(const struct arguments *at, int root)
{
    MPI_Scatterv(at->in, at->counts, at->offsets, MPI_FLOAT, at->out, at->counts[at->rank],
                 MPI_FLOAT, root, MPI_COMM_WORLD);
    return copies(at->counts[at->rank]);
}

static struct result alltoallv(const struct arguments *at, int root)
{
    (void)root;
    MPI_Alltoallv(at->in, at->own_counts, at->own_offsets, MPI_FLOAT, at->out, at->counts,
                  at->offsets, MPI_FLOAT, MPI_COMM_WORLD);
    return copies(at->total);
}

static struct result alltoallw(const struct arguments *at, int root)
{
    (void)root;
    MPI_Alltoallw(at->in, at->ones, at->byte_offsets, at->block_types, at->out, at->ones,
                  at->byte_offsets, at->block_types, MPI_COMM_WORLD);
    return copies(at->size * at->count);
}

static struct result halo(const struct arguments *at, int root)
{
    (void)root;
    MPI_Neighbor_alltoall(at->in, at->count, MPI_FLOAT, at->out, at->count, MPI_FLOAT, at->ring);
    return copies(2 * at->count);
}

static struct result exscan(const struct arguments *at, int root)
{
    (void)root;
    MPI_Exscan(at->in, at->out, at->count, MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD);
    return sums(at->rank == 0 ? 0 : at->count, at->rank);
}

/* The barrier keeps a root that never changes from running ahead. */
static struct result bcast_from_0(const struct arguments *at, int root)
{
    (void)root;
    struct result result = bcast(at, 0);
    MPI_Barrier(MPI_COMM_WORLD);
    return result;
}

static struct result bcast_strided(const struct arguments *at, int root)
{
    MPI_Bcast(at->rank == root ? at->in : at->out, 1, at->every_other, root, MPI_COMM_WORLD);
    return (struct result){at->rank == root ? 0 : at->count / 2, 1, true};
}

static struct result user_op(const struct arguments *at, int root)
{
    (void)root;
    MPI_Allreduce(at->in, at->out, at->count, MPI_FLOAT, at->add, MPI_COMM_WORLD);
    return sums(at->count, at->size);
}

static struct result new_comm(const struct arguments *at, int root)
{
    (void)root;
    MPI_Comm copy = MPI_COMM_NULL;
    MPI_Comm_dup(MPI_COMM_WORLD, &copy);
    MPI_Allreduce(at->in, at->out, at->count, MPI_FLOAT, MPI_SUM, copy);
    MPI_Comm_free(&copy);
    return sums(at->count, at->size);
}

const struct collective habitual_calls[] = {
    {"iallreduce", iallreduce, ONE_BLOCK},
    {"ialltoall", ialltoall, BLOCK_FOR_EACH},
    {"allgatherv", allgatherv, ONE_BLOCK},
    {"gatherv", gatherv, ONE_BLOCK},
    {"scatterv", scatterv, BLOCK_FOR_EACH},
    {"alltoallv", alltoallv, BLOCK_FOR_EACH},
    {"alltoallw", alltoallw, BLOCK_FOR_EACH},
    {"halo", halo, TWO_BLOCKS},
    {"exscan", exscan, ONE_BLOCK},
    {"bcast_from_0", bcast_from_0, ONE_BLOCK},
    {"bcast_strided", bcast_strided, ONE_BLOCK},
    {"user_op", user_op, ONE_BLOCK},
    {"new_comm", new_comm, ONE_BLOCK},
    {NULL, NULL, NO_INPUT},
};
