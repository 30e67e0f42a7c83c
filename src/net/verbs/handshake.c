/* Probes paths and connects queue pairs, by answering hellos.
 *
 * An RC queue pair serves one peer, so publishing them all would cost each rank one for every rank
 * of the job. Instead the two ends exchange hellos when they need one. Nobody leads, so it does not
 * matter if both start at once. A rank repeats its hello until it hears that the peer can receive,
 * so datagrams may be lost. */
#include "net/verbs/state.h"

struct tt_path *tt_hello_path(struct tt_rail *rail, const struct tt_hello *hello)
{
    const struct tt_boot *boot = rail->verbs->context.boot;
    if (hello->secret != rail->secret || hello->to != boot->rank || hello->from < 0 ||
        hello->from >= boot->size)
        return NULL;
    struct tt_remote *remote = tt_remote_get(rail->verbs, hello->from);
    struct tt_path *path = remote ? tt_path_find(remote, rail->index, hello->rail) : NULL;
    return path && tt_path_catch_up(path, hello) ? path : NULL;
}

/* A connection stays declined, since a hello that is still on its way must not revive half of
 * it. */
static bool accepts(struct tt_path *path)
{
    struct tt_rail *rail = path->rail;
    struct tt_contact *contact = &rail->verbs->contacts[path->remote->rank];
    bool has_room =
        !path->has_dc || (!contact->keeps_to_dc && rail->connections < rail->settings->rc_peers);
    if (path->connection || (has_room && tt_connection_open(path) == TUTTI_OK))
        return true;
    if (!path->has_dc)
        tt_path_fail(path);
    tt_connection_close(path);
    contact->keeps_to_dc = true;
    tt_hello_send(path, TT_HELLO_DECLINE);
    return false;
}

static void hear_connect(struct tt_path *path, const struct tt_hello *hello)
{
    if (!accepts(path))
        return;
    /* The hello is for a connection that has been replaced. The answer makes its sender reset. */
    if (hello->generation != path->generation) {
        tt_hello_send(path, TT_HELLO_CONNECT);
        return;
    }
    if (!path->connection->can_receive && tt_connection_complete(path, hello) != TUTTI_OK) {
        tt_path_interrupt(path);
        return;
    }
    path->connection->can_send |= hello->can_receive != 0;
    if (hello->wants_reply)
        tt_hello_send(path, TT_HELLO_CONNECT);
}

static void hear_decline(struct tt_path *path)
{
    if (!path->has_dc) {
        tt_set_error("it has no room for another connection");
        tt_path_fail(path);
    } else if (path->connection && !path->connection->can_receive) {
        tt_connection_close(path);
        path->rail->verbs->contacts[path->remote->rank].keeps_to_dc = true;
    }
}

static void hear_broken(const struct tt_remote *remote, uint32_t rails)
{
    struct tt_path *broken =
        tt_path_find(remote, (int)(rails % TT_MAX_RAILS), (int)(rails / TT_MAX_RAILS));
    tt_set_error("the path has failed at the other end");
    if (broken)
        tt_path_interrupt(broken);
}

static void hear_lost(struct tt_path *path)
{
    tt_set_error("the link has failed at the other end");
    path->remote->can_fail_over = false;
    tt_path_fail(path);
}

void tt_hello_hear(struct tt_rail *rail, const struct tt_hello *hello)
{
    struct tt_path *path = tt_hello_path(rail, hello);
    if (!path)
        return;
    if (!path->is_open)
        path->timer = (struct tt_timer){0, 0};
    path->is_open = true;
    path->is_closed = false;
    path->has_answered = true;
    path->remote->has_called |= hello->kind == TT_HELLO_PROBE;
    path->remote->has_echoed |= hello->kind == TT_HELLO_ECHO;
    if (hello->kind == TT_HELLO_CONNECT)
        hear_connect(path, hello);
    else if (hello->kind == TT_HELLO_DECLINE)
        hear_decline(path);
    else if (hello->kind == TT_HELLO_PROBE)
        tt_hello_send(path, TT_HELLO_ECHO);
    else if (hello->kind == TT_HELLO_BROKEN && hello->generation == path->generation)
        hear_broken(path->remote, hello->qp);
    else if (hello->kind == TT_HELLO_LOST)
        hear_lost(path);
}
