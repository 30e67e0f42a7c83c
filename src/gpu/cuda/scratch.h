/* Pinned and device memory for Tutti's own use. Getting either takes milliseconds, and freeing it
 * waits for the whole GPU, so blocks are kept. */
#ifndef TT_GPU_CUDA_SCRATCH_H
#define TT_GPU_CUDA_SCRATCH_H

#include "gpu/cuda/gpu.h"

enum tt_scratch_kind {
    TT_PINNED_MEMORY,
    TT_DEVICE_MEMORY,
};

struct tt_scratch {
    struct tt_link link;
    struct tt_gpu *gpu;
    enum tt_scratch_kind kind;
    char *data;
    size_t bytes;
};

tutti_status tt_scratch_take(struct tt_gpu *gpu, enum tt_scratch_kind kind, size_t bytes,
                             struct tt_scratch **block);
/* Sets `*block` to NULL, which it may be already. */
void tt_scratch_give_back(struct tt_scratch **block);
void tt_scratch_close(struct tt_gpu *gpu, bool is_alive);

#endif
