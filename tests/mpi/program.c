/* Run with libtutti-mpi.so preloaded: the host's PMPI calls are the reference for the MPI calls. */
#include <limits.h>
#include <mpi.h>
#include <string.h>

#include "../support/expect.h"
#include "../support/reference.h"

enum {
    COUNT = 1000
};

static void compare_allreduce(MPI_Datatype datatype, tutti_type type, MPI_Op op, MPI_Comm comm)
{
    static char in[COUNT * WIDEST_ELEMENT];
    static char ours[sizeof in];
    static char theirs[sizeof in];
    int rank = 0;
    MPI_Comm_rank(comm, &rank);
    for (size_t i = 0; i < COUNT; i++)
        reference_input(&(struct inputs){type, TUTTI_SUM, 1}, rank, i,
                        in + i * reference_size(type));
    PMPI_Allreduce(in, theirs, COUNT, datatype, op, comm);
    MPI_Allreduce(in, ours, COUNT, datatype, op, comm);
    EXPECT(memcmp(ours, theirs, COUNT * reference_size(type)) == 0, "type %d", type);
    MPI_Allreduce(MPI_IN_PLACE, in, COUNT, datatype, op, comm);
    EXPECT(memcmp(in, theirs, COUNT * reference_size(type)) == 0, "type %d in place", type);
}

static void reductions(MPI_Comm comm)
{
    compare_allreduce(MPI_DOUBLE, TUTTI_F64, MPI_SUM, comm);
    compare_allreduce(MPI_FLOAT, TUTTI_F32, MPI_MIN, comm);
    compare_allreduce(MPI_INT, TUTTI_I32, MPI_MAX, comm);
    compare_allreduce(MPI_UNSIGNED, TUTTI_U32, MPI_MIN, comm);
    compare_allreduce(MPI_LONG, TUTTI_I64, MPI_BXOR, comm);
    compare_allreduce(MPI_BYTE, TUTTI_U8, MPI_BOR, comm);
}

/* Some MPIs get these two wrong, so here the standard is the reference. */
static void extremes(int rank, int size)
{
    unsigned long largest = rank == 0 ? ULONG_MAX : 0;
    MPI_Allreduce(MPI_IN_PLACE, &largest, 1, MPI_UNSIGNED_LONG, MPI_MAX, MPI_COMM_WORLD);
    EXPECT(largest == ULONG_MAX, "got %lu", largest);
    short sums[8] = {16384, 16384, 16384, 16384, 16384, 16384, 16384, 16384};
    MPI_Allreduce(MPI_IN_PLACE, sums, 8, MPI_SHORT, MPI_SUM, MPI_COMM_WORLD);
    for (int i = 0; i < 8; i++)
        EXPECT(sums[i] == (short)(16384 * size), "got %d", sums[i]);
}

/* The root sends plain ints, and the others receive them in tens, `stride` apart. */
static void bcast_with_other_types(int rank, int stride)
{
    static int data[2 * COUNT];
    MPI_Datatype spaced;
    MPI_Datatype ten;
    MPI_Type_create_resized(MPI_INT, 0, stride * (MPI_Aint)sizeof(int), &spaced);
    MPI_Type_contiguous(10, stride == 1 ? MPI_INT : spaced, &ten);
    MPI_Type_commit(&ten);
    for (int i = 0; i < 2 * COUNT; i++)
        data[i] = rank == 0 ? i : -1;
    MPI_Bcast(data, rank == 0 ? COUNT : COUNT / 10, rank == 0 ? MPI_INT : ten, 0, MPI_COMM_WORLD);
    for (int i = 0; i < 2 * COUNT && rank != 0; i++)
        EXPECT(data[i] == (i % stride == 0 && i / stride < COUNT ? i / stride : -1), "at %d", i);
    MPI_Type_free(&ten);
    MPI_Type_free(&spaced);
}

static void passed_on(int rank, int size)
{
    long double sum = rank;
    MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_LONG_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
    EXPECT(2 * sum == size * (size - 1), "got %Lg", sum);
}

/* Rank 1 reaches the barrier only if rank 0's MPI moves while rank 0 is in it. */
static void send_across_barrier(int rank)
{
    static char large[1 << 22];
    if (rank == 0) {
        MPI_Request request;
        MPI_Irecv(large, sizeof large, MPI_CHAR, 1, 0, MPI_COMM_WORLD, &request);
        MPI_Barrier(MPI_COMM_WORLD);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        EXPECT(large[sizeof large - 1] == 7, "the message is wrong");
        return;
    }
    if (rank == 1)
        MPI_Ssend(memset(large, 7, sizeof large), sizeof large, MPI_CHAR, 0, 0, MPI_COMM_WORLD);
    MPI_Barrier(MPI_COMM_WORLD);
}

int main(int argc, char **argv)
{
    int rank = 0;
    int size = 0;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    reductions(MPI_COMM_WORLD);
    MPI_Comm half;
    MPI_Comm_split(MPI_COMM_WORLD, rank % 2, -rank, &half);
    reductions(half);
    MPI_Comm_free(&half);
    extremes(rank, size);
    bcast_with_other_types(rank, 1);
    bcast_with_other_types(rank, 2);
    passed_on(rank, size);
    send_across_barrier(rank);
    return MPI_Finalize();
}
