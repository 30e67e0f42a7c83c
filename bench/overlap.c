/* usage: overlap sleep|spin [BYTES]
 * An MPI program that shows how much of an MPI_Iallreduce hides behind computation, by the method
 * of the OSU benchmarks. Run it with and without tutti-run.
 *
 * It times the call alone, and then with as long a computation between the start and the wait. The
 * computation makes no MPI call. To sleep for it is to leave the core free, as a spare one is. */
#include <mpi.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "samples.h"

enum {
    SAMPLES = 51,
    DEFAULT_BYTES = 16 << 20,
};

static double now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec * 1e-9;
}

/* Returns how long it really took. */
static double compute(double seconds, bool sleeps)
{
    double began = now();
    if (sleeps && seconds > 0)
        usleep((useconds_t)(seconds * 1e6));
    while (now() < began + seconds)
        continue;
    return now() - began;
}

/* The seconds in the start and the wait, on the slowest rank. */
static double median_exposed(float *in, float *out, int count, double computation, bool sleeps)
{
    int size = 0;
    double samples[SAMPLES];
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    for (int i = 0; i < SAMPLES; i++) {
        MPI_Request request = MPI_REQUEST_NULL;
        for (int j = 0; j < count; j++)
            in[j] = (float)i;
        MPI_Barrier(MPI_COMM_WORLD);
        double began = now();
        MPI_Iallreduce(in, out, count, MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD, &request);
        double computed = compute(computation, sleeps);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        samples[i] = now() - began - computed;
        if (out[0] != (float)(i * size) || out[count - 1] != out[0])
            MPI_Abort(MPI_COMM_WORLD, 1);
    }
    MPI_Allreduce(MPI_IN_PLACE, samples, SAMPLES, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
    return samples_percentile(samples, SAMPLES, 50);
}

int main(int argc, char **argv)
{
    long bytes = argc > 2 ? strtol(argv[2], NULL, 10) : DEFAULT_BYTES;
    bool sleeps = argc > 1 && strcmp(argv[1], "sleep") == 0;
    if (argc < 2 || (!sleeps && strcmp(argv[1], "spin") != 0) || bytes < 4 || bytes > 1 << 30) {
        fprintf(stderr, "usage: overlap sleep|spin [BYTES], with from 4 bytes to 1 GiB\n");
        return 2;
    }
    int count = (int)(bytes / (long)sizeof(float));
    float *in = calloc(2 * (size_t)count, sizeof(float));
    if (!in) {
        perror("overlap");
        return 2;
    }
    int rank = 0;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    double alone = median_exposed(in, in + count, count, 0, sleeps);
    double exposed = median_exposed(in, in + count, count, alone, sleeps);
    if (rank == 0)
        printf("alone %.0f us, beside computation %.0f us, hidden %.0f%%\n", alone * 1e6,
               exposed * 1e6, exposed < alone ? 100 * (1 - exposed / alone) : 0);
    free(in);
    return MPI_Finalize();
}
