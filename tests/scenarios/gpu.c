/* What is special about GPU memory. ON_GPU runs the other scenarios on it. */
#include "../support/twins.h"
#include "job.h"

enum {
    COUNT = 200000
};

static int32_t host[COUNT];

static int32_t *on_gpu(int32_t first)
{
    int32_t *memory = cuda_allocate(sizeof host, false);
    for (int32_t i = 0; i < COUNT; i++)
        host[i] = first + i;
    EXPECT(memory && cuda_copy(memory, host, sizeof host), "no GPU memory");
    return memory;
}

static void expect_sums(const int32_t *sums, int32_t first, int ranks)
{
    EXPECT(cuda_copy(host, sums, sizeof host), "a download");
    for (int32_t i = 0; i < COUNT; i++)
        EXPECT(host[i] == (first + i) * ranks, "%d at %d", host[i], i);
}

static void sum_in_fresh_memory(int32_t first, tutti_comm *world)
{
    int32_t *in = on_gpu(first);
    int32_t *out = on_gpu(0);
    EXPECT_OK(tutti_allreduce(in, out, COUNT, TUTTI_I32, TUTTI_SUM, world));
    const char *expected = getenv("EXPECTED_ALGORITHM");
    EXPECT(!expected || strstr(tutti_last_algorithm(world), expected), "%s",
           tutti_last_algorithm(world));
    expect_sums(out, first, tutti_size(world));
    cuda_free(in);
    cuda_free(out);
}

/* Each allocation gets the address of the one before. */
void gpu_memory_anew(tutti_comm *world)
{
    for (int32_t turn = 0; turn < 5; turn++)
        sum_in_fresh_memory(1000 * turn, world);
}

/* The CUDA runtime loads the driver on its first call, which may well come after many of Tutti's.
 */
void driver_comes_late(tutti_comm *world)
{
    int32_t one = 1;
    EXPECT_REFUSED(tutti_after_stream(NULL, world), "has not loaded the CUDA driver");
    EXPECT_OK(tutti_allreduce(&one, &one, 1, TUTTI_I32, TUTTI_MAX, world));
    EXPECT(!tt_cuda_is_loaded(), "Tutti has loaded the driver");
    EXPECT(!cuda_open(0), "no GPU");
    int32_t *small = on_gpu(7);
    EXPECT_OK(tutti_allreduce(small, &one, 1, TUTTI_I32, TUTTI_SUM, world));
    EXPECT(one == 7 * tutti_size(world), "%d", one);
    cuda_free(small);
    sum_in_fresh_memory(3, world);
}

/* Programs often do so just before MPI_Finalize. */
void device_is_reset(tutti_comm *world)
{
    for (int32_t turn = 0; turn < 2; turn++) {
        sum_in_fresh_memory(turn, world);
        EXPECT_OK(tutti_barrier(world));
        EXPECT(((int (*)(int))cuda_find("cuDevicePrimaryCtxReset_v2"))(0) == 0, "no reset");
        EXPECT(!cuda_open(0), "no GPU");
    }
}

static size_t free_gpu_memory(void)
{
    size_t available = 0;
    EXPECT(((int (*)(size_t *, size_t *))cuda_find("cuMemGetInfo_v2"))(&available, &(size_t){0}) ==
               0,
           "no figure");
    return available;
}

/* Another rank's mapping, or the NIC's registration, would keep it from going back. */
void freed_memory_returns(tutti_comm *world)
{
    size_t bytes = 64 << 20;
    sum_in_fresh_memory(0, world);
    EXPECT_OK(tutti_barrier(world));
    size_t before = free_gpu_memory();
    EXPECT_OK(tutti_barrier(world));
    char *memory = cuda_allocate(bytes, false);
    EXPECT_OK(tutti_bcast(memory, 1 << 20, TUTTI_U8, 0, world));
    cuda_free(memory);
    for (int naps = 0; free_gpu_memory() + bytes / 2 < before; naps++) {
        EXPECT(naps < 1000, "the memory has not come back");
        usleep(20000);
    }
    EXPECT_OK(tutti_barrier(world));
}

/* A stream that stands still until the test lets it go, and then fills a buffer. */
struct gate {
    tt_cuda_stream stream;
    volatile uint32_t *word;
    int32_t *source;
    int32_t *buffer;
};

static struct gate close_gate(int32_t first, tutti_comm *world)
{
    typedef int wait_for_value(tt_cuda_stream, volatile void *, uint32_t, unsigned);
    struct gate gate = {.source = on_gpu(first), .buffer = on_gpu(-1)};
    /* The driver may wait for all streams while it allocates and compiles, so that comes first. */
    EXPECT_OK(tutti_allreduce(gate.buffer, gate.buffer, COUNT, TUTTI_I32, TUTTI_SUM, world));
    EXPECT(tt_cuda.cuMemHostAlloc((void **)&gate.word, sizeof *gate.word, 2) == 0, "no word");
    *gate.word = 0;
    EXPECT(tt_cuda.cuStreamCreate(&gate.stream, TT_CUDA_NON_BLOCKING) == 0 &&
               ((wait_for_value *)cuda_find("cuStreamWaitValue32_v2"))(gate.stream, gate.word, 1,
                                                                       0) == 0 &&
               tt_cuda.cuMemcpyAsync(gate.buffer, gate.source, sizeof host, gate.stream) == 0,
           "no stream");
    return gate;
}

static void remove_gate(const struct gate *gate)
{
    *gate->word = 1;
    tt_cuda.cuStreamSynchronize(gate->stream);
    tt_cuda.cuStreamDestroy(gate->stream);
    tt_cuda.cuMemFreeHost((void *)gate->word);
    cuda_free(gate->source);
    cuda_free(gate->buffer);
}

void calls_follow_streams(tutti_comm *world)
{
    tutti_request *requests[2];
    struct gate gate = close_gate(50, world);
    EXPECT_OK(tutti_after_stream(gate.stream, world));
    EXPECT_OK(tutti_ibarrier(world, &requests[0]));
    EXPECT_OK(tutti_after_stream(gate.stream, world));
    EXPECT_OK(tutti_iallreduce(gate.buffer, gate.buffer, COUNT, TUTTI_I32, TUTTI_SUM, world,
                               &requests[1]));
    for (int i = 0, finished = 0; i < 100; i++, usleep(300)) {
        EXPECT_OK(tutti_test(&requests[i % 2], &finished));
        EXPECT(!finished, "a call has overtaken its stream");
    }
    *gate.word = 1;
    EXPECT_OK(tutti_waitall(LENGTH(requests), requests));
    expect_sums(gate.buffer, 50, tutti_size(world));
    remove_gate(&gate);
}

/* Rank 1's stream never moves. With TUTTI_TIMEOUT, all are told. */
void stream_stands_still(tutti_comm *world)
{
    struct gate gate = close_gate(0, world);
    *gate.word = tutti_rank(world) != 1;
    EXPECT_OK(tutti_after_stream(gate.stream, world));
    EXPECT_ERROR(tutti_allreduce(gate.buffer, gate.buffer, COUNT, TUTTI_I32, TUTTI_SUM, world),
                 TUTTI_ERR_TIMEOUT, "rank 1");
    remove_gate(&gate);
}

void gpu_misuse(tutti_comm *world)
{
    int32_t *memory = on_gpu(0);
    tutti_window *window = NULL;
    EXPECT_REFUSED(tutti_after_stream(NULL, NULL), "null");
    EXPECT_OK(tutti_window_create(64, 0, world, &window));
    EXPECT_REFUSED(tutti_put(memory, 8, 0, 0, window), "GPU memory");
    EXPECT_OK(tutti_window_free(window));
    size_t count = tutti_rank(world) == 0 ? COUNT : 10;
    tutti_status status = tutti_allreduce(memory, memory, count, TUTTI_I32, TUTTI_SUM, world);
    EXPECT(status == TUTTI_ERR_MISMATCH, "%d: %s", status, tutti_last_error());
    EXPECT_MESSAGE("allreduce of 10 i32");
    cuda_free(memory);
}

/* Whichever call of the driver fails, the result is right or an error names that call. */
void driver_fails(tutti_comm *world)
{
    int32_t *memory = on_gpu(5);
    const char *wanted = getenv("FAILING_CALL");
    EXPECT(wanted, "FAILING_CALL is not set");
    if (tutti_rank(world) == 0)
        setenv("CUDA_STAND_IN_FAILS", wanted, 1);
    tutti_status status = tutti_allreduce(memory, memory, COUNT, TUTTI_I32, TUTTI_SUM, world);
    if (status == TUTTI_OK)
        expect_sums(memory, 5, tutti_size(world));
    else
        EXPECT(strstr(tutti_last_error(), "CUDA") && strstr(tutti_last_error(), "rank 0"), "%s",
               tutti_last_error());
    /* A failed rank's peers may still be in its memory, until they too have returned. */
    tutti_comm *survivors = NULL;
    if (tutti_comm_shrink(world, NULL, &survivors) != TUTTI_OK || tutti_size(survivors) == 1)
        usleep(100000);
    printf("%s\n", status == TUTTI_OK ? "right" : "error");
    cuda_free(memory);
}
