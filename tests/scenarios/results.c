/* Calls that must succeed. */
#include <math.h>
#include <time.h>

#include "call.h"

void every_reduction(tutti_comm *world)
{
    static const size_t counts[] = {1, 37, 1500};
    uint64_t seed = 0;
    for (tutti_type type = 1; type <= LAST_TYPE; type++) {
        for (tutti_op op = 1; op <= LAST_OP; op++) {
            for (size_t i = 0; i < 2 * LENGTH(counts) && reference_fits(type, op); i++) {
                struct call call = {
                    ALLREDUCE, {type, op, ++seed}, counts[i / 2], .in_place = i % 2};
                check_call(&call, world);
            }
        }
    }
}

/* Around each size at which a slot, a pattern or a protocol changes. */
void every_size(tutti_comm *world)
{
    static const size_t borders[] = {1, 32, 480, 4096, 16384, 32768, 65536, 131072, 1200000};
    static const tutti_type types[] = {TUTTI_U8, TUTTI_I64, TUTTI_F32};
    uint64_t seed = 0;
    for (size_t i = 0; i < LENGTH(borders); i++) {
        for (size_t j = 0; j < LENGTH(types); j++) {
            size_t count = borders[i] / reference_size(types[j]) + j - (j == 0);
            struct call call = {BCAST, {types[j], i % 2 ? TUTTI_AVG : TUTTI_SUM, ++seed}, count};
            call.root = (int)seed % tutti_size(world);
            check_call(&call, world);
            call.kind = ALLREDUCE;
            call.in_place = seed % 2;
            check_call(&call, world);
        }
    }
    EXPECT_OK(tutti_bcast(NULL, 0, TUTTI_U8, 0, world));
    EXPECT_OK(tutti_allreduce(NULL, NULL, 0, TUTTI_F64, TUTTI_AVG, world));
}

/* Of very different magnitudes, so that another order of additions gives other bits. */
static float wild_float(int rank, size_t index)
{
    uint64_t random = ((uint64_t)rank << 40) + index;
    float fraction = (float)(random_below(&random, 1 << 24) - (1 << 23));
    return ldexpf(fraction, random_below(&random, 20));
}

void same_bits(tutti_comm *world)
{
    for (size_t count = 3; count < 100000; count *= 7) {
        float *sums = allocate(count * sizeof *sums);
        float *first_ranks = allocate(count * sizeof *sums);
        for (size_t i = 0; i < count; i++)
            sums[i] = wild_float(tutti_rank(world), i);
        EXPECT_OK(tutti_allreduce(sums, sums, count, TUTTI_F32, TUTTI_SUM, world));
        for (size_t i = 0; i < count; i++) {
            double sum = 0;
            double magnitude = 0;
            for (int rank = 0; rank < tutti_size(world); rank++) {
                sum += wild_float(rank, i);
                magnitude += fabsf(wild_float(rank, i));
            }
            EXPECT(fabs(sums[i] - sum) <= magnitude * tutti_size(world) * 0x1p-24, "at %zu", i);
        }
        memcpy(first_ranks, sums, count * sizeof *sums);
        EXPECT_OK(tutti_bcast(first_ranks, count, TUTTI_F32, 0, world));
        EXPECT(memcmp(first_ranks, sums, count * sizeof *sums) == 0, "a count of %zu", count);
        free(sums);
        free(first_ranks);
    }
}

static int64_t now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * INT64_C(1000000000) + time.tv_nsec;
}

/* Needs all ranks on one machine, for its clock. */
void barrier_waits(tutti_comm *world)
{
    for (int late = 0; late < tutti_size(world); late++) {
        if (tutti_rank(world) == late)
            usleep(10000);
        int64_t entered = now();
        EXPECT_OK(tutti_barrier(world));
        int64_t left = now();
        EXPECT_OK(tutti_bcast(&entered, 1, TUTTI_I64, late, world));
        EXPECT(left >= entered, "rank %d left before rank %d came", tutti_rank(world), late);
    }
}

/* Differs between any two places that a 32-bit count or offset could mix up. */
static uint8_t mark(size_t index)
{
    return (uint8_t)(index ^ index >> 13 ^ index >> 27);
}

void past_two_gibi(tutti_comm *world)
{
    /* A byte in each cache line is looked at, the last byte among them. */
    const size_t stride = 61;
    const size_t count = (((size_t)1 << 31) / stride + 1000) * stride + 1;
    int size = tutti_size(world);
    uint8_t *bytes = allocate(count);
    for (size_t i = 0; i < count && tutti_rank(world) == size - 1; i += stride)
        bytes[i] = mark(i);
    EXPECT_OK(tutti_bcast(bytes, count, TUTTI_U8, size - 1, world));
    for (size_t i = 0; i < count; i += stride)
        bytes[i] = (uint8_t)(bytes[i] * (tutti_rank(world) + 1));
    EXPECT_OK(tutti_allreduce(bytes, bytes, count, TUTTI_U8, TUTTI_SUM, world));
    for (size_t i = 0; i < count; i += stride)
        EXPECT(bytes[i] == (uint8_t)(mark(i) * size * (size + 1) / 2), "at %zu", i);
    free(bytes);
}
