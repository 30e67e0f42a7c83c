#include "engine/device.h"
#include "engine/run.h"
#include "gpu/marks.h"

/* Less would spend more time starting a copy than in it. */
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

/* Uneven blocks close ranks, as their gaps may be of any size. */
static struct tt_side lay_out(const struct tt_side *side, char *room)
{
    struct tt_side mirror = *side;
    if (!side->allocation.is_on_gpu)
        return mirror;
    mirror.start = room + table_bytes(side);
    if (!side->blocks.counts)
        return mirror;
    size_t *offsets = (void *)room;
    for (int block = 0; block < side->count; block++)
        offsets[block] = block > 0 ? offsets[block - 1] + side->blocks.counts[block - 1] : 0;
    mirror.blocks.offsets = offsets;
    return mirror;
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

static tutti_status make_mirrors(struct tt_device_call *device, struct tt_call *call)
{
    struct tt_mirror *mirror = &device->mirror;
    const struct tt_side *in = call->in_place && device->in.count == 0 ? &device->out : &device->in;
    size_t in_room = room_for(in);
    size_t out_room = call->in_place ? 0 : room_for(&device->out);
    TT_TRY(tt_scratch_take(device->gpu, TT_PINNED_MEMORY, in_room + out_room, &mirror->memory));
    mirror->in = lay_out(in, mirror->memory->data);
    mirror->out =
        call->in_place ? mirror->in : lay_out(&device->out, mirror->memory->data + in_room);
    call->in = mirror->in.start;
    call->out = mirror->out.start;
    const struct tt_shape *shape = &tt_shapes[call->problem.collective];
    if (shape->in == TT_ALL_BLOCKS)
        call->in_blocks = mirror->in.blocks;
    if (shape->in != TT_VECTOR)
        call->blocks = shape->out == TT_ALL_BLOCKS ? mirror->out.blocks : mirror->in.blocks;
    return TUTTI_OK;
}

tutti_status tt_mirror_begin(struct tt_request *request)
{
    struct tt_device_call *device = request->device;
    struct tt_mirror *mirror = &device->mirror;
    struct tt_gpu *gpu = device->gpu;
    *mirror = (struct tt_mirror){request->call, .is_pipelined = tt_runs_one_schedule(request)};
    mirror->length = tt_max(device->in.blocks.each * device->in.blocks.unit,
                            device->out.blocks.each * device->out.blocks.unit);
    mirror->wave =
        mirror->is_pipelined ? tt_max(SMALLEST_WAVE, mirror->length / MOST_WAVES) : mirror->length;
    TT_TRY(make_mirrors(device, &request->call));
    if (!device->in.allocation.is_on_gpu)
        mirror->downloaded = SIZE_MAX;
    for (size_t at = mirror->downloaded; at < mirror->length; at += mirror->wave) {
        size_t end = at + mirror->wave;
        TT_TRY(copy_part(gpu, TT_GPU_DOWNLOADS, &mirror->in, &device->in, at, end));
        TT_TRY(tt_marks_add(&device->marks, gpu->context, gpu->streams[TT_GPU_DOWNLOADS],
                            end < mirror->length ? end : SIZE_MAX));
    }
    return TUTTI_OK;
}

static tutti_status upload_what_is_done(struct tt_request *request)
{
    struct tt_device_call *device = request->device;
    struct tt_mirror *mirror = &device->mirror;
    size_t done = mirror->has_run        ? mirror->length
                  : mirror->is_pipelined ? tt_run_bytes_done(request->run)
                                         : 0;
    if (!device->out.allocation.is_on_gpu ||
        (!mirror->has_run && done < mirror->uploaded + mirror->wave))
        return TUTTI_OK;
    struct tt_gpu *gpu = device->gpu;
    TT_TRY(copy_part(gpu, TT_GPU_WORK, &device->out, &mirror->out, mirror->uploaded,
                     tt_max(done, mirror->uploaded)));
    mirror->uploaded = done;
    if (!mirror->has_run)
        return TUTTI_OK;
    return tt_marks_add(&device->marks, gpu->context, gpu->streams[TT_GPU_WORK], SIZE_MAX);
}

tutti_status tt_mirror_advance(struct tt_request *request, bool *is_over)
{
    struct tt_device_call *device = request->device;
    struct tt_mirror *mirror = &device->mirror;
    TT_TRY(tt_marks_poll(&device->marks, &mirror->downloaded));
    if (!mirror->has_run && mirror->downloaded > 0) {
        TT_TRY(tt_advance_call(request, &mirror->has_run));
        TT_TRY(upload_what_is_done(request));
    }
    *is_over = mirror->has_run && tt_list_is_empty(&device->marks);
    return TUTTI_OK;
}

void tt_mirror_end(struct tt_request *request)
{
    struct tt_mirror *mirror = &request->device->mirror;
    request->call = mirror->original;
    tt_scratch_give_back(&mirror->memory);
}
