#include "exec/compile.h"

#include <stdlib.h>

static bool has_blocks(const struct tt_call *call)
{
    return tt_has_blocks(call->problem.collective);
}

/* The blocks of a chunk that has `elements` of the vector, or of each of the call's blocks. */
static struct tt_blocks cut(const struct tt_chunk *chunk, size_t elements)
{
    size_t unit = chunk->call->blocks.unit;
    int blocks = chunk->schedule->blocks;
    if (has_blocks(chunk->call))
        return tt_even_blocks(blocks, elements, unit);
    return (struct tt_blocks){unit, tt_divide_up(elements, (size_t)blocks), .total = elements};
}

struct tt_chunk tt_chunk_of(const struct tt_call *call, const struct tt_schedule *schedule,
                            size_t most_elements, size_t index)
{
    struct tt_chunk chunk = {call, schedule, (int)(index % (size_t)schedule->strands),
                             index * most_elements, .most_elements = most_elements};
    chunk.blocks = cut(&chunk, tt_clip(chunk.first_element, most_elements, call->blocks.each));
    return chunk;
}

static const struct tt_blocks *layout_of(const struct tt_call *call, enum tt_buffer buffer)
{
    return buffer == TT_IN && has_blocks(call) ? &call->in_blocks : &call->blocks;
}

static int owner_of(const struct tt_chunk *chunk, int block)
{
    return chunk->schedule->owners ? chunk->schedule->owners[block] : block;
}

/* The chunk's part of `count` blocks of `buffer`, from `first` on. */
static size_t bytes_in(const struct tt_chunk *chunk, enum tt_buffer buffer, int first, int count)
{
    const struct tt_blocks *blocks = layout_of(chunk->call, buffer);
    /* An alltoall's scratch may hold more blocks in a row than the call has. */
    if (!blocks->counts && has_blocks(chunk->call))
        return (size_t)count * chunk->blocks.each * chunk->blocks.unit;
    if (!blocks->counts)
        return tt_block_bytes(&chunk->blocks, first, count);
    size_t elements = 0;
    for (int block = first; block < first + count; block++)
        elements += tt_clip(chunk->first_element, chunk->most_elements,
                            blocks->counts[owner_of(chunk, block)]);
    return elements * blocks->unit;
}

static size_t largest_block_bytes(const struct tt_chunk *chunk)
{
    return cut(chunk, chunk->most_elements).each * chunk->blocks.unit;
}

size_t tt_chunk_temp_bytes(const struct tt_chunk *first)
{
    return (size_t)first->schedule->temp_slots * largest_block_bytes(first);
}

size_t tt_chunk_work_bytes(const struct tt_chunk *first)
{
    const struct tt_schedule *schedule = first->schedule;
    int blocks = schedule->work_end - schedule->work_first;
    if (first->call->blocks.counts)
        return bytes_in(first, TT_WORK, schedule->work_first, blocks);
    return (size_t)blocks * largest_block_bytes(first);
}

static size_t offset_of(const struct tt_chunk *chunk, struct tt_place place)
{
    const struct tt_call *call = chunk->call;
    int work_first = chunk->schedule->work_first;
    if (place.buffer == TT_TEMP)
        return (size_t)place.index * chunk->blocks.each * chunk->blocks.unit;
    if (place.buffer == TT_WORK)
        return bytes_in(chunk, TT_WORK, work_first, place.index - work_first);
    const struct tt_shape *shape = &tt_shapes[call->problem.collective];
    enum tt_holding holding = place.buffer == TT_IN ? shape->in : shape->out;
    if (holding == TT_VECTOR)
        return tt_block_offset(&chunk->blocks, place.index);
    if (holding == TT_ALL_BLOCKS)
        return tt_block_offset(layout_of(call, place.buffer), owner_of(chunk, place.index));
    return 0;
}

/* A place that holds no bytes may name a block that does not exist, so it is not looked up. */
static struct tt_location locate(const struct tt_chunk *chunk, struct tt_place place, size_t bytes)
{
    return (struct tt_location){place.buffer, bytes > 0 ? offset_of(chunk, place) : 0};
}

static tutti_status reserve(struct tt_compiled *compiled, size_t capacity)
{
    if (capacity <= compiled->capacity)
        return TUTTI_OK;
    struct tt_move *moves = realloc(compiled->moves, capacity * sizeof *moves);
    if (!moves)
        return TT_NO_MEMORY("a compiled schedule");
    compiled->moves = moves;
    compiled->capacity = capacity;
    return TUTTI_OK;
}

static tutti_status append(struct tt_compiled *compiled, const struct tt_move *move)
{
    if (compiled->length == compiled->capacity)
        TT_TRY(reserve(compiled, 2 * compiled->capacity));
    compiled->moves[compiled->length++] = *move;
    return TUTTI_OK;
}

/* Makes a copy take in its step's next piece, if that continues it or repeats it at its stride. A
 * step may have a piece for every rank, and this mostly leaves one move for all of them. */
static bool absorb(struct tt_move *copy, const struct tt_move *piece)
{
    size_t to_distance = piece->to.offset - copy->to.offset;
    size_t from_distance = piece->from.offset - copy->from.offset;
    if (copy->width == 1 && to_distance == copy->bytes && from_distance == copy->bytes) {
        copy->bytes += piece->bytes;
        return true;
    }
    if (copy->width == 1) {
        copy->to_stride = to_distance;
        copy->from_stride = from_distance;
    }
    bool repeats = piece->bytes == copy->bytes &&
                   to_distance == (size_t)copy->width * copy->to_stride &&
                   from_distance == (size_t)copy->width * copy->from_stride;
    copy->width += repeats;
    return repeats;
}

/* Whether the chunk's consecutive blocks follow each other in `buffer`. */
static bool is_contiguous(const struct tt_chunk *chunk, enum tt_buffer buffer)
{
    const struct tt_blocks *blocks = &chunk->call->blocks;
    return buffer >= TT_WORK || !has_blocks(chunk->call) ||
           (!blocks->counts && !chunk->schedule->owners && chunk->blocks.each == blocks->each);
}

/* Compiles one of a step's repeats. The step's moves begin at `first_move`. */
static tutti_status compile_repeat(struct tt_compiled *compiled, const struct tt_chunk *chunk,
                                   struct tt_step step, size_t first_move)
{
    bool is_to_contiguous = is_contiguous(chunk, step.to.buffer);
    bool is_from_contiguous = is_contiguous(chunk, step.from.buffer);
    int together = is_to_contiguous && is_from_contiguous ? step.count : 1;
    size_t total = bytes_in(chunk, step.from.buffer, step.block, step.count);
    struct tt_move piece = {TT_STEP_COPY, .width = 1, .to = locate(chunk, step.to, total),
                            .from = locate(chunk, step.from, total)};
    for (int done = 0; done < step.count && total > 0; done += together) {
        piece.to.offset += piece.bytes;
        piece.from.offset += piece.bytes;
        piece.bytes = bytes_in(chunk, step.from.buffer, step.block + done, together);
        if (!is_to_contiguous)
            piece.to = locate(chunk, step.to, piece.bytes);
        if (!is_from_contiguous)
            piece.from = locate(chunk, step.from, piece.bytes);
        step.to.index += together;
        step.from.index += together;
        bool has_earlier = compiled->length > first_move;
        if (piece.bytes > 0 &&
            !(has_earlier && absorb(&compiled->moves[compiled->length - 1], &piece)))
            TT_TRY(append(compiled, &piece));
    }
    return TUTTI_OK;
}

static tutti_status compile_copy(struct tt_compiled *compiled, const struct tt_chunk *chunk,
                                 struct tt_step step)
{
    size_t first_move = compiled->length;
    for (int i = 0; i < step.width; i++) {
        TT_TRY(compile_repeat(compiled, chunk, step, first_move));
        step.to.index += step.to.stride;
        step.from.index += step.from.stride;
    }
    return TUTTI_OK;
}

/* An owner's result starts at its own block in a reduce, and so does its input in an allgather. */
static void compile_node_step(struct tt_move *move, const struct tt_chunk *chunk,
                              struct tt_step step)
{
    int own = tt_owner_index(chunk->schedule, &step);
    struct tt_place *owned = step.kind == TT_STEP_NODE_REDUCE ? &step.to : &step.from;
    if (own >= 0)
        owned->index += own * step.count;
    move->bytes = bytes_in(chunk, TT_WORK, 0, step.count);
    move->total_bytes = bytes_in(chunk, TT_WORK, 0, step.width * step.count);
    move->to = locate(chunk, step.to, move->total_bytes);
    move->from = locate(chunk, step.from, move->total_bytes);
}

static tutti_status compile_step(struct tt_compiled *compiled, const struct tt_chunk *chunk,
                                 const struct tt_step *step)
{
    struct tt_move move = {step->kind, step->peer, step->width, .completes = step->completes};
    switch (step->kind) {
    case TT_STEP_SEND:
        move.bytes = bytes_in(chunk, step->from.buffer, step->block, step->count);
        move.from = locate(chunk, step->from, move.bytes);
        break;
    case TT_STEP_RECEIVE:
    case TT_STEP_MULTICAST:
        move.bytes = bytes_in(chunk, step->to.buffer, step->block, step->count);
        move.to = locate(chunk, step->to, move.bytes);
        break;
    case TT_STEP_WAIT:
    case TT_STEP_NODE_HALO:
        break;
    case TT_STEP_COPY:
        return compile_copy(compiled, chunk, *step);
    case TT_STEP_REDUCE:
        move.bytes = bytes_in(chunk, TT_TEMP, step->block, step->count);
        if (move.bytes == 0)
            return TUTTI_OK;
        move.to = locate(chunk, step->to, move.bytes);
        move.from = locate(chunk, step->from, move.bytes);
        move.own = locate(chunk, step->own, move.bytes);
        move.from_stride = (size_t)step->count * chunk->blocks.each * chunk->blocks.unit;
        break;
    case TT_STEP_NODE_GATHER:
    case TT_STEP_NODE_SCATTER:
        move.bytes = bytes_in(chunk, TT_WORK, step->block, 1);
        move.total_bytes = move.bytes * (size_t)step->width;
        move.to = locate(chunk, step->to,
                         step->kind == TT_STEP_NODE_GATHER ? move.total_bytes : move.bytes);
        move.from = locate(chunk, step->from,
                           step->kind == TT_STEP_NODE_GATHER ? move.bytes : move.total_bytes);
        break;
    default:
        compile_node_step(&move, chunk, *step);
    }
    return append(compiled, &move);
}

static struct tt_chunk_shape shape_of(const struct tt_chunk *chunk)
{
    const struct tt_call *call = chunk->call;
    if (call->blocks.counts)
        return (struct tt_chunk_shape){0};
    return (struct tt_chunk_shape){(size_t)chunk->strand, chunk->blocks.unit, chunk->blocks.total,
                                   has_blocks(call) ? call->blocks.each : 0};
}

bool tt_compiled_fits(const struct tt_compiled *compiled, const struct tt_chunk *chunk)
{
    const struct tt_chunk_shape *had = &compiled->shape;
    struct tt_chunk_shape needed = shape_of(chunk);
    return needed.unit != 0 && needed.unit == had->unit && needed.elements == had->elements &&
           needed.strand == had->strand && needed.block_pitch == had->block_pitch;
}

tutti_status tt_compile(struct tt_compiled *compiled, const struct tt_chunk *chunk)
{
    const struct tt_schedule *schedule = chunk->schedule;
    compiled->shape.unit = 0;
    compiled->length = 0;
    int first = schedule->start[chunk->strand];
    int end = schedule->start[chunk->strand + 1];
    /* Most steps become one move each, and the cache has no memory to spare for a guess. */
    TT_TRY(reserve(compiled, (size_t)(end - first)));
    for (int i = first; i < end; i++)
        TT_TRY(compile_step(compiled, chunk, &schedule->steps[i]));
    compiled->shape = shape_of(chunk);
    return TUTTI_OK;
}
