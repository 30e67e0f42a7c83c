#include "engine/padding.h"

#include <stdlib.h>

#include "engine/blame.h"

static bool needs_survey(struct tt_context *context, enum tt_collective collective)
{
    struct tt_padding *padding = &context->padding;
    if (padding->survey[collective] == TT_SURVEY_UNDECIDED)
        padding->survey[collective] = tt_plan_needs_survey(&context->planner, collective)
                                          ? TT_SURVEY_ALWAYS
                                          : TT_SURVEY_NEVER;
    return padding->survey[collective] == TT_SURVEY_ALWAYS;
}

const struct tt_call *tt_padding_first_stage(struct tt_request *request)
{
    const struct tt_call *call = &request->call;
    if (!call->problem.is_blind || !needs_survey(request->context, call->problem.collective))
        return call;
    struct tt_padding *padding = &request->context->padding;
    padding->largest = tt_max(call->blocks.each, call->in_blocks.each);
    padding->stage = (struct tt_call){
        .signature = call->signature,
        .problem = {TT_ALLREDUCE, .bytes = sizeof padding->largest},
        .in = (char *)&padding->largest,
        .out = (char *)&padding->largest,
        .blocks = tt_one_block(1, sizeof padding->largest),
    };
    tt_reduction_init(&padding->stage.reduction, &tt_kernels_portable, TUTTI_U64, TUTTI_MAX);
    padding->stage.reduction.scratch = request->context->scratch;
    return &padding->stage;
}

/* The ranks whose blocks are in one of this rank's buffers. */
struct held {
    int first;
    int count;
};

static struct held held_in(const struct tt_request *request, enum tt_holding holding)
{
    const struct tt_context *context = request->context;
    int root = request->call.signature.root;
    if (holding == TT_OWN_BLOCK)
        return (struct held){context->rank, 1};
    return (struct held){0, root < 0 || root == context->rank ? context->layout.size : 0};
}

static void pad(const struct tt_request *request, struct held held, char *padded, size_t room)
{
    const struct tt_call *call = &request->call;
    bool is_whole = tt_shapes[call->problem.collective].in == TT_ALL_BLOCKS;
    memset(padded, 0, (size_t)held.count * room);
    for (int rank = held.first; rank < held.first + held.count; rank++, padded += room) {
        uint64_t bytes = tt_block_bytes(&call->in_blocks, rank, 1);
        memcpy(padded, &bytes, sizeof bytes);
        if (bytes > 0)
            memcpy(padded + sizeof bytes,
                   call->in + (is_whole ? tt_block_offset(&call->in_blocks, rank) : 0), bytes);
    }
}

static tutti_status unpad(const struct tt_request *request, const char *padded, size_t room)
{
    const struct tt_call *call = &request->call;
    enum tt_holding holding = tt_shapes[call->problem.collective].out;
    struct held held = held_in(request, holding);
    for (int rank = held.first; rank < held.first + held.count; rank++, padded += room) {
        uint64_t bytes = 0;
        memcpy(&bytes, padded, sizeof bytes);
        size_t expected = tt_block_bytes(&call->blocks, rank, 1);
        int sender = holding == TT_OWN_BLOCK ? call->signature.root : rank;
        if (bytes != expected)
            return tt_blame_size(request, request->context->job_ranks[sender], bytes, expected);
        if (bytes > 0)
            memcpy(call->out +
                       (holding == TT_ALL_BLOCKS ? tt_block_offset(&call->blocks, rank) : 0),
                   padded + sizeof bytes, bytes);
    }
    return TUTTI_OK;
}

static tutti_status stage_padded(struct tt_request *request)
{
    struct tt_padding *padding = &request->context->padding;
    struct tt_call *stage = &padding->stage;
    const struct tt_shape *shape = &tt_shapes[stage->problem.collective];
    struct held in = held_in(request, shape->in);
    size_t room = TT_PADDING_HEADER + padding->largest;
    size_t bytes = 0;
    bool overflows =
        __builtin_mul_overflow(room, in.count + held_in(request, shape->out).count, &bytes);
    if (overflows || bytes > padding->capacity) {
        free(padding->memory);
        padding->memory = overflows ? NULL : malloc(bytes);
        padding->capacity = padding->memory ? bytes : 0;
    }
    if (!padding->memory)
        return TT_NO_MEMORY("padded blocks");
    pad(request, in, padding->memory, room);
    stage->in_place = false;
    stage->in = padding->memory;
    stage->out = padding->memory + (size_t)in.count * room;
    stage->blocks = tt_even_blocks(request->context->layout.size, room, 1);
    stage->in_blocks = stage->blocks;
    return TUTTI_OK;
}

tutti_status tt_padding_next_stage(struct tt_request *request)
{
    struct tt_context *context = request->context;
    struct tt_padding *padding = &context->padding;
    struct tt_call *stage = &padding->stage;
    if (stage->problem.collective != TT_ALLREDUCE) {
        request->stage = NULL;
        return padding->is_padded ? unpad(request, stage->out, stage->blocks.each) : TUTTI_OK;
    }
    *stage = request->call;
    stage->problem.bytes = padding->largest;
    stage->problem.is_blind = false;
    const struct tt_cached *cached = NULL;
    TT_TRY(tt_context_plan(context, stage, &cached));
    padding->is_padded = cached->plan.pads;
    return padding->is_padded ? stage_padded(request) : TUTTI_OK;
}
