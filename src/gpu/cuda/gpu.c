#include "gpu/cuda/gpu.h"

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

bool tt_gpu_is_alive(const struct tt_gpu *gpu)
{
    return gpu->sentinel && tt_allocation_at(gpu->sentinel).id == gpu->sentinel_id;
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
