/* Works a schedule out into a routine. */
#include <stdlib.h>

#include "engine/run.h"

enum {
    MOST_MOVES = 256
};

struct lesson {
    struct tt_routine *routine;
    const struct tt_request *request;
    const struct tt_lane *lane;
    const struct tt_step *step;
};

static struct tt_spot spot_at(const struct lesson *lesson, enum tt_buffer buffer,
                              const char *address)
{
    const struct tt_call *call = lesson->lane->call;
    const char *base = buffer == TT_IN    ? call->in
                       : buffer == TT_OUT ? call->out
                                          : lesson->request->run->memory;
    return (struct tt_spot){buffer, (uint32_t)((uintptr_t)address - (uintptr_t)base)};
}

static struct tt_spot spot_of(const struct lesson *lesson, struct tt_place place, size_t bytes)
{
    return bytes > 0 ? spot_at(lesson, place.buffer, tt_lane_address(lesson->lane, place))
                     : (struct tt_spot){TT_TEMP, 0};
}

static void add(const struct lesson *lesson, struct tt_move move)
{
    struct tt_routine *routine = lesson->routine;
    if (routine->length == routine->capacity) {
        int capacity = tt_max_int(2 * routine->capacity, 8);
        struct tt_move *moves = capacity <= MOST_MOVES
                                    ? realloc(routine->moves, (size_t)capacity * sizeof *moves)
                                    : NULL;
        routine->is_usable &= moves != NULL;
        if (!moves)
            return;
        routine->moves = moves;
        routine->capacity = capacity;
    }
    move.kind = lesson->step->kind;
    move.step = (int)(lesson->step - lesson->lane->schedule->steps);
    routine->moves[routine->length++] = move;
}

static void add_transfer(const struct lesson *lesson, struct tt_place place)
{
    const struct tt_step *step = lesson->step;
    size_t bytes = tt_lane_bytes(lesson->lane, place.buffer, step->block, step->count);
    struct tt_spot spot = spot_of(lesson, place, bytes);
    add(lesson, (struct tt_move){.peer = lesson->request->context->job_ranks[step->peer],
                                 .bytes = (uint32_t)bytes,
                                 .to = spot,
                                 .from = spot});
}

static tutti_status add_piece(const void *argument, char *to, const char *from, size_t bytes)
{
    const struct lesson *lesson = argument;
    add(lesson, (struct tt_move){.bytes = (uint32_t)bytes,
                                 .to = spot_at(lesson, lesson->step->to.buffer, to),
                                 .from = spot_at(lesson, lesson->step->from.buffer, from)});
    return TUTTI_OK;
}

static void add_reduction(const struct lesson *lesson)
{
    const struct tt_step *step = lesson->step;
    const struct tt_lane *lane = lesson->lane;
    size_t bytes = tt_lane_bytes(lane, TT_TEMP, step->block, step->count);
    if (bytes > 0)
        add(lesson, (struct tt_move){.peer = step->peer,
                                     .width = step->width,
                                     .bytes = (uint32_t)bytes,
                                     .stride = (uint32_t)tt_lane_operand_stride(lane, step),
                                     .to = spot_of(lesson, step->to, bytes),
                                     .from = spot_of(lesson, step->from, bytes),
                                     .own = spot_of(lesson, step->own, bytes)});
}

static void add_node_step(const struct lesson *lesson)
{
    const struct tt_step *step = lesson->step;
    size_t bytes = tt_lane_bytes(lesson->lane, TT_WORK, 0, step->count);
    lesson->routine->is_usable &= step->width == 1 && bytes <= TT_SLOT_PAYLOAD;
    add(lesson, (struct tt_move){.peer = step->peer,
                                 .bytes = (uint32_t)bytes,
                                 .to = spot_of(lesson, step->to, bytes),
                                 .from = spot_of(lesson, step->from, bytes)});
}

static void add_step(const struct lesson *lesson)
{
    const struct tt_step *step = lesson->step;
    switch (step->kind) {
    case TT_STEP_SEND:
        add_transfer(lesson, step->from);
        break;
    case TT_STEP_RECEIVE:
        add_transfer(lesson, step->to);
        break;
    case TT_STEP_WAIT:
        add(lesson, (struct tt_move){0});
        break;
    case TT_STEP_COPY:
        tt_lane_each_piece(lesson->lane, step, add_piece, lesson);
        break;
    case TT_STEP_REDUCE:
        add_reduction(lesson);
        break;
    default:
        add_node_step(lesson);
    }
}

void tt_routine_learn(struct tt_routine *routine, const struct tt_request *request)
{
    const struct tt_run *run = request->run;
    const struct tt_lane *lane = run->lanes;
    routine->is_learnt = true;
    routine->plan = request->context->last_plan;
    routine->memory_bytes = (size_t)((const char *)(lane + 1) - (const char *)run->memory);
    routine->transfers_at = (size_t)((const char *)lane->transfers - (const char *)run->memory);
    routine->length = 0;
    /* Spots have 32 bits. */
    routine->is_usable = run->chunks == 1 && routine->memory_bytes < UINT32_MAX &&
                         lane->call->blocks.total * lane->call->blocks.unit < UINT32_MAX;
    for (int step = lane->step; step < lane->end && routine->is_usable; step++)
        add_step(&(struct lesson){routine, request, lane, &run->schedule->steps[step]});
}
