#include "api/warm.h"

#include <stdlib.h>

#include "api/warm_table.h"

TT_FOLDED struct tt_warm_entry *place_of(struct tt_warm_table *table,
                                         const struct tt_warm_entry *key)
{
    uint64_t mixed = (uintptr_t)key->out + key->count_and_root + key->kind;
    return &table->entries[mixed * UINT64_C(0x9e3779b97f4a7c15) >> (64 - TT_WARM_TABLE_BITS)];
}

TT_FOLDED bool is_same(const struct tt_warm_entry *a, const struct tt_warm_entry *b)
{
    return a->in == b->in && a->out == b->out && a->count_and_root == b->count_and_root &&
           a->kind == b->kind;
}

/* ---- Making warm calls ---- */

static struct tt_warm_call *make_call(tutti_comm *comm, const struct tt_call *model)
{
    struct tt_warm_call *call = calloc(1, sizeof *call);
    if (!call)
        return NULL;
    struct tt_execution *execution = &call->request.collective.execution;
    call->request.queue = &comm->queue;
    call->bytes = model->blocks.total * model->blocks.unit;
    call->tally = &comm->served[TT_BLOCKING][model->signature.collective];
    call->is_trusted = tt_is_surely_host(model->in) && tt_is_surely_host(model->out);
    execution->call = *model;
    execution->call.signature.call = 0;
    execution->call.signature.past = 0;
    call->words = tt_signature_pack(&execution->call.signature);
    tt_execution_reset(execution, &comm->context);
    tt_engine_lock(comm->context.engine);
    bool is_open = !comm->context.is_busy && tt_warm_open(&call->schedule, execution);
    tt_engine_unlock(comm->context.engine);
    if (is_open)
        return call;
    tt_warm_call_free(call);
    return NULL;
}

/* Types and ops that a program has made may be freed, and their numbers used again. Calls that are
 * timed or traced need the general path's clocks. */
static bool may_get_warm(const struct tt_arguments *arguments, const tutti_comm *comm,
                         const struct tt_request *request)
{
    const struct tt_call *call = &request->collective.execution.call;
    return comm->context.layout.nodes > 1 &&
           tt_shapes[arguments->collective].counts == TT_EVEN_COUNTS && !arguments->call &&
           (unsigned)arguments->type < TT_TYPES && (unsigned)arguments->op < TT_OPS &&
           call->problem.bytes <= TT_WARM_MAX && !request->collective.gpu_call &&
           !tt_may_use_ipc(&comm->gpu, call) && !comm->is_timed && !comm->job->trace;
}

void tt_note_for_warmth(const struct tt_arguments *arguments, tutti_comm *comm,
                        const struct tt_request *request)
{
    if (!may_get_warm(arguments, comm, request))
        return;
    if (!comm->warm && tt_history_calls(&comm->context.history) > TT_CALLS_BEFORE_WARMTH)
        comm->warm = calloc(1, sizeof *comm->warm);
    if (!comm->warm)
        return;
    struct tt_warm_entry key = {arguments->in, arguments->out, tt_count_and_root(arguments),
                                .kind = tt_kind_of_call(arguments)};
    struct tt_warm_entry *entry = place_of(comm->warm, &key);
    if (!is_same(entry, &key)) {
        tt_warm_call_free(entry->call);
        *entry = key;
    } else if (!entry->call && !entry->is_unfit) {
        entry->call = make_call(comm, &request->collective.execution.call);
        entry->is_unfit = !entry->call;
    }
}

/* ---- Running them ---- */

static __attribute__((noinline)) tutti_status
run_cold(const void *in, void *out, uint64_t count_and_root, uint64_t kind, tutti_comm *comm)
{
    struct tt_arguments arguments = {(uint8_t)kind,
                                     in,
                                     out,
                                     (uint32_t)count_and_root,
                                     (tutti_type)(kind >> 32),
                                     (uint8_t)(kind >> 8),
                                     .root = (int)(count_and_root >> 32)};
    return tt_collective_run(&arguments, comm);
}

static __attribute__((noinline)) tutti_status run_entry_cold(const struct tt_warm_entry *entry,
                                                             tutti_comm *comm)
{
    return run_cold(entry->in, tt_pointer((uintptr_t)entry->out), entry->count_and_root,
                    entry->kind, comm);
}

/* Its addresses may have been freed, and given to a GPU. */
static __attribute__((noinline)) bool needs_gpu(const struct tt_warm_entry *entry,
                                                const tutti_comm *comm)
{
    return comm->gpu.has_events || tt_is_on_gpu(entry->in) || tt_is_on_gpu(entry->out);
}

TT_FOLDED tutti_status run_warm(const struct tt_warm_entry *entry, tutti_comm *comm)
{
    struct tt_warm_call *call = entry->call;
    struct tt_context *context = &comm->context;
    struct tt_execution *execution = &call->request.collective.execution;
    if (TT_UNLIKELY(!call->is_trusted || tt_has_seen_gpu_driver()) && needs_gpu(entry, comm))
        return run_entry_cold(entry, comm);
    tt_engine_lock(context->engine);
    /* Other calls get their turns only on the general path. */
    if (TT_UNLIKELY(atomic_load_explicit(&context->is_busy, memory_order_relaxed) ||
                    !tt_list_is_empty(&comm->job->progress.active))) {
        tt_engine_unlock(context->engine);
        return run_entry_cold(entry, comm);
    }
    struct tt_signature *signature = &call->schedule.frame.envelope.signature;
    tt_history_add_again(&context->history, signature, call->words);
    call->tally->calls++;
    call->tally->bytes += call->bytes;
    if (TT_UNLIKELY(!tt_warm_run(&call->schedule, execution))) {
        tt_engine_unlock(context->engine);
        return tt_request_resume(&call->request);
    }
    atomic_store_explicit(&context->finished, signature->call, memory_order_release);
    tt_engine_unlock(context->engine);
    return TUTTI_OK;
}

tutti_status tt_run_maybe_warm(const void *in, void *out, uint64_t count_and_root, uint64_t kind,
                               tutti_comm *comm)
{
    struct tt_warm_entry key = {in, out, count_and_root, .kind = kind};
    const struct tt_warm_entry *entry = place_of(comm->warm, &key);
    if (!entry->call || !is_same(entry, &key) || tt_is_inherited(comm))
        return run_cold(in, out, count_and_root, kind, comm);
    return run_warm(entry, comm);
}
