#include <stdio.h>
#include <stdlib.h>

#include "engine/engine.h"

struct tt_member tt_member_new(struct tt_engine *engine, int size)
{
    struct tt_member member = {engine->rank, engine->serials++, 0};
    if (engine->arena)
        member.channel =
            tt_arena_reserve(engine->arena, tt_channel_bytes(tt_min_int(size, engine->neighbours)));
    return member;
}

static tutti_status lay_out(struct tt_context *context, const struct tt_member *members, int size)
{
    const struct tt_engine *engine = context->engine;
    context->job_ranks = malloc((size_t)size * sizeof *context->job_ranks);
    uint64_t *nodes = malloc((size_t)size * sizeof *nodes);
    if (!context->job_ranks || !nodes) {
        free(nodes);
        return TT_NO_MEMORY("a communicator's ranks");
    }
    for (int rank = 0; rank < size; rank++) {
        int job_rank = context->job_ranks[rank] = members[rank].job_rank;
        /* Without shared memory, each rank is a node by itself. */
        nodes[rank] = engine->uses_shm ? engine->hosts[job_rank].node : (uint64_t)job_rank;
    }
    tutti_status status = tt_layout_init(&context->layout, nodes, size);
    free(nodes);
    return status;
}

tutti_status tt_context_open(struct tt_context *context, struct tt_engine *engine,
                             const struct tt_member *members, int size, int rank)
{
    context->engine = engine;
    context->id = (uint64_t)members[0].job_rank << 32 | members[0].serial;
    context->rank = rank;
    tt_list_init(&context->active_link);
    tt_list_init(&context->queue);
    tt_engine_lock(engine);
    tt_list_append(&engine->contexts, &context->link);
    tt_engine_unlock(engine);

    TT_TRY(lay_out(context, members, size));
    const struct tt_layout *layout = &context->layout;
    context->planner = (struct tt_planner){layout, &engine->model, &engine->settings->forced};
    for (enum tt_collective collective = 0; collective < TT_COLLECTIVES; collective++)
        context->is_direct[collective] = tt_plan_is_direct(&context->planner, collective);

    int node = layout->node_of[rank];
    if (tt_layout_node_size(layout, node) == 1)
        return TUTTI_OK;
    return tt_channel_open(&context->channel, engine->arena,
                           members[tt_layout_rank(layout, node, 0)].channel, layout->local_of[rank],
                           tt_layout_node_size(layout, node));
}

void tt_context_close(struct tt_context *context)
{
    if (!context->engine)
        return;
    tt_engine_lock(context->engine);
    tt_list_remove(&context->link);
    tt_engine_unlock(context->engine);
    tt_channel_close(&context->channel);
    tt_cache_destroy(&context->cache);
    free(context->padding.memory);
    tt_layout_destroy(&context->layout);
    free(context->job_ranks);
    free(context->refusals.reason);
}

tutti_status tt_context_plan(struct tt_context *context, const struct tt_call *call,
                             const struct tt_cached **cached)
{
    bool has_root = tt_shapes[call->problem.collective].has_root;
    struct tt_role role = {context->rank, has_root ? call->signature.root : -1, call->in_place};
    return tt_cache_get(&context->cache, &context->planner, call->problem, role, cached);
}

const char *tt_context_last_algorithm(const struct tt_context *context, char text[TT_PLAN_TEXT])
{
    if (context->last_pattern)
        snprintf(text, TT_PLAN_TEXT, "shm-%s", context->last_pattern);
    else if (context->last_plan.algorithm == TT_ANY_ALGORITHM || context->layout.size == 1)
        snprintf(text, TT_PLAN_TEXT, "none");
    else
        tt_plan_name(&context->last_plan, text);
    return text;
}
