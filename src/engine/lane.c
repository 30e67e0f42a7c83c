#include "engine/lane.h"

#include "engine/device.h"
#include "gpu/launch.h"
#include "mem/streaming.h"

static bool has_blocks(const struct tt_lane *lane)
{
    return tt_has_blocks(lane->call->problem.collective);
}

/* Of a chunk that has `elements` of the vector, or of each block. */
static struct tt_blocks cut(const struct tt_lane *lane, size_t elements)
{
    size_t unit = lane->call->blocks.unit;
    int blocks = lane->schedule->blocks;
    if (has_blocks(lane))
        return tt_even_blocks(blocks, elements, unit);
    return (struct tt_blocks){unit, tt_divide_up(elements, (size_t)blocks), .total = elements};
}

void tt_lane_start_chunk(struct tt_lane *lane, size_t chunk)
{
    const struct tt_schedule *schedule = lane->schedule;
    size_t strand = chunk % (size_t)schedule->strands;
    lane->chunk = chunk;
    lane->first_element = chunk * lane->chunk_elements;
    lane->blocks =
        cut(lane, tt_clip(lane->first_element, lane->chunk_elements, lane->call->blocks.each));
    lane->step = schedule->start[strand];
    lane->end = schedule->start[strand + 1];
    lane->node_steps_taken = 0;
}

static size_t slot_bytes(const struct tt_lane *lane)
{
    return cut(lane, lane->chunk_elements).each * lane->call->blocks.unit;
}

size_t tt_lane_temp_bytes(const struct tt_lane *lane)
{
    return (size_t)lane->schedule->temp_slots * slot_bytes(lane);
}

size_t tt_lane_work_bytes(const struct tt_lane *lane)
{
    const struct tt_schedule *schedule = lane->schedule;
    int blocks = schedule->work_end - schedule->work_first;
    if (!lane->call->blocks.counts)
        return (size_t)blocks * slot_bytes(lane);
    struct tt_lane first = *lane;
    tt_lane_start_chunk(&first, 0);
    return tt_lane_bytes(&first, TT_WORK, schedule->work_first, blocks);
}

static const struct tt_blocks *layout_of(const struct tt_lane *lane, enum tt_buffer buffer)
{
    return buffer == TT_IN && has_blocks(lane) ? &lane->call->in_blocks : &lane->call->blocks;
}

static int owner_of(const struct tt_lane *lane, int block)
{
    return lane->schedule->owners ? lane->schedule->owners[block] : block;
}

size_t tt_lane_bytes(const struct tt_lane *lane, enum tt_buffer buffer, int first, int count)
{
    const struct tt_blocks *blocks = layout_of(lane, buffer);
    if (!blocks->counts)
        return tt_block_bytes(&lane->blocks, first, count);
    size_t elements = 0;
    for (int block = first; block < first + count; block++)
        elements += tt_clip(lane->first_element, lane->chunk_elements,
                            blocks->counts[owner_of(lane, block)]);
    return elements * blocks->unit;
}

char *tt_lane_address(const struct tt_lane *lane, struct tt_place place)
{
    const struct tt_call *call = lane->call;
    int work_first = lane->schedule->work_first;
    if (place.buffer == TT_TEMP)
        return lane->temp + (size_t)place.index * lane->blocks.each * lane->blocks.unit;
    if (place.buffer == TT_WORK)
        return lane->work + tt_lane_bytes(lane, TT_WORK, work_first, place.index - work_first);

    const struct tt_shape *shape = &tt_shapes[call->problem.collective];
    enum tt_holding holding = place.buffer == TT_IN ? shape->in : shape->out;
    size_t offset = lane->first_element * lane->blocks.unit;
    if (holding == TT_VECTOR)
        offset += tt_block_offset(&lane->blocks, place.index);
    else if (holding == TT_ALL_BLOCKS)
        offset += tt_block_offset(layout_of(lane, place.buffer), owner_of(lane, place.index));
    return (place.buffer == TT_IN ? (char *)call->in : call->out) + offset;
}

/* Whether the chunk's consecutive blocks follow each other in `buffer`. */
static bool is_gapless(const struct tt_lane *lane, enum tt_buffer buffer)
{
    const struct tt_blocks *blocks = &lane->call->blocks;
    return buffer >= TT_WORK || !has_blocks(lane) ||
           (!blocks->counts && !lane->schedule->owners && lane->blocks.each == blocks->each);
}

/* `start` is where the run begins if it is gapless, and `done` how much of it has been copied. */
static char *next_piece(const struct tt_lane *lane, struct tt_place place, int block, char *start,
                        size_t done)
{
    place.index += block;
    return start ? start + done : tt_lane_address(lane, place);
}

static tutti_status visit_run(const struct tt_lane *lane, struct tt_place to, struct tt_place from,
                              const struct tt_step *step, tt_piece_visitor *visit,
                              const void *argument)
{
    int first = step->block;
    int count = step->count;
    if (tt_lane_bytes(lane, from.buffer, first, count) == 0)
        return TUTTI_OK;
    char *to_start = is_gapless(lane, to.buffer) ? tt_lane_address(lane, to) : NULL;
    char *from_start = is_gapless(lane, from.buffer) ? tt_lane_address(lane, from) : NULL;
    int together = to_start && from_start ? count : 1;
    size_t done = 0;
    for (int i = 0; i < count; i += together) {
        size_t bytes = tt_lane_bytes(lane, from.buffer, first + i, together);
        if (bytes == 0)
            continue;
        TT_TRY(visit(argument, next_piece(lane, to, i, to_start, done),
                     next_piece(lane, from, i, from_start, done), bytes));
        done += bytes;
    }
    return TUTTI_OK;
}

tutti_status tt_lane_each_piece(const struct tt_lane *lane, const struct tt_step *step,
                                tt_piece_visitor *visit, const void *argument)
{
    struct tt_place to = step->to;
    struct tt_place from = step->from;
    for (int i = 0; i < step->width; i++) {
        TT_TRY(visit_run(lane, to, from, step, visit, argument));
        to.index += to.stride;
        from.index += from.stride;
    }
    return TUTTI_OK;
}

static tutti_status copy_piece(const void *argument, char *to, const char *from, size_t bytes)
{
    const struct tt_lane *lane = argument;
    if (TT_UNLIKELY(lane->gpu))
        return tt_gpu_copy(lane->gpu, TT_GPU_WORK, to, from, bytes);
    if (to != from)
        tt_plain_copy(to, from, bytes);
    return TUTTI_OK;
}

tutti_status tt_lane_copy(const struct tt_lane *lane, const struct tt_step *step)
{
    TT_TRY(tt_lane_each_piece(lane, step, copy_piece, lane));
    return lane->gpu ? tt_gpu_finish(lane->gpu, TT_GPU_WORK) : TUTTI_OK;
}

static tutti_status reduce_on_gpu(const struct tt_lane *lane, char *out,
                                  const struct tt_operands *operands, size_t elements, int divisor)
{
    struct tt_gpu_reduction reduction = {tt_device_task(lane->call, operands->count, divisor),
                                         .elements = elements};
    reduction.targets[0] = out;
    for (int i = 0; i < operands->count; i++)
        reduction.sources[i] = tt_operand(operands, i);
    TT_TRY(tt_gpu_reduce(lane->gpu, &reduction));
    return tt_gpu_finish(lane->gpu, TT_GPU_WORK);
}

tutti_status tt_lane_reduce(const struct tt_lane *lane, const struct tt_step *step, int ranks)
{
    size_t unit = lane->blocks.unit;
    size_t bytes = tt_lane_bytes(lane, TT_TEMP, step->block, step->count);
    if (bytes == 0)
        return TUTTI_OK;
    struct tt_operands operands = {
        .count = step->width,
        .own = step->peer,
        .own_data = tt_lane_address(lane, step->own),
        .first = tt_lane_address(lane, step->from),
        .stride = tt_lane_operand_stride(lane, step),
        .packed = true,
    };
    char *out = tt_lane_address(lane, step->to);
    int divisor = step->completes ? ranks : 1;
    if (TT_UNLIKELY(lane->gpu))
        return reduce_on_gpu(lane, out, &operands, bytes / unit, divisor);
    tt_reduce(&lane->call->reduction, out, &operands, bytes / unit, divisor);
    return TUTTI_OK;
}
