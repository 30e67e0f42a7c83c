/* Calls that must fail, say why, write nothing, and not hang. */
#include "job.h"

#define EXPECT_REFUSED(call, words) EXPECT_ERROR(call, TUTTI_ERR_ARGUMENT, words)

void bad_arguments(tutti_comm *world)
{
    int32_t in[4] = {1, 2, 3, 4};
    int32_t out[4] = {0};
    int size = tutti_size(world);
    EXPECT_REFUSED(tutti_allreduce(NULL, out, 4, TUTTI_I32, TUTTI_SUM, world),
                   "input buffer is null");
    EXPECT_REFUSED(tutti_allreduce(in, NULL, 4, TUTTI_I32, TUTTI_SUM, world),
                   "output buffer is null");
    EXPECT_REFUSED(tutti_allreduce(in, in + 1, 3, TUTTI_I32, TUTTI_SUM, world), "overlap");
    EXPECT_REFUSED(tutti_allreduce(in + 1, in, 3, TUTTI_I32, TUTTI_SUM, world), "overlap");
    EXPECT_REFUSED(tutti_allreduce(in, out, 4, TUTTI_F32, TUTTI_BXOR, world),
                   "bxor does not fit the type f32");
    EXPECT_REFUSED(tutti_allreduce(in, out, 4, TUTTI_F16, TUTTI_LAND, world),
                   "land does not fit the type f16");
    EXPECT_REFUSED(tutti_allreduce(in, out, 4, 99, TUTTI_SUM, world), "99 is no type");
    EXPECT_REFUSED(tutti_allreduce(in, out, 4, TUTTI_I32, -1, world), "-1 is no op");
    EXPECT_REFUSED(tutti_allreduce(in, out, SIZE_MAX / 4 + 2, TUTTI_I32, TUTTI_SUM, world),
                   "overflows");
    EXPECT_REFUSED(tutti_allreduce(in, out, 4, TUTTI_I32, TUTTI_SUM, NULL), "communicator is null");
    EXPECT_REFUSED(tutti_bcast(NULL, 4, TUTTI_I32, 0, world), "buffer is null");
    EXPECT_REFUSED(tutti_bcast(out, 4, TUTTI_I32, -1, world), "root -1");
    EXPECT_REFUSED(tutti_bcast(out, 4, TUTTI_I32, size, world), "is not one of the ranks");
    EXPECT_REFUSED(tutti_bcast(out, (size_t)-1, TUTTI_U8, 0, world), "overflows");
    EXPECT_REFUSED(tutti_barrier(NULL), "communicator is null");
    EXPECT_REFUSED(tutti_comm_free(world), "only tutti_finalize");
    EXPECT_REFUSED(tutti_finalize(NULL), "null");
    EXPECT_REFUSED(tutti_init(NULL, NULL), "null");
    for (int i = 0; i < 4; i++)
        EXPECT(in[i] == i + 1 && out[i] == 0, "element %d was written", i);

    /* All ranks refused alike, so the communicator is as good as before. */
    EXPECT_OK(tutti_allreduce(in, out, 4, TUTTI_I32, TUTTI_SUM, world));
    EXPECT(out[3] == 4 * size, "got %d", out[3]);
}

void lone_bad_argument(tutti_comm *world)
{
    int32_t in = 1;
    int32_t out = 0;
    if (tutti_rank(world) == 1) {
        EXPECT_REFUSED(tutti_allreduce(NULL, &out, 1, TUTTI_I32, TUTTI_SUM, world), "null");
        return;
    }
    EXPECT_ERROR(tutti_allreduce(&in, &out, 1, TUTTI_I32, TUTTI_SUM, world), TUTTI_ERR_PEER,
                 "rank 1 (");
    EXPECT_MESSAGE("input buffer is null");
}

void short_count(tutti_comm *world)
{
    float in[100] = {0};
    float out[100] = {[99] = 7};
    size_t count = tutti_rank(world) == 1 ? 99 : 100;
    EXPECT_ERROR(tutti_allreduce(in, out, count, TUTTI_F32, TUTTI_SUM, world), TUTTI_ERR_MISMATCH,
                 "rank 1 (");
    EXPECT_MESSAGE("allreduce of 99 f32");
    EXPECT_MESSAGE("allreduce of 100 f32");
    EXPECT(count == 100 || out[99] == 7, "it wrote past the short buffer");
}

/* For 2 ranks, with TUTTI_TIMEOUT well below a second. */
void late_rank(tutti_comm *world)
{
    EXPECT_OK(tutti_barrier(world));
    if (tutti_rank(world) == 0) {
        EXPECT_ERROR(tutti_barrier(world), TUTTI_ERR_TIMEOUT, "for rank 1 (");
        usleep(1000000);
    } else {
        usleep(1500000);
    }
}

void missing_rank(tutti_comm *world)
{
    if (tutti_rank(world) == 1)
        return;
    EXPECT_ERROR(tutti_barrier(world), TUTTI_ERR_PEER, "rank 1 (");
    EXPECT_MESSAGE("called tutti_finalize");
}
