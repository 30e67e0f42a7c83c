#include "engine/awaited.h"

#include "engine/blame.h"
#include "engine/run.h"

typedef void visitor(void *argument, int peer, bool must_act);

static void visit_awaited(const struct tt_request *request, visitor *visit, void *argument)
{
    if (request->in_node)
        visit(argument, tt_awaited_in_node(request), true);
    const struct tt_arrivals *arrivals = &request->context->arrivals;
    if (request->run && request->run->is_counted && tt_arrivals_awaited(arrivals) >= 0)
        visit(argument, tt_arrivals_awaited(arrivals), arrivals->unreached < 0);
    for (size_t i = 0; request->run && i < request->run->lane_count; i++) {
        const struct tt_lane *lane = &request->run->lanes[i];
        for (int j = lane->finished; j < lane->started; j++)
            if (!lane->transfers[j].done)
                visit(argument, lane->transfers[j].peer,
                      tt_transfer_is_unmatched(&lane->transfers[j]));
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

struct tt_awaited tt_find_awaited(const struct tt_request *request, unsigned turn)
{
    struct listing all = {.net = request->context->engine->net};
    visit_awaited(request, list_peer, &all);
    if (all.awaited.count < TT_MAX_AWAITED)
        return all.awaited;
    size_t turns = tt_divide_up(all.visited, TT_MAX_AWAITED);
    struct listing some = {all.net, .skipped = turn % turns * TT_MAX_AWAITED};
    visit_awaited(request, list_peer, &some);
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

bool tt_must_act(const struct tt_request *request, int peer)
{
    struct search search = {peer, false};
    visit_awaited(request, match_peer, &search);
    return search.must_act;
}
