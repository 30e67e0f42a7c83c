/* Picks the path for a request, and probes and connects paths until one can take it. */
#include <errno.h>

#include "net/verbs/state.h"

enum {
    BUSY = 32, /* segments, after which a peer is worth a connection */
    SURVEYS = 6,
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
        path->remote->verbs->contacts[path->remote->rank].keeps_to_dc = true;
    } else if (!tt_rail_uses_cm(path->rail)) {
        tt_hello_send(path, TT_HELLO_CONNECT);
    } else if (is_new && tt_cm_call(path) != TUTTI_OK) {
        tt_path_interrupt(path);
    }
}

struct tt_queue *tt_path_queue(struct tt_path *path)
{
    struct tt_rail *rail = path->rail;
    if (tt_path_is_connected(path))
        return &path->connection->queue;
    if (!path->is_open || path->is_closed)
        return NULL;
    struct tt_contact *contact = &rail->verbs->contacts[path->remote->rank];
    bool deserves_one = contact->dc_segments >= BUSY && !contact->keeps_to_dc &&
                        rail->connections < rail->settings->rc_peers && !rail->verbs->is_leaving;
    if (!path->has_dc || deserves_one || path->connection)
        ask_for_connection(path);
    if (!path->has_dc || path->is_closed || path->remote->has_failed)
        return NULL;
    if (!path->ah)
        path->ah = tt_ibv.create_ah(rail->pd, &path->route);
    if (!path->ah) {
        tt_ibv_fail("ibv_create_ah", errno);
        tt_path_interrupt(path);
        return NULL;
    }
    /* A peer always gets the same initiator, so its requests stay in order. */
    return &rail->initiators[path->remote->rank % rail->size.initiators];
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
    return remote->path_count == 1 || remote->surveys == SURVEYS;
}

void tt_paths_survey(struct tt_remote *remote)
{
    if (tt_paths_are_surveyed(remote) || !tt_timer_is_due(&remote->next_try))
        return;
    remote->surveys++;
    for (struct tt_path *path = remote->paths; path < remote->paths + remote->path_count; path++)
        if (!path->is_open && !path->is_closed)
            tt_hello_send(path, TT_HELLO_PROBE);
}
