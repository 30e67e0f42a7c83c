/* usage: versus-mpi [LARGEST-BYTES]
 *
 * An MPI program to run with libtutti-mpi.so preloaded. Then MPI_Allreduce is Tutti's and
 * PMPI_Allreduce the host's, so the two take turns on the same cores and the same buffers. */
#include <math.h>
#include <mpi.h>
#include <stdio.h>

#include "samples.h"
#include "workload.h"

enum {
    TURNS = 15,
    BYTES_PER_TURN = 8 << 20,
    MOST_CALLS = 2000,
    /* Below this, a call takes so little that the clock and a barrier around it would show. */
    TIME_EACH_CALL_FROM = 4096,
};

struct library {
    __typeof__(MPI_Allreduce) *allreduce;
    __typeof__(MPI_Bcast) *bcast;
};

static void call(const struct library *library, const struct workload *work)
{
    int count = (int)work->count;
    if (work->collective == TT_BCAST)
        library->bcast(work->out, count, MPI_FLOAT, work->root, MPI_COMM_WORLD);
    else
        library->allreduce(work->in, work->out, count, MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD);
}

/* The slowest rank's mean microseconds for a call. */
static double take_turn(const struct library *library, struct workload *work)
{
    size_t bytes = work->count * sizeof(float);
    size_t calls = tt_min(tt_max(BYTES_PER_TURN / bytes, 2), MOST_CALLS);
    size_t calls_timed_together = bytes >= TIME_EACH_CALL_FROM ? 1 : calls;
    double start = 0;
    double spent = 0;
    for (size_t i = 0; i < calls; i++) {
        work->phase++;
        work->root = (work->root + 1) % work->size;
        workload_prepare(work);
        if (i % calls_timed_together == 0) {
            PMPI_Barrier(MPI_COMM_WORLD);
            start = MPI_Wtime();
        }
        call(library, work);
        if ((i + 1) % calls_timed_together == 0)
            spent += MPI_Wtime() - start;
    }
    if (!workload_is_right(work)) {
        fprintf(stderr, "a wrong result on rank %d\n", work->rank);
        MPI_Abort(MPI_COMM_WORLD, 1);
    }
    PMPI_Allreduce(MPI_IN_PLACE, &spent, 1, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
    return spent * 1e6 / (double)calls;
}

/* Returns the speed-up. */
static double compare(enum tt_collective collective, size_t bytes)
{
    struct workload work = {collective, TUTTI_F32, TUTTI_SUM, .count = bytes / sizeof(float)};
    MPI_Comm_rank(MPI_COMM_WORLD, &work.rank);
    MPI_Comm_size(MPI_COMM_WORLD, &work.size);
    if (!workload_open(&work))
        MPI_Abort(MPI_COMM_WORLD, 1);
    double host[TURNS];
    double tutti[TURNS];
    for (int i = 0; i < TURNS; i++) {
        host[i] = take_turn(&(struct library){PMPI_Allreduce, PMPI_Bcast}, &work);
        tutti[i] = take_turn(&(struct library){MPI_Allreduce, MPI_Bcast}, &work);
    }
    workload_close(&work);
    double theirs = samples_percentile(host, TURNS, 50);
    double ours = samples_percentile(tutti, TURNS, 50);
    if (work.rank == 0)
        printf("%-15s %10zu %11.2f %11.2f %10.2f\n", tt_collective_names[collective], bytes, theirs,
               ours, theirs / ours);
    return theirs / ours;
}

int main(int argc, char **argv)
{
    static const enum tt_collective collectives[] = {TT_ALLREDUCE, TT_BCAST};
    static const size_t sizes[] = {8, 512, 8 * TT_KIB, 128 * TT_KIB, 2 * TT_MIB, 32 * TT_MIB};
    size_t largest = argc > 1 ? strtoul(argv[1], NULL, 10) : SIZE_MAX;
    MPI_Init(&argc, &argv);
    int rank = 0;
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    if (rank == 0)
        printf("# %-13s %10s %11s %11s %10s\n", "collective", "bytes", "MPI us", "Tutti us",
               "speed-up");
    double product = 1;
    double cells = 0;
    for (size_t i = 0; i < TT_LENGTH(collectives); i++) {
        for (size_t j = 0; j < TT_LENGTH(sizes) && sizes[j] <= largest; j++) {
            product *= compare(collectives[i], sizes[j]);
            cells++;
        }
    }
    if (rank == 0)
        printf("# all results checked; geometric mean of the speed-ups: %.2f\n",
               pow(product, 1 / cells));
    return MPI_Finalize();
}
