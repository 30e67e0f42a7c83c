/* Calls that must fail, say why, write nothing, and not hang. */
#include "../support/affine.h"
#include "job.h"

static void bad_blocks(tutti_comm *world)
{
    int32_t data[256] = {0};
    size_t ones[64];
    size_t zeros[64] = {0};
    size_t huge[64];
    for (int i = 0; i < 64; i++) {
        ones[i] = 1;
        huge[i] = SIZE_MAX / 4;
    }
    int32_t *out = data + 128;
    EXPECT_REFUSED(tutti_allgather(data, NULL, 1, TUTTI_I32, world), "output buffer is null");
    EXPECT_REFUSED(tutti_allgather((char *)out + 1, out, 1, TUTTI_I32, world), "overlap");
    EXPECT_REFUSED(tutti_alltoall(out + 1, out, 2, TUTTI_I32, world), "overlap");
    EXPECT_REFUSED(tutti_alltoall(data, out, SIZE_MAX / 4, TUTTI_I32, world), "overflow");
    EXPECT_REFUSED(tutti_gather(data, out, 1, TUTTI_I32, 64, world), "root 64");
    EXPECT_REFUSED(tutti_allgatherv(data, 1, out, NULL, NULL, TUTTI_I32, world),
                   "counts of the output buffer are null");
    EXPECT_REFUSED(tutti_allgatherv(data, 2, out, ones, NULL, TUTTI_I32, world),
                   "the count is 2, but counts[");
    EXPECT_REFUSED(tutti_allgatherv(data, 1, out, ones, huge, TUTTI_I32, world), "overflow");
    EXPECT_REFUSED(tutti_alltoallv(data, ones, NULL, out, zeros, NULL, TUTTI_I32, world),
                   "sends itself 4 bytes");
    EXPECT_REFUSED(tutti_reduce_scatter(data, out, huge, TUTTI_I32, TUTTI_SUM, world), "overflow");
    if (tutti_size(world) > 1)
        EXPECT_REFUSED(tutti_allgatherv(data, 1, out, ones, zeros, TUTTI_I32, world),
                       "two blocks of the output");
}

static void bad_ops_and_requests(tutti_comm *world)
{
    int64_t in[2] = {0};
    int64_t out[2];
    tutti_op op = 0;
    tutti_request *request = NULL;
    EXPECT_REFUSED(tutti_scan(in, out, 1, TUTTI_I32, TUTTI_AVG, world), "avg does not fit a scan");
    EXPECT_REFUSED(tutti_reduce(in, out, 1, TUTTI_COMPLEX_F32, TUTTI_MAX, 0, world),
                   "max does not fit the type complex");
    EXPECT_REFUSED(tutti_allreduce(in, out, 1, TUTTI_I32, TUTTI_MINLOC, world),
                   "minloc does not fit");
    EXPECT_REFUSED(tutti_allreduce(in, out, 1, tutti_opaque_type(8), TUTTI_SUM, world),
                   "the type opaque");
    EXPECT_REFUSED(tutti_bcast(in, 1, tutti_opaque_type(4097), 0, world), "from 1 to 4096 bytes");
    EXPECT_REFUSED(tutti_op_create(NULL, NULL, 1, &op), "the function is null");
    EXPECT_REFUSED(tutti_op_free(TUTTI_SUM), "is no op from");
    EXPECT_OK(tutti_op_create(add_up_affines, NULL, 1, &op));
    EXPECT_OK(tutti_op_free(op));
    EXPECT_REFUSED(tutti_allreduce(in, out, 1, TUTTI_I32, op, world), "is no op");

    EXPECT_REFUSED(tutti_ibarrier(world, NULL), "place for the request is null");
    EXPECT_REFUSED(tutti_ibcast(NULL, 1, TUTTI_I32, 0, world, &request), "buffer is null");
    EXPECT_REFUSED(tutti_barrier_init(NULL, &request), "communicator is null");
    EXPECT_REFUSED(tutti_isend(in, 1, TUTTI_I32, -1, 0, world, &request), "send: peer -1");
    EXPECT_REFUSED(tutti_recv(in, 1, TUTTI_I32, 0, -3, world, NULL), "tag -3");
    EXPECT_REFUSED(tutti_start(request), "request is null");
    EXPECT_REFUSED(tutti_wait(NULL), "null");
    EXPECT_OK(tutti_wait(&request));
    EXPECT_REFUSED(tutti_comm_split(world, -1, 0, &(tutti_comm *){NULL}), "colour -1");
    EXPECT_REFUSED(tutti_comm_dup(world, NULL), "null");
}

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

    bad_blocks(world);
    bad_ops_and_requests(world);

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

/* The same once both counts take the short way. */
void familiar_short_count(tutti_comm *world)
{
    float data[200] = {0};
    for (size_t call = 0; call < 6; call++)
        EXPECT_OK(tutti_allreduce(data, data + 100, 99 + call % 2, TUTTI_F32, TUTTI_SUM, world));
    short_count(world);
}

/* For 2 ranks, with TUTTI_TIMEOUT well below a second. */
void late_rank(tutti_comm *world)
{
    tutti_comm *other = NULL;
    EXPECT_OK(tutti_comm_dup(world, &other));
    if (tutti_rank(world) == 0) {
        EXPECT_ERROR(tutti_barrier(world), TUTTI_ERR_TIMEOUT, "for rank 1 (");
        EXPECT_ERROR(tutti_recv(NULL, 0, TUTTI_U8, 1, 9, other, NULL), TUTTI_ERR_TIMEOUT,
                     "tag 9 from rank 1 (");
        usleep(1000000);
    } else {
        usleep(2300000);
    }
}

void missing_rank(tutti_comm *world)
{
    if (tutti_rank(world) == 1)
        return;
    EXPECT_ERROR(tutti_barrier(world), TUTTI_ERR_PEER, "rank 1 (");
    EXPECT_MESSAGE("called tutti_finalize");
}

void missing_message(tutti_comm *world)
{
    if (tutti_rank(world) == 1)
        return;
    EXPECT_ERROR(tutti_recv(NULL, 0, TUTTI_U8, 1, 4, world, NULL), TUTTI_ERR_PEER,
                 "with tag 4 from rank 1 (");
    EXPECT_MESSAGE("called tutti_finalize");
}

void uneven_counts_differ(tutti_comm *world)
{
    int32_t in[64] = {0};
    int32_t out[64] = {0};
    size_t counts[64] = {1, 1};
    EXPECT((size_t)tutti_size(world) <= LENGTH(counts), "too many ranks for this scenario");
    counts[tutti_rank(world) == 1 ? 1 : 0] = 2;
    tutti_comm *copy = NULL;
    EXPECT_OK(tutti_comm_dup(world, &copy));
    EXPECT_ERROR(
        tutti_allgatherv(in, counts[tutti_rank(world)], out, counts, NULL, TUTTI_I32, copy),
        TUTTI_ERR_MISMATCH, "counts that hash to");

    /* Only the root can tell that rank 1 sends two elements, not one. */
    tutti_status status =
        tutti_gatherv(in, counts[tutti_rank(world)], out, counts, NULL, TUTTI_I32, 0, world);
    if (tutti_rank(world) == 0) {
        EXPECT_ERROR(status, TUTTI_ERR_MISMATCH, "sent 8 bytes, but rank 0 (");
        EXPECT_MESSAGE("expected 4");
    }
}

void forgotten_request(tutti_comm *world)
{
    tutti_request *request = NULL;
    EXPECT_OK(tutti_irecv(NULL, 0, TUTTI_U8, 0, 3, world, NULL, &request));
    finalize_must_return = TUTTI_ERR_ARGUMENT;
    finalize_must_say = "a request was never waited for: a receive";
}

/* Rank 0's second call is a barrier, and the others' third: it must not pass for their second. */
void lone_barrier(tutti_comm *world)
{
    EXPECT_OK(tutti_barrier(world));
    if (tutti_rank(world) > 0)
        EXPECT_REFUSED(tutti_bcast(NULL, 1, TUTTI_U8, 0, world), "null");
    EXPECT(tutti_barrier(world) != TUTTI_OK, "the ranks are in different calls");
}
