/* What a job holds in each CUDA context whose memory it has been given. The caller serialises all
 * calls, from whichever thread, and that thread's current context is left as it was. */
#ifndef TT_GPU_CUDA_GPU_H
#define TT_GPU_CUDA_GPU_H

#include "base/error.h"
#include "base/list.h"
#include "gpu/cuda/driver.h"

/* Copies to the host have a stream of their own, so that they overlap with all else. */
enum tt_gpu_queue {
    TT_GPU_DOWNLOADS,
    TT_GPU_WORK,
    TT_GPU_QUEUES,
};

struct tt_gpu {
    struct tt_link link;
    tt_cuda_context context;
    tt_cuda_stream streams[TT_GPU_QUEUES];
    bool suits_nic;
    bool needs_flush;
    /* A program may reset its device, which frees all that is held here without a word. This
     * allocation goes with it, and can be asked about safely. */
    void *sentinel;
    uint64_t sentinel_id;
    struct tt_link idle_blocks;
    struct tt_link kernels;
    struct tt_link mappings;
};

/* Returns the entry in `gpus` whose context reaches `allocation`, and makes it on first use. */
tutti_status tt_gpu_for(struct tt_link *gpus, const struct tt_allocation *allocation,
                        struct tt_gpu **gpu);
void tt_gpus_close(struct tt_link *gpus);
bool tt_gpu_is_alive(const struct tt_gpu *gpu);

/* The first of these only starts a copy. The second waits for all that have been started. */
tutti_status tt_gpu_copy(struct tt_gpu *gpu, enum tt_gpu_queue queue, void *to, const void *from,
                         size_t bytes);
tutti_status tt_gpu_finish(struct tt_gpu *gpu, enum tt_gpu_queue queue);
/* Starts a copy and waits for it. */
tutti_status tt_gpu_copy_now(struct tt_gpu *gpu, void *to, const void *from, size_t bytes);

/* Lets the GPU's later work see what a NIC has written. */
tutti_status tt_gpu_flush_nic_writes(struct tt_gpu *gpu);

enum {
    TT_BUS_ID_TEXT = 32
};

/* Gives a bus id such as "0000:17:00.0". Returns false if this thread has no current context. */
bool tt_gpu_current_bus_id(char text[TT_BUS_ID_TEXT]);

/* Calls the driver within a context. A failure names the call. */
#define TT_CUDA(context, name, ...)                                                                \
    (tt_cuda_check("cuCtxPushCurrent", tt_cuda.cuCtxPushCurrent(context)) == TUTTI_OK              \
         ? tt_cuda_leave(#name, tt_cuda.name(__VA_ARGS__))                                         \
         : TUTTI_ERR_RESOURCE)

tutti_status tt_cuda_check(const char *call, int result);
tutti_status tt_cuda_leave(const char *call, int result);

#endif
