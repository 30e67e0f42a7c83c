/* usage: mpi_times plain|habits BYTES...
 * A plain MPI program, so that every library runs the same code. For each collective and size of
 * one rank's block it prints a few lines of "NAME BYTES MICROSECONDS DISTANCE".
 *
 * DISTANCE is the microseconds that two cores take to swap a cache line just then, or 0. It changes
 * fourfold when a virtual machine's cores are moved, and all times with it. */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include <fcntl.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "mpi_calls.h"

enum {
    SAMPLES = 5,
    SWAPS = 200,
    SWAP_ROUNDS = 3,
    /* Longer than those take, so that two ranks can have the cores to themselves. */
    STAND_ASIDE_MICROSECONDS = 1000,
    LINES = 8,
    /* Below this, a barrier and a clock around each call would outweigh it. */
    TIMED_ALONE_FROM = 4096,
};

#define SAMPLE_SECONDS 0.004

struct line {
    _Alignas(128) atomic_long turn;
};

static int rank;
static int size;
static struct line *lines[2];
static cpu_set_t job_cpus;

static void check(const char *name, const struct arguments *at, struct result result, float value)
{
    for (size_t i = 0; i < (size_t)result.count; i++) {
        if (at->out[result.has_gaps ? 2 * i : i] != value * (float)result.terms) {
            fprintf(stderr, "%s of %d floats is wrong on rank %d\n", name, at->count, rank);
            MPI_Abort(MPI_COMM_WORLD, 1);
        }
    }
}

/* As in real programs, the input is fresh each time and the root moves on. Gives the slowest rank's
 * mean. */
static double sample(const struct collective *collective, const struct arguments *at, int calls)
{
    static int made;
    const int blocks[] = {
        [NO_INPUT] = 0, [ONE_BLOCK] = 1, [TWO_BLOCKS] = 2, [BLOCK_FOR_EACH] = size};
    size_t inputs = (size_t)at->count * (size_t)blocks[collective->input];
    struct result result = {0};
    bool is_timed_alone = (size_t)at->count * sizeof(float) >= TIMED_ALONE_FROM;
    double seconds = 0;
    float value = 0;
    PMPI_Barrier(MPI_COMM_WORLD);
    double began = MPI_Wtime();
    for (int i = 0; i < calls; i++) {
        value = (float)(++made % 1024);
        for (size_t j = 0; j < inputs; j++)
            at->in[j] = value;
        if (is_timed_alone) {
            PMPI_Barrier(MPI_COMM_WORLD);
            began = MPI_Wtime();
        }
        result = collective->call(at, made % size);
        if (is_timed_alone || i + 1 == calls)
            seconds += MPI_Wtime() - began;
    }
    check(collective->name, at, result, value);
    PMPI_Allreduce(MPI_IN_PLACE, &seconds, 1, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
    return seconds / calls;
}

/* The quickest round, as the first may wait for the other rank. */
static double time_swaps(void)
{
    static long turn;
    double quickest = 0;
    for (int round = 0; round < SWAP_ROUNDS; round++) {
        double began = MPI_Wtime();
        for (int i = 0; i < SWAPS; i++) {
            turn++;
            atomic_store_explicit(&lines[rank][turn % LINES].turn, turn, memory_order_release);
            while (atomic_load_explicit(&lines[1 - rank][turn % LINES].turn, memory_order_acquire) <
                   turn)
                continue;
        }
        double microseconds = (MPI_Wtime() - began) * 1e6 / SWAPS;
        quickest = round == 0 || microseconds < quickest ? microseconds : quickest;
    }
    return quickest;
}

static void move_to_cpu(int index)
{
    cpu_set_t one;
    CPU_ZERO(&one);
    for (size_t cpu = 0; cpu < CPU_SETSIZE; cpu++)
        if (CPU_ISSET(cpu, &job_cpus) && index-- == 0)
            CPU_SET(cpu, &one);
    sched_setaffinity(0, sizeof one, &one);
}

/* Where ranks share cores, the first two take one each for a moment. */
static double time_swaps_on_own_cores(void)
{
    cpu_set_t usual;
    sched_getaffinity(0, sizeof usual, &usual);
    move_to_cpu(rank);
    double microseconds = time_swaps();
    sched_setaffinity(0, sizeof usual, &usual);
    return microseconds;
}

static double distance(void)
{
    bool is_oversubscribed = size > CPU_COUNT(&job_cpus);
    PMPI_Barrier(MPI_COMM_WORLD);
    if (lines[0] && rank < 2)
        return is_oversubscribed ? time_swaps_on_own_cores() : time_swaps();
    if (lines[0] && is_oversubscribed)
        usleep(STAND_ASIDE_MICROSECONDS);
    return 0;
}

static void time_cell(const struct collective *collective, size_t bytes)
{
    struct arguments at = arguments_make((int)(bytes / sizeof(float)));
    sample(collective, &at, size);
    int calls = size * (1 + (int)(SAMPLE_SECONDS / sample(collective, &at, size)) / size);
    for (int i = 0; i < SAMPLES; i++) {
        double before = distance();
        double seconds = sample(collective, &at, calls);
        double after = distance();
        if (rank == 0 && before <= 2 * after && after <= 2 * before)
            printf("%s %zu %.4f %.4f\n", collective->name, bytes, seconds * 1e6, after);
    }
    arguments_free(&at);
}

/* Not by an MPI window: a library that is kept to TCP may take its ranks for strangers. */
static void share_lines(void)
{
    const size_t bytes = sizeof(struct line[2][LINES]);
    char name[64];
    snprintf(name, sizeof name, "/mpi_times-%d", (int)getpid());
    int fd = rank == 0 ? shm_open(name, O_RDWR | O_CREAT | O_EXCL, 0600) : -1;
    PMPI_Bcast(name, sizeof name, MPI_CHAR, 0, MPI_COMM_WORLD);
    if (rank != 0)
        fd = shm_open(name, O_RDWR, 0);
    struct line *memory = fd >= 0 && ftruncate(fd, (off_t)bytes) == 0
                              ? mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0)
                              : MAP_FAILED;
    /* The launcher may have bound this rank, but not itself. */
    sched_getaffinity(getppid(), sizeof job_cpus, &job_cpus);
    int can_swap = memory != MAP_FAILED && size >= 2 && CPU_COUNT(&job_cpus) >= 2;
    PMPI_Allreduce(MPI_IN_PLACE, &can_swap, 1, MPI_INT, MPI_LAND, MPI_COMM_WORLD);
    for (size_t owner = 0; can_swap && owner < 2; owner++)
        lines[owner] = memory + owner * LINES;
    if (rank == 0 && fd >= 0)
        shm_unlink(name);
    if (fd >= 0)
        close(fd);
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    share_lines();
    bool are_habits = argc > 1 && strcmp(argv[1], "habits") == 0;
    for (const struct collective *collective = are_habits ? habitual_calls : plain_calls;
         collective->name; collective++) {
        if (collective->input == NO_INPUT)
            time_cell(collective, 0);
        for (int i = 2; collective->input != NO_INPUT && i < argc; i++)
            time_cell(collective, strtoull(argv[i], NULL, 10));
    }
    return MPI_Finalize();
}
