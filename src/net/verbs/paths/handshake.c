/* Probes paths and connects queue pairs, by answering hellos.
 *
 * An RC queue pair serves one peer, so publishing them all would cost each rank one for every rank
 * of the job. Instead the two ends exchange hellos when they need one. Nobody leads, so it does not
 * matter if both start at once. A rank repeats its hello until it hears that the peer can receive,
 * so datagrams may be lost. */
#include <stdlib.h>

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

/* Where there is DC, connections come and go, and a hello may be for one that has gone. So each
 * names the queue pair that its sender is connected to, and that must be the present one. */
static bool is_for_present_connection(struct tt_path *path, const struct tt_hello *hello)
{
    struct tt_connection *connection = path->connection;
    if (!path->has_dc || hello->generation != path->generation)
        return true;
    if (connection && connection->can_receive && connection->hello.their_qp != hello->qp) {
        if (connection->can_send)
            return false;
        tt_connection_close(path);
        connection = NULL;
    }
    if (hello->their_qp == 0 || (connection && connection->hello.qp == hello->their_qp))
        return !connection || !connection->is_closing;
    tt_hello_decline(path, hello->qp);
    return false;
}

static bool accepts(struct tt_path *path, const struct tt_hello *hello)
{
    const struct tt_rail *rail = path->rail;
    bool has_room = !path->has_dc || rail->connections < rail->settings->rc_peers;
    if (path->connection || (has_room && tt_connection_open(path) == TUTTI_OK))
        return true;
    if (!path->has_dc)
        tt_path_fail(path);
    tt_connection_close(path);
    tt_hello_decline(path, hello->qp);
    return false;
}

/* Connecting a queue pair needs the peer's MAC address too. Once the path has its address handle,
 * the kernel knows that, and does not sleep. */
static bool awaits_address(struct tt_path *path, const struct tt_hello *hello)
{
    if (tt_path_address(path) != TT_AWAITS_ADDRESS)
        return false;
    if (tt_path_defer(path)) {
        path->deferred->has_heard = true;
        path->deferred->heard = *hello;
    }
    return true;
}

static void hear_connect(struct tt_path *path, const struct tt_hello *hello)
{
    if (awaits_address(path, hello) || !is_for_present_connection(path, hello) ||
        !accepts(path, hello))
        return;
    /* The hello is for a connection that has been replaced. The answer makes its sender reset. */
    if (hello->generation != path->generation) {
        tt_hello_send(path, TT_HELLO_CONNECT);
        return;
    }
    tutti_status status =
        path->connection->can_receive ? TUTTI_OK : tt_connection_complete(path, hello);
    /* After a timeout, the hello's repeat is the next attempt. */
    if (status != TUTTI_OK && status != TUTTI_ERR_TIMEOUT)
        tt_path_interrupt(path);
    if (status != TUTTI_OK)
        return;
    path->connection->can_send |= hello->can_receive != 0;
    if (hello->wants_reply)
        tt_hello_send(path, TT_HELLO_CONNECT);
}

static void hear_decline(struct tt_path *path, const struct tt_hello *hello)
{
    const struct tt_connection *connection = path->connection;
    if (!path->has_dc) {
        tt_set_error("it has no room for another connection");
        tt_path_fail(path);
    } else if (connection && connection->hello.qp == hello->their_qp && !connection->can_send) {
        tt_connection_close(path);
        path->timer = (struct tt_timer){0, 0};
        tt_remote_note_decline(path->remote);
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
    tt_path_set_proven(path, true);
    path->remote->has_called |= hello->kind == TT_HELLO_PROBE;
    path->remote->has_echoed |= hello->kind == TT_HELLO_ECHO;
    if (hello->kind == TT_HELLO_CONNECT)
        hear_connect(path, hello);
    else if (hello->kind == TT_HELLO_DECLINE)
        hear_decline(path, hello);
    else if (hello->kind == TT_HELLO_PROBE)
        tt_hello_send(path, TT_HELLO_ECHO);
    else if (hello->kind == TT_HELLO_BROKEN && hello->generation == path->generation)
        hear_broken(path->remote, hello->qp);
    else if (hello->kind == TT_HELLO_LOST)
        hear_lost(path);
}

static void resume(const struct tt_deferred *deferred)
{
    struct tt_path *path = deferred->path;
    if (deferred->has_heard)
        tt_hello_hear(path->rail, &deferred->heard);
    for (enum tt_hello_kind kind = 0; deferred->kinds >> kind; kind++)
        if ((deferred->kinds >> kind & 1) && (kind != TT_HELLO_CONNECT || path->connection))
            tt_hello_send(path, kind);
}

/* After a timeout the hellos are as good as lost, and those that still matter will be repeated. */
void tt_hellos_resume(struct tt_verbs *verbs)
{
    TT_FOR_EACH (at, &verbs->deferred) {
        struct tt_deferred *deferred = TT_CONTAINER(at, struct tt_deferred, link);
        struct tt_path *path = deferred->path;
        bool has_timed_out = false;
        if (!tt_path_is_resolved(path, &has_timed_out))
            continue;
        tt_list_remove(at);
        path->deferred = NULL;
        if (!has_timed_out)
            resume(deferred);
        path->remote->holds--;
        free(deferred);
    }
}
