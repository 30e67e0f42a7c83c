/* Reductions on the GPU, with the bits that tt_reduce gives, but for which NaN a sum yields. */
#ifndef TT_GPU_CUDA_LAUNCH_H
#define TT_GPU_CUDA_LAUNCH_H

#include "gpu/cuda/gpu.h"
#include "gpu/cuda/kernel.h"

/* The target gets the reduction of the sources, and may be one of them. */
struct tt_gpu_reduction {
    struct tt_kernel_task task;
    size_t elements;
    const char *sources[TT_KERNEL_OPERANDS];
    char *target;
};

/* Starts the reduction in TT_GPU_WORK. A kernel is written and compiled when it is first needed. */
tutti_status tt_gpu_reduce(struct tt_gpu *gpu, const struct tt_gpu_reduction *reduction);

void tt_kernels_unload(struct tt_gpu *gpu, bool is_alive);

#endif
