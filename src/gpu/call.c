#include "gpu/call.h"

#include <stdlib.h>

#include "exec/naming.h"
#include "gpu/cuda/events.h"

void tt_gpus_init(struct tt_gpus *gpus)
{
    tt_list_init(&gpus->all);
    tt_list_init(&gpus->spare_calls);
}

void tt_gpus_destroy(struct tt_gpus *gpus)
{
    TT_FOR_EACH (at, &gpus->spare_calls)
        free(TT_CONTAINER(at, struct tt_gpu_call, link));
    tt_gpus_close(&gpus->all);
}

void tt_gpu_comm_init(struct tt_gpu_comm *comm, struct tt_gpus *gpus)
{
    comm->gpus = gpus;
    tt_list_init(&comm->events);
}

void tt_gpu_comm_equip(struct tt_gpu_comm *comm, const struct tt_context *context)
{
    const struct tt_gpu_settings *settings = &context->engine->settings->gpu;
    bool may_use_ipc = settings->uses_ipc && comm->gpus->may_exist && context->layout.nodes == 1 &&
                       context->layout.size <= TT_IPC_RANKS;
    comm->ipc_from = may_use_ipc ? settings->direct_from : SIZE_MAX;
}

static struct tt_side find_side(const struct tt_execution *execution, bool is_output)
{
    const struct tt_call *call = &execution->call;
    const struct tt_shape *shape = &tt_shapes[call->problem.collective];
    enum tt_holding holding = is_output ? shape->out : shape->in;
    const struct tt_graph *graph = &execution->context->graph;
    int rank = execution->context->rank;
    bool is_root = call->signature.root == rank;
    struct tt_side side = {is_output ? call->out : (char *)call->in, call->blocks, .count = 1};
    if (holding != TT_VECTOR && !is_output)
        side.blocks = call->in_blocks;
    if (holding == TT_OWN_BLOCK)
        side.blocks = tt_one_block(tt_block_bytes(&side.blocks, rank, 1), 1);
    else if (shape->pattern == TT_HALO)
        side.count = (is_output ? &graph->sources : &graph->destinations)->degree;
    else if (holding == TT_ALL_BLOCKS)
        side.count = !shape->has_root || is_root ? execution->context->layout.size : 0;
    else if (shape->pattern == TT_BCAST)
        side.count = is_root != is_output;
    else if (is_output)
        side.count =
            shape->pattern == TT_REDUCE ? is_root : shape->pattern != TT_EXSCAN || rank > 0;
    if (side.blocks.total == 0)
        side.count = 0;
    return side;
}

/* A buffer with uneven blocks may start outside its allocation, so a block is asked about. */
static void locate(struct tt_side *side)
{
    int block = 0;
    while (block < side->count && tt_block_bytes(&side->blocks, block, 1) == 0)
        block++;
    const char *first =
        block < side->count ? side->start + tt_block_offset(&side->blocks, block) : NULL;
    side->allocation = tt_gpu_allocation_at(tt_is_view(first) ? NULL : first);
}

static bool lies_on(const struct tt_side *side, const struct tt_gpu *gpu)
{
    const struct tt_allocation *allocation = &side->allocation;
    bool does =
        side->count == 0 || (allocation->context == gpu->context && !allocation->is_managed);
    for (int block = 0; does && block < side->count; block++) {
        size_t bytes = tt_block_bytes(&side->blocks, block, 1);
        size_t offset = (uintptr_t)side->start + tt_block_offset(&side->blocks, block) -
                        (uintptr_t)allocation->start;
        does = tt_clip(offset, bytes, allocation->bytes) == bytes;
    }
    return does;
}

static tutti_status set_up(struct tt_gpu_call *device)
{
    const struct tt_side *in = &device->in;
    const struct tt_side *out = &device->out;
    device->phase = TT_AWAITING_STREAMS;
    device->gpu = NULL;
    device->is_all_on_gpu = false;
    tt_events_move(&device->events, &device->comm->events);
    const struct tt_allocation *allocation =
        in->allocation.is_on_gpu ? &in->allocation : &out->allocation;
    if (!allocation->is_on_gpu)
        return TUTTI_OK;
    TT_TRY(tt_gpu_for(&device->comm->gpus->all, allocation, &device->gpu));
    device->is_all_on_gpu = lies_on(in, device->gpu) && lies_on(out, device->gpu);
    if (!tt_list_is_empty(&device->events))
        return TUTTI_OK;
    return tt_events_add_default(&device->events, allocation->context);
}

/* Other ranks will read the error message too, so this adds the call and the rank to it. */
static tutti_status name_self(const struct tt_execution *execution, tutti_status status)
{
    char me[TT_RANK_TEXT];
    char call[TT_SIGNATURE_TEXT];
    return TT_FAIL(status, "%s on %s: %s", tt_signature_text(&execution->call.signature, call),
                   tt_own_rank_text(execution->context, me), tutti_last_error());
}

static struct tt_gpu_call *take_spare(struct tt_gpus *gpus)
{
    if (tt_list_is_empty(&gpus->spare_calls))
        return calloc(1, sizeof(struct tt_gpu_call));
    return TT_CONTAINER(tt_list_pop(&gpus->spare_calls), struct tt_gpu_call, link);
}

tutti_status tt_gpu_call_begin(struct tt_gpu_comm *comm, struct tt_execution *execution,
                               struct tt_gpu_call **made)
{
    struct tt_side in = find_side(execution, false);
    struct tt_side out = find_side(execution, true);
    locate(&in);
    locate(&out);
    if (!in.allocation.is_on_gpu && !out.allocation.is_on_gpu && !comm->has_events &&
        !tt_may_use_ipc(comm, &execution->call))
        return TUTTI_OK;
    tt_engine_lock(execution->context->engine);
    comm->has_events = false;
    struct tt_gpu_call *device = *made = take_spare(comm->gpus);
    if (device) {
        device->comm = comm;
        device->execution = execution;
        device->in = in;
        device->out = out;
    }
    tutti_status status = device ? set_up(device) : TT_NO_MEMORY("a call on GPU memory");
    tt_engine_unlock(execution->context->engine);
    return status == TUTTI_OK ? status : name_self(execution, status);
}

/* A node step works in shared memory, so a plan with one is better off with staging. */
static tutti_status suits_nic(struct tt_gpu_call *device, bool *does)
{
    struct tt_context *context = device->execution->context;
    const struct tt_call *call = &device->execution->call;
    *does = device->is_all_on_gpu && call->signature.op < TT_OPS &&
            tt_nic_may_reach(context->engine, device->gpu, call->blocks.each * call->blocks.unit) &&
            tt_runs_one_schedule(device->execution);
    if (!*does)
        return TUTTI_OK;
    struct tt_cached_schedule *cached = NULL;
    TT_TRY(tt_context_plan(context, call, &cached));
    *does = cached->plan->rail_leaders == 0;
    for (int i = 0; i < cached->schedule.length; i++) {
        const struct tt_step *step = &cached->schedule.steps[i];
        *does &= step->kind != TT_STEP_REDUCE || step->width <= TT_KERNEL_OPERANDS;
    }
    return TUTTI_OK;
}

static tutti_status start_running(struct tt_gpu_call *device)
{
    bool runs_on_gpu = false;
    device->execution->stage = NULL;
    TT_TRY(suits_nic(device, &runs_on_gpu));
    device->execution->gpu = runs_on_gpu ? device->gpu : NULL;
    device->phase = device->gpu && !runs_on_gpu ? TT_STAGING : TT_RUNNING_AS_GIVEN;
    return device->phase == TT_STAGING ? tt_staging_begin(device) : TUTTI_OK;
}

static tutti_status advance(struct tt_gpu_call *device, bool *is_over)
{
    if (device->phase == TT_AWAITING_STREAMS) {
        TT_TRY(tt_events_poll(&device->events, NULL));
        if (!tt_list_is_empty(&device->events))
            return TUTTI_OK;
        device->phase = TT_TRYING_IPC;
        tt_ipc_begin(device);
    }
    if (device->phase == TT_TRYING_IPC) {
        TT_TRY(tt_ipc_advance(device));
        *is_over = device->ipc.phase == TT_IPC_DONE;
        if (device->ipc.phase != TT_IPC_DECLINED)
            return TUTTI_OK;
        TT_TRY(start_running(device));
    }
    if (device->phase == TT_STAGING)
        return tt_staging_advance(device, is_over);
    return tt_execution_advance(device->execution, is_over);
}

static const char *awaited_locally(const struct tt_gpu_call *device)
{
    if (tt_list_is_empty(&device->events))
        return NULL;
    return device->phase == TT_AWAITING_STREAMS ? TT_EARLIER_WORK
                                                : "its GPU, which other work may be holding";
}

tutti_status tt_gpu_call_advance(struct tt_gpu_call *device, bool *is_over)
{
    tutti_status status = advance(device, is_over);
    device->execution->awaited_locally = awaited_locally(device);
    return status == TUTTI_ERR_RESOURCE ? name_self(device->execution, status) : status;
}

void tt_gpu_call_end(struct tt_gpu_call *device, bool has_failed)
{
    if (has_failed && device->gpu && device->phase != TT_AWAITING_STREAMS)
        for (enum tt_gpu_queue queue = 0; queue < TT_GPU_QUEUES; queue++)
            tt_gpu_finish(device->gpu, queue);
    tt_events_clear(&device->events);
    if (device->phase != TT_AWAITING_STREAMS)
        tt_ipc_end(device);
    if (device->phase == TT_STAGING)
        tt_staging_end(device);
    tt_list_append(&device->comm->gpus->spare_calls, &device->link);
}

static tutti_status move_on_gpu(struct tt_gpus *gpus, char *to, const char *from, size_t bytes)
{
    struct tt_allocation allocation = tt_allocation_at(to);
    struct tt_gpu *gpu = NULL;
    TT_TRY(tt_gpu_for(&gpus->all, &allocation, &gpu));
    if (to + bytes <= from || from + bytes <= to)
        return tt_gpu_copy_now(gpu, to, from, bytes);
    struct tt_scratch *apart = NULL;
    TT_TRY(tt_scratch_take(gpu, TT_PINNED_MEMORY, bytes, &apart));
    tutti_status status = tt_gpu_copy_now(gpu, apart->data, from, bytes);
    if (status == TUTTI_OK)
        status = tt_gpu_copy_now(gpu, to, apart->data, bytes);
    tt_scratch_give_back(&apart);
    return status;
}

tutti_status tt_gpu_memmove(struct tt_gpus *gpus, struct tt_engine *engine, char *to,
                            const char *from, size_t bytes)
{
    if (tt_is_view(to)) {
        tt_view_copy(to, from, bytes);
        return TUTTI_OK;
    }
    if (!tt_is_on_gpu(to)) {
        memmove(to, from, bytes);
        return TUTTI_OK;
    }
    tt_engine_lock(engine);
    tutti_status status = move_on_gpu(gpus, to, from, bytes);
    tt_engine_unlock(engine);
    return status;
}
