/* usage: one_call allreduce|allgather CALLS
 * Makes so many calls whose result has 16 MiB, checks them, and prints the seconds of the last. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    COUNT = 4 << 20
};

static int in[COUNT];
static int out[COUNT];

int main(int argc, char **argv)
{
    int rank = 0;
    int size = 0;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    if (argc != 3)
        MPI_Abort(MPI_COMM_WORLD, 2);
    int reduces = strcmp(argv[1], "allreduce") == 0;
    int block = COUNT / size;
    double seconds = 0;
    for (int call = 0; call < strtol(argv[2], NULL, 10); call++) {
        for (int i = 0; i < COUNT; i++)
            in[i] = rank + call;
        MPI_Barrier(MPI_COMM_WORLD);
        double start = MPI_Wtime();
        if (reduces)
            MPI_Allreduce(in, out, COUNT, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
        else
            MPI_Allgather(in, block, MPI_INT, out, block, MPI_INT, MPI_COMM_WORLD);
        MPI_Barrier(MPI_COMM_WORLD);
        seconds = MPI_Wtime() - start;
        for (int i = 0; i < block * size; i++)
            if (out[i] != (reduces ? size * (size - 1) / 2 + size * call : i / block + call))
                MPI_Abort(MPI_COMM_WORLD, 1);
    }
    if (rank == 0)
        printf("%.3f\n", seconds);
    fflush(stdout);
    return MPI_Finalize();
}
