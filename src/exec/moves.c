/* Makes the moves of a compiled schedule. */
#include "exec/multicast.h"
#include "exec/node_level.h"
#include "exec/pipeline.h"
#include "gpu/cuda/launch.h"

static struct tt_region *region_for(const struct tt_execution *execution, enum tt_buffer buffer)
{
    struct tt_pipeline *pipeline = execution->pipeline;
    struct iovec scratch = pipeline->scratch;
    if (execution->gpu)
        scratch = (struct iovec){pipeline->gpu_scratch->data, pipeline->gpu_scratch->bytes};
    return tt_region_of(&pipeline->regions, buffer, execution->context, execution->stage, scratch);
}

static void start_transfer(const struct tt_execution *execution, struct tt_fragment *fragment,
                           const struct tt_move *move)
{
    const struct tt_context *context = execution->context;
    const struct tt_signature *signature = &execution->call.signature;
    struct tt_transfer *transfer = &fragment->transfers[fragment->started++];
    bool is_send = move->kind == TT_STEP_SEND;
    struct tt_location location = is_send ? move->from : move->to;
    transfer->peer = context->job_ranks[move->peer];
    transfer->bytes = move->bytes;
    transfer->data = move->bytes > 0 ? tt_pointer_to(fragment, location) : NULL;
    transfer->region = move->bytes > TT_EAGER_MIN ? region_for(execution, location.buffer) : NULL;
    transfer->gpu = move->bytes > 0 ? execution->gpu : NULL;
    transfer->is_for_nic = true;
    transfer->strict = !is_send;
    transfer->envelope = (struct tt_envelope){
        context->id, (uint64_t)signature->call << 32 | tt_tag_within_call(fragment, move),
        *signature};
    if (is_send)
        tt_net_send(context->engine->net, transfer);
    else
        tt_net_receive(context->engine->net, transfer);
}

static tutti_status fail_by(struct tt_execution *execution, const struct tt_transfer *transfer)
{
    if (transfer->has_gpu_failed)
        return TT_FAIL(TUTTI_ERR_RESOURCE, TT_GPU_FAILED);
    execution->cause = (struct tt_cause){transfer->peer, transfer->envelope.signature,
                                         transfer->sent_bytes, transfer->bytes};
    return transfer->status == TUTTI_ERR_MISMATCH ? TUTTI_ERR_MISMATCH : TUTTI_ERR_LOST;
}

static tutti_status poll_transfers(struct tt_execution *execution, struct tt_fragment *fragment,
                                   bool *is_over)
{
    /* A failure counts at once, even behind a transfer that will now never end. */
    for (int i = fragment->finished; i < fragment->started; i++) {
        const struct tt_transfer *transfer = &fragment->transfers[i];
        if (TT_UNLIKELY(transfer->status != TUTTI_OK))
            return fail_by(execution, transfer);
        *is_over &= transfer->done;
        fragment->finished += *is_over;
        execution->context->activity += *is_over;
    }
    if (*is_over) {
        fragment->started = 0;
        fragment->finished = 0;
    }
    return TUTTI_OK;
}

/* Stands in for a send, a receive or a wait of a barrier that goes by counters. */
static tutti_status use_counters(struct tt_execution *execution, const struct tt_move *move,
                                 bool *is_over)
{
    struct tt_context *context = execution->context;
    struct tt_counters *counters = &context->counters;
    if (move->kind == TT_STEP_SEND)
        *is_over = tt_counters_announce(counters, move->peer, context->job_ranks[move->peer]);
    else if (move->kind == TT_STEP_RECEIVE)
        tt_counters_expect(counters, context->job_ranks[move->peer]);
    else
        *is_over = tt_counters_poll(counters);
    int peer = *is_over ? -1 : tt_counters_awaited(counters);
    if (peer < 0 || !tt_net_loss(context->engine->net, peer))
        return TUTTI_OK;
    execution->cause.peer = peer;
    return TUTTI_ERR_LOST;
}

static tutti_status await_gpu(const struct tt_execution *execution)
{
    tt_begin_computing(execution->context);
    tutti_status status = tt_gpu_finish(execution->gpu, TT_GPU_WORK);
    tt_end_computing(execution->context);
    return status;
}

static tutti_status copy_on_gpu(const struct tt_execution *execution,
                                const struct tt_fragment *fragment, struct tt_move move)
{
    for (int i = 0; i < move.width; i++) {
        TT_TRY(tt_gpu_copy(execution->gpu, TT_GPU_WORK, tt_pointer_to(fragment, move.to),
                           tt_pointer_to(fragment, move.from), move.bytes));
        move.to.offset += move.to_stride;
        move.from.offset += move.from_stride;
    }
    const struct tt_move *next = fragment->move + 1;
    return next < fragment->end && next->kind == TT_STEP_COPY ? TUTTI_OK : await_gpu(execution);
}

static tutti_status copy(const struct tt_execution *execution, const struct tt_fragment *fragment,
                         const struct tt_move *move)
{
    if (TT_UNLIKELY(execution->gpu))
        return copy_on_gpu(execution, fragment, *move);
    struct tt_location to = move->to;
    struct tt_location from = move->from;
    tt_begin_computing(execution->context);
    for (int i = 0; i < move->width; i++) {
        if (tt_pointer_to(fragment, to) != tt_pointer_to(fragment, from))
            tt_copy_small(tt_pointer_to(fragment, to), tt_pointer_to(fragment, from), move->bytes);
        to.offset += move->to_stride;
        from.offset += move->from_stride;
    }
    tt_end_computing(execution->context);
    return TUTTI_OK;
}

static tutti_status reduce_on_gpu(const struct tt_execution *execution, char *out,
                                  const struct tt_operands *operands, size_t elements, int divisor)
{
    struct tt_gpu_reduction reduction = {
        tt_kernel_task_for(execution->stage, operands->count, divisor), .elements = elements};
    reduction.target = out;
    for (int i = 0; i < operands->count; i++)
        reduction.sources[i] = tt_operand(operands, i);
    TT_TRY(tt_gpu_reduce(execution->gpu, &reduction));
    return await_gpu(execution);
}

static tutti_status reduce(const struct tt_execution *execution, const struct tt_fragment *fragment,
                           const struct tt_move *move)
{
    const struct tt_call *call = execution->stage;
    struct tt_operands operands = {
        .count = move->width,
        .own = move->peer,
        .own_data = tt_pointer_to(fragment, move->own),
        .first = tt_pointer_to(fragment, move->from),
        .stride = move->from_stride,
        .packed = true,
    };
    char *out = tt_pointer_to(fragment, move->to);
    size_t elements = move->bytes / call->blocks.unit;
    int divisor = move->completes ? execution->context->layout.size : 1;
    if (TT_UNLIKELY(execution->gpu))
        return reduce_on_gpu(execution, out, &operands, elements, divisor);
    tt_begin_computing(execution->context);
    tt_reduce(&call->reduction, out, &operands, elements, divisor);
    tt_end_computing(execution->context);
    return TUTTI_OK;
}

/* A node's ranks must make their node moves in one order, however the network treats their chunks.
 * First moves go chunk by chunk. A second one follows the first moves of all open chunks. */
static bool has_turn_in_node(const struct tt_pipeline *pipeline, const struct tt_fragment *fragment)
{
    const size_t *past = pipeline->past_node_move;
    if (pipeline->fragment_in_node || past[fragment->node_moves_made] != fragment->chunk)
        return false;
    return fragment->node_moves_made == 0 ||
           past[0] == tt_min(fragment->chunk + pipeline->fragment_count, pipeline->chunks);
}

static tutti_status work_in_node(struct tt_execution *execution, struct tt_fragment *fragment,
                                 const struct tt_move *move, bool *is_over)
{
    struct tt_pipeline *pipeline = execution->pipeline;
    if (has_turn_in_node(pipeline, fragment)) {
        pipeline->fragment_in_node = fragment;
        tt_start_node_move(execution, move, tt_pointer_to(fragment, move->to),
                           tt_pointer_to(fragment, move->from));
    }
    *is_over = false;
    if (pipeline->fragment_in_node != fragment)
        return TUTTI_OK;
    TT_TRY(tt_advance_in_node(execution));
    *is_over = !execution->in_node;
    if (*is_over) {
        pipeline->fragment_in_node = NULL;
        pipeline->past_node_move[fragment->node_moves_made++]++;
    }
    return TUTTI_OK;
}

static tutti_status multicast(struct tt_execution *execution, struct tt_fragment *fragment,
                              bool *is_over)
{
    const struct tt_move *move = fragment->move;
    enum tt_broadcast_state state = TT_BROADCAST_WAITS;
    TT_TRY(tt_multicast_move(execution, move, tt_pointer_to(fragment, move->to), &state));
    *is_over = state != TT_BROADCAST_WAITS;
    if (state == TT_BROADCAST_IS_OVER)
        fragment->move += move->width;
    return TUTTI_OK;
}

/* Clears `is_over` if the move has to wait. */
static tutti_status make_move(struct tt_execution *execution, struct tt_fragment *fragment,
                              bool *is_over)
{
    const struct tt_move *move = fragment->move;
    if (execution->pipeline->uses_counters && move->kind <= TT_STEP_WAIT)
        return use_counters(execution, move, is_over);
    switch (move->kind) {
    case TT_STEP_SEND:
    case TT_STEP_RECEIVE:
        start_transfer(execution, fragment, move);
        return TUTTI_OK;
    case TT_STEP_WAIT:
        return poll_transfers(execution, fragment, is_over);
    case TT_STEP_COPY:
        return copy(execution, fragment, move);
    case TT_STEP_REDUCE:
        return reduce(execution, fragment, move);
    case TT_STEP_MULTICAST:
        return multicast(execution, fragment, is_over);
    default:
        return work_in_node(execution, fragment, move, is_over);
    }
}

tutti_status tt_fragment_advance(struct tt_execution *execution, struct tt_fragment *fragment)
{
    for (; fragment->move != fragment->end; fragment->move++) {
        bool is_over = true;
        TT_TRY(make_move(execution, fragment, &is_over));
        if (!is_over)
            break;
        execution->context->activity++;
    }
    return TUTTI_OK;
}
