/* A program that never calls MPI_Init, for an MPI that has Sessions. It makes 4 allreduces and 1
 * iallreduce on communicators of the world's job, and 1 allreduce in a job of its own. */
#include <mpi.h>

#include "../support/expect.h"

#if MPI_VERSION >= 4 || OMPI_MAJOR_VERSION >= 5
static void count_ranks(MPI_Comm comm)
{
    int size = 0;
    int ranks = 1;
    MPI_Comm_size(comm, &size);
    MPI_Allreduce(MPI_IN_PLACE, &ranks, 1, MPI_INT, MPI_SUM, comm);
    EXPECT(ranks == size, "it counts %d", ranks);
}

static MPI_Comm open_set(MPI_Session session, const char *set)
{
    MPI_Group group;
    MPI_Comm comm;
    MPI_Group_from_session_pset(session, set, &group);
    MPI_Comm_create_from_group(group, set, MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &comm);
    MPI_Group_free(&group);
    count_ranks(comm);
    return comm;
}

/* Rank 1 gets to the request only if rank 0's MPI moves while rank 0 waits for it. */
static void send_across(MPI_Comm comm)
{
    static char large[1 << 22];
    int rank = 0;
    int sum = 1;
    MPI_Request requests[2] = {MPI_REQUEST_NULL};
    MPI_Comm_rank(comm, &rank);
    if (rank == 0)
        MPI_Irecv(large, sizeof large, MPI_CHAR, 1, 0, comm, &requests[0]);
    if (rank == 1) {
        usleep(50000);
        MPI_Ssend(large, sizeof large, MPI_CHAR, 0, 0, comm);
    }
    MPI_Iallreduce(MPI_IN_PLACE, &sum, 1, MPI_INT, MPI_SUM, comm, &requests[1]);
    MPI_Wait(&requests[1], MPI_STATUS_IGNORE);
    MPI_Wait(&requests[0], MPI_STATUS_IGNORE);
    EXPECT(sum > 1, "got %d", sum);
}

int main(void)
{
    MPI_Session first;
    MPI_Session second;
    MPI_Comm copy;
    MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &first);
    MPI_Comm alone = open_set(first, "mpi://SELF");
    MPI_Comm world = open_set(first, "mpi://WORLD");
    MPI_Comm_dup(world, &copy);
    count_ranks(copy);
    send_across(copy);
    MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &second);
    MPI_Comm again = open_set(second, "mpi://WORLD");
    MPI_Comm_free(&copy);
    MPI_Comm_free(&world);
    MPI_Comm_free(&alone);
    MPI_Session_finalize(&first);
    count_ranks(again);
    MPI_Comm_free(&again);
    return MPI_Session_finalize(&second);
}
#endif
