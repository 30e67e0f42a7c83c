/* usage: oversubscribed, under tutti-run, on more ranks than one node has cores
 * Times allgather and alltoall in turns with the least that they can do in shared memory: copy in,
 * raise a flag, yield until all flags are up, and copy out. */
#include <mpi.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>

#include "samples.h"

enum {
    TURNS = 201,
    WARM_CALLS = 8,
    CALLS = 60,
    PAGE = 4096,
    BLOCK = 64 * 1024,
    MOST_RANKS = 8,
};

struct shared {
    struct {
        _Alignas(PAGE) _Atomic uint64_t round;
    } flags[MOST_RANKS];
    char blocks[MOST_RANKS][2][MOST_RANKS][BLOCK]; /* by writer, round and reader */
};

static int rank;
static int size;
static struct shared *shared;
static _Alignas(PAGE) char in[MOST_RANKS][BLOCK];
static _Alignas(PAGE) char out[MOST_RANKS][BLOCK];

static void require(bool holds, const char *what)
{
    if (holds)
        return;
    fprintf(stderr, "oversubscribed: it needs %s\n", what);
    MPI_Abort(MPI_COMM_WORLD, 1);
}

static void copy_barely(bool deals)
{
    static uint64_t round;
    round++;
    for (int reader = 0; reader < (deals ? size : 1); reader++)
        if (!deals || reader != rank)
            memcpy(shared->blocks[rank][round % 2][reader], in[reader], BLOCK);
    atomic_store_explicit(&shared->flags[rank].round, round, memory_order_release);
    int own = deals ? rank : 0;
    memcpy(out[rank], in[own], BLOCK);
    for (int writer = 0; writer < size; writer++)
        while (atomic_load_explicit(&shared->flags[writer].round, memory_order_acquire) < round)
            sched_yield();
    for (int writer = 0; writer < size; writer++)
        if (writer != rank)
            memcpy(out[writer], shared->blocks[writer][round % 2][own], BLOCK);
}

/* The slowest rank's mean, in microseconds. */
static double time_calls(bool deals, bool is_bare)
{
    double spent = 0;
    for (int call = 0; call < WARM_CALLS + CALLS; call++) {
        memset(in, rank + call, (size_t)(deals ? size : 1) * BLOCK);
        PMPI_Barrier(MPI_COMM_WORLD);
        double start = MPI_Wtime();
        if (is_bare)
            copy_barely(deals);
        else
            (deals ? MPI_Alltoall : MPI_Allgather)(in, BLOCK, MPI_BYTE, out, BLOCK, MPI_BYTE,
                                                   MPI_COMM_WORLD);
        spent += call >= WARM_CALLS ? MPI_Wtime() - start : 0;
        for (int writer = 0; writer < size; writer++)
            require(out[writer][BLOCK - 1] == writer + call, "right results");
    }
    PMPI_Allreduce(MPI_IN_PLACE, &spent, 1, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
    return spent / CALLS * 1e6;
}

static void compare(bool deals)
{
    double times[2][TURNS];
    double ratios[TURNS];
    for (int turn = 0; turn < TURNS; turn++) {
        for (int is_bare = 0; is_bare < 2; is_bare++)
            times[is_bare][turn] = time_calls(deals, is_bare);
        ratios[turn] = times[0][turn] / times[1][turn];
    }
    if (rank == 0)
        printf("%-9s %d bytes: %.1f us, bare %.1f us (%.1f to %.1f in 8 turns of 10), ratio %.2f\n",
               deals ? "alltoall" : "allgather", BLOCK, samples_percentile(times[0], TURNS, 50),
               samples_percentile(times[1], TURNS, 50), samples_percentile(times[1], TURNS, 10),
               samples_percentile(times[1], TURNS, 90), samples_percentile(ratios, TURNS, 50));
}

static MPI_Win share_memory(void)
{
    MPI_Win window = MPI_WIN_NULL;
    MPI_Aint bytes = rank == 0 ? (MPI_Aint)sizeof *shared + PAGE : 0;
    char *base = NULL;
    int unit = 1;
    MPI_Win_allocate_shared(bytes, unit, MPI_INFO_NULL, MPI_COMM_WORLD, &base, &window);
    MPI_Win_shared_query(window, 0, &bytes, &unit, &base);
    shared = (void *)(base + -(uintptr_t)base % PAGE);
    shared->flags[rank].round = 0;
    return window;
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    require(size <= MOST_RANKS, "at most 8 ranks");
    MPI_Win window = share_memory();
    compare(false);
    compare(true);
    MPI_Win_free(&window);
    return MPI_Finalize();
}
