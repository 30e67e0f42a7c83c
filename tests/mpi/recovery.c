/* usage: recovery CASE
 * Programs that recover by ULFM, for an MPI that has it. Each survivor says that it has. */
#include <signal.h>

#include "cases.h"
#ifdef OPEN_MPI
#include <mpi-ext.h>
#endif

#ifdef MPIX_ERR_REVOKED

static MPI_Comm fresh_comm(void)
{
    MPI_Comm comm;
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    expect_ranks(comm, size);
    usleep(200000);
    return comm;
}

static void expect_failure(int code, int expected, const char *words)
{
    char text[MPI_MAX_ERROR_STRING];
    MPI_Error_string(code, text, &(int){0});
    EXPECT(code == expected && strstr(text, words), "code %d: %s", code, text);
}

static void go_on(MPI_Comm comm, int survivors)
{
    MPI_Comm rest;
    EXPECT(MPIX_Comm_shrink(comm, &rest) == MPI_SUCCESS, "it shrinks");
    expect_ranks(rest, survivors);
    printf("rank %d has recovered\n", rank);
    fflush(stdout);
}

/* The rank that revokes finds its own later calls failed too, even those that need not wait. */
static void revocation(void)
{
    MPI_Comm comm = fresh_comm();
    if (rank == 0) {
        usleep(100000);
        MPIX_Comm_revoke(comm);
    }
    expect_failure(MPI_Bcast(&(int){0}, 1, MPI_INT, 0, comm), MPIX_ERR_REVOKED, "has been revoked");
    go_on(comm, size);
}

static void death(void)
{
    MPI_Group failed;
    int deaths = 0;
    MPI_Comm comm = fresh_comm();
    if (rank == size - 1)
        raise(SIGKILL);
    expect_failure(MPI_Barrier(comm), MPIX_ERR_PROC_FAILED, "its process has ended");
    MPIX_Comm_failure_ack(comm);
    MPIX_Comm_failure_get_acked(comm, &failed);
    MPI_Group_size(failed, &deaths);
    EXPECT(deaths == 1, "the host knows of %d deaths", deaths);
    go_on(comm, size - 1);
}

int main(int argc, char **argv)
{
    static const struct named_case cases[] = {CASE(revocation), CASE(death)};
    return run_cases(argc, argv, cases, LENGTH(cases));
}

#endif
