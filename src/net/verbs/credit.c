/* Sends what a peer is owed when there is no segment for it to ride on: a connection's credit, the
 * acknowledgement of its sends, and the goodbye that closes a connection. Each function returns
 * false if it must be tried again. */
#include "net/verbs/state.h"

/* Each end says goodbye after its last request, so the one that has heard the other's, and whose
 * own has completed, is done with the queue pair. */
static bool close_connection(struct tt_path *path)
{
    struct tt_connection *connection = path->connection;
    struct tt_queue *queue = &connection->queue;
    if (!connection->has_said_goodbye && tt_notice_fits(path, queue, 0)) {
        char room[TT_MAX_INLINE];
        struct tt_work work = tt_notice_work(path, queue, (struct tt_notice){0, 0}, room);
        work.is_dispensable = true;
        work.is_signalled = true;
        connection->has_said_goodbye = true;
        tt_queue_post(queue, &work, 1);
    }
    if (!connection->has_said_goodbye || !connection->has_heard_goodbye)
        return connection->has_said_goodbye;
    if (queue->completed != queue->posted)
        return false;
    tt_connection_close(path);
    path->timer = (struct tt_timer){0, 0};
    path->remote->dc_segments = 0;
    return true;
}

static bool settle_connection(struct tt_path *path)
{
    struct tt_connection *connection = path->connection;
    if (!connection || path->is_broken)
        return true;
    if (connection->is_closing)
        return close_connection(path);
    return !tt_is_credit_due(connection) || tt_credit_send(path, &connection->queue);
}

static bool acknowledge(struct tt_remote *remote)
{
    struct tt_queue *queue = NULL;
    if (remote->owes_acknowledgement && !remote->verbs->is_leaving) {
        struct tt_path *path = tt_path_best(remote, -1, &queue);
        return path && tt_credit_send(path, queue);
    }
    return true;
}

static bool settle(struct tt_remote *remote)
{
    bool is_settled = true;
    for (int i = 0; i < remote->path_count && !remote->has_failed; i++)
        is_settled &= settle_connection(&remote->paths[i]);
    return remote->has_failed || (acknowledge(remote) && is_settled);
}

/* A request that fails as it is posted may put its remote in the list again. */
void tt_debts_settle(struct tt_verbs *verbs)
{
    struct tt_link *last = verbs->owing.previous;
    for (bool is_over = tt_list_is_empty(&verbs->owing); !is_over;) {
        is_over = verbs->owing.next == last;
        struct tt_remote *remote =
            TT_CONTAINER(tt_list_pop(&verbs->owing), struct tt_remote, owing);
        if (!settle(remote))
            tt_remote_owe(remote);
        remote->holds--;
    }
}
