/* usage: floors, on 2 ranks of one node that each have a core
 * Times the native API in turns with what the hardware allows: a bare swap of cache lines, and a
 * bare sum in shared memory, of which each rank computes half and stores it twice. */
#include <fcntl.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <tutti.h>
#include <unistd.h>

#include "base/clock.h"
#include "samples.h"

enum {
    TURNS = 41,
    SLOTS = 8,
    MOST_FLOATS = 4 << 20,
};

struct shared {
    float in[2][MOST_FLOATS];
    float out[2][MOST_FLOATS];
    struct {
        _Alignas(TT_FALSE_SHARING) _Atomic uint64_t round;
    } lines[2][SLOTS];
};

struct floors {
    tutti_comm *world;
    int rank;
    uint64_t round;
    struct shared *shared;
    float *in; /* these two are from tutti_alloc */
    float *out;
};

static void require(bool has_worked)
{
    if (has_worked)
        return;
    fprintf(stderr, "floors: it needs 2 ranks on one node. %s\n", tutti_last_error());
    exit(1);
}

static void swap_lines(struct floors *floors)
{
    uint64_t round = ++floors->round;
    atomic_store_explicit(&floors->shared->lines[floors->rank][round % SLOTS].round, round,
                          memory_order_release);
    while (atomic_load_explicit(&floors->shared->lines[!floors->rank][round % SLOTS].round,
                                memory_order_acquire) != round)
        continue;
}

static void add_half(struct shared *shared, size_t first, size_t end)
{
    for (size_t i = first; i < end; i++)
        shared->out[0][i] = shared->out[1][i] = shared->in[0][i] + shared->in[1][i];
}

static double time_small(struct floors *floors, size_t count, bool is_bare)
{
    enum {
        CALLS = 10000
    };
    float in[2] = {1, 2};
    float out[2];
    swap_lines(floors);
    int64_t start = tt_now();
    for (int call = 0; call < CALLS; call++) {
        if (is_bare)
            swap_lines(floors);
        else if (count == 0)
            require(tutti_barrier(floors->world) == TUTTI_OK);
        else
            require(tutti_allreduce(in, out, count, TUTTI_F32, TUTTI_SUM, floors->world) ==
                    TUTTI_OK);
    }
    return (double)(tt_now() - start) / CALLS;
}

/* The first call only warms the caches. */
static double time_large(struct floors *floors, size_t count, bool is_bare)
{
    int calls = (int)(2 * (size_t)MOST_FLOATS / count);
    float *in = is_bare ? floors->shared->in[floors->rank] : floors->in;
    size_t first = (size_t)floors->rank * count / 2;
    int64_t spent = 0;
    for (int call = 0; call <= calls; call++) {
        for (size_t i = 0; i < count; i++)
            in[i] = (float)((int)(i % 256) + call);
        swap_lines(floors);
        int64_t start = tt_now();
        if (is_bare) {
            add_half(floors->shared, first, first + count / 2);
            swap_lines(floors);
        } else {
            require(tutti_allreduce(in, floors->out, count, TUTTI_F32, TUTTI_SUM, floors->world) ==
                    TUTTI_OK);
        }
        spent += call > 0 ? tt_now() - start : 0;
    }
    require((is_bare ? floors->shared->out[floors->rank] : floors->out)[count - 1] ==
            2 * in[count - 1]);
    return (double)spent / calls;
}

static void compare(struct floors *floors, size_t count)
{
    double times[2][TURNS];
    double ratios[TURNS];
    for (int turn = 0; turn < TURNS; turn++) {
        for (int is_bare = 0; is_bare < 2; is_bare++)
            times[is_bare][turn] = (count <= 2 ? time_small : time_large)(floors, count, is_bare);
        ratios[turn] = times[0][turn] / times[1][turn];
    }
    if (floors->rank == 0)
        printf("%-9s %8zu bytes: %8.3f us, bare %8.3f us, ratio %.2f\n",
               count > 0 ? "allreduce" : "barrier", count * sizeof(float),
               samples_percentile(times[0], TURNS, 50) / 1e3,
               samples_percentile(times[1], TURNS, 50) / 1e3,
               samples_percentile(ratios, TURNS, 50));
}

static struct shared *share_memory(tutti_comm *world)
{
    int32_t file[] = {getpid(), memfd_create("floors", 0)};
    char path[64];
    require(ftruncate(file[1], sizeof(struct shared)) == 0 &&
            tutti_bcast(file, 2, TUTTI_I32, 0, world) == TUTTI_OK);
    snprintf(path, sizeof path, "/proc/%d/fd/%d", file[0], file[1]);
    struct shared *shared =
        mmap(NULL, sizeof *shared, PROT_READ | PROT_WRITE, MAP_SHARED, open(path, O_RDWR), 0);
    require(shared != MAP_FAILED);
    return shared;
}

int main(void)
{
    static const size_t counts[] = {0, 2, 16 << 10, 256 << 10, MOST_FLOATS};
    struct floors floors = {0};
    require(tutti_init(NULL, &floors.world) == TUTTI_OK && tutti_size(floors.world) == 2);
    floors.rank = tutti_rank(floors.world);
    floors.shared = share_memory(floors.world);
    size_t bytes = MOST_FLOATS * sizeof(float);
    require(tutti_alloc(bytes, floors.world, (void **)&floors.in) == TUTTI_OK &&
            tutti_alloc(bytes, floors.world, (void **)&floors.out) == TUTTI_OK);
    for (size_t i = 0; i < TT_LENGTH(counts); i++)
        compare(&floors, counts[i]);
    require(tutti_finalize(floors.world) == TUTTI_OK);
    return 0;
}
