/* Picks the path for a request, and probes and connects paths until one can take it. */
#include "net/verbs/state.h"

enum {
    /* These rounds of probes take half a second, and four seconds, which outlasts a lost ARP. */
    EAGER_SURVEYS = 6,
    SURVEYS = 12,
    HOPELESS = 3, /* timeouts of ARP, between names that have never met */
};

static void ask_for_connection(struct tt_path *path)
{
    bool is_new = !path->connection;
    if (!tt_timer_is_due(&path->timer))
        return;
    /* The path may have failed since it last answered. Another answer opens it again. */
    if (path->timer.interval >= TT_LONGEST_INTERVAL && !path->has_dc &&
        path->remote->can_fail_over && path->remote->path_count > 1 && !tt_rail_uses_cm(path->rail))
        path->is_open = false;
    if (is_new && tt_connection_open(path) != TUTTI_OK) {
        tt_connection_close(path);
        if (!path->has_dc)
            tt_path_fail(path);
        tt_remote_note_decline(path->remote);
    } else if (!tt_rail_uses_cm(path->rail)) {
        tt_hello_send(path, TT_HELLO_CONNECT);
    } else if (is_new && tt_cm_call(path) != TUTTI_OK) {
        tt_path_interrupt(path);
    }
}

/* An initiator serves one destination at a time, and so does each of its streams. So a peer gets an
 * idle initiator if there is one, and else the next stream of the next. */
static void choose_initiator(struct tt_path *path)
{
    struct tt_rail *rail = path->rail;
    unsigned count = (unsigned)rail->size.initiators;
    unsigned chosen = rail->next_initiator;
    for (unsigned i = 0; i < count; i++) {
        const struct tt_queue *initiator = &rail->initiators[(rail->next_initiator + i) % count];
        if (initiator->posted == initiator->completed) {
            chosen += i;
            break;
        }
    }
    // NOLINTNEXTLINE(clang-analyzer-core.DivideZero): a rail with DC has initiators
    rail->next_initiator = (chosen + 1) % count;
    path->initiator = &rail->initiators[chosen % count];
    path->stream = (uint16_t)(path->initiator->next_stream++ % rail->streams);
}

struct tt_queue *tt_path_queue(struct tt_path *path)
{
    if (tt_path_is_connected(path))
        return &path->connection->queue;
    if (!path->is_open || path->is_closed)
        return NULL;
    if (path->connection ? !path->connection->is_closing
                         : !path->has_dc || tt_path_deserves_connection(path))
        ask_for_connection(path);
    if (!path->has_dc || path->is_closed || path->remote->has_failed)
        return NULL;
    enum tt_addressing addressing = tt_path_address(path);
    if (addressing == TT_HAS_NO_ADDRESS)
        tt_path_interrupt(path);
    if (addressing != TT_HAS_ADDRESS)
        return NULL;
    if (path->dc_requests == 0)
        choose_initiator(path);
    return path->initiator;
}

static bool leads_to(const struct tt_path *path, int their_rail)
{
    return !path->is_closed && (their_rail < 0 || path->their_rail == their_rail);
}

bool tt_path_may_exist(const struct tt_remote *remote, int their_rail)
{
    bool may_exist = false;
    for (int i = 0; i < remote->path_count; i++)
        may_exist |= leads_to(&remote->paths[i], their_rail) || remote->paths[i].reset_at != 0;
    return may_exist;
}

/* A peer that is silent may only be busy, so no path is ever given up for that. */
static void probe_more(struct tt_remote *remote, int their_rail)
{
    if (tt_timer_is_due(&remote->next_try))
        remote->paths_tried = tt_min_int(2 * remote->paths_tried + 1, TT_MAX_PAIRS);
    int left = remote->paths_tried;
    for (struct tt_path *path = remote->paths;
         path < remote->paths + remote->path_count && left > 0; path++) {
        left -= leads_to(path, their_rail);
        if (leads_to(path, their_rail) && tt_timer_is_due(&path->timer))
            tt_hello_send(path, TT_HELLO_PROBE);
    }
}

struct tt_path *tt_path_best(struct tt_remote *remote, int their_rail, struct tt_queue **queue)
{
    struct tt_path *best = NULL;
    bool has_hope = false;
    for (struct tt_path *path = remote->paths + remote->path_count; path-- > remote->paths;) {
        has_hope |= leads_to(path, their_rail) || path->reset_at != 0;
        if (leads_to(path, their_rail) && path->is_open)
            best = path;
    }
    if (!has_hope) {
        char route[TT_ERROR_MAX / 2] = "";
        tt_path_describe(remote->paths, route, sizeof route);
        tt_set_error("verbs%s: no path to it works: %s", route, tutti_last_error());
        tt_remote_cut_off(remote);
    } else if (!best) {
        probe_more(remote, their_rail);
    }
    *queue = best ? tt_path_queue(best) : NULL;
    remote->is_awaited = !*queue;
    return *queue ? best : NULL;
}

bool tt_paths_are_surveyed(const struct tt_remote *remote)
{
    return remote->path_count == 1 || remote->surveys >= EAGER_SURVEYS;
}

/* Only a path between two rails that are not in use yet can add a stripe. */
static bool is_worth_a_probe(const struct tt_path *path)
{
    const struct tt_remote *remote = path->remote;
    const struct tt_pairing *pairing = tt_path_pairing(path);
    if (path->is_open || path->is_closed ||
        (!pairing->has_answered && pairing->timeouts >= HOPELESS))
        return false;
    for (const struct tt_path *other = remote->paths; other < remote->paths + remote->path_count;
         other++)
        if (other->is_open && !other->is_closed &&
            (other->rail == path->rail || other->their_rail == path->their_rail))
            return false;
    return true;
}

void tt_paths_survey(struct tt_remote *remote)
{
    if (remote->path_count == 1 || remote->surveys == SURVEYS ||
        !tt_timer_is_due(&remote->next_try))
        return;
    remote->surveys++;
    for (struct tt_path *path = remote->paths; path < remote->paths + remote->path_count; path++)
        if (is_worth_a_probe(path))
            tt_hello_send(path, TT_HELLO_PROBE);
}
