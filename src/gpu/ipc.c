#include "exec/naming.h"
#include "gpu/call.h"
#include "gpu/cuda/events.h"

static void call_vote(struct tt_gpu_call *device, bool is_for)
{
    struct tt_ipc *ipc = &device->ipc;
    ipc->vote = is_for;
    ipc->meeting = (struct tt_call){device->execution->call.signature,
                                    {TT_ALLREDUCE, .bytes = sizeof ipc->vote},
                                    (char *)&ipc->vote,
                                    (char *)&ipc->vote,
                                    .in_place = true,
                                    .blocks = tt_one_block(1, sizeof ipc->vote)};
    tt_reduction_init(&ipc->meeting.reduction, &tt_kernels_portable, TUTTI_U8, TUTTI_MIN);
    ipc->meeting.reduction.scratch = device->execution->context->scratch;
    device->execution->stage = &ipc->meeting;
}

static void call_swap(struct tt_gpu_call *device)
{
    struct tt_ipc *ipc = &device->ipc;
    struct tt_blocks blocks =
        tt_even_blocks(device->execution->context->layout.size, sizeof ipc->own, 1);
    ipc->meeting = (struct tt_call){device->execution->call.signature,
                                    {TT_ALLGATHER, .bytes = sizeof ipc->own},
                                    (char *)&ipc->own,
                                    (char *)ipc->records,
                                    .blocks = blocks,
                                    .in_blocks = blocks};
}

/* Memory from a pool or from cuMemMap has no such handle. */
static bool export_side(const struct tt_side *side, struct tt_export *exported)
{
    *exported = (struct tt_export){0};
    return side->count == 0 || tt_export(&side->allocation, side->start, exported) == TUTTI_OK;
}

void tt_ipc_begin(struct tt_gpu_call *device)
{
    struct tt_ipc *ipc = &device->ipc;
    const struct tt_call *call = &device->execution->call;
    ipc->mapping_count = 0;
    ipc->result = NULL;
    ipc->phase = tt_may_use_ipc(device->comm, call) && !device->comm->has_failed_to_map
                     ? TT_IPC_VOTING
                     : TT_IPC_DECLINED;
    /* In place, a rank would overwrite blocks that others have yet to fetch. */
    bool clobbers = call->problem.collective == TT_ALLTOALL && call->in_place;
    if (ipc->phase == TT_IPC_VOTING)
        call_vote(device, device->is_all_on_gpu && !clobbers &&
                              export_side(&device->in, &ipc->own.in) &&
                              export_side(&device->out, &ipc->own.out));
}

static tutti_status map(struct tt_gpu_call *device, int rank, const struct tt_export *exported,
                        char **buffer)
{
    struct tt_ipc *ipc = &device->ipc;
    struct tt_mapping **mapping = &ipc->mappings[ipc->mapping_count];
    *buffer = NULL;
    if (exported->id == 0)
        return TUTTI_OK;
    TT_TRY(tt_mapping_get(device->gpu, device->execution->context->job_ranks[rank], exported,
                          mapping));
    ipc->mapping_count++;
    *buffer = tt_pointer((uintptr_t)(*mapping)->start + exported->offset);
    return TUTTI_OK;
}

static tutti_status map_rank(struct tt_gpu_call *device, int rank)
{
    struct tt_ipc *ipc = &device->ipc;
    const struct tt_shape *shape = &tt_shapes[device->execution->call.problem.collective];
    if (rank == device->execution->context->rank) {
        ipc->ins[rank] = (char *)device->execution->call.in;
        ipc->outs[rank] = device->execution->call.out;
        return TUTTI_OK;
    }
    TT_TRY(map(device, rank, &ipc->records[rank].in, &ipc->ins[rank]));
    if (shape->pattern == TT_ALLREDUCE)
        TT_TRY(map(device, rank, &ipc->records[rank].out, &ipc->outs[rank]));
    return TUTTI_OK;
}

static bool map_all(struct tt_gpu_call *device)
{
    const struct tt_context *context = device->execution->context;
    for (int rank = 0; rank < context->layout.size; rank++) {
        if (map_rank(device, rank) == TUTTI_OK)
            continue;
        char me[TT_RANK_TEXT];
        char comm[TT_COMM_TEXT];
        tt_say("%s cannot map the GPU memory of rank %d, so %s goes through the host: %s",
               tt_own_rank_text(context, me), rank, tt_comm_text(context, comm),
               tutti_last_error());
        return false;
    }
    return true;
}

static tutti_status go_on(struct tt_gpu_call *device)
{
    struct tt_ipc *ipc = &device->ipc;
    if (!ipc->vote) {
        device->comm->has_failed_to_map = ipc->phase == TT_IPC_MAPPING;
        ipc->phase = TT_IPC_DECLINED;
        return TUTTI_OK;
    }
    switch (++ipc->phase) {
    case TT_IPC_SWAPPING:
        call_swap(device);
        return TUTTI_OK;
    case TT_IPC_MAPPING:
        call_vote(device, map_all(device));
        return TUTTI_OK;
    case TT_IPC_WORKING:
    case TT_IPC_FINISHING:
        TT_TRY((ipc->phase == TT_IPC_WORKING ? tt_ipc_start_work : tt_ipc_finish_work)(device));
        return tt_events_add(&device->events, device->gpu->context,
                             device->gpu->streams[TT_GPU_WORK], 0);
    case TT_IPC_MEETING:
    case TT_IPC_PARTING:
    case TT_IPC_CONFIRMING:
        call_vote(device, true);
        return TUTTI_OK;
    default:
        device->execution->context->last_pattern = "cuda-ipc";
        return TUTTI_OK;
    }
}

tutti_status tt_ipc_advance(struct tt_gpu_call *device)
{
    while (device->ipc.phase < TT_IPC_DONE) {
        bool is_over = false;
        if (device->ipc.phase == TT_IPC_WORKING || device->ipc.phase == TT_IPC_FINISHING) {
            TT_TRY(tt_events_poll(&device->events, NULL));
            is_over = tt_list_is_empty(&device->events);
        } else {
            TT_TRY(tt_execution_advance_stage(device->execution, &is_over));
        }
        if (!is_over)
            return TUTTI_OK;
        TT_TRY(go_on(device));
    }
    return TUTTI_OK;
}

void tt_ipc_end(struct tt_gpu_call *device)
{
    struct tt_ipc *ipc = &device->ipc;
    if (ipc->result)
        tt_scratch_give_back(&ipc->result);
    while (ipc->mapping_count > 0)
        tt_mapping_put(ipc->mappings[--ipc->mapping_count]);
}
