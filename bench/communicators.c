/* An MPI program that shows what communicators cost. Run it with and without tutti-run.
 *
 * Rank 0 prints the microseconds to make one, reduce a number on it and free it, and then the
 * memory of all ranks together while twenty are in heavy use. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    SAMPLES = 201,
    BUSY = 20,
    VECTOR = 1 << 18, /* floats */
};

static int by_value(const void *left, const void *right)
{
    double a = *(const double *)left;
    double b = *(const double *)right;
    return (a > b) - (a < b);
}

/* With 0 parts it duplicates, and else it splits. */
static double median_cycle(int rank, int parts)
{
    double samples[SAMPLES];
    for (int i = 0; i < SAMPLES; i++) {
        MPI_Comm comm = MPI_COMM_NULL;
        int sum = 0;
        MPI_Barrier(MPI_COMM_WORLD);
        double start = MPI_Wtime();
        if (parts == 0)
            MPI_Comm_dup(MPI_COMM_WORLD, &comm);
        else
            MPI_Comm_split(MPI_COMM_WORLD, rank % parts, -rank, &comm);
        MPI_Allreduce(&rank, &sum, 1, MPI_INT, MPI_SUM, comm);
        MPI_Comm_free(&comm);
        samples[i] = (MPI_Wtime() - start) * 1e6;
    }
    MPI_Allreduce(MPI_IN_PLACE, samples, SAMPLES, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
    qsort(samples, SAMPLES, sizeof *samples, by_value);
    return samples[SAMPLES / 2];
}

/* A shared page counts once in the sum over all ranks. */
static double proportional_mib(void)
{
    char text[4096] = "";
    FILE *file = fopen("/proc/self/smaps_rollup", "re");
    if (file) {
        text[fread(text, 1, sizeof text - 1, file)] = '\0';
        fclose(file);
    }
    const char *field = strstr(text, "\nPss:");
    return field ? strtod(field + strlen("\nPss:"), NULL) / 1024 : 0;
}

static double busy_mib(int size)
{
    static float in[VECTOR];
    static float out[VECTOR];
    MPI_Comm comms[BUSY];
    for (int i = 0; i < VECTOR; i++)
        in[i] = 1;
    for (int i = 0; i < BUSY; i++)
        MPI_Comm_dup(MPI_COMM_WORLD, &comms[i]);
    for (int turn = 0; turn < 4 * BUSY; turn++) {
        MPI_Comm comm = comms[turn % BUSY];
        MPI_Allreduce(in, out, VECTOR, MPI_FLOAT, MPI_SUM, comm);
        MPI_Bcast(out, VECTOR, MPI_FLOAT, turn % size, comm);
        MPI_Alltoall(in, VECTOR / size, MPI_FLOAT, out, VECTOR / size, MPI_FLOAT, comm);
    }
    double held = proportional_mib();
    MPI_Allreduce(MPI_IN_PLACE, &held, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
    for (int i = 0; i < BUSY; i++)
        MPI_Comm_free(&comms[i]);
    return held;
}

int main(int argc, char **argv)
{
    int rank = 0;
    int size = 0;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    double duplicating = median_cycle(rank, 0);
    double splitting = median_cycle(rank, size > 2 ? 2 : 1);
    double held = busy_mib(size);
    if (rank == 0)
        printf("ranks %d dup %.1f us split %.1f us busy %.0f MiB\n", size, duplicating, splitting,
               held);
    return MPI_Finalize();
}
