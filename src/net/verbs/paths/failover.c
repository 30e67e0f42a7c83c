/* When a path fails, another path takes over, or it is connected again.
 *
 * Its queue pair is stopped, which fails all requests on it. Segments are numbered, so they are
 * sent again whether they arrived or not. The layer above repeats RDMA writes. Atomics are never
 * repeated.
 *
 * Retries that run out prove only silence. So if no other path is left, the rank is not given up:
 * its paths are reset, and connect on demand as they did at first. The watchdog decides when that
 * has gone on for too long. */
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "net/verbs/state.h"

/* By this time a stopped queue pair has reported all it received. It also spaces out retries. */
#define RESET_AFTER (50 * TT_MILLISECOND)

static const char *likely_cause(enum ibv_wc_status status)
{
    switch (status) {
    case IBV_WC_RETRY_EXC_ERR:
        return "that rank has ended, a link on the way is down, or the fabric drops packets";
    case IBV_WC_WR_FLUSH_ERR:
        return "the queue pair had failed already, at this end or the other";
    case IBV_WC_LOC_QP_OP_ERR:
        return "this host has no route to that one, as when its own link is down";
    case IBV_WC_REM_ACCESS_ERR:
    case IBV_WC_REM_OP_ERR:
        return "that rank has ended, has given the call up, or has freed its buffer";
    case IBV_WC_LOC_PROT_ERR:
    case IBV_WC_LOC_ACCESS_ERR:
        return "a buffer was freed or unmapped during the call";
    case IBV_WC_REM_INV_REQ_ERR:
    case IBV_WC_LOC_LEN_ERR:
        return "the two ends differ in MTU or in what their devices can do";
    default:
        return "a fault of the device or its driver; see dmesg";
    }
}

static void describe_failure(const struct tt_rail *rail, const struct ibv_wc *completion)
{
    tt_set_error("%s (vendor error %#x); likely cause: %s",
                 tt_ibv.wc_status_str(completion->status), completion->vendor_err,
                 rail->trouble ? rail->trouble : likely_cause(completion->status));
}

static bool has_alternative(const struct tt_path *path, bool on_other_rail)
{
    const struct tt_remote *remote = path->remote;
    for (const struct tt_path *other = remote->paths; other < remote->paths + remote->path_count;
         other++)
        if (other != path && !other->is_closed && !(on_other_rail && other->rail == path->rail))
            return remote->can_fail_over;
    return false;
}

/* The rank's record is held for good, since a fresh one would try the broken paths again. */
static void note_break(struct tt_remote *remote)
{
    remote->holds += !remote->has_broken;
    remote->has_broken = true;
    remote->ring = NULL;
    remote->paths_tried = TT_MAX_PAIRS;
    if (!remote->warning)
        remote->warning = strdup(tutti_last_error());
}

static void schedule_reset(struct tt_path *path)
{
    if (path->reset_at != 0)
        return;
    path->is_broken = path->is_closed = true;
    tt_path_stop(path);
    path->generation++;
    path->reset_at = tt_now() + RESET_AFTER;
    path->rail->verbs->resets_due++;
}

void tt_remote_cut_off(struct tt_remote *remote)
{
    /* During the start, another transport may yet take this one's place. */
    if (!remote->can_fail_over || !remote->verbs->base.net) {
        tt_remote_fail(remote);
        return;
    }
    note_break(remote);
    for (struct tt_path *path = remote->paths; path < remote->paths + remote->path_count; path++)
        schedule_reset(path);
}

static void break_path(struct tt_path *path, void (*if_last)(struct tt_remote *remote))
{
    struct tt_remote *remote = path->remote;
    if (path->is_broken || remote->has_failed)
        return;
    char route[TT_ERROR_MAX / 2] = "";
    tt_path_describe(path, route, sizeof route);
    tt_set_error("verbs%s: %s", route, tutti_last_error());
    path->is_broken = path->is_closed = true;
    tt_path_set_proven(path, false);
    if (!has_alternative(path, false)) {
        if_last(remote);
        return;
    }
    note_break(remote);
    tt_path_stop(path);
    for (struct tt_path *other = remote->paths; other < remote->paths + remote->path_count; other++)
        if (!other->is_closed && !tt_rail_uses_cm(other->rail))
            tt_hello_tell_broken(other, path);
}

void tt_path_fail(struct tt_path *path)
{
    break_path(path, tt_remote_fail);
}

void tt_path_interrupt(struct tt_path *path)
{
    break_path(path, tt_remote_cut_off);
}

void tt_path_fail_by(struct tt_path *path, const struct ibv_wc *completion, bool is_direct)
{
    /* After both goodbyes the peer may destroy its end, before its last acknowledgement has come.
     */
    const struct tt_connection *connection = path->connection;
    if (connection && completion->qp_num == connection->queue.qp->qp_num &&
        connection->has_said_goodbye && connection->has_heard_goodbye)
        return;
    describe_failure(path->rail, completion);
    /* Soft-RoCE fails a send with a local error while its own link is down. A peer that has given
     * a call up takes its keys back, and is as alive as before. */
    if (completion->status == IBV_WC_RETRY_EXC_ERR || completion->status == IBV_WC_WR_FLUSH_ERR ||
        completion->status == IBV_WC_LOC_QP_OP_ERR ||
        (completion->status == IBV_WC_REM_ACCESS_ERR && is_direct))
        tt_path_interrupt(path);
    else
        tt_path_fail(path);
}

/* If the other end has been reset more often than this one, this end resets too. */
bool tt_path_catch_up(struct tt_path *path, const struct tt_hello *hello)
{
    if (hello->generation > path->generation) {
        tt_set_error("verbs: the other end is connecting again");
        note_break(path->remote);
        schedule_reset(path);
        path->generation = hello->generation;
    }
    return !path->is_broken;
}

/* Requests that succeeded unsignalled stay in the queue until a later one completes, so this posts
 * one more, which a stopped queue pair flushes at once. Returns whether the queue is empty. */
static bool drain(struct tt_path *path)
{
    struct tt_queue *queue = path->connection ? &path->connection->queue : NULL;
    if (!queue || queue->completed == queue->posted)
        return true;
    struct tt_work last = {
        path, IBV_WR_SEND, .is_dispensable = true,
        .data = {(uintptr_t)path->rail->sends.memory, 1, path->rail->sends.region->lkey}};
    if (queue->signalled != queue->posted && tt_queue_room(queue) > 0)
        tt_queue_post(queue, &last, 1);
    return false;
}

static void reset(struct tt_path *path)
{
    struct tt_remote *remote = path->remote;
    tt_connection_close(path);
    path->is_broken = path->is_closed = false;
    path->is_open = remote->path_count == 1 || tt_rail_uses_cm(path->rail);
    path->timer = (struct tt_timer){0, 0};
    path->reset_at = 0;
    remote->verbs->resets_due--;
}

void tt_datagrams_fail(struct tt_rail *rail)
{
    if (rail->hello_restart_at != 0)
        return;
    tt_qp_modify(rail->hello.qp, (struct ibv_qp_attr){.qp_state = IBV_QPS_ERR}, 0);
    rail->hello_restart_at = tt_now() + RESET_AFTER;
    rail->verbs->resets_due++;
}

static void restart_datagrams(struct tt_rail *rail)
{
    rail->hello_restart_at = 0;
    rail->verbs->resets_due--;
    if (tt_rail_start_datagrams(rail) != TUTTI_OK)
        tt_datagrams_fail(rail);
}

void tt_paths_reset(struct tt_verbs *verbs)
{
    int64_t now = tt_now();
    for (struct tt_rail *rail = verbs->rails; rail < verbs->rails + verbs->rail_count; rail++) {
        if (rail->hello_restart_at != 0 && now >= rail->hello_restart_at &&
            rail->hello.completed == rail->hello.posted)
            restart_datagrams(rail);
    }
    TT_FOR_EACH (at, &verbs->remotes) {
        struct tt_remote *remote = TT_CONTAINER(at, struct tt_remote, link);
        for (struct tt_path *path = remote->paths; path < remote->paths + remote->path_count;
             path++) {
            if (path->reset_at != 0 && now >= path->reset_at && drain(path))
                reset(path);
        }
    }
}

const char *tt_failover_outage(struct tt_transport *self, int peer)
{
    const struct tt_remote *remote = tt_verbs_of(self)->contacts[peer].remote;
    return remote ? remote->warning : NULL;
}

/* A path with no alternative is left to its retries, since the port may come back. */
static void leave_rail(struct tt_rail *rail, const char *event)
{
    struct tt_verbs *verbs = rail->verbs;
    rail->trouble = event;
    if (!tt_rail_has(rail, TT_FEATURE_FAILOVER))
        return;
    TT_FOR_EACH (at, &verbs->remotes) {
        struct tt_remote *remote = TT_CONTAINER(at, struct tt_remote, link);
        for (struct tt_path *path = remote->paths; path < remote->paths + remote->path_count;
             path++) {
            tt_set_error("the device reports: %s", event);
            if (path->rail == rail && has_alternative(path, true))
                tt_path_fail(path);
        }
    }
}

static void take_event(struct tt_rail *rail, const struct ibv_async_event *event)
{
    enum ibv_event_type type = event->event_type;
    bool is_own_port = event->element.port_num == rail->nic.number;
    if (type == IBV_EVENT_PORT_ACTIVE && is_own_port) {
        rail->trouble = NULL;
    } else if ((type == IBV_EVENT_PORT_ERR && is_own_port) || type == IBV_EVENT_DEVICE_FATAL ||
               type == IBV_EVENT_CQ_ERR || type == IBV_EVENT_SRQ_ERR) {
        leave_rail(rail, tt_ibv.event_type_str(type));
    } else if (type == IBV_EVENT_QP_FATAL || type == IBV_EVENT_QP_REQ_ERR ||
               type == IBV_EVENT_QP_ACCESS_ERR) {
        const struct tt_queue *queue = tt_queue_find(rail, event->element.qp->qp_num);
        tt_set_error("the device reports: %s", tt_ibv.event_type_str(type));
        if (queue && queue->path)
            tt_path_interrupt(queue->path);
    }
}

void tt_failover_read_events(struct tt_transport *self)
{
    struct tt_verbs *verbs = tt_verbs_of(self);
    for (struct tt_rail *rail = verbs->rails; rail < verbs->rails + verbs->rail_count; rail++) {
        for (struct ibv_async_event event; tt_ibv.get_async_event(rail->device, &event) == 0;) {
            take_event(rail, &event);
            tt_ibv.ack_async_event(&event);
        }
    }
}
