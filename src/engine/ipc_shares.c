/* A rank's share of each collective, once it reaches all ranks' device memory. */
#include "engine/device.h"
#include "gpu/launch.h"

/* Slices start on multiples of this, so that aligned buffers give aligned slices. */
#define SLICE_GRAIN ((size_t)256)

struct share {
    const struct tt_call *call;
    struct tt_ipc *ipc;
    struct tt_gpu *gpu;
    int rank;
    int size;
};

/* Reduces a part of the first so many ranks' inputs. */
static tutti_status reduce(const struct share *share, char *to, int ranks, size_t offset,
                           size_t bytes)
{
    if (bytes == 0 || ranks == 0)
        return TUTTI_OK;
    struct tt_gpu_reduction reduction = {tt_device_task(share->call, ranks, share->size),
                                         .elements = bytes / share->call->blocks.unit};
    reduction.targets[0] = to;
    for (int rank = 0; rank < ranks; rank++)
        reduction.sources[rank] = share->ipc->ins[rank] + offset;
    return tt_gpu_reduce(share->gpu, &reduction);
}

static size_t vector_bytes(const struct share *share)
{
    return tt_block_bytes(&share->call->blocks, 0, 1);
}

static size_t slice_start(const struct share *share, int rank)
{
    size_t each = tt_round_up(tt_divide_up(vector_bytes(share), (size_t)share->size), SLICE_GRAIN);
    return tt_min((size_t)rank * each, vector_bytes(share));
}

static tutti_status reduce_own_slice(const struct share *share)
{
    size_t start = slice_start(share, share->rank);
    return reduce(share, share->call->out + start, share->size, start,
                  slice_start(share, share->rank + 1) - start);
}

static tutti_status fetch_slices(const struct share *share)
{
    for (int i = 1; i < share->size; i++) {
        int rank = (share->rank + i) % share->size;
        size_t start = slice_start(share, rank);
        size_t bytes = slice_start(share, rank + 1) - start;
        if (bytes > 0)
            TT_TRY(tt_gpu_copy(share->gpu, TT_GPU_WORK, share->call->out + start,
                               share->ipc->outs[rank] + start, bytes));
    }
    return TUTTI_OK;
}

static tutti_status scan(const struct share *share, int ranks)
{
    const struct tt_call *call = share->call;
    struct tt_ipc *ipc = share->ipc;
    if (call->in_place && ranks > 0)
        TT_TRY(tt_scratch_take(share->gpu, TT_DEVICE_MEMORY, vector_bytes(share), &ipc->result));
    return reduce(share, ipc->result ? ipc->result->data : call->out, ranks, 0,
                  vector_bytes(share));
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

static struct share share_of(const struct tt_request *request)
{
    return (struct share){&request->call, &request->device->ipc, request->device->gpu,
                          request->context->rank, request->context->layout.size};
}

tutti_status tt_ipc_start_share(const struct tt_request *request)
{
    struct share share = share_of(request);
    const struct tt_call *call = share.call;
    int root = call->signature.root;
    size_t own_offset = tt_block_offset(&call->blocks, share.rank);
    switch (tt_shapes[call->problem.collective].pattern) {
    case TT_BCAST:
        return copy(&share, call->out, share.ipc->ins[root], 0);
    case TT_ALLREDUCE:
        return reduce_own_slice(&share);
    case TT_REDUCE:
        return reduce(&share, call->out, share.rank == root ? share.size : 0, 0,
                      vector_bytes(&share));
    case TT_SCAN:
        return scan(&share, share.rank + 1);
    case TT_EXSCAN:
        return scan(&share, share.rank);
    case TT_ALLGATHER:
        return fetch_from_all(&share, 0);
    case TT_GATHER:
        return share.rank == root ? fetch_from_all(&share, 0) : TUTTI_OK;
    case TT_SCATTER:
        return copy(&share, call->out, share.ipc->ins[root] + own_offset, share.rank);
    case TT_ALLTOALL:
        return fetch_from_all(&share, own_offset);
    default:
        return reduce(&share, call->out, share.size, own_offset,
                      tt_block_bytes(&call->blocks, share.rank, 1));
    }
}

tutti_status tt_ipc_finish_share(const struct tt_request *request)
{
    struct share share = share_of(request);
    if (share.ipc->result)
        return copy(&share, share.call->out, share.ipc->result->data, 0);
    return share.call->problem.collective == TT_ALLREDUCE ? fetch_slices(&share) : TUTTI_OK;
}
