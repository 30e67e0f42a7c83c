/* Opens and closes what a job holds in each CUDA context. */
#include <stdlib.h>

#include "gpu/cuda/launch.h"
#include "gpu/cuda/mapping.h"
#include "gpu/cuda/scratch.h"

/* Returns 0 if the driver is too old to know the attribute. */
static int attribute(int device, int which)
{
    int value = 0;
    return tt_cuda.cuDeviceGetAttribute(&value, which, device) == 0 ? value : 0;
}

static tutti_status furnish(struct tt_gpu *gpu)
{
    int device = 0;
    TT_TRY(TT_CUDA(gpu->context, cuMemHostAlloc, &gpu->sentinel, 1, 0));
    gpu->sentinel_id = tt_allocation_at(gpu->sentinel).id;
    TT_TRY(TT_CUDA(gpu->context, cuCtxGetDevice, &device));
    gpu->needs_flush = attribute(device, TT_CUDA_WRITES_ORDERING) < TT_CUDA_FOR_OWNER;
    bool can_flush = tt_cuda.cuFlushGPUDirectRDMAWrites &&
                     (attribute(device, TT_CUDA_FLUSH_OPTIONS) & TT_CUDA_FLUSH_BY_HOST);
    gpu->suits_nic = attribute(device, TT_CUDA_HAS_RDMA) && (can_flush || !gpu->needs_flush);
    for (int queue = 0; queue < TT_GPU_QUEUES; queue++)
        TT_TRY(TT_CUDA(gpu->context, cuStreamCreate, &gpu->streams[queue], TT_CUDA_NON_BLOCKING));
    return TUTTI_OK;
}

static void close_gpu(struct tt_gpu *gpu)
{
    bool is_alive = tt_gpu_is_alive(gpu);
    tt_mappings_close(gpu, is_alive);
    tt_kernels_unload(gpu, is_alive);
    tt_scratch_close(gpu, is_alive);
    for (int queue = 0; queue < TT_GPU_QUEUES; queue++)
        if (is_alive && gpu->streams[queue])
            TT_CUDA(gpu->context, cuStreamDestroy, gpu->streams[queue]);
    if (is_alive)
        TT_CUDA(gpu->context, cuMemFreeHost, gpu->sentinel);
    free(gpu);
}

tutti_status tt_gpu_for(struct tt_link *gpus, const struct tt_allocation *allocation,
                        struct tt_gpu **gpu)
{
    TT_FOR_EACH (at, gpus) {
        *gpu = TT_CONTAINER(at, struct tt_gpu, link);
        if ((*gpu)->context == allocation->context && tt_gpu_is_alive(*gpu))
            return TUTTI_OK;
    }
    *gpu = NULL;
    struct tt_gpu *made = calloc(1, sizeof *made);
    if (!made)
        return TT_NO_MEMORY("a GPU's state");
    made->context = allocation->context;
    tt_list_init(&made->idle_blocks);
    tt_list_init(&made->kernels);
    tt_list_init(&made->mappings);
    tutti_status status = furnish(made);
    if (status != TUTTI_OK) {
        close_gpu(made);
        return status;
    }
    tt_list_append(gpus, &made->link);
    *gpu = made;
    return TUTTI_OK;
}

void tt_gpus_close(struct tt_link *gpus)
{
    TT_FOR_EACH (at, gpus)
        close_gpu(TT_CONTAINER(at, struct tt_gpu, link));
    tt_list_init(gpus);
}
