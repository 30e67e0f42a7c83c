#include "gpu/gpu.h"

#include <stdlib.h>

#include "gpu/launch.h"
#include "gpu/mapping.h"
#include "gpu/scratch.h"

tutti_status tt_cuda_check(const char *call, int result)
{
    if (result == 0)
        return TUTTI_OK;
    return TT_FAIL(TUTTI_ERR_RESOURCE, "CUDA's %s failed: %s", call, tt_cuda_error_text(result));
}

tutti_status tt_cuda_leave(const char *call, int result)
{
    tt_cuda.cuCtxPopCurrent(&(tt_cuda_context){NULL});
    return tt_cuda_check(call, result);
}

/* 0 if the driver is too old to know it. */
static int attribute(int device, int which)
{
    int value = 0;
    return tt_cuda.cuDeviceGetAttribute(&value, which, device) == 0 ? value : 0;
}

static tutti_status furnish(struct tt_gpu *gpu)
{
    int device = 0;
    TT_TRY(TT_CUDA(gpu->context, cuMemHostAlloc, &gpu->witness, 1, 0));
    gpu->witness_id = tt_allocation_at(gpu->witness).id;
    TT_TRY(TT_CUDA(gpu->context, cuCtxGetDevice, &device));
    gpu->needs_flush = attribute(device, TT_CUDA_WRITES_ORDERING) < TT_CUDA_FOR_OWNER;
    bool can_flush = tt_cuda.cuFlushGPUDirectRDMAWrites &&
                     (attribute(device, TT_CUDA_FLUSH_OPTIONS) & TT_CUDA_FLUSH_BY_HOST);
    gpu->suits_nic = attribute(device, TT_CUDA_HAS_RDMA) && (can_flush || !gpu->needs_flush);
    for (int queue = 0; queue < TT_GPU_QUEUES; queue++)
        TT_TRY(TT_CUDA(gpu->context, cuStreamCreate, &gpu->streams[queue], TT_CUDA_NON_BLOCKING));
    return TUTTI_OK;
}

bool tt_gpu_is_alive(const struct tt_gpu *gpu)
{
    return gpu->witness && tt_allocation_at(gpu->witness).id == gpu->witness_id;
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
        TT_CUDA(gpu->context, cuMemFreeHost, gpu->witness);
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

tutti_status tt_gpu_copy(struct tt_gpu *gpu, enum tt_gpu_queue queue, void *to, const void *from,
                         size_t bytes)
{
    if (bytes == 0 || to == from)
        return TUTTI_OK;
    return TT_CUDA(gpu->context, cuMemcpyAsync, to, from, bytes, gpu->streams[queue]);
}

tutti_status tt_gpu_finish(struct tt_gpu *gpu, enum tt_gpu_queue queue)
{
    return TT_CUDA(gpu->context, cuStreamSynchronize, gpu->streams[queue]);
}

tutti_status tt_gpu_copy_now(struct tt_gpu *gpu, void *to, const void *from, size_t bytes)
{
    TT_TRY(tt_gpu_copy(gpu, TT_GPU_WORK, to, from, bytes));
    return tt_gpu_finish(gpu, TT_GPU_WORK);
}

tutti_status tt_gpu_flush_nic_writes(struct tt_gpu *gpu)
{
    if (!gpu->needs_flush)
        return TUTTI_OK;
    return TT_CUDA(gpu->context, cuFlushGPUDirectRDMAWrites, 0, TT_CUDA_FOR_OWNER);
}

bool tt_gpu_current_bus_id(char text[TT_BUS_ID_TEXT])
{
    int device = 0;
    return tt_cuda_is_loaded() && tt_cuda.cuCtxGetDevice(&device) == 0 &&
           tt_cuda.cuDeviceGetPCIBusId(text, TT_BUS_ID_TEXT, device) == 0;
}
