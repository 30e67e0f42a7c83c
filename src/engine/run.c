#include "engine/run.h"

#include <stdlib.h>

#include "engine/blame.h"
#include "engine/device.h"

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

static tutti_status make_lanes(struct tt_run *run, const struct tt_lane *model, size_t count)
{
    size_t temp_bytes = tt_round_up(tt_lane_temp_bytes(model), TT_CACHE_LINE);
    size_t scratch_bytes = temp_bytes + tt_round_up(tt_lane_work_bytes(model), TT_CACHE_LINE);
    size_t transfer_bytes = (size_t)run->schedule->transfers * sizeof(struct tt_transfer);
    size_t host_scratch = model->gpu ? 0 : count * scratch_bytes;
    size_t bytes = host_scratch + count * (transfer_bytes + sizeof(struct tt_lane));
    if (!run->memory || bytes > run->memory_bytes) {
        drop_memory(run);
        run->memory = aligned_alloc(TT_CACHE_LINE, tt_round_up(bytes, TT_CACHE_LINE));
        if (!run->memory)
            return TT_FAIL(TUTTI_ERR_RESOURCE, "out of memory for %zu bytes of scratch", bytes);
        run->memory_bytes = bytes;
    }
    if (TT_UNLIKELY(model->gpu))
        TT_TRY(tt_scratch_take(model->gpu, TT_DEVICE_MEMORY, count * scratch_bytes,
                               &run->gpu_scratch));
    char *scratch = model->gpu ? run->gpu_scratch->data : run->memory;
    char *transfers = (char *)run->memory + host_scratch;
    run->lanes = (void *)(transfers + count * transfer_bytes);
    run->lane_count = count;
    for (size_t i = 0; i < count; i++) {
        struct tt_lane *lane = &run->lanes[i];
        *lane = *model;
        lane->temp = scratch + i * scratch_bytes;
        lane->work = lane->temp + temp_bytes;
        lane->transfers = (void *)(transfers + i * transfer_bytes);
        tt_lane_start_chunk(lane, i);
    }
    return TUTTI_OK;
}

tutti_status tt_run_begin(struct tt_request *request)
{
    struct tt_context *context = request->context;
    const struct tt_call *call = request->stage;
    struct tt_run *run = request->run = request->run ? request->run : take_run(context->engine);
    if (!run)
        return TT_NO_MEMORY("a collective");
    *run = (struct tt_run){.memory = run->memory, .memory_bytes = run->memory_bytes};
    const struct tt_cached *cached = NULL;
    TT_TRY(tt_context_plan(context, call, &cached));
    context->last_pattern = NULL;
    context->last_plan = cached->plan;

    run->schedule = &cached->schedule;
    bool is_between_nodes = cached->plan.columns > 0 || context->layout.most == 1;
    run->is_counted =
        call->problem.collective == TT_BARRIER && is_between_nodes &&
        tt_arrivals_begin(&context->arrivals, run->schedule, &request->call.signature);
    size_t elements = call->blocks.each;
    if (call->problem.collective == TT_ALLTOALLV)
        elements = tt_max(elements, call->in_blocks.each);
    /* Chunks of equal size, so that no short last one wastes a trip. */
    run->chunks =
        tt_max(tt_divide_up(elements, tt_max(cached->plan.chunk / call->blocks.unit, 1)), 1);
    struct tt_lane model = {call, run->schedule,
                            .chunk_elements = tt_divide_up(elements, run->chunks)};
    if (TT_UNLIKELY(request->device) && request->device->runs_on_gpu)
        model.gpu = request->device->gpu;
    return make_lanes(run, &model, tt_min((size_t)cached->plan.lanes, run->chunks));
}

void tt_run_end(struct tt_request *request)
{
    struct tt_engine *engine = request->context->engine;
    struct tt_run *run = request->run;
    for (struct tt_lane *lane = run->lanes; lane < run->lanes + run->lane_count; lane++)
        for (int i = lane->finished; i < lane->started; i++)
            tt_net_cancel(engine->net, &lane->transfers[i]);
    if (TT_UNLIKELY(run->gpu_scratch))
        tt_scratch_give_back(&run->gpu_scratch);
    if (run->memory_bytes > KEPT_MEMORY)
        drop_memory(run);
    if (run->schedule)
        tt_cache_trim(&request->context->cache, run->schedule);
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

static void start_transfer(const struct tt_request *request, struct tt_lane *lane,
                           const struct tt_step *step)
{
    const struct tt_context *context = request->context;
    struct tt_transfer *transfer = &lane->transfers[lane->started++];
    bool is_send = step->kind == TT_STEP_SEND;
    transfer->peer = context->job_ranks[step->peer];
    struct tt_place place = is_send ? step->from : step->to;
    transfer->bytes = tt_lane_bytes(lane, place.buffer, step->block, step->count);
    transfer->data = transfer->bytes > 0 ? tt_lane_address(lane, place) : NULL;
    transfer->gpu = transfer->bytes > 0 ? lane->gpu : NULL;
    tt_start_transfer(context, transfer, &request->call.signature, lane->chunk, is_send);
}

static tutti_status await_transfers(struct tt_request *request, struct tt_lane *lane, bool *is_over)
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
    const struct tt_call *call = request->stage;
    struct tt_node_op *op = &request->node;
    size_t unit = lane->blocks.unit;
    *op = (struct tt_node_op){
        .channel = &request->context->channel,
        .signature = &call->signature,
        .reduction = &call->reduction,
        .divisor = 1,
        .blocks = {unit, tt_lane_bytes(lane, TT_WORK, 0, step->count) / unit,
                   .total = tt_lane_bytes(lane, TT_WORK, 0, step->width * step->count) / unit},
        .first_owner = step->peer,
        .owners = step->width,
    };
    bool reduces = step->kind == TT_STEP_NODE_REDUCE;
    int own = op->channel->rank - step->peer;
    struct tt_place from = step->from;
    struct tt_place to = step->to;
    (reduces ? &to : &from)->index += own >= 0 && own < step->width ? own * step->count : 0;
    if (op->blocks.total > 0) {
        op->in = tt_lane_address(lane, from);
        op->out = tt_lane_address(lane, to);
    }
    (reduces ? tt_node_start_reduce : tt_node_start_share)(op);
    request->in_node = true;
}

void tt_run_catch_up(struct tt_request *request, const struct tt_headway *headway)
{
    struct tt_run *run = request->run;
    struct tt_lane *lane = run->lanes;
    lane->step = headway->step;
    lane->started = headway->transfers;
    for (; lane->node_steps_taken < headway->node_steps; lane->node_steps_taken++)
        run->node_steps_done[lane->node_steps_taken] = 1;
    if (!headway->has_published)
        return;
    run->lane_in_node = lane;
    start_node_step(request, lane, &run->schedule->steps[lane->step]);
    request->node.published = true;
}

tutti_status tt_advance_node_op(struct tt_request *request)
{
    struct tt_context *context = request->context;
    uint64_t before = context->channel.step;
    enum tt_node_state state = tt_node_advance(&request->node);
    context->moves += context->channel.step - before;
    if (state == TT_NODE_FAILED)
        return TUTTI_ERR_RESOURCE;
    if (state == TT_NODE_MISMATCH)
        return tt_blame_signature(request, tt_awaited_in_node(request),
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

static tutti_status take_counted_step(struct tt_request *request, const struct tt_step *step,
                                      bool *is_over)
{
    struct tt_context *context = request->context;
    struct tt_arrivals *arrivals = &context->arrivals;
    if (step->kind == TT_STEP_SEND)
        *is_over = tt_arrivals_announce(arrivals, step->peer, context->job_ranks[step->peer]);
    else if (step->kind == TT_STEP_RECEIVE)
        tt_arrivals_expect(arrivals, context->job_ranks[step->peer]);
    else
        *is_over = tt_arrivals_poll(arrivals);
    int peer = *is_over ? -1 : tt_arrivals_awaited(arrivals);
    if (peer >= 0 && TT_UNLIKELY(tt_net_loss(context->engine->net, peer) != NULL))
        return tt_blame_loss(request, peer);
    return TUTTI_OK;
}

static tutti_status take_step(struct tt_request *request, struct tt_lane *lane, bool *is_over)
{
    const struct tt_step *step = &request->run->schedule->steps[lane->step];
    *is_over = true;
    if (request->run->is_counted && step->kind <= TT_STEP_WAIT)
        return take_counted_step(request, step, is_over);
    switch (step->kind) {
    case TT_STEP_SEND:
    case TT_STEP_RECEIVE:
        start_transfer(request, lane, step);
        return TUTTI_OK;
    case TT_STEP_WAIT:
        return await_transfers(request, lane, is_over);
    case TT_STEP_COPY:
        return tt_lane_copy(lane, step);
    case TT_STEP_REDUCE:
        return tt_lane_reduce(lane, step, request->context->layout.size);
    default:
        return take_node_step(request, lane, step, is_over);
    }
}

static void end_chunk(struct tt_request *request, struct tt_lane *lane)
{
    request->run->chunks_done++;
    request->context->moves++;
    tt_lane_start_chunk(lane, lane->chunk + request->run->lane_count);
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
    /* Chunks end in order, or else one strand could run ahead and crowd out the other. */
    if (lane->chunk == request->run->chunks_done)
        end_chunk(request, lane);
    return TUTTI_OK;
}

static size_t bytes_in_chunks(const struct tt_lane *lane, size_t chunks)
{
    return chunks * lane->chunk_elements * lane->call->blocks.unit;
}

size_t tt_run_bytes_done(const struct tt_run *run)
{
    return bytes_in_chunks(run->lanes, run->chunks_done);
}

static bool has_its_input(const struct tt_request *request, const struct tt_lane *lane)
{
    const struct tt_device_call *device = request->device;
    return !device || device->phase != TT_RUNNING_ON_MIRRORS ||
           bytes_in_chunks(lane, lane->chunk + 1) <= device->mirror.downloaded;
}

tutti_status tt_run_advance(struct tt_request *request, bool *is_over)
{
    struct tt_run *run = request->run;
    size_t oldest = run->chunks_done;
    for (size_t i = 0; i < run->lane_count; i++) {
        struct tt_lane *lane = &run->lanes[(oldest + i) % run->lane_count];
        if (lane->chunk < run->chunks && has_its_input(request, lane))
            TT_TRY(advance_lane(request, lane));
    }
    *is_over = run->chunks_done == run->chunks;
    return TUTTI_OK;
}
