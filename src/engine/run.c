#include "engine/run.h"

#include <stdlib.h>

#include "engine/blame.h"

/* A rank that only sends could run ahead without end, and fill its receivers' memory. So once in
 * this many calls or chunks, it waits for them. */
enum {
    MAX_LEAD = 64
};

/* Scratch beyond this is not kept for the next call. */
#define KEPT_MEMORY (64 * TT_MIB)

static struct tt_run *take_run(struct tt_engine *engine)
{
    if (tt_list_is_empty(&engine->spare_runs))
        return calloc(1, sizeof(struct tt_run));
    struct tt_link *latest = engine->spare_runs.previous;
    tt_list_remove(latest);
    return TT_CONTAINER(latest, struct tt_run, link);
}

static void drop_memory(struct tt_run *run)
{
    free(run->memory);
    run->memory = NULL;
    run->memory_bytes = 0;
}

static tutti_status make_lanes(struct tt_run *run, size_t count, size_t unit)
{
    const struct tt_schedule *schedule = run->schedule;
    size_t slot_bytes = tt_divide_up(run->chunk_elements, (size_t)schedule->blocks) * unit;
    size_t temp_bytes = tt_round_up((size_t)schedule->temp_slots * slot_bytes, TT_CACHE_LINE);
    size_t transfer_bytes = (size_t)schedule->transfers * sizeof(struct tt_transfer);
    size_t bytes = count * (temp_bytes + transfer_bytes + sizeof(struct tt_lane));
    if (bytes > run->memory_bytes) {
        drop_memory(run);
        run->memory = aligned_alloc(TT_CACHE_LINE, tt_round_up(bytes, TT_CACHE_LINE));
        if (!run->memory)
            return TT_FAIL(TUTTI_ERR_RESOURCE, "out of memory for %zu bytes of scratch", bytes);
        run->memory_bytes = bytes;
    }
    char *temps = run->memory;
    char *transfers = temps + count * temp_bytes;
    run->lanes = (void *)(transfers + count * transfer_bytes);
    run->lane_count = count;
    for (size_t i = 0; i < count; i++)
        run->lanes[i] = (struct tt_lane){.temp = temps + i * temp_bytes,
                                         .transfers = (void *)(transfers + i * transfer_bytes)};
    return TUTTI_OK;
}

static void start_chunk(const struct tt_request *request, struct tt_lane *lane, size_t chunk)
{
    const struct tt_run *run = request->run;
    const struct tt_schedule *schedule = run->schedule;
    lane->chunk = chunk;
    lane->first_element = chunk * run->chunk_elements;
    size_t elements = tt_clip(lane->first_element, run->chunk_elements, request->call.count);
    lane->blocks = (struct tt_blocks){
        request->call.unit, tt_divide_up(elements, (size_t)schedule->blocks), .total = elements};
    size_t strand = chunk % (size_t)schedule->strands;
    lane->step = schedule->start[strand];
    lane->end = schedule->start[strand + 1];
    lane->node_steps_taken = 0;
}

tutti_status tt_run_begin(struct tt_request *request)
{
    struct tt_context *context = request->context;
    const struct tt_call *call = &request->call;
    struct tt_problem problem = {call->signature.collective, call->count * call->unit};
    struct tt_role role = {context->rank, call->signature.root, call->in == call->out};
    const struct tt_cached *cached = NULL;
    TT_TRY(tt_cache_get(&context->cache, &context->planner, problem, role, &cached));
    context->last_pattern = NULL;
    context->last_plan = cached->plan;

    struct tt_run *run = request->run = take_run(context->engine);
    if (!run)
        return TT_NO_MEMORY("a collective");
    *run = (struct tt_run){
        .schedule = &cached->schedule, .memory = run->memory, .memory_bytes = run->memory_bytes};
    /* Chunks of equal size, so that no short last one wastes a trip. */
    size_t most = tt_max(cached->plan.chunk / call->unit, 1);
    run->chunks = tt_max(tt_divide_up(call->count, most), 1);
    run->chunk_elements = tt_divide_up(call->count, run->chunks);
    TT_TRY(make_lanes(run, tt_min((size_t)cached->plan.lanes, run->chunks), call->unit));
    for (size_t i = 0; i < run->lane_count; i++)
        start_chunk(request, &run->lanes[i], i);
    return TUTTI_OK;
}

void tt_run_end(struct tt_request *request)
{
    struct tt_engine *engine = request->context->engine;
    struct tt_run *run = request->run;
    for (struct tt_lane *lane = run->lanes; lane < run->lanes + run->lane_count; lane++)
        for (int i = lane->finished; i < lane->started; i++)
            tt_net_cancel(engine->net, &lane->transfers[i]);
    if (run->memory_bytes > KEPT_MEMORY)
        drop_memory(run);
    tt_list_append(&engine->spare_runs, &run->link);
    request->run = NULL;
}

void tt_run_free_spares(struct tt_engine *engine)
{
    TT_FOR_EACH (at, &engine->spare_runs) {
        struct tt_run *run = TT_CONTAINER(at, struct tt_run, link);
        free(run->memory);
        free(run);
    }
}

/* NULL for a call without data. */
static char *address(const struct tt_call *call, const struct tt_lane *lane, struct tt_place place)
{
    if (lane->blocks.total == 0)
        return NULL;
    if (place.buffer == TT_TEMP)
        return lane->temp + (size_t)place.index * lane->blocks.each * call->unit;
    char *buffer = place.buffer == TT_IN ? (char *)call->in : call->out;
    return buffer + lane->first_element * call->unit + tt_block_offset(&lane->blocks, place.index);
}

static void start_transfer(const struct tt_request *request, struct tt_lane *lane,
                           const struct tt_step *step)
{
    const struct tt_context *context = request->context;
    const struct tt_signature *signature = &request->call.signature;
    struct tt_transfer *transfer = &lane->transfers[lane->started++];
    bool is_send = step->kind == TT_STEP_SEND;
    transfer->peer = context->job_ranks[step->peer];
    transfer->data = address(&request->call, lane, is_send ? step->from : step->to);
    transfer->bytes = tt_block_bytes(&lane->blocks, step->block, step->count);
    transfer->envelope = (struct tt_envelope){
        context->id, (uint64_t)signature->call << 32 | (uint32_t)lane->chunk, *signature};
    bool must_wait = signature->root >= 0 && (signature->call + lane->chunk) % MAX_LEAD == 0;
    transfer->strict = !is_send || must_wait;
    if (is_send)
        tt_net_send(context->engine->net, transfer);
    else
        tt_net_receive(context->engine->net, transfer);
}

static tutti_status await_transfers(const struct tt_request *request, struct tt_lane *lane,
                                    bool *is_over)
{
    *is_over = true;
    /* A failure counts at once, even behind a transfer that will now never end. */
    for (int i = lane->finished; i < lane->started; i++) {
        const struct tt_transfer *transfer = &lane->transfers[i];
        if (TT_UNLIKELY(transfer->status != TUTTI_OK))
            return tt_blame_transfer(request, transfer);
        *is_over &= transfer->done;
        lane->finished += *is_over;
        request->context->moves += *is_over;
    }
    if (*is_over)
        lane->started = lane->finished = 0;
    return TUTTI_OK;
}

static void compute(const struct tt_call *call, const struct tt_lane *lane,
                    const struct tt_step *step)
{
    size_t bytes = tt_block_bytes(&lane->blocks, step->block, step->count);
    if (bytes == 0)
        return;
    if (step->kind == TT_STEP_COPY) {
        memcpy(address(call, lane, step->to), address(call, lane, step->from), bytes);
        return;
    }
    struct tt_operands operands = {
        .count = step->width,
        .own = step->peer,
        .own_data = address(call, lane, step->own),
        .first = address(call, lane, step->from),
        .stride = (size_t)step->count * lane->blocks.each * call->unit,
        .packed = true,
    };
    tt_reduce(&call->reduction, address(call, lane, step->to), &operands, bytes / call->unit, 1);
}

/* A node's ranks must take their node steps in one order, however the network treats their lanes:
 * first steps chunk by chunk, and each second step after the first steps of all open lanes. */
static bool has_turn_in_node(const struct tt_run *run, const struct tt_lane *lane)
{
    if (run->lane_in_node || run->node_steps_done[lane->node_steps_taken] != lane->chunk)
        return false;
    return lane->node_steps_taken == 0 ||
           run->node_steps_done[0] == tt_min(lane->chunk + run->lane_count, run->chunks);
}

static void start_node_step(struct tt_request *request, const struct tt_lane *lane,
                            const struct tt_step *step)
{
    const struct tt_call *call = &request->call;
    struct tt_node_op *op = &request->node;
    *op = (struct tt_node_op){
        .channel = &request->context->channel,
        .signature = &call->signature,
        .reduction = &call->reduction,
        .divisor = 1,
        .blocks = lane->blocks,
        .first_owner = step->peer,
        .owners = step->width,
    };
    op->blocks.each *= (size_t)step->count;
    int own = tt_max_int(op->channel->rank - step->peer, 0) * step->count;
    struct tt_place from = step->from;
    struct tt_place to = step->to;
    (step->kind == TT_STEP_NODE_REDUCE ? &to : &from)->index += own;
    op->in = address(call, lane, from);
    op->out = address(call, lane, to);
    if (step->kind == TT_STEP_NODE_REDUCE)
        tt_node_start_reduce(op);
    else
        tt_node_start_share(op);
    request->in_node = true;
}

tutti_status tt_advance_node_op(struct tt_request *request)
{
    struct tt_context *context = request->context;
    uint64_t before = context->channel.step;
    enum tt_node_state state = tt_node_advance(&request->node);
    context->moves += context->channel.step - before;
    if (state == TT_NODE_MISMATCH)
        return tt_blame_mismatch(context, tt_awaited_in_node(request), &request->call.signature,
                                 tt_node_their_signature(&request->node));
    request->in_node = state == TT_NODE_WAITING;
    return TUTTI_OK;
}

static tutti_status take_node_step(struct tt_request *request, struct tt_lane *lane,
                                   const struct tt_step *step, bool *is_over)
{
    struct tt_run *run = request->run;
    if (has_turn_in_node(run, lane)) {
        run->lane_in_node = lane;
        start_node_step(request, lane, step);
    }
    *is_over = false;
    if (run->lane_in_node != lane)
        return TUTTI_OK;
    TT_TRY(tt_advance_node_op(request));
    *is_over = !request->in_node;
    if (*is_over) {
        run->lane_in_node = NULL;
        run->node_steps_done[lane->node_steps_taken++]++;
    }
    return TUTTI_OK;
}

static tutti_status take_step(struct tt_request *request, struct tt_lane *lane, bool *is_over)
{
    const struct tt_step *step = &request->run->schedule->steps[lane->step];
    *is_over = true;
    switch (step->kind) {
    case TT_STEP_SEND:
    case TT_STEP_RECEIVE:
        start_transfer(request, lane, step);
        return TUTTI_OK;
    case TT_STEP_WAIT:
        return await_transfers(request, lane, is_over);
    case TT_STEP_COPY:
    case TT_STEP_REDUCE:
        compute(&request->call, lane, step);
        return TUTTI_OK;
    default:
        return take_node_step(request, lane, step, is_over);
    }
}

static void end_chunk(struct tt_request *request, struct tt_lane *lane)
{
    const struct tt_call *call = &request->call;
    if (call->reduction.divide)
        tt_reduce_finish(&call->reduction, address(call, lane, (struct tt_place){TT_OUT, 0}),
                         lane->blocks.total, request->context->layout.size);
    request->run->chunks_done++;
    request->context->moves++;
    start_chunk(request, lane, lane->chunk + request->run->lane_count);
}

static tutti_status advance_lane(struct tt_request *request, struct tt_lane *lane)
{
    for (; lane->step < lane->end; lane->step++) {
        bool is_over = false;
        TT_TRY(take_step(request, lane, &is_over));
        if (!is_over)
            return TUTTI_OK;
        request->context->moves++;
    }
    end_chunk(request, lane);
    return TUTTI_OK;
}

tutti_status tt_run_advance(struct tt_request *request, bool *is_over)
{
    struct tt_run *run = request->run;
    /* The oldest chunk first, so that chunks leave in order. */
    size_t oldest = run->chunks_done;
    for (size_t i = 0; i < run->lane_count; i++) {
        struct tt_lane *lane = &run->lanes[(oldest + i) % run->lane_count];
        if (lane->chunk < run->chunks)
            TT_TRY(advance_lane(request, lane));
    }
    *is_over = run->chunks_done == run->chunks;
    return TUTTI_OK;
}
