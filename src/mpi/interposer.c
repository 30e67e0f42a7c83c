/* The state that all parts of the interposer share. */
#include "mpi/interposer.h"

void *tt_hosts_function[TT_MPI_FUNCTIONS];
void *tt_handlers[TT_MPI_FUNCTIONS];
struct tt_interposer tt_interposer;

/* A peer may be unable to reach the collective until this rank's MPI has moved a message. A probe
 * that finds nothing is the portable way to let it. The communicator is of the world, as MPICH
 * skips progress for a lone rank. The source is this rank, as a probe for any fails once one has
 * died. Sessions have no world, and test a request that never ends instead. */
void tt_progress_host(void)
{
    int found = 0;
    if (tt_interposer.all)
        tt_host.Iprobe(tt_interposer.world.rank, MPI_ANY_TAG, tt_interposer.all, &found,
                       MPI_STATUS_IGNORE);
    else if (tt_interposer.never_done)
        TT_HOSTS(Request_get_status)(tt_interposer.never_done, &found, MPI_STATUS_IGNORE);
}
