#include "engine/device.h"

#include <stdlib.h>

#include "engine/blame.h"
#include "engine/run.h"
#include "gpu/marks.h"

static struct tt_side find_side(const struct tt_request *request, bool is_output)
{
    const struct tt_call *call = &request->call;
    const struct tt_shape *shape = &tt_shapes[call->problem.collective];
    enum tt_holding holding = is_output ? shape->out : shape->in;
    int rank = request->context->rank;
    bool is_root = call->signature.root == rank;
    struct tt_side side = {is_output ? call->out : (char *)call->in, call->blocks, .count = 1};
    if (holding != TT_VECTOR && !is_output)
        side.blocks = call->in_blocks;
    if (holding == TT_OWN_BLOCK)
        side.blocks = tt_one_block(tt_block_bytes(&side.blocks, rank, 1), 1);
    else if (holding == TT_ALL_BLOCKS)
        side.count = !shape->has_root || is_root ? request->context->layout.size : 0;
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
    side->allocation = tt_gpu_allocation_at(first);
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

static tutti_status set_up(struct tt_request *request, const struct tt_side *in,
                           const struct tt_side *out)
{
    struct tt_context *context = request->context;
    struct tt_link *spares = &context->engine->spare_device_calls;
    struct tt_device_call *device = request->device =
        tt_list_is_empty(spares) ? calloc(1, sizeof *device)
                                 : TT_CONTAINER(tt_list_pop(spares), struct tt_device_call, link);
    if (!device)
        return TT_NO_MEMORY("a call on GPU memory");
    device->phase = TT_AWAITING_STREAMS;
    device->gpu = NULL;
    device->is_all_on_gpu = device->runs_on_gpu = false;
    device->in = *in;
    device->out = *out;
    tt_marks_move(&device->marks, &context->marks);
    const struct tt_allocation *allocation =
        in->allocation.is_on_gpu ? &in->allocation : &out->allocation;
    if (!allocation->is_on_gpu)
        return TUTTI_OK;
    TT_TRY(tt_gpu_for(&context->engine->gpus, allocation, &device->gpu));
    device->is_all_on_gpu = lies_on(in, device->gpu) && lies_on(out, device->gpu);
    if (!tt_list_is_empty(&device->marks))
        return TUTTI_OK;
    return tt_marks_add_default(&device->marks, allocation->context);
}

/* Other ranks will read this too, so it says who. */
static tutti_status blame_self(const struct tt_request *request, tutti_status status)
{
    const struct tt_context *context = request->context;
    char me[TT_RANK_TEXT];
    char call[TT_SIGNATURE_TEXT];
    return TT_FAIL(status, "%s on %s: %s", tt_signature_text(&request->call.signature, call),
                   tt_rank_text(context, context->engine->rank, me), tutti_last_error());
}

void tt_device_begin(struct tt_request *request)
{
    struct tt_context *context = request->context;
    struct tt_side in = find_side(request, false);
    struct tt_side out = find_side(request, true);
    locate(&in);
    locate(&out);
    if (!in.allocation.is_on_gpu && !out.allocation.is_on_gpu && !context->has_marks &&
        !tt_may_use_ipc(context, &request->call))
        return;
    tt_engine_lock(context->engine);
    context->has_marks = false;
    tutti_status status = set_up(request, &in, &out);
    if (status != TUTTI_OK)
        tt_context_fail(context, blame_self(request, status));
    tt_engine_unlock(context->engine);
}

/* A node step works in shared memory, so a plan with one is better off on mirrors. */
static tutti_status suits_nic(struct tt_request *request, bool *does)
{
    struct tt_context *context = request->context;
    const struct tt_device_call *device = request->device;
    const struct tt_call *call = &request->call;
    *does = device->is_all_on_gpu && call->signature.op < TT_OPS &&
            tt_engine_lets_nic_reach(context->engine, device->gpu,
                                     call->blocks.each * call->blocks.unit) &&
            tt_runs_one_schedule(request);
    if (!*does)
        return TUTTI_OK;
    const struct tt_cached *cached = NULL;
    TT_TRY(tt_context_plan(context, call, &cached));
    *does = cached->plan.columns == 0;
    for (int i = 0; i < cached->schedule.length; i++) {
        const struct tt_step *step = &cached->schedule.steps[i];
        *does &= step->kind != TT_STEP_REDUCE || step->width <= TT_KERNEL_OPERANDS;
    }
    return TUTTI_OK;
}

static tutti_status start_running(struct tt_request *request)
{
    struct tt_device_call *device = request->device;
    request->stage = NULL;
    TT_TRY(suits_nic(request, &device->runs_on_gpu));
    device->phase =
        device->gpu && !device->runs_on_gpu ? TT_RUNNING_ON_MIRRORS : TT_RUNNING_AS_GIVEN;
    return device->phase == TT_RUNNING_ON_MIRRORS ? tt_mirror_begin(request) : TUTTI_OK;
}

static tutti_status advance(struct tt_request *request, bool *is_over)
{
    struct tt_device_call *device = request->device;
    if (device->phase == TT_AWAITING_STREAMS) {
        TT_TRY(tt_marks_poll(&device->marks, NULL));
        if (!tt_list_is_empty(&device->marks))
            return TUTTI_OK;
        device->phase = TT_TRYING_IPC;
        tt_ipc_begin(request);
    }
    if (device->phase == TT_TRYING_IPC) {
        TT_TRY(tt_ipc_advance(request));
        *is_over = device->ipc.phase == TT_IPC_DONE;
        if (device->ipc.phase != TT_IPC_DECLINED)
            return TUTTI_OK;
        TT_TRY(start_running(request));
    }
    if (device->phase == TT_RUNNING_ON_MIRRORS)
        return tt_mirror_advance(request, is_over);
    return tt_advance_call(request, is_over);
}

tutti_status tt_device_advance(struct tt_request *request, bool *is_over)
{
    tutti_status status = advance(request, is_over);
    return status == TUTTI_ERR_RESOURCE ? blame_self(request, status) : status;
}

void tt_device_end(struct tt_request *request)
{
    struct tt_device_call *device = request->device;
    if (request->status != TUTTI_OK && device->gpu && device->phase != TT_AWAITING_STREAMS)
        for (enum tt_gpu_queue queue = 0; queue < TT_GPU_QUEUES; queue++)
            tt_gpu_finish(device->gpu, queue);
    tt_marks_clear(&device->marks);
    if (device->phase != TT_AWAITING_STREAMS)
        tt_ipc_end(request);
    if (device->phase == TT_RUNNING_ON_MIRRORS)
        tt_mirror_end(request);
    tt_list_append(&request->context->engine->spare_device_calls, &device->link);
    request->device = NULL;
}

void tt_device_free_spares(struct tt_engine *engine)
{
    TT_FOR_EACH (at, &engine->spare_device_calls)
        free(TT_CONTAINER(at, struct tt_device_call, link));
}

const char *tt_device_awaited(const struct tt_request *request)
{
    const struct tt_device_call *device = request->device;
    if (!device || tt_list_is_empty(&device->marks))
        return NULL;
    return device->phase == TT_AWAITING_STREAMS ? TT_EARLIER_WORK
                                                : "its GPU, which other work may be holding";
}

struct tt_kernel_task tt_device_task(const struct tt_call *call, int sources, int divisor)
{
    return (struct tt_kernel_task){call->signature.type,
                                   call->signature.op,
                                   sources,
                                   .targets = 1,
                                   .divisor = call->reduction.divide ? divisor : 1,
                                   .rounds_each_pair = call->reduction.rounds_each_pair};
}

static tutti_status move_on_gpu(struct tt_engine *engine, char *to, const char *from, size_t bytes)
{
    struct tt_allocation allocation = tt_allocation_at(to);
    struct tt_gpu *gpu = NULL;
    TT_TRY(tt_gpu_for(&engine->gpus, &allocation, &gpu));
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

tutti_status tt_device_move(struct tt_engine *engine, char *to, const char *from, size_t bytes)
{
    if (!tt_is_on_gpu(to)) {
        memmove(to, from, bytes);
        return TUTTI_OK;
    }
    tt_engine_lock(engine);
    tutti_status status = move_on_gpu(engine, to, from, bytes);
    tt_engine_unlock(engine);
    return status;
}
