#include "gpu/cuda/launch.h"

#include <stdlib.h>
#include <string.h>

struct kernel {
    struct tt_link link;
    struct tt_kernel_shape shape;
    tt_cuda_module module;
    tt_cuda_function function;
};

static void unload(struct tt_gpu *gpu, struct kernel *kernel, bool is_alive)
{
    if (is_alive && kernel->module)
        TT_CUDA(gpu->context, cuModuleUnload, kernel->module);
    tt_list_remove(&kernel->link);
    free(kernel);
}

static tutti_status compile(struct tt_gpu *gpu, struct kernel *kernel)
{
    char *ptx = tt_kernel_write(&kernel->shape);
    if (!ptx)
        return TT_NO_MEMORY("a kernel");
    tutti_status status = TT_CUDA(gpu->context, cuModuleLoadData, &kernel->module, ptx);
    free(ptx);
    TT_TRY(status);
    return TT_CUDA(gpu->context, cuModuleGetFunction, &kernel->function, kernel->module,
                   TT_KERNEL_NAME);
}

static tutti_status find_kernel(struct tt_gpu *gpu, const struct tt_kernel_shape *shape,
                                tt_cuda_function *function)
{
    TT_FOR_EACH (at, &gpu->kernels) {
        const struct kernel *known = TT_CONTAINER(at, struct kernel, link);
        *function = known->function;
        if (memcmp(&known->shape, shape, sizeof *shape) == 0)
            return TUTTI_OK;
    }
    struct kernel *made = malloc(sizeof *made);
    if (!made)
        return TT_NO_MEMORY("a kernel");
    *made = (struct kernel){.shape = *shape};
    tt_list_append(&gpu->kernels, &made->link);
    tutti_status status = compile(gpu, made);
    *function = made->function;
    if (status != TUTTI_OK)
        unload(gpu, made, true);
    return status;
}

/* Launches a kernel on `bytes` of each operand, from `offset` on. */
static tutti_status launch(struct tt_gpu *gpu, const struct tt_gpu_reduction *reduction,
                           const struct tt_kernel_shape *shape, size_t offset, size_t bytes)
{
    size_t threads = bytes / (size_t)shape->span;
    if (threads == 0)
        return TUTTI_OK;
    tt_cuda_function function = NULL;
    TT_TRY(find_kernel(gpu, shape, &function));
    uint64_t arguments[2 + TT_KERNEL_OPERANDS] = {threads};
    uint64_t *next = arguments + 1;
    for (int i = 0; i < shape->task.sources; i++)
        *next++ = (uintptr_t)reduction->sources[i] + offset;
    *next = (uintptr_t)reduction->target + offset;
    unsigned blocks = (unsigned)tt_divide_up(threads, TT_KERNEL_THREADS);
    return TT_CUDA(gpu->context, cuLaunchKernel, function, blocks, 1, 1, TT_KERNEL_THREADS, 1, 1, 0,
                   gpu->streams[TT_GPU_WORK], (void *[]){arguments}, NULL);
}

/* Returns the largest power of two, up to a vector's size, that divides all addresses. */
static int alignment_of(const struct tt_gpu_reduction *reduction)
{
    uintptr_t bits = TT_KERNEL_VECTOR | (uintptr_t)reduction->target;
    for (int i = 0; i < reduction->task.sources; i++)
        bits |= (uintptr_t)reduction->sources[i];
    return (int)(bits & -bits);
}

tutti_status tt_gpu_reduce(struct tt_gpu *gpu, const struct tt_gpu_reduction *reduction)
{
    const struct tt_kernel_task *task = &reduction->task;
    int unit = tt_type_sizes[task->type];
    size_t bytes = reduction->elements * (size_t)unit;
    if (task->sources == 1 && task->divisor == 1)
        return tt_gpu_copy(gpu, TT_GPU_WORK, reduction->target, reduction->sources[0], bytes);
    int alignment = alignment_of(reduction);
    size_t in_vectors = alignment == TT_KERNEL_VECTOR ? bytes - bytes % TT_KERNEL_VECTOR : 0;
    struct tt_kernel_shape by_vector = {*task, TT_KERNEL_VECTOR, TT_KERNEL_VECTOR};
    struct tt_kernel_shape by_element = {*task, unit, tt_min_int(tt_min_int(alignment, unit), 4)};
    TT_TRY(launch(gpu, reduction, &by_vector, 0, in_vectors));
    return launch(gpu, reduction, &by_element, in_vectors, bytes - in_vectors);
}

void tt_kernels_unload(struct tt_gpu *gpu, bool is_alive)
{
    TT_FOR_EACH (at, &gpu->kernels)
        unload(gpu, TT_CONTAINER(at, struct kernel, link), is_alive);
}
