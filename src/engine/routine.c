#include "engine/routine.h"

#include <stdlib.h>

#include "engine/run.h"

enum {
    ENTRIES = 16,
    /* Rounds of the transports, for which a routine keeps the lock and no watch. */
    PATIENCE = 256,
};

struct performance {
    struct tt_context *context;
    const struct tt_small_call *call;
    char *bases[TT_BUFFERS];
    struct tt_transfer *transfers;
    int started;
};

static bool is_for(const struct tt_routine *routine, const struct tt_signature *signature,
                   bool is_in_place)
{
    return tt_signature_equal(&routine->signature, signature) &&
           routine->is_in_place == is_in_place;
}

/* NULL if there is no memory. */
static struct tt_routine *find(struct tt_routines *routines, const struct tt_small_call *call)
{
    bool is_in_place = call->in == call->out;
    if (routines->latest && is_for(routines->latest, &call->signature, is_in_place))
        return routines->latest;
    for (int i = 0; i < routines->count; i++)
        if (is_for(&routines->entries[i], &call->signature, is_in_place))
            return &routines->entries[i];
    if (!routines->entries)
        routines->entries = calloc(ENTRIES, sizeof *routines->entries);
    if (!routines->entries)
        return NULL;
    struct tt_routine *routine = &routines->entries[routines->next_victim];
    routines->next_victim = (routines->next_victim + 1) % ENTRIES;
    routines->count = tt_min_int(routines->count + 1, ENTRIES);
    routine->signature = call->signature;
    routine->is_in_place = is_in_place;
    routine->is_learnt = false;
    routine->is_usable = false;
    return routine;
}

void tt_routines_destroy(struct tt_routines *routines)
{
    for (int i = 0; i < routines->count; i++)
        free(routines->entries[i].moves);
    free(routines->entries);
}

static char *address_of(const struct performance *performance, struct tt_spot spot)
{
    return tt_pointer((uintptr_t)performance->bases[spot.buffer] + spot.offset);
}

TT_FOLDED void start_transfer(struct performance *performance, const struct tt_move *move,
                              bool is_send)
{
    struct tt_transfer *transfer = &performance->transfers[performance->started++];
    transfer->peer = move->peer;
    transfer->bytes = move->bytes;
    transfer->data = address_of(performance, is_send ? move->from : move->to);
    transfer->gpu = NULL;
    tt_start_transfer(performance->context, transfer, &performance->call->signature, 0, is_send);
}

/* A failure, and whatever the watchdogs have to say, is for a request to deal with. */
static bool await_transfers(struct performance *performance)
{
    const struct tt_engine *engine = performance->context->engine;
    int rounds = engine->is_crowded ? 1 : PATIENCE;
    for (int i = 0; i < performance->started; i++) {
        const struct tt_transfer *transfer = &performance->transfers[i];
        while (!transfer->done) {
            if (rounds-- == 0 || tt_net_has_mail(engine->net))
                return false;
            tt_net_progress(engine->net);
        }
        if (TT_UNLIKELY(transfer->status != TUTTI_OK))
            return false;
    }
    performance->started = 0;
    return true;
}

static void copy(const struct performance *performance, const struct tt_move *move)
{
    char *to = address_of(performance, move->to);
    const char *from = address_of(performance, move->from);
    if (to != from)
        tt_copy_small(to, from, move->bytes);
}

static void reduce(const struct performance *performance, const struct tt_move *move)
{
    const struct tt_small_call *call = performance->call;
    struct tt_operands all = {move->width,
                              move->peer,
                              address_of(performance, move->own),
                              address_of(performance, move->from),
                              move->stride,
                              .packed = true};
    tt_small_combine(call, address_of(performance, move->to), all,
                     move->bytes / (uint32_t)call->unit);
}

/* With one owner, the node's steps are a reduce and a broadcast. */
static __attribute__((noinline)) bool take_node_step(const struct performance *performance,
                                                     const struct tt_move *move)
{
    struct tt_channel *channel = &performance->context->channel;
    struct tt_headway *headway = &performance->context->routines.headway;
    struct tt_small_call call = *performance->call;
    call.in = address_of(performance, move->from);
    call.out = address_of(performance, move->to);
    call.bytes = move->bytes;
    call.elements = move->bytes / (uint32_t)call.unit;
    call.root = move->peer;
    if (!tt_channel_find_room(channel))
        return false;
    bool reduces = move->kind == TT_STEP_NODE_REDUCE;
    enum tt_collective collective = reduces ? TT_REDUCE : TT_BCAST;
    struct tt_small_step step =
        tt_small_publish(collective, &call, channel, tt_small_is_bulk(collective, &call, channel));
    bool is_over = tt_small_finish(collective, &call, channel, step);
    if (!reduces && channel->rank == call.root)
        copy(performance, move);
    headway->node_steps += is_over;
    headway->has_published = !is_over;
    return is_over;
}

/* False if it cannot be over soon. */
static bool make_move(struct performance *performance, const struct tt_move *move)
{
    switch (move->kind) {
    case TT_STEP_SEND:
        start_transfer(performance, move, true);
        return true;
    case TT_STEP_RECEIVE:
        start_transfer(performance, move, false);
        return true;
    case TT_STEP_WAIT:
        return await_transfers(performance);
    case TT_STEP_COPY:
        copy(performance, move);
        return true;
    case TT_STEP_REDUCE:
        reduce(performance, move);
        return true;
    default:
        return take_node_step(performance, move);
    }
}

/* It borrows the memory of a spare run, which is safe for as long as it keeps the lock. */
static bool perform(const struct tt_routine *routine, struct tt_context *context,
                    const struct tt_small_call *call)
{
    struct tt_engine *engine = context->engine;
    if (engine->waiters > 0 || engine->open_windows > 0 || !tt_list_is_empty(&engine->active) ||
        tt_list_is_empty(&engine->spare_runs) || context->failure.status != TUTTI_OK ||
        context->inquiry.deadline)
        return false;
    struct tt_run *run = TT_CONTAINER(engine->spare_runs.previous, struct tt_run, link);
    if (run->memory_bytes < routine->memory_bytes)
        return false;
    char *memory = run->memory;
    struct performance performance = {context,
                                      call,
                                      {(char *)call->in, call->out, memory, memory},
                                      (void *)(memory + routine->transfers_at),
                                      0};
    for (const struct tt_move *move = routine->moves, *end = move + routine->length; move < end;
         move++) {
        if (TT_UNLIKELY(!make_move(&performance, move))) {
            struct tt_headway *headway = &context->routines.headway;
            tt_list_remove(&run->link);
            headway->run = run;
            headway->step = move->step;
            headway->transfers = performance.started;
            return false;
        }
    }
    context->last_pattern = NULL;
    context->last_plan = routine->plan;
    atomic_store_explicit(&context->finished, call->signature.call, memory_order_release);
    return true;
}

bool tt_routine_run(struct tt_context *context, struct tt_small_call call)
{
    const struct tt_routine *routine = context->routines.latest = find(&context->routines, &call);
    context->routines.headway = (struct tt_headway){0};
    tt_history_add(&context->history, &call.signature);
    if (!routine || !routine->is_usable)
        return false;
    tt_engine_lock(context->engine);
    bool is_over = perform(routine, context, &call);
    tt_engine_unlock(context->engine);
    return is_over;
}

tutti_status tt_routine_hand_over(struct tt_request *request)
{
    const struct tt_routines *routines = &request->context->routines;
    const struct tt_headway *headway = &routines->headway;
    struct tt_routine *routine = routines->latest;
    request->run = headway->run;
    tutti_status status = tt_run_begin(request);
    if (status == TUTTI_OK && headway->run)
        tt_run_catch_up(request, headway);
    else if (status == TUTTI_OK && routine && !routine->is_learnt)
        tt_routine_learn(routine, request);
    if (status == TUTTI_OK || !headway->run)
        return status;
    struct tt_transfer *transfers = (void *)((char *)headway->run->memory + routine->transfers_at);
    for (int i = 0; i < headway->transfers; i++)
        tt_net_cancel(request->context->engine->net, &transfers[i]);
    return status;
}
