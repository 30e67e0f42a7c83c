#include "exec/context.h"

#include <stdlib.h>

struct tt_member tt_member_new(struct tt_engine *engine)
{
    struct tt_member member = {engine->rank, engine->serials++, 0};
    struct tt_transport *nic = tt_net_remote(engine->net);
    tt_engine_lock(engine);
    if (nic && nic->one_sided)
        member.counters = (uint64_t)nic->one_sided->take_counters(nic);
    tt_engine_unlock(engine);
    return member;
}

void tt_member_settle(struct tt_engine *engine, const struct tt_member *own,
                      const struct tt_context *context)
{
    if (own->counters == 0 || (context && context->counters.sets))
        return;
    struct tt_transport *nic = tt_net_remote(engine->net);
    tt_engine_lock(engine);
    nic->one_sided->return_counters(nic, (int)own->counters);
    tt_engine_unlock(engine);
}

static tutti_status adopt_counters(struct tt_context *context, const struct tt_member *members)
{
    int size = context->layout.size;
    bool are_useful = context->layout.nodes > 1;
    for (int rank = 0; rank < size; rank++)
        are_useful &= members[rank].counters != 0;
    if (!are_useful)
        return TUTTI_OK;
    uint8_t *sets = malloc((size_t)size);
    if (!sets)
        return TT_NO_MEMORY("a communicator's counters");
    for (int rank = 0; rank < size; rank++)
        sets[rank] = (uint8_t)members[rank].counters;
    tt_engine_lock(context->engine);
    context->counters = (struct tt_counters){tt_net_remote(context->engine->net), sets,
                                             .own_set = (int)members[context->rank].counters};
    tt_engine_unlock(context->engine);
    return TUTTI_OK;
}

static const struct tt_domain *domain_of(const struct tt_context *context, int rank)
{
    const struct tt_engine *engine = context->engine;
    return tt_boot_read(engine->directory->boot, engine->domains, context->job_ranks[rank]);
}

static uint32_t domain_key(const void *context, int rank)
{
    const struct tt_domain *domain = domain_of(context, rank);
    return (uint32_t)domain->socket << 16 | domain->nic;
}

void tt_context_choose_leaders(struct tt_context *context)
{
    const struct tt_transport *nic = tt_net_remote(context->engine->net);
    struct tt_layout *layout = &context->layout;
    if (layout->nodes == 1 || context->engine->domains.round == 0)
        return;
    tt_layout_find_domains(layout, domain_key, context);
    for (int rank = 0; rank < layout->size; rank++) {
        int first = tt_layout_rank(layout, layout->node_of[rank], 0);
        layout->spans_sockets |=
            domain_of(context, rank)->socket != domain_of(context, first)->socket;
    }
    /* A node's leader is the first of its ranks that are nearest to a NIC. */
    for (int rank = 0; nic && nic->nic_distances && rank < layout->size; rank++) {
        int node = layout->node_of[rank];
        int leader = tt_layout_rank(layout, node, layout->leader_of[node]);
        if (nic->nic_distances[context->job_ranks[rank]] <
            nic->nic_distances[context->job_ranks[leader]])
            layout->leader_of[node] = layout->local_of[rank];
    }
    tt_layout_settle_leaders(layout);
}

static uint64_t switch_key(const void *argument, int rank)
{
    const struct tt_context *context = argument;
    return tt_directory_host(context->engine->directory, context->job_ranks[rank])->leaf_switch;
}

static tutti_status lay_out(struct tt_context *context)
{
    struct tt_engine *engine = context->engine;
    int size = context->layout.size;
    uint64_t *nodes = malloc((size_t)size * sizeof *nodes);
    if (!nodes)
        return TT_NO_MEMORY("a communicator's ranks");
    for (int rank = 0; rank < size; rank++) {
        int job_rank = context->job_ranks[rank];
        /* Without shared memory, each rank is a node by itself. */
        nodes[rank] = engine->uses_shm ? engine->directory->nodes[job_rank] : (uint64_t)job_rank;
    }
    struct tt_layout layout = {0};
    tutti_status status = tt_layout_init(&layout, nodes, size);
    free(nodes);
    if (status == TUTTI_OK)
        status = tt_layout_find_switches(&layout, switch_key, context);
    layout.size = size;
    tt_engine_lock(engine);
    context->layout = layout;
    tt_engine_unlock(engine);
    return status;
}

void tt_context_open(struct tt_context *context, struct tt_engine *engine, uint64_t id,
                     int *job_ranks, int size, int rank)
{
    context->engine = engine;
    context->id = id;
    context->rank = rank;
    context->job_ranks = job_ranks;
    context->layout.size = size;
}

static tutti_status open_channel(struct tt_context *context)
{
    struct tt_engine *engine = context->engine;
    const struct tt_layout *layout = &context->layout;
    struct tt_channel *channel = &context->channel;
    int size = tt_layout_node_size(layout, layout->node_of[context->rank]);
    if (size == 1)
        return TUTTI_OK;
    uint32_t *places = malloc((size_t)size * sizeof *places);
    if (!places)
        return TT_NO_MEMORY("a communicator");
    for (int local = 0; local < size; local++)
        places[local] = tt_arena_place_of(engine->arena, tt_context_neighbour(context, local));
    channel->rank = layout->local_of[context->rank];
    channel->size = size;
    channel->node = engine->node;
    channel->memory = &engine->memory;
    tutti_status status = tt_channel_open(channel, context->id, places);
    free(places);
    return status;
}

tutti_status tt_context_equip(struct tt_context *context, const struct tt_member *members)
{
    struct tt_engine *engine = context->engine;
    TT_TRY(lay_out(context));
    tt_context_choose_leaders(context);
    const struct tt_layout *layout = &context->layout;
    context->planner = (struct tt_planner){layout, &engine->model, &engine->settings->forced};
    for (enum tt_collective collective = 0; collective < TT_BASIC_COLLECTIVES; collective++)
        context->is_direct[collective] = tt_plan_is_direct(&context->planner, collective);
    TT_TRY(open_channel(context));
    if (members)
        TT_TRY(adopt_counters(context, members));
    context->scratch = atomic_exchange(&engine->spare_scratch, NULL);
    if (!context->scratch)
        context->scratch = aligned_alloc(TT_CACHE_LINE, sizeof *context->scratch);
    return context->scratch ? TUTTI_OK : TT_NO_MEMORY("a communicator");
}

static void drop_tables(struct tt_context *context)
{
    if (context->is_shadow)
        return;
    tt_layout_destroy(&context->layout);
    free(context->job_ranks);
}

void tt_context_make_shadow(struct tt_context *context, const struct tt_context *original)
{
    tt_counters_close(&context->counters, true);
    drop_tables(context);
    context->layout = original->layout;
    context->job_ranks = original->job_ranks;
    context->is_shadow = true;
}

void tt_context_close(struct tt_context *context)
{
    tt_engine_lock(context->engine);
    tt_counters_close(&context->counters, !tt_has_failed(context));
    if (context->group)
        tt_group_close(context->group);
    tt_engine_unlock(context->engine);
    tt_channel_close(&context->channel);
    tt_cache_destroy(&context->cache);
    tt_context_drop_neighbors(context);
    if (context->scratch)
        free(atomic_exchange(&context->engine->spare_scratch, context->scratch));
    free(context->padding.memory);
    drop_tables(context);
}

tutti_status tt_context_plan(struct tt_context *context, const struct tt_call *call,
                             struct tt_cached_schedule **cached)
{
    bool has_root = tt_shapes[call->problem.collective].has_root;
    struct tt_role role = {context->rank, has_root ? call->signature.root : -1, call->in_place,
                           &context->graph};
    *cached = tt_cache_find(&context->cache, call->problem, role);
    if (*cached)
        return TUTTI_OK;
    tt_begin_computing(context);
    tutti_status status =
        tt_cache_add(&context->cache, &context->planner, call->problem, role, cached);
    tt_end_computing(context);
    return status;
}
