/* Wrong results that other libraries have given their users. */
#include "call.h"

static void unsigned_maximum(tutti_comm *world)
{
    uint64_t largest = tutti_rank(world) == 0 ? UINT64_MAX : 0;
    EXPECT_OK(tutti_allreduce(&largest, &largest, 1, TUTTI_U64, TUTTI_MAX, world));
    EXPECT(largest == UINT64_MAX, "it compared them as signed");
}

/* A vector path and its scalar tail must both wrap. */
static void sums_wrap(tutti_comm *world)
{
    for (size_t count = 1; count <= 70; count++) {
        int16_t sums[70];
        for (size_t i = 0; i < count; i++)
            sums[i] = tutti_rank(world) < 2 ? 16384 : 0;
        EXPECT_OK(tutti_allreduce(sums, sums, count, TUTTI_I16, TUTTI_SUM, world));
        for (size_t i = 0; i < count; i++)
            EXPECT(sums[i] == -32768, "got %d", sums[i]);
    }
}

static void bytes_match_whatever_the_type(tutti_comm *world)
{
    int32_t data[1000];
    for (int i = 0; i < 1000; i++)
        data[i] = tutti_rank(world) == 0 ? i : -1;
    if (tutti_rank(world) == 0)
        EXPECT_OK(tutti_bcast(data, 1000, TUTTI_I32, 0, world));
    else
        EXPECT_OK(tutti_bcast(data, 100, tutti_opaque_type(10 * sizeof *data), 0, world));
    for (int i = 0; i < 1000; i++)
        EXPECT(data[i] == i, "at %d", i);
}

/* The sum is beyond f16, and the average is not. */
static void halves_are_averaged_in_f32(tutti_comm *world)
{
    tutti_comm *pair = NULL;
    EXPECT_OK(tutti_comm_split(world, tutti_rank(world) / 2, 0, &pair));
    uint16_t value = 0;
    reference_store(TUTTI_F16, &value, 60000);
    EXPECT_OK(tutti_allreduce(&value, &value, 1, TUTTI_F16, TUTTI_AVG, pair));
    EXPECT(reference_load(TUTTI_F16, &value) == 60000, "got %g", reference_load(TUTTI_F16, &value));
    EXPECT_OK(tutti_comm_free(pair));
}

/* To be run with each algorithm and radix, on 2 ranks or more. */
void pitfalls(tutti_comm *world)
{
    unsigned_maximum(world);
    sums_wrap(world);
    bytes_match_whatever_the_type(world);
    halves_are_averaged_in_f32(world);
    same_bits(world);
    for (size_t count = 5; count < 20000; count *= 55) {
        check_call(&(struct call){ALLREDUCE, {TUTTI_I32, TUTTI_SUM}, count, 0, true, NON_BLOCKING},
                   world);
        check_call(&(struct call){ALLREDUCE, {TUTTI_F32, TUTTI_AVG}, count}, world);
        check_call(&(struct call){ALLREDUCE, {AFFINE, COMPOSE}, count}, world);
        check_call(&(struct call){REDUCE, {AFFINE, COMPOSE}, count, tutti_size(world) / 2}, world);
    }
}
