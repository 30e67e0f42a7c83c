#include "exec/pipeline.h"

#include <stdlib.h>

/* Scratch beyond this is not kept for the next call. */
#define KEPT_MEMORY (64 * TT_MIB)

/* A spare may hold far more memory than a pipeline that is kept should. */
static struct tt_pipeline *take_spare(struct tt_engine *engine, bool is_kept)
{
    if (is_kept || tt_list_is_empty(&engine->spare_pipelines))
        return calloc(1, sizeof(struct tt_pipeline));
    struct tt_link *latest = engine->spare_pipelines.previous;
    tt_list_remove(latest);
    return TT_CONTAINER(latest, struct tt_pipeline, link);
}

static void drop_memory(struct iovec *memory)
{
    free(memory->iov_base);
    *memory = (struct iovec){NULL, 0};
}

static tutti_status reserve_memory(struct iovec *memory, size_t bytes)
{
    if (bytes <= memory->iov_len)
        return TUTTI_OK;
    drop_memory(memory);
    memory->iov_base = aligned_alloc(TT_CACHE_LINE, tt_round_up(bytes, TT_CACHE_LINE));
    if (!memory->iov_base)
        return TT_FAIL(TUTTI_ERR_RESOURCE, "out of memory for %zu bytes of scratch", bytes);
    memory->iov_len = bytes;
    return TUTTI_OK;
}

static struct tt_chunk chunk_at(const struct tt_execution *execution, size_t index)
{
    const struct tt_pipeline *pipeline = execution->pipeline;
    return tt_chunk_of(execution->stage, &pipeline->cached->schedule, pipeline->chunk_elements,
                       index);
}

static tutti_status start_chunk(struct tt_execution *execution, struct tt_fragment *fragment,
                                size_t index)
{
    const struct tt_pipeline *pipeline = execution->pipeline;
    fragment->chunk = index;
    if (index >= pipeline->chunks)
        return TUTTI_OK;
    struct tt_chunk chunk = chunk_at(execution, index);
    struct tt_compiled *compiled = &pipeline->cached->compiled[fragment - pipeline->fragments];
    if (TT_UNLIKELY(!tt_compiled_fits(compiled, &chunk))) {
        tt_begin_computing(execution->context);
        tutti_status status = tt_compile(compiled, &chunk);
        tt_end_computing(execution->context);
        TT_TRY(status);
    }
    size_t offset = chunk.first_element * chunk.blocks.unit;
    fragment->bases[TT_IN] = (uintptr_t)chunk.call->in + offset;
    fragment->bases[TT_OUT] = (uintptr_t)chunk.call->out + offset;
    fragment->move = compiled->moves;
    fragment->end = compiled->length > 0 ? compiled->moves + compiled->length : compiled->moves;
    fragment->node_moves_made = 0;
    return TUTTI_OK;
}

static tutti_status make_fragments(struct tt_execution *execution, size_t count)
{
    struct tt_pipeline *pipeline = execution->pipeline;
    struct tt_chunk first = chunk_at(execution, 0);
    size_t temp_bytes = tt_round_up(tt_chunk_temp_bytes(&first), TT_CACHE_LINE);
    size_t scratch_bytes = temp_bytes + tt_round_up(tt_chunk_work_bytes(&first), TT_CACHE_LINE);
    size_t transfer_bytes = (size_t)first.schedule->transfers * sizeof(struct tt_transfer);
    TT_TRY(
        reserve_memory(&pipeline->tables, count * (transfer_bytes + sizeof(struct tt_fragment))));
    if (TT_UNLIKELY(execution->gpu))
        TT_TRY(tt_scratch_take(execution->gpu, TT_DEVICE_MEMORY, count * scratch_bytes,
                               &pipeline->gpu_scratch));
    else
        TT_TRY(reserve_memory(&pipeline->scratch, count * scratch_bytes));
    char *scratch = execution->gpu ? pipeline->gpu_scratch->data : pipeline->scratch.iov_base;
    char *transfers = pipeline->tables.iov_base;
    pipeline->fragments = (void *)(transfers + count * transfer_bytes);
    for (size_t i = 0; i < count; i++) {
        struct tt_fragment *fragment = &pipeline->fragments[pipeline->fragment_count++];
        // NOLINTNEXTLINE(clang-analyzer-core.NullDereference): the tables have room for `count`
        fragment->bases[TT_TEMP] = (uintptr_t)scratch + i * scratch_bytes;
        fragment->bases[TT_WORK] = fragment->bases[TT_TEMP] + temp_bytes;
        fragment->transfers = (void *)(transfers + i * transfer_bytes);
        fragment->started = 0;
        fragment->finished = 0;
        TT_TRY(start_chunk(execution, fragment, i));
    }
    return TUTTI_OK;
}

/* The chunks have equal sizes, so that no short last one wastes a trip. */
static void cut_into_chunks(struct tt_pipeline *pipeline, const struct tt_call *call)
{
    size_t elements = call->blocks.each;
    size_t chunk_bytes = pipeline->cached->plan->chunk;
    if (call->problem.collective == TT_ALLTOALLV || call->problem.collective == TT_HALO)
        elements = tt_max(elements, call->in_blocks.each);
    pipeline->chunks = 1;
    pipeline->chunk_elements = elements;
    if (elements * call->blocks.unit <= chunk_bytes)
        return;
    pipeline->chunks = tt_divide_up(elements, tt_max(chunk_bytes / call->blocks.unit, 1));
    pipeline->chunk_elements = tt_divide_up(elements, pipeline->chunks);
}

static tutti_status begin(struct tt_execution *execution, bool is_kept)
{
    struct tt_context *context = execution->context;
    const struct tt_call *call = execution->stage;
    struct tt_cached_schedule *cached = NULL;
    TT_TRY(tt_context_plan(context, call, &cached));
    struct tt_pipeline *pipeline = take_spare(context->engine, is_kept);
    if (!pipeline)
        return TT_NO_MEMORY("a collective");
    *pipeline = (struct tt_pipeline){.cached = cached,
                                     .is_kept = is_kept,
                                     .tables = pipeline->tables,
                                     .scratch = pipeline->scratch};
    execution->pipeline = pipeline;
    context->last_pattern = NULL;
    context->copied_plan = *cached->plan;
    context->last_plan = &context->copied_plan;

    bool is_between_nodes = cached->plan->rail_leaders > 0 || context->layout.most == 1;
    pipeline->uses_counters =
        call->problem.collective == TT_BARRIER && is_between_nodes &&
        tt_counters_begin(&context->counters, &cached->schedule, &execution->call.signature);
    cut_into_chunks(pipeline, call);
    return make_fragments(execution, tt_min((size_t)cached->plan->fragments, pipeline->chunks));
}

tutti_status tt_pipeline_begin(struct tt_execution *execution)
{
    return begin(execution, false);
}

tutti_status tt_pipeline_begin_kept(struct tt_execution *execution)
{
    return begin(execution, true);
}

static size_t bytes_in_chunks(const struct tt_execution *execution, size_t chunks)
{
    return chunks * execution->pipeline->chunk_elements * execution->stage->blocks.unit;
}

size_t tt_pipeline_bytes_done(const struct tt_execution *execution)
{
    return bytes_in_chunks(execution, execution->pipeline->chunks_done);
}

tutti_status tt_pipeline_advance(struct tt_execution *execution, bool *is_over)
{
    struct tt_pipeline *pipeline = execution->pipeline;
    size_t end = tt_min(pipeline->chunks_done + pipeline->fragment_count, pipeline->chunks);
    for (size_t chunk = pipeline->chunks_done; chunk < end; chunk++) {
        struct tt_fragment *fragment = &pipeline->fragments[chunk % pipeline->fragment_count];
        if (bytes_in_chunks(execution, chunk + 1) > execution->input_ready)
            break;
        TT_TRY(tt_fragment_advance(execution, fragment));
        /* Chunks end in order, or else one strand could run ahead and starve the other. */
        if (fragment->move != fragment->end || chunk != pipeline->chunks_done)
            continue;
        pipeline->chunks_done++;
        execution->context->activity++;
        TT_TRY(start_chunk(execution, fragment, chunk + pipeline->fragment_count));
    }
    *is_over = pipeline->chunks_done == pipeline->chunks;
    return TUTTI_OK;
}

static void visit_open_transfers(const struct tt_execution *execution,
                                 void (*visit)(struct tt_net *net, struct tt_transfer *transfer))
{
    const struct tt_pipeline *pipeline = execution->pipeline;
    for (size_t i = 0; i < pipeline->fragment_count; i++) {
        struct tt_fragment *fragment = &pipeline->fragments[i];
        for (int transfer = fragment->finished; transfer < fragment->started; transfer++)
            visit(execution->context->engine->net, &fragment->transfers[transfer]);
    }
}

void tt_pipeline_end(struct tt_execution *execution)
{
    struct tt_engine *engine = execution->context->engine;
    struct tt_pipeline *pipeline = execution->pipeline;
    bool has_failed = pipeline->chunks_done < pipeline->chunks;
    if (has_failed) {
        visit_open_transfers(execution, tt_net_revoke);
        visit_open_transfers(execution, tt_net_cancel);
    }
    tt_regions_release(&pipeline->regions, engine->net, has_failed);
    execution->pipeline = NULL;
    if (pipeline->is_kept)
        return;
    if (TT_UNLIKELY(pipeline->gpu_scratch))
        tt_scratch_give_back(&pipeline->gpu_scratch);
    if (pipeline->scratch.iov_len > KEPT_MEMORY)
        drop_memory(&pipeline->scratch);
    if (pipeline->tables.iov_len > KEPT_MEMORY)
        drop_memory(&pipeline->tables);
    tt_cache_settle(&execution->context->cache, pipeline->cached);
    tt_list_append(&engine->spare_pipelines, &pipeline->link);
}

void tt_pipeline_free(struct tt_pipeline *pipeline)
{
    free(pipeline->tables.iov_base);
    free(pipeline->scratch.iov_base);
    free(pipeline);
}

void tt_pipelines_free_spares(struct tt_engine *engine)
{
    TT_FOR_EACH (at, &engine->spare_pipelines)
        tt_pipeline_free(TT_CONTAINER(at, struct tt_pipeline, link));
}
