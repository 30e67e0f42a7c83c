/* A rank's share of each collective, once it reaches all ranks' device memory. */
#include "engine/device.h"
#include "gpu/launch.h"

/* Slices start on multiples of this, so that aligned buffers give aligned slices. */
#define SLICE_GRAIN ((size_t)256)

struct share {
    const struct tt_call *call;
    const struct tt_ipc *ipc;
    struct tt_gpu *gpu;
    int rank;
    int size;
};

/* Of the first so many ranks' inputs, with no target yet. */
static struct tt_gpu_reduction reduction_of(const struct share *share, int ranks, size_t offset,
                                            size_t bytes)
{
    struct tt_gpu_reduction reduction = {tt_device_task(share->call, ranks, share->size),
                                         .elements = bytes / share->call->blocks.unit};
    for (int rank = 0; rank < ranks; rank++)
        reduction.sources[rank] = share->ipc->ins[rank] + offset;
    return reduction;
}

/* This rank's slice of `ranks` inputs, for the outputs of the ranks [first, end). */
static tutti_status reduce_slice(const struct share *share, int ranks, int first, int end)
{
    size_t total = tt_block_bytes(&share->call->blocks, 0, 1);
    size_t each = tt_round_up(tt_divide_up(total, (size_t)share->size), SLICE_GRAIN);
    size_t offset = (size_t)share->rank * each;
    if (offset >= total)
        return TUTTI_OK;
    struct tt_gpu_reduction reduction =
        reduction_of(share, ranks, offset, tt_clip(offset, each, total));
    reduction.task.targets = end - first;
    for (int rank = first; rank < end; rank++)
        reduction.targets[rank - first] = share->ipc->outs[rank] + offset;
    return tt_gpu_reduce(share->gpu, &reduction);
}

/* From the last rank down, since in place a result replaces an input of all later ones. */
static tutti_status scan_slice(const struct share *share, bool includes_own)
{
    for (int rank = share->size - 1; rank + includes_own > 0; rank--)
        TT_TRY(reduce_slice(share, rank + includes_own, rank, rank + 1));
    return TUTTI_OK;
}

static tutti_status reduce_own_block(const struct share *share)
{
    const struct tt_blocks *blocks = &share->call->blocks;
    struct tt_gpu_reduction reduction =
        reduction_of(share, share->size, tt_block_offset(blocks, share->rank),
                     tt_block_bytes(blocks, share->rank, 1));
    reduction.targets[0] = share->call->out;
    return tt_gpu_reduce(share->gpu, &reduction);
}

static tutti_status copy(const struct share *share, char *to, const char *from, int block)
{
    return tt_gpu_copy(share->gpu, TT_GPU_WORK, to, from,
                       tt_block_bytes(&share->call->blocks, block, 1));
}

/* Each rank starts at a different one, so that they do not all pull from one GPU. */
static tutti_status fetch_from_all(const struct share *share, size_t offset)
{
    const struct tt_call *call = share->call;
    for (int i = 0; i < share->size; i++) {
        int rank = (share->rank + i) % share->size;
        if (tt_block_bytes(&call->blocks, rank, 1) > 0)
            TT_TRY(copy(share, call->out + tt_block_offset(&call->blocks, rank),
                        share->ipc->ins[rank] + offset, rank));
    }
    return TUTTI_OK;
}

tutti_status tt_ipc_start_share(const struct tt_request *request)
{
    const struct tt_call *call = &request->call;
    const struct tt_ipc *ipc = &request->device->ipc;
    struct share share = {call, ipc, request->device->gpu, request->context->rank,
                          request->context->layout.size};
    int root = call->signature.root;
    size_t own_offset = tt_block_offset(&call->blocks, share.rank);
    switch (tt_shapes[call->problem.collective].pattern) {
    case TT_BCAST:
        return copy(&share, call->out, ipc->ins[root], 0);
    case TT_ALLREDUCE:
        return reduce_slice(&share, share.size, 0, share.size);
    case TT_REDUCE:
        return reduce_slice(&share, share.size, root, root + 1);
    case TT_SCAN:
    case TT_EXSCAN:
        return scan_slice(&share, call->problem.collective == TT_SCAN);
    case TT_ALLGATHER:
        return fetch_from_all(&share, 0);
    case TT_GATHER:
        return copy(&share, ipc->outs[root] + own_offset, call->in, share.rank);
    case TT_SCATTER:
        return copy(&share, call->out, ipc->ins[root] + own_offset, share.rank);
    case TT_ALLTOALL:
        return fetch_from_all(&share, own_offset);
    default:
        return reduce_own_block(&share);
    }
}
