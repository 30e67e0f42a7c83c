/* A profiling tool. It must see each call of the program's, and none of the interposer's own. */
#include <mpi.h>
#include <stdio.h>

static int starts;
static int reductions;

int MPI_Init_thread(int *argc, char ***argv, int required, int *provided)
{
    starts++;
    return PMPI_Init_thread(argc, argv, required, provided);
}

int MPI_Allreduce(const void *sendbuf, void *recvbuf, int count, MPI_Datatype datatype, MPI_Op op,
                  MPI_Comm comm)
{
    reductions++;
    return PMPI_Allreduce(sendbuf, recvbuf, count, datatype, op, comm);
}

int MPI_Finalize(void)
{
    printf("the tool saw %d start and %d reductions\n", starts, reductions);
    fflush(stdout);
    return PMPI_Finalize();
}
