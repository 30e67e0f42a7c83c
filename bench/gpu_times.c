/* usage: gpu-times [BYTES...], under a launcher
 * Times an allreduce of device memory beside what a program does without it: copy to pinned memory,
 * allreduce there, copy back. Rank 0 then times reduction kernels beside the driver's own copy. */
#include <stdio.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/text.h"
#include "cuda.h"
#include "gpu/cuda/launch.h"
#include "samples.h"

enum {
    SAMPLES = 15,
    BATCH = 10, /* kernels or copies for each wait */
};

#define KERNEL_BYTES (256 * TT_MIB)

struct buffers {
    size_t count;
    float *in;
    float *out;
    float *host_in;
    float *host_out;
};

static void require(bool has_worked, const char *what)
{
    if (has_worked)
        return;
    fprintf(stderr, "gpu-times: %s failed. %s\n", what, tutti_last_error());
    exit(1);
}

static void sum(const float *in, float *out, size_t count, tutti_comm *world)
{
    require(tutti_allreduce(in, out, count, TUTTI_F32, TUTTI_SUM, world) == TUTTI_OK, "allreduce");
}

static void sum_by_host(const struct buffers *buffers, tutti_comm *world)
{
    size_t bytes = buffers->count * sizeof(float);
    require(cuda_copy(buffers->host_in, buffers->in, bytes), "a copy");
    sum(buffers->host_in, buffers->host_out, buffers->count, world);
    require(cuda_copy(buffers->out, buffers->host_out, bytes), "a copy");
}

/* The slowest rank's seconds, for a call whose result is right. */
static double time_call(const struct buffers *buffers, bool is_by_host, int turn, tutti_comm *world)
{
    size_t bytes = buffers->count * sizeof(float);
    for (size_t i = 0; i < buffers->count; i++)
        buffers->host_in[i] = (float)((int)(i % 1021) + turn + tutti_rank(world));
    require(cuda_copy(buffers->in, buffers->host_in, bytes), "a copy");
    require(tutti_barrier(world) == TUTTI_OK, "a barrier");
    int64_t start = tt_now();
    if (is_by_host)
        sum_by_host(buffers, world);
    else
        sum(buffers->in, buffers->out, buffers->count, world);
    double seconds = (double)(tt_now() - start) / TT_SECOND;
    require(tutti_allreduce(&seconds, &seconds, 1, TUTTI_F64, TUTTI_MAX, world) == TUTTI_OK, "max");
    require(cuda_copy(buffers->host_out, buffers->out, bytes), "a copy");
    int size = tutti_size(world);
    int of_ranks = size * (size - 1) / 2;
    for (size_t i = 0; i < buffers->count; i++)
        require(buffers->host_out[i] == (float)(((int)(i % 1021) + turn) * size + of_ranks),
                "the check of the sum");
    return seconds;
}

static void compare_with_baseline(size_t bytes, tutti_comm *world)
{
    struct buffers buffers = {bytes / sizeof(float), cuda_allocate(bytes, false),
                              .out = cuda_allocate(bytes, false)};
    require(buffers.in && buffers.out &&
                tt_cuda.cuMemHostAlloc((void **)&buffers.host_in, bytes, 0) == 0 &&
                tt_cuda.cuMemHostAlloc((void **)&buffers.host_out, bytes, 0) == 0,
            "an allocation");
    double samples[2][SAMPLES];
    for (int turn = 0; turn < 2 * SAMPLES; turn++)
        samples[turn % 2][turn / 2] = time_call(&buffers, turn % 2, turn, world);
    double direct = samples_percentile(samples[0], SAMPLES, 50);
    double baseline = samples_percentile(samples[1], SAMPLES, 50);
    if (tutti_rank(world) == 0)
        printf("allreduce, %d ranks, %9zu bytes: %8.1f us, by the host %8.1f us, ratio %5.2f\n",
               tutti_size(world), bytes, direct * 1e6, baseline * 1e6, baseline / direct);
    cuda_free(buffers.in);
    cuda_free(buffers.out);
    tt_cuda.cuMemFreeHost(buffers.host_in);
    tt_cuda.cuMemFreeHost(buffers.host_out);
}

/* In bytes read and written a second. With one source, it is the driver's copy. */
static double bandwidth(struct tt_gpu *gpu, char *memory, tutti_type type, tutti_op op, int sources)
{
    struct tt_gpu_reduction reduction = {{type, op, sources, .divisor = 1},
                                         .elements = KERNEL_BYTES / tt_type_size(type)};
    reduction.target = memory;
    for (int i = 0; i < sources; i++)
        reduction.sources[i] = memory + (size_t)(1 + i) * KERNEL_BYTES;
    double samples[SAMPLES];
    for (int sample = 0; sample < SAMPLES; sample++) {
        int64_t start = tt_now();
        for (int i = 0; i < BATCH; i++)
            require(tt_gpu_reduce(gpu, &reduction) == TUTTI_OK, "a kernel");
        require(tt_gpu_finish(gpu, TT_GPU_WORK) == TUTTI_OK, "a kernel");
        samples[sample] = (double)(tt_now() - start) / TT_SECOND / BATCH;
    }
    return (double)KERNEL_BYTES * (sources + 1) / samples_percentile(samples, SAMPLES, 50);
}

static void time_kernels(int sources)
{
    static const struct {
        tutti_type type;
        tutti_op op;
    } kernels[] = {{TUTTI_F32, TUTTI_SUM},  {TUTTI_F64, TUTTI_SUM}, {TUTTI_F16, TUTTI_SUM},
                   {TUTTI_BF16, TUTTI_SUM}, {TUTTI_I32, TUTTI_MAX}, {TUTTI_U8, TUTTI_SUM}};
    char *memory = cuda_allocate((size_t)(sources + 1) * KERNEL_BYTES, false);
    struct tt_allocation allocation = tt_allocation_at(memory);
    struct tt_link gpus;
    struct tt_gpu *gpu = NULL;
    tt_list_init(&gpus);
    require(memory && tt_gpu_for(&gpus, &allocation, &gpu) == TUTTI_OK, "an allocation");
    double copy = bandwidth(gpu, memory, TUTTI_U8, TUTTI_SUM, 1);
    for (size_t i = 0; i < TT_LENGTH(kernels); i++) {
        double speed = bandwidth(gpu, memory, kernels[i].type, kernels[i].op, sources);
        printf("%s of %d x 256 MiB of %-4s: %6.0f GB/s, a copy %6.0f GB/s, ratio %4.2f\n",
               tt_op_name(kernels[i].op), sources, tt_type_name(kernels[i].type), speed / 1e9,
               copy / 1e9, speed / copy);
    }
    tt_gpus_close(&gpus);
    cuda_free(memory);
}

int main(int argc, char **argv)
{
    tutti_comm *world = NULL;
    require(tutti_init(NULL, &world) == TUTTI_OK, "tutti_init");
    const char *obstacle = cuda_open(tutti_rank(world));
    if (obstacle) {
        fprintf(stderr, "gpu-times: there is no GPU: %s\n", obstacle);
        return 1;
    }
    for (int i = 1; i < argc; i++) {
        size_t bytes = 0;
        require(tt_parse_size(argv[i], &bytes) && bytes >= sizeof(float), "reading a size");
        compare_with_baseline(bytes, world);
    }
    if (tutti_rank(world) == 0)
        time_kernels(tt_min_int(tt_max_int(tutti_size(world), 2), TT_KERNEL_OPERANDS));
    require(tutti_finalize(world) == TUTTI_OK, "tutti_finalize");
    return 0;
}
