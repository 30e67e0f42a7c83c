/* Decides which peers have RC connections, where DC could serve them all.
 *
 * A connection is faster, but a NIC keeps the state of only so many at hand. A peer gets one after
 * some segments, while the rail has room. Once it is full, a peer may open a contest: if a
 * connection is hardly used while the peer sends as many segments again, that connection is closed.
 * So an alltoall, which uses all alike, changes nothing, and a later phase of the program gets the
 * connections that it needs. */
#include "net/verbs/state.h"

enum {
    BUSY = 32, /* segments */
    /* Connecting takes commands to the firmware. So each refusal doubles what a peer must send, and
     * so does each turnover of a rail's connections, up to this many times. */
    MOST_DOUBLINGS = 7,
    /* A contender that has less than this share of the DC requests loses its place to the next. */
    LEAST_SHARE = 16,
    CLEARLY_LESS_USED = 4, /* times */
};

void tt_remote_note_decline(struct tt_remote *remote)
{
    remote->declines = tt_min_int(remote->declines + 1, MOST_DOUBLINGS);
    remote->dc_segments = 0;
}

void tt_connection_begin_closing(struct tt_connection *connection)
{
    struct tt_remote *remote = connection->queue.path->remote;
    connection->is_closing = true;
    remote->ring = NULL;
    tt_remote_owe(remote);
}

/* Ends a contest, or prepares for one. Returns the connection that was used least since the last
 * call, if that was fewer than `limit` times. */
static struct tt_connection *take_stock(const struct tt_rail *rail, uint32_t limit)
{
    struct tt_connection *least = NULL;
    TT_FOR_EACH (at, &rail->verbs->connections) {
        struct tt_connection *connection = TT_CONTAINER(at, struct tt_connection, link);
        const struct tt_path *path = connection->queue.path;
        if (path->rail != rail || !path->has_dc || !tt_path_is_connected(path))
            continue;
        uint32_t uses = connection->queue.posted + connection->read + connection->arrivals;
        if (uses - connection->uses_before_contest < limit) {
            limit = uses - connection->uses_before_contest;
            least = connection;
        }
        connection->uses_before_contest = uses;
    }
    return least;
}

/* A hello is repeated by the next segment for its peer, and there may never be one. A connection
 * whose hello was lost would then keep its place for good, as only a complete one can be closed. */
static void repeat_hellos(const struct tt_rail *rail)
{
    TT_FOR_EACH (at, &rail->verbs->connections) {
        struct tt_connection *connection = TT_CONTAINER(at, struct tt_connection, link);
        struct tt_path *path = connection->queue.path;
        if (path->rail != rail || !path->has_dc || !path->is_open || path->is_closed)
            continue;
        if (!connection->can_send && !connection->is_closing && tt_timer_is_due(&path->timer))
            tt_hello_send(path, TT_HELLO_CONNECT);
    }
}

static void contend(const struct tt_path *path, int threshold)
{
    struct tt_remote *remote = path->remote;
    const struct tt_rail *rail = path->rail;
    struct tt_verbs *verbs = rail->verbs;
    struct tt_contest *contest = &verbs->contests[rail->index];
    int span = BUSY << tt_min_int(contest->closings / rail->settings->rc_peers, MOST_DOUBLINGS);
    if (!contest->is_open ||
        verbs->tally.dc_requests - contest->opened_at > (uint64_t)span * LEAST_SHARE) {
        *contest =
            (struct tt_contest){true, remote->rank, verbs->tally.dc_requests, contest->closings};
        remote->dc_segments = threshold;
        take_stock(rail, 0);
    }
    if (contest->rank != remote->rank || remote->dc_segments < threshold + span)
        return;
    contest->is_open = false;
    struct tt_connection *loser = take_stock(rail, (uint32_t)span / CLEARLY_LESS_USED);
    if (loser) {
        contest->closings++;
        tt_connection_begin_closing(loser);
    } else if (!tt_rail_uses_cm(rail)) {
        repeat_hellos(rail);
    }
}

bool tt_path_deserves_connection(struct tt_path *path)
{
    const struct tt_rail *rail = path->rail;
    const struct tt_remote *remote = path->remote;
    int threshold = BUSY << remote->declines;
    if (remote->dc_segments < threshold || rail->verbs->is_leaving || rail->settings->rc_peers == 0)
        return false;
    if (rail->connections < rail->settings->rc_peers)
        return true;
    contend(path, threshold);
    return false;
}
