#include "exec/awaited.h"

#include "exec/pipeline.h"

/* `must_act` says that nothing of that peer's is on its way, so only its own call can end the wait.
 * That is judged by the present state of the memory and the transfers, which may be ahead of what
 * the execution has used. */
typedef void visitor(void *argument, int peer, bool must_act);

static void visit_awaited(const struct tt_execution *execution, visitor *visit, void *argument)
{
    struct tt_context *context = execution->context;
    const struct tt_pipeline *pipeline = execution->pipeline;
    const struct tt_node_op *op = &execution->node;
    if (context->is_computing)
        return;
    if (execution->in_node)
        visit(argument, tt_context_neighbour(context, op->awaited), !tt_node_can_advance(op));
    if (!pipeline)
        return;
    struct tt_counters counters = context->counters;
    if (pipeline->uses_counters)
        tt_counters_poll(&counters);
    if (pipeline->uses_counters && tt_counters_awaited(&counters) >= 0)
        visit(argument, tt_counters_awaited(&counters), counters.unreached < 0);
    /* A parent that has finished the call still answers for it, so it need not act. */
    if (context->group && tt_group_awaited(context->group) >= 0)
        visit(argument, tt_group_awaited(context->group), false);
    for (size_t i = 0; i < pipeline->fragment_count; i++) {
        const struct tt_fragment *fragment = &pipeline->fragments[i];
        for (int j = fragment->finished; j < fragment->started; j++) {
            const struct tt_transfer *transfer = &fragment->transfers[j];
            if (!transfer->done)
                visit(argument, transfer->peer, tt_transfer_is_unmatched(transfer));
        }
    }
}

struct listing {
    const struct tt_net *net;
    struct tt_awaited awaited;
    size_t visited;
    size_t skipped;
};

static void list_peer(void *argument, int peer, bool must_act)
{
    struct listing *listing = argument;
    struct tt_awaited *awaited = &listing->awaited;
    awaited->traffic += must_act ? 0 : tt_net_bytes_moved(listing->net, peer);
    int at = 0;
    while (at < awaited->count && awaited->peers[at] != peer)
        at++;
    if (listing->visited++ >= listing->skipped && at == awaited->count && at < TT_MAX_AWAITED)
        awaited->peers[awaited->count++] = peer;
}

struct tt_awaited tt_find_awaited(const struct tt_execution *execution, unsigned turn)
{
    struct listing all = {.net = execution->context->engine->net};
    visit_awaited(execution, list_peer, &all);
    if (all.awaited.count < TT_MAX_AWAITED)
        return all.awaited;
    size_t turns = tt_divide_up(all.visited, TT_MAX_AWAITED);
    struct listing some = {all.net, .skipped = turn % turns * TT_MAX_AWAITED};
    visit_awaited(execution, list_peer, &some);
    return some.awaited;
}

struct search {
    int peer;
    bool must_act;
};

static void match_peer(void *argument, int peer, bool must_act)
{
    struct search *search = argument;
    search->must_act |= peer == search->peer && must_act;
}

bool tt_must_act(const struct tt_execution *execution, int peer)
{
    struct search search = {peer, false};
    visit_awaited(execution, match_peer, &search);
    return search.must_act;
}
