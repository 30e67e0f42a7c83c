/* An MPI program that only starts. Rank 0 prints the milliseconds that MPI_Init and a first barrier
 * took, and its resident KiB. */
#include <mpi.h>
#include <stdio.h>
#include <sys/resource.h>

#include "base/clock.h"

int main(int argc, char **argv)
{
    int rank = 0;
    int64_t start = tt_now();
    MPI_Init(&argc, &argv);
    MPI_Barrier(MPI_COMM_WORLD);
    double milliseconds = (double)(tt_now() - start) / TT_MILLISECOND;
    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    if (rank == 0)
        printf("%.2f %ld\n", milliseconds, usage.ru_maxrss);
    return MPI_Finalize();
}
