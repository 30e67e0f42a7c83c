/* Calls that must succeed. */
#include <math.h>
#include <time.h>

#include "base/clock.h"
#include "call.h"

void every_reduction(tutti_comm *world)
{
    static const size_t counts[] = {1, 37, 1500};
    uint64_t seed = 0;
    for (tutti_type type = 1; type <= AFFINE; type++) {
        for (tutti_op op = 1; op <= ADD_UP; op++) {
            for (size_t i = 0; i < 2 * LENGTH(counts) && reference_fits(type, op); i++) {
                struct call call = {
                    ALLREDUCE, {type, op, ++seed}, counts[i / 2], .in_place = i % 2};
                check_call(&call, world);
            }
        }
    }
}

void every_collective(tutti_comm *world)
{
    static const size_t counts[] = {0, 1, 50, 9001};
    static const struct inputs inputs[] = {
        {TUTTI_I32, TUTTI_AVG}, {AFFINE, COMPOSE}, {TUTTI_U8, TUTTI_SUM}};
    int serial = 0;
    for (enum kind kind = 0; kind < KINDS; kind++) {
        for (size_t i = 0; i < 2 * LENGTH(counts) * LENGTH(inputs); i++, serial++) {
            struct call call = {kind,          inputs[i % 3],
                                counts[i / 6], serial % tutti_size(world),
                                i % 2,         (enum form)(serial / 5 % FORMS)};
            call.inputs.seed = (uint64_t)serial;
            if (kind_fits(kind, call.inputs))
                check_call(&call, world);
        }
    }
}

/* With TUTTI_REPRODUCIBLE, one serial order gives the bits, however the job is run. */
void reproducible(tutti_comm *world)
{
    static const enum kind kinds[] = {ALLREDUCE,     REDUCE, SCAN, EXSCAN, REDUCE_SCATTER_BLOCK,
                                      REDUCE_SCATTER};
    int serial = 0;
    for (size_t i = 0; i < LENGTH(kinds); i++)
        for (tutti_type type = TUTTI_F16; type <= TUTTI_F64; type++)
            for (size_t count = 7; count < (i < 4 ? 10000 : 1000); count *= 31, serial++)
                check_call(&(struct call){kinds[i],
                                          {type, serial % 4 ? TUTTI_SUM : TUTTI_PROD, 1, true},
                                          count,
                                          serial % tutti_size(world),
                                          serial % 2},
                           world);
}

static void add_rows(void *out, const void *a, const void *b, size_t count, void *row_length)
{
    for (size_t i = 0; i < count * *(size_t *)row_length; i++)
        ((int32_t *)out)[i] = ((const int32_t *)a)[i] + ((const int32_t *)b)[i];
}

/* On more than 32 ranks, a slot of the node's channel cannot hold one of these for each. */
void widest_elements(tutti_comm *world)
{
    size_t length = 4096 / sizeof(int32_t);
    int size = tutti_size(world);
    int32_t *rows = allocate((size_t)(size + 1) * 4096);
    int32_t *sums = rows + (size_t)size * length;
    for (size_t i = 0; i < (size_t)size * length; i++)
        rows[i] = (int32_t)i + tutti_rank(world);
    tutti_op op = 0;
    EXPECT_OK(tutti_op_create(add_rows, &length, 1, &op));
    EXPECT_OK(tutti_reduce_scatter_block(rows, sums, 1, tutti_opaque_type(4096), op, world));
    for (int i = 0; i < (int)length; i++)
        EXPECT(sums[i] == size * (tutti_rank(world) * (int)length + i) + size * (size - 1) / 2,
               "at %d", i);
    EXPECT_OK(tutti_op_free(op));
    free(rows);
}

/* Around each size at which a slot, a pattern or a protocol changes. */
void every_size(tutti_comm *world)
{
    static const size_t borders[] = {1,    32,    288,   480,   1248,   4096,
                                     8192, 16384, 32768, 65536, 131072, 1200000};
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

/* Several of a node's broadest steps each, with a call between them in which the root runs ahead.
 */
void long_blocks(tutti_comm *world)
{
    static const enum kind kinds[] = {ALLTOALL, ALLGATHER, BCAST, REDUCE_SCATTER_BLOCK, ALLREDUCE};
    for (size_t i = 0; i < 2 * LENGTH(kinds); i++)
        check_call(
            &(struct call){
                kinds[i % LENGTH(kinds)], {TUTTI_I64, TUTTI_SUM, i + 1}, 150001, .in_place = i % 2},
            world);
}

/* A small call takes a short way once it is known, and leaves that wherever a late rank holds it
 * up. Each time it has other data, at other addresses. */
void repeated_calls(tutti_comm *world)
{
    static const enum kind kinds[] = {BCAST,     ALLREDUCE, REDUCE,
                                      ALLGATHER, ALLTOALL,  REDUCE_SCATTER_BLOCK};
    static const size_t counts[] = {1, 37, 72, 73, 700};
    int size = tutti_size(world);
    uint64_t seed = 0;
    for (size_t i = 0; i < 2 * LENGTH(kinds) * LENGTH(counts); i++) {
        for (int turn = 0; turn < 4; turn++) {
            if (turn == 2 && tutti_rank(world) == (int)(i / 2) % size)
                nanosleep(&(struct timespec){.tv_nsec = 1000000}, NULL);
            check_call(&(struct call){kinds[i / (2 * LENGTH(counts))],
                                      {TUTTI_I32, TUTTI_SUM, ++seed},
                                      counts[i % LENGTH(counts)],
                                      (int)i % size,
                                      i % 2},
                       world);
        }
    }
}

/* Data that goes back the way it came takes a cell of its own, which a writer that runs ahead of a
 * late reader must leave alone. The counts lie on both sides of each limit. */
void back_and_forth(tutti_comm *world)
{
    static const enum kind kinds[] = {BCAST, REDUCE, GATHER};
    static const size_t counts[] = {72, 73, 313, 2047, 2048, 20001, 262144, 262145};
    int size = tutti_size(world);
    uint64_t random = 1;
    for (size_t i = 0; i < LENGTH(counts); i++) {
        /* Between nodes, a small call takes its short way only once it has been seen. */
        for (int turn = 0; turn < (counts[i] < 100 ? 200 : 20); turn++) {
            struct call call = {.inputs = {TUTTI_I32, TUTTI_SUM, next_random(&random)}, counts[i]};
            call.kind = kinds[random_below(&random, LENGTH(kinds))];
            call.root = random_below(&random, size);
            call.in_place = turn % 2;
            if (random_below(&random, 4 * size) == tutti_rank(world))
                nanosleep(&(struct timespec){.tv_nsec = 1000000}, NULL);
            check_call(&call, world);
        }
    }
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

/* Needs all ranks on one machine, for its clock. */
void barrier_waits(tutti_comm *world)
{
    for (int late = 0; late < tutti_size(world); late++) {
        if (tutti_rank(world) == late)
            usleep(10000);
        int64_t entered = tt_now();
        EXPECT_OK(tutti_barrier(world));
        int64_t left = tt_now();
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
