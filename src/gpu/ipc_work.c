/* A rank's part of each collective, once it has mapped all ranks' device memory. */
#include "gpu/call.h"
#include "gpu/cuda/launch.h"

/* Slices start on multiples of this, so that aligned buffers give aligned slices. */
#define SLICE_GRAIN ((size_t)256)

struct work {
    const struct tt_call *call;
    struct tt_ipc *ipc;
    struct tt_gpu *gpu;
    int rank;
    int size;
};

/* Reduces a part of the first so many ranks' inputs. */
static tutti_status reduce(const struct work *work, char *to, int ranks, size_t offset,
                           size_t bytes)
{
    if (bytes == 0 || ranks == 0)
        return TUTTI_OK;
    struct tt_gpu_reduction reduction = {tt_kernel_task_for(work->call, ranks, work->size),
                                         .elements = bytes / work->call->blocks.unit};
    reduction.target = to;
    for (int rank = 0; rank < ranks; rank++)
        reduction.sources[rank] = work->ipc->ins[rank] + offset;
    return tt_gpu_reduce(work->gpu, &reduction);
}

static size_t vector_bytes(const struct work *work)
{
    return tt_block_bytes(&work->call->blocks, 0, 1);
}

static size_t slice_start(const struct work *work, int rank)
{
    size_t each = tt_round_up(tt_divide_up(vector_bytes(work), (size_t)work->size), SLICE_GRAIN);
    return tt_min((size_t)rank * each, vector_bytes(work));
}

static tutti_status reduce_own_slice(const struct work *work)
{
    size_t start = slice_start(work, work->rank);
    return reduce(work, work->call->out + start, work->size, start,
                  slice_start(work, work->rank + 1) - start);
}

static tutti_status fetch_slices(const struct work *work)
{
    for (int i = 1; i < work->size; i++) {
        int rank = (work->rank + i) % work->size;
        size_t start = slice_start(work, rank);
        size_t bytes = slice_start(work, rank + 1) - start;
        if (bytes > 0)
            TT_TRY(tt_gpu_copy(work->gpu, TT_GPU_WORK, work->call->out + start,
                               work->ipc->outs[rank] + start, bytes));
    }
    return TUTTI_OK;
}

static tutti_status scan(const struct work *work, int ranks)
{
    const struct tt_call *call = work->call;
    struct tt_ipc *ipc = work->ipc;
    if (call->in_place && ranks > 0)
        TT_TRY(tt_scratch_take(work->gpu, TT_DEVICE_MEMORY, vector_bytes(work), &ipc->result));
    return reduce(work, ipc->result ? ipc->result->data : call->out, ranks, 0, vector_bytes(work));
}

static tutti_status copy(const struct work *work, char *to, const char *from, int block)
{
    return tt_gpu_copy(work->gpu, TT_GPU_WORK, to, from,
                       tt_block_bytes(&work->call->blocks, block, 1));
}

/* Each rank starts at a different one, so that they do not all pull from one GPU. */
static tutti_status fetch_from_all(const struct work *work, size_t offset)
{
    const struct tt_call *call = work->call;
    for (int i = 0; i < work->size; i++) {
        int rank = (work->rank + i) % work->size;
        if (tt_block_bytes(&call->blocks, rank, 1) > 0)
            TT_TRY(copy(work, call->out + tt_block_offset(&call->blocks, rank),
                        work->ipc->ins[rank] + offset, rank));
    }
    return TUTTI_OK;
}

static struct work work_of(struct tt_gpu_call *device)
{
    return (struct work){&device->execution->call, &device->ipc, device->gpu,
                         device->execution->context->rank, device->execution->context->layout.size};
}

tutti_status tt_ipc_start_work(struct tt_gpu_call *device)
{
    struct work work = work_of(device);
    const struct tt_call *call = work.call;
    int root = call->signature.root;
    size_t own_offset = tt_block_offset(&call->blocks, work.rank);
    switch (tt_shapes[call->problem.collective].pattern) {
    case TT_BCAST:
        return copy(&work, call->out, work.ipc->ins[root], 0);
    case TT_ALLREDUCE:
        return reduce_own_slice(&work);
    case TT_REDUCE:
        return reduce(&work, call->out, work.rank == root ? work.size : 0, 0, vector_bytes(&work));
    case TT_SCAN:
        return scan(&work, work.rank + 1);
    case TT_EXSCAN:
        return scan(&work, work.rank);
    case TT_ALLGATHER:
        return fetch_from_all(&work, 0);
    case TT_GATHER:
        return work.rank == root ? fetch_from_all(&work, 0) : TUTTI_OK;
    case TT_SCATTER:
        return copy(&work, call->out, work.ipc->ins[root] + own_offset, work.rank);
    case TT_ALLTOALL:
        return fetch_from_all(&work, own_offset);
    default:
        return reduce(&work, call->out, work.size, own_offset,
                      tt_block_bytes(&call->blocks, work.rank, 1));
    }
}

tutti_status tt_ipc_finish_work(struct tt_gpu_call *device)
{
    struct work work = work_of(device);
    if (work.ipc->result)
        return copy(&work, work.call->out, work.ipc->result->data, 0);
    return work.call->problem.collective == TT_ALLREDUCE ? fetch_slices(&work) : TUTTI_OK;
}
