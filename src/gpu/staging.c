#include "exec/pipeline.h"
#include "gpu/call.h"
#include "gpu/cuda/events.h"

/* A smaller wave would take longer to start than to copy. */
#define SMALLEST_WAVE (256 * TT_KIB)

enum {
    MOST_WAVES = 16
};

static size_t table_bytes(const struct tt_side *side)
{
    size_t entries = side->blocks.counts ? (size_t)side->count : 0;
    return tt_round_up(entries * sizeof(size_t), TT_CACHE_LINE);
}

static size_t room_for(const struct tt_side *side)
{
    if (!side->allocation.is_on_gpu)
        return 0;
    return table_bytes(side) + tt_round_up(side->blocks.total * side->blocks.unit, TT_CACHE_LINE);
}

/* Uneven blocks are packed, since the gaps between them may be of any size. */
static struct tt_side lay_out(const struct tt_side *side, char *room)
{
    struct tt_side staging = *side;
    if (!side->allocation.is_on_gpu)
        return staging;
    staging.start = room + table_bytes(side);
    if (!side->blocks.counts)
        return staging;
    size_t *offsets = (void *)room;
    for (int block = 0; block < side->count; block++)
        offsets[block] = block > 0 ? offsets[block - 1] + side->blocks.counts[block - 1] : 0;
    staging.blocks.offsets = offsets;
    return staging;
}

/* Starts to copy the bytes [first, end) of each block. */
static tutti_status copy_part(struct tt_gpu *gpu, enum tt_gpu_queue queue, const struct tt_side *to,
                              const struct tt_side *from, size_t first, size_t end)
{
    const struct tt_blocks *blocks = &from->blocks;
    if (to->start == from->start || from->count == 0)
        return TUTTI_OK;
    if (!blocks->counts && first == 0 && end >= blocks->each * blocks->unit)
        return tt_gpu_copy(gpu, queue, to->start, from->start, blocks->total * blocks->unit);
    for (int block = 0; block < from->count; block++) {
        size_t bytes = tt_clip(first, end - first, tt_block_bytes(blocks, block, 1));
        if (bytes > 0)
            TT_TRY(tt_gpu_copy(gpu, queue, to->start + tt_block_offset(&to->blocks, block) + first,
                               from->start + tt_block_offset(blocks, block) + first, bytes));
    }
    return TUTTI_OK;
}

static tutti_status make_buffers(struct tt_gpu_call *device, struct tt_call *call)
{
    struct tt_staging *staging = &device->staging;
    const struct tt_side *in = call->in_place && device->in.count == 0 ? &device->out : &device->in;
    size_t in_room = room_for(in);
    size_t out_room = call->in_place ? 0 : room_for(&device->out);
    TT_TRY(tt_scratch_take(device->gpu, TT_PINNED_MEMORY, in_room + out_room, &staging->memory));
    staging->in = lay_out(in, staging->memory->data);
    staging->out =
        call->in_place ? staging->in : lay_out(&device->out, staging->memory->data + in_room);
    call->in = staging->in.start;
    call->out = staging->out.start;
    const struct tt_shape *shape = &tt_shapes[call->problem.collective];
    if (shape->in == TT_ALL_BLOCKS)
        call->in_blocks = staging->in.blocks;
    if (shape->in != TT_VECTOR)
        call->blocks = shape->out == TT_ALL_BLOCKS ? staging->out.blocks : staging->in.blocks;
    return TUTTI_OK;
}

tutti_status tt_staging_begin(struct tt_gpu_call *device)
{
    struct tt_staging *staging = &device->staging;
    struct tt_gpu *gpu = device->gpu;
    *staging = (struct tt_staging){device->execution->call,
                                   .is_pipelined = tt_runs_one_schedule(device->execution)};
    staging->length = tt_max(device->in.blocks.each * device->in.blocks.unit,
                             device->out.blocks.each * device->out.blocks.unit);
    staging->wave = staging->is_pipelined ? tt_max(SMALLEST_WAVE, staging->length / MOST_WAVES)
                                          : staging->length;
    TT_TRY(make_buffers(device, &device->execution->call));
    device->execution->input_ready = device->in.allocation.is_on_gpu ? 0 : SIZE_MAX;
    for (size_t at = device->execution->input_ready; at < staging->length; at += staging->wave) {
        size_t end = at + staging->wave;
        TT_TRY(copy_part(gpu, TT_GPU_DOWNLOADS, &staging->in, &device->in, at, end));
        TT_TRY(tt_events_add(&device->events, gpu->context, gpu->streams[TT_GPU_DOWNLOADS],
                             end < staging->length ? end : SIZE_MAX));
    }
    return TUTTI_OK;
}

static tutti_status upload_what_is_done(struct tt_gpu_call *device)
{
    struct tt_staging *staging = &device->staging;
    size_t done = staging->has_run        ? staging->length
                  : staging->is_pipelined ? tt_pipeline_bytes_done(device->execution)
                                          : 0;
    if (!device->out.allocation.is_on_gpu ||
        (!staging->has_run && done < staging->uploaded + staging->wave))
        return TUTTI_OK;
    struct tt_gpu *gpu = device->gpu;
    TT_TRY(copy_part(gpu, TT_GPU_WORK, &device->out, &staging->out, staging->uploaded,
                     tt_max(done, staging->uploaded)));
    staging->uploaded = done;
    if (!staging->has_run)
        return TUTTI_OK;
    return tt_events_add(&device->events, gpu->context, gpu->streams[TT_GPU_WORK], SIZE_MAX);
}

tutti_status tt_staging_advance(struct tt_gpu_call *device, bool *is_over)
{
    struct tt_staging *staging = &device->staging;
    TT_TRY(tt_events_poll(&device->events, &device->execution->input_ready));
    if (!staging->has_run && device->execution->input_ready > 0) {
        TT_TRY(tt_execution_advance(device->execution, &staging->has_run));
        TT_TRY(upload_what_is_done(device));
    }
    *is_over = staging->has_run && tt_list_is_empty(&device->events);
    return TUTTI_OK;
}

void tt_staging_end(struct tt_gpu_call *device)
{
    struct tt_staging *staging = &device->staging;
    device->execution->call = staging->original;
    tt_scratch_give_back(&staging->memory);
}
