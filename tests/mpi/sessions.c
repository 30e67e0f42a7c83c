/* A program that never calls MPI_Init, for an MPI that has Sessions. */
#include <mpi.h>

#include "../support/expect.h"

#if MPI_VERSION >= 4 || OMPI_MAJOR_VERSION >= 5
int main(void)
{
    MPI_Session session;
    MPI_Group group;
    MPI_Comm comm;
    int size = 0;
    int ranks = 1;
    MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &session);
    MPI_Group_from_session_pset(session, "mpi://WORLD", &group);
    MPI_Comm_create_from_group(group, "test", MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &comm);
    MPI_Comm_size(comm, &size);
    MPI_Allreduce(MPI_IN_PLACE, &ranks, 1, MPI_INT, MPI_SUM, comm);
    EXPECT(ranks == size, "got %d", ranks);
    MPI_Comm_free(&comm);
    MPI_Group_free(&group);
    return MPI_Session_finalize(&session);
}
#endif
