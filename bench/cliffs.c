/* usage: cliffs [-v], under a launcher
 * Looks for sizes at which a collective gets quicker as it grows, or much slower past the last
 * cache. All sizes take turns, so that a machine whose speed drifts treats them alike. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "samples.h"
#include "workload.h"

enum {
    TURNS = 9,
    FURTHER_TURNS = 31,
    LARGEST = 400000000, /* even a tenth of it outgrows an L3 of 32 MiB that a rank has to itself */
};

#define MOST_FALL 1.1
#define MOST_FOR_TEN_TIMES 12.0

static const size_t sizes[] = {8,       12,       32,       48,           256,    288,     292,
                               1000,    1240,     1300,     2000,         2100,   4096,    8000,
                               8400,    16384,    24000,    65536,        140000, 1048576, 3000000,
                               4400000, 10000000, 16777216, LARGEST / 10, LARGEST};

static const struct variant {
    const char *name;
    tutti_type type;
    size_t shift;
    bool in_place;
} variants[] = {
    {"f32", TUTTI_F32, 0, false},     {"unaligned", TUTTI_F32, 1, false},
    {"in-place", TUTTI_F32, 0, true}, {"u8", TUTTI_U8, 0, false},
    {"f16", TUTTI_F16, 0, false},     {"i64", TUTTI_I64, 0, false},
};

static void require(bool has_worked)
{
    if (has_worked)
        return;
    fprintf(stderr, "cliffs: a call failed, or its result is wrong. %s\n", tutti_last_error());
    exit(1);
}

/* The slowest rank's mean, after as many calls again that warm the caches. */
static double time_calls(struct workload *work, size_t bytes, tutti_comm *world)
{
    int calls = (int)tt_min(LARGEST / 100 / bytes + 1, 200);
    double seconds = 0;
    work->count = bytes / tt_type_sizes[work->type];
    for (int call = bytes < LARGEST ? -calls : 0; call < calls; call++) {
        work->phase++;
        work->root = (work->root + 1) % work->size;
        workload_prepare(work);
        require(tutti_barrier(world) == TUTTI_OK);
        int64_t start = tt_now();
        require(workload_call(work, world) == TUTTI_OK);
        seconds += call < 0 ? 0 : (double)(tt_now() - start) / TT_SECOND / calls;
    }
    require(workload_is_right(work) &&
            tutti_allreduce(&seconds, &seconds, 1, TUTTI_F64, TUTTI_MAX, world) == TUTTI_OK);
    return seconds;
}

/* Two sizes, by their indexes, and the bounds on the ratio of their times. */
struct pair {
    size_t smaller;
    size_t larger;
    double most;
};

static bool is_cliff(struct pair pair, double ratio)
{
    return ratio * MOST_FALL < 1 || ratio > pair.most;
}

static double median_ratio(const double *larger, const double *smaller)
{
    double ratios[TURNS];
    for (int turn = 0; turn < TURNS; turn++)
        ratios[turn] = larger[turn] / smaller[turn];
    return samples_percentile(ratios, TURNS, 50);
}

/* Of hundreds of pairs, some look like cliffs by chance. So those are timed again, for longer. */
static double time_again(struct workload *work, struct pair pair, tutti_comm *world)
{
    double ratios[FURTHER_TURNS];
    for (int turn = 0; turn < FURTHER_TURNS; turn++) {
        double smaller = time_calls(work, sizes[pair.smaller], world);
        ratios[turn] = time_calls(work, sizes[pair.larger], world) / smaller;
    }
    return samples_percentile(ratios, FURTHER_TURNS, 50);
}

static int report(struct workload *work, const char *variant, double times[][TURNS],
                  bool is_verbose, tutti_comm *world)
{
    int cliffs = 0;
    for (size_t i = 1; i < TT_LENGTH(sizes); i++) {
        struct pair pair = {i - 1, i, sizes[i] == LARGEST ? MOST_FOR_TEN_TIMES : INFINITY};
        double ratio = median_ratio(times[i], times[i - 1]);
        if (is_cliff(pair, ratio))
            ratio = time_again(work, pair, world);
        if (work->rank == 0 && (is_cliff(pair, ratio) || is_verbose))
            printf("%s %s: %zu bytes take %.2f times as long as %zu\n",
                   tt_collective_names[work->collective], variant, sizes[i], ratio, sizes[i - 1]);
        cliffs += is_cliff(pair, ratio);
    }
    return cliffs;
}

static int sweep(enum tt_collective collective, const struct variant *variant, bool is_verbose,
                 tutti_comm *world)
{
    struct workload opened = {collective,
                              variant->type,
                              TUTTI_SUM,
                              variant->in_place,
                              .rank = tutti_rank(world),
                              .size = tutti_size(world),
                              .count = (size_t)LARGEST / tt_type_sizes[variant->type] + 1};
    require(workload_open(&opened));
    struct workload work = opened;
    work.given_in = work.in += variant->shift;
    work.given_out = work.out += opened.in == opened.out ? variant->shift : 3 * variant->shift;
    double times[TT_LENGTH(sizes)][TURNS];
    for (int turn = 0; turn < TURNS; turn++)
        for (size_t i = 0; i < TT_LENGTH(sizes); i++)
            times[i][turn] = time_calls(&work, sizes[i], world);
    int cliffs = report(&work, variant->name, times, is_verbose, world);
    workload_close(&opened);
    return cliffs;
}

int main(int argc, char **argv)
{
    static const enum tt_collective collectives[] = {
        TT_ALLREDUCE, TT_BCAST, TT_REDUCE, TT_ALLGATHER, TT_REDUCE_SCATTER_BLOCK, TT_ALLTOALL};
    bool is_verbose = argc > 1 && strcmp(argv[1], "-v") == 0;
    tutti_comm *world = NULL;
    require(tutti_init(NULL, &world) == TUTTI_OK);
    int cliffs = 0;
    int sweeps = 0;
    for (size_t i = 0; i < TT_LENGTH(collectives); i++) {
        for (const struct variant *at = variants; at < variants + TT_LENGTH(variants); at++) {
            if (at->type != TUTTI_F32 && !tt_shapes[collectives[i]].reduces)
                continue;
            cliffs += sweep(collectives[i], at, is_verbose, world);
            sweeps++;
        }
    }
    if (tutti_rank(world) == 0)
        printf("%d cliffs in %d sweeps of %zu sizes\n", cliffs, sweeps, TT_LENGTH(sizes));
    require(tutti_finalize(world) == TUTTI_OK);
    return 0;
}
