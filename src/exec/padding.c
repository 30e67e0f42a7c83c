#include "exec/padding.h"

#include <stdlib.h>

#include "exec/execution.h"

static bool needs_survey(struct tt_context *context, enum tt_collective collective)
{
    struct tt_padding *padding = &context->padding;
    if (padding->survey[collective] == TT_SURVEY_UNDECIDED)
        padding->survey[collective] = tt_plan_needs_survey(&context->planner, collective)
                                          ? TT_SURVEY_ALWAYS
                                          : TT_SURVEY_NEVER;
    return padding->survey[collective] == TT_SURVEY_ALWAYS;
}

const struct tt_call *tt_padding_first_stage(struct tt_execution *execution)
{
    const struct tt_call *call = &execution->call;
    if (!call->problem.has_private_counts || tt_context_is_direct(execution->context, call) ||
        !needs_survey(execution->context, call->problem.collective))
        return call;
    struct tt_padding *padding = &execution->context->padding;
    padding->largest = tt_max(call->blocks.each, call->in_blocks.each);
    padding->stage = (struct tt_call){
        .signature = call->signature,
        .problem = {TT_ALLREDUCE, .bytes = sizeof padding->largest},
        .in = (char *)&padding->largest,
        .out = (char *)&padding->largest,
        .blocks = tt_one_block(1, sizeof padding->largest),
    };
    tt_reduction_init(&padding->stage.reduction, &tt_kernels_portable, TUTTI_U64, TUTTI_MAX);
    padding->stage.reduction.scratch = execution->context->scratch;
    return &padding->stage;
}

/* The ranks whose blocks are in one of this rank's buffers. */
struct held {
    int first;
    int count;
};

static struct held held_in(const struct tt_execution *execution, enum tt_holding holding)
{
    const struct tt_context *context = execution->context;
    int root = execution->call.signature.root;
    if (holding == TT_OWN_BLOCK)
        return (struct held){context->rank, 1};
    return (struct held){0, root < 0 || root == context->rank ? context->layout.size : 0};
}

static void pad(const struct tt_execution *execution, struct held held, char *padded, size_t room)
{
    const struct tt_call *call = &execution->call;
    bool is_whole = tt_shapes[call->problem.collective].in == TT_ALL_BLOCKS;
    memset(padded, 0, (size_t)held.count * room);
    for (int rank = held.first; rank < held.first + held.count; rank++, padded += room) {
        uint64_t bytes = tt_block_bytes(&call->in_blocks, rank, 1);
        memcpy(padded, &bytes, sizeof bytes);
        if (bytes > 0)
            tt_plain_copy(padded + sizeof bytes,
                          call->in + (is_whole ? tt_block_offset(&call->in_blocks, rank) : 0),
                          bytes);
    }
}

static tutti_status unpad(struct tt_execution *execution, const char *padded, size_t room)
{
    const struct tt_call *call = &execution->call;
    enum tt_holding holding = tt_shapes[call->problem.collective].out;
    struct held held = held_in(execution, holding);
    for (int rank = held.first; rank < held.first + held.count; rank++, padded += room) {
        uint64_t bytes = 0;
        memcpy(&bytes, padded, sizeof bytes);
        size_t expected = tt_block_bytes(&call->blocks, rank, 1);
        int sender = holding == TT_OWN_BLOCK ? call->signature.root : rank;
        if (bytes != expected) {
            execution->cause = (struct tt_cause){execution->context->job_ranks[sender],
                                                 call->signature, bytes, expected};
            return TUTTI_ERR_MISMATCH;
        }
        if (bytes > 0)
            tt_plain_copy(call->out +
                              (holding == TT_ALL_BLOCKS ? tt_block_offset(&call->blocks, rank) : 0),
                          padded + sizeof bytes, bytes);
    }
    return TUTTI_OK;
}

static tutti_status stage_padded(struct tt_execution *execution)
{
    struct tt_padding *padding = &execution->context->padding;
    struct tt_call *stage = &padding->stage;
    const struct tt_shape *shape = &tt_shapes[stage->problem.collective];
    struct held in = held_in(execution, shape->in);
    size_t room = TT_PADDING_HEADER + padding->largest;
    size_t bytes = 0;
    bool overflows =
        __builtin_mul_overflow(room, in.count + held_in(execution, shape->out).count, &bytes);
    if (overflows || bytes > padding->capacity) {
        free(padding->memory);
        padding->memory = overflows ? NULL : malloc(bytes);
        padding->capacity = padding->memory ? bytes : 0;
    }
    if (!padding->memory)
        return TT_NO_MEMORY("padded blocks");
    pad(execution, in, padding->memory, room);
    stage->in_place = false;
    stage->in = padding->memory;
    stage->out = padding->memory + (size_t)in.count * room;
    stage->blocks = tt_even_blocks(execution->context->layout.size, room, 1);
    stage->in_blocks = stage->blocks;
    return TUTTI_OK;
}

tutti_status tt_padding_next_stage(struct tt_execution *execution)
{
    struct tt_context *context = execution->context;
    struct tt_padding *padding = &context->padding;
    struct tt_call *stage = &padding->stage;
    if (stage->problem.collective != TT_ALLREDUCE) {
        execution->stage = NULL;
        return padding->is_padded ? unpad(execution, stage->out, stage->blocks.each) : TUTTI_OK;
    }
    *stage = execution->call;
    stage->problem.bytes = padding->largest;
    stage->problem.has_private_counts = false;
    struct tt_cached_schedule *cached = NULL;
    TT_TRY(tt_context_plan(context, stage, &cached));
    padding->is_padded = cached->plan->pads;
    return padding->is_padded ? stage_padded(execution) : TUTTI_OK;
}
