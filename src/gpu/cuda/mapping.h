/* Other ranks' device memory, mapped here by CUDA IPC.
 *
 * A mapping is known by its allocation's id, so it never serves another at the same address. It
 * keeps freed memory from going back to the GPU, so it is closed once it has lain idle. */
#ifndef TT_GPU_CUDA_MAPPING_H
#define TT_GPU_CUDA_MAPPING_H

#include "gpu/cuda/gpu.h"

/* An export is what a rank tells the others of a buffer, so that they can map it. */
struct tt_export {
    uint64_t id; /* 0 if there is no buffer */
    uint64_t start;
    uint64_t bytes;
    uint64_t offset; /* of the buffer in the allocation */
    struct tt_cuda_handle handle;
};

struct tt_mapping {
    struct tt_link link;
    tt_cuda_context context;
    int owner; /* a rank of the job */
    struct tt_export original;
    char *start;
    int users;
    int64_t used_at;
};

tutti_status tt_export(const struct tt_allocation *allocation, const char *buffer,
                       struct tt_export *exported);

tutti_status tt_mapping_get(struct tt_gpu *gpu, int owner, const struct tt_export *exported,
                            struct tt_mapping **mapping);
void tt_mapping_put(struct tt_mapping *mapping);

/* Moves those that have lain idle for long to `idle`. Closing them may wait for the whole GPU, so
 * it is a step of its own, which needs no serialising. It is for Tutti's own thread. */
void tt_mappings_collect_idle(struct tt_link *gpus, struct tt_link *idle);
void tt_mappings_close_idle(struct tt_link *idle);

void tt_mappings_close(struct tt_gpu *gpu, bool is_alive);

#endif
