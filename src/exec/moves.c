/* Makes the moves of a compiled schedule. This is the only interpreter of them. */
#include "exec/multicast.h"
#include "exec/node_level.h"
#include "exec/pipeline.h"
#include "gpu/cuda/launch.h"

static char *pointer_to(const struct tt_fragment *fragment, struct tt_location location)
{
    return tt_pointer(fragment->bases[location.buffer] + location.offset);
}

/* No two transfers with one peer that may be open at once have the same tag. */
TT_FOLDED uint64_t tag_of(const struct tt_pipeline *pipeline, const struct tt_fragment *fragment,
                          const struct tt_move *move)
{
    enum {
        CHUNK_SHIFT = 20
    };
    uint32_t within_call = ((uint32_t)fragment->chunk << CHUNK_SHIFT) + (uint32_t)move->width;
    return (uint64_t)pipeline->frame.envelope.signature.call << 32 | within_call;
}

static __attribute__((noinline)) void add_memory(const struct tt_execution *execution,
                                                 struct tt_transfer *transfer,
                                                 enum tt_buffer buffer)
{
    struct tt_pipeline *pipeline = execution->pipeline;
    struct iovec scratch = pipeline->scratch;
    if (execution->gpu)
        scratch = (struct iovec){pipeline->gpu_scratch->data, pipeline->gpu_scratch->bytes};
    transfer->gpu = transfer->bytes > 0 ? execution->gpu : NULL;
    if (transfer->bytes > TT_EAGER_MIN)
        transfer->region =
            tt_region_of(&pipeline->regions, buffer, execution->context, execution->stage, scratch);
}

TT_FOLDED struct tt_transfer *add_transfer(const struct tt_execution *execution,
                                           struct tt_fragment *fragment, const struct tt_move *move,
                                           bool is_send)
{
    const struct tt_pipeline *pipeline = execution->pipeline;
    const struct tt_location *location = is_send ? &move->from : &move->to;
    struct tt_transfer *transfer = &fragment->transfers[fragment->started++];
    transfer->peer = execution->context->job_ranks[move->peer];
    transfer->strict = !is_send;
    transfer->is_for_nic = true;
    transfer->data = pointer_to(fragment, *location);
    transfer->bytes = move->bytes;
    transfer->envelope = pipeline->frame.envelope;
    transfer->envelope.tag = tag_of(pipeline, fragment, move);
    transfer->gpu = NULL;
    transfer->region = NULL;
    if (TT_UNLIKELY(move->bytes > TT_EAGER_MIN || execution->gpu))
        add_memory(execution, transfer, location->buffer);
    return transfer;
}

static __attribute__((noinline)) void send_in_full(const struct tt_execution *execution,
                                                   struct tt_fragment *fragment)
{
    tt_net_send(execution->context->engine->net,
                add_transfer(execution, fragment, fragment->move, true));
}

/* A small send mostly goes straight into its peer's ring, and leaves nothing to wait for. */
TT_FOLDED void start_send(const struct tt_execution *execution, struct tt_fragment *fragment,
                          const struct tt_move *move)
{
    const struct tt_context *context = execution->context;
    struct tt_frame *frame = &execution->pipeline->frame;
    frame->bytes = move->bytes;
    frame->envelope.tag = tag_of(execution->pipeline, fragment, move);
    if (execution->gpu || !tt_net_send_now(context->engine->net, context->job_ranks[move->peer],
                                           frame, pointer_to(fragment, move->from)))
        send_in_full(execution, fragment);
}

static tutti_status fail_by(struct tt_execution *execution, const struct tt_transfer *transfer)
{
    if (transfer->has_gpu_failed)
        return TT_FAIL(TUTTI_ERR_RESOURCE, TT_GPU_FAILED);
    execution->cause = (struct tt_cause){transfer->peer, transfer->envelope.signature,
                                         transfer->sent_bytes, transfer->bytes};
    return transfer->status == TUTTI_ERR_MISMATCH ? TUTTI_ERR_MISMATCH : TUTTI_ERR_LOST;
}

/* A failure counts at once, even behind a transfer that will now never end. */
TT_FOLDED tutti_status poll_transfers(struct tt_execution *execution, struct tt_fragment *fragment,
                                      bool *is_over)
{
    for (int i = fragment->finished; i < fragment->started; i++) {
        const struct tt_transfer *transfer = &fragment->transfers[i];
        if (TT_UNLIKELY(transfer->status != TUTTI_OK))
            return fail_by(execution, transfer);
        if (!transfer->done) {
            *is_over = false;
        } else if (*is_over) {
            fragment->finished++;
            execution->context->activity++;
        }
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
        TT_TRY(tt_gpu_copy(execution->gpu, TT_GPU_WORK, pointer_to(fragment, move.to),
                           pointer_to(fragment, move.from), move.bytes));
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
        if (pointer_to(fragment, to) != pointer_to(fragment, from))
            tt_copy_small(pointer_to(fragment, to), pointer_to(fragment, from), move->bytes);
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

static __attribute__((noinline)) tutti_status reduce_in_full(const struct tt_execution *execution,
                                                             const struct tt_fragment *fragment,
                                                             const struct tt_move *move)
{
    const struct tt_call *call = execution->stage;
    struct tt_operands operands = {
        .count = move->width,
        .own = move->peer,
        .own_data = pointer_to(fragment, move->own),
        .first = pointer_to(fragment, move->from),
        .stride = move->from_stride,
        .packed = true,
    };
    char *out = pointer_to(fragment, move->to);
    size_t elements = move->bytes / call->blocks.unit;
    int divisor = move->completes ? execution->context->layout.size : 1;
    if (TT_UNLIKELY(execution->gpu))
        return reduce_on_gpu(execution, out, &operands, elements, divisor);
    tt_begin_computing(execution->context);
    tt_reduce(&call->reduction, out, &operands, elements, divisor);
    tt_end_computing(execution->context);
    return TUTTI_OK;
}

/* A built-in op on two short operands takes less time than letting go of the lock would. */
TT_FOLDED tutti_status reduce(const struct tt_execution *execution,
                              const struct tt_fragment *fragment, const struct tt_move *move)
{
    const struct tt_call *call = execution->stage;
    if (!execution->pipeline->has_plain_op || move->width != 2 || move->bytes > TT_WHOLE_MAX)
        return reduce_in_full(execution, fragment, move);
    const char *own = pointer_to(fragment, move->own);
    const char *other = pointer_to(fragment, move->from);
    call->reduction.combine(pointer_to(fragment, move->to), move->peer == 0 ? own : other,
                            move->peer == 0 ? other : own, move->bytes / call->blocks.unit, NULL);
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
        tt_start_node_move(execution, move, pointer_to(fragment, move->to),
                           pointer_to(fragment, move->from));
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
    TT_TRY(tt_multicast_move(execution, move, pointer_to(fragment, move->to), &state));
    *is_over = state != TT_BROADCAST_WAITS;
    if (state == TT_BROADCAST_IS_OVER)
        fragment->move += move->width;
    return TUTTI_OK;
}

/* The moves that a small call's time does not hang on are kept out of the interpreter's loop. */
static __attribute__((noinline)) tutti_status
make_rare_move(struct tt_execution *execution, struct tt_fragment *fragment, bool *is_over)
{
    const struct tt_move *move = fragment->move;
    if (move->kind <= TT_STEP_WAIT)
        return use_counters(execution, move, is_over);
    if (move->kind == TT_STEP_COPY)
        return copy(execution, fragment, move);
    if (move->kind == TT_STEP_MULTICAST)
        return multicast(execution, fragment, is_over);
    return work_in_node(execution, fragment, move, is_over);
}

/* Clears `is_over` if the move has to wait. */
TT_FOLDED tutti_status make_move(struct tt_execution *execution, struct tt_fragment *fragment,
                                 bool *is_over)
{
    const struct tt_move *move = fragment->move;
    if (move->kind == TT_STEP_REDUCE)
        return reduce(execution, fragment, move);
    if (move->kind > TT_STEP_WAIT || execution->pipeline->uses_counters) {
        bool is_made = true;
        tutti_status status = make_rare_move(execution, fragment, &is_made);
        *is_over = is_made;
        return status;
    }
    if (move->kind == TT_STEP_WAIT)
        return poll_transfers(execution, fragment, is_over);
    if (move->kind == TT_STEP_SEND)
        start_send(execution, fragment, move);
    else
        tt_net_receive(execution->context->engine->net,
                       add_transfer(execution, fragment, move, false));
    return TUTTI_OK;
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
