/* Registers device memory: as a dma-buf, or else through the peer memory module. */
#include <unistd.h>

#include "gpu/cuda/gpu.h"
#include "net/nic/registry.h"

static struct ibv_mr *register_dmabuf(const struct tt_rail *rail, struct iovec data, int access,
                                      tt_cuda_context context)
{
    size_t page = (size_t)sysconf(_SC_PAGESIZE);
    size_t lead = (uintptr_t)data.iov_base % page;
    int fd = -1;
    if (!tt_ibv.reg_dmabuf_mr || !tt_cuda.cuMemGetHandleForAddressRange ||
        TT_CUDA(context, cuMemGetHandleForAddressRange, &fd, (char *)data.iov_base - lead,
                tt_round_up(lead + data.iov_len, page), TT_CUDA_DMA_BUF, 0) != TUTTI_OK)
        return NULL;
    struct ibv_mr *region =
        tt_ibv.reg_dmabuf_mr(rail->pd, lead, data.iov_len, (uintptr_t)data.iov_base, fd, access);
    close(fd);
    return region;
}

struct ibv_mr *tt_register_device_memory(const struct tt_rail *rail, struct iovec data, int access)
{
    tt_cuda_context context = tt_allocation_at(data.iov_base).context;
    /* Without this, the program's cuMemcpy could return before the NIC can see its bytes. */
    TT_CUDA(context, cuPointerSetAttribute, &(unsigned){1}, TT_CUDA_SYNC_MEMOPS, data.iov_base);
    struct ibv_mr *region = register_dmabuf(rail, data, access, context);
    return region ? region : tt_ibv.reg_mr(rail->pd, data.iov_base, data.iov_len, access);
}
