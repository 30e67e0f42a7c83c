/* The transport's operations: polling, preparing to sleep, reporting and closing. */
#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/text.h"
#include "net/verbs/state.h"

enum {
    /* Asking librdmacm is a system call. */
    POLLS_BETWEEN_CM_POLLS = 256
};

static void fail_all(struct tt_verbs *verbs, tutti_status status)
{
    struct tt_failure failure;
    tt_failure_keep(&failure, status);
    TT_FOR_EACH (at, &verbs->remotes) {
        tt_failure_raise(&failure);
        tt_remote_fail(TT_CONTAINER(at, struct tt_remote, link));
    }
}

static void take_datagram(struct tt_rail *rail, const struct ibv_wc *completion, char *buffer)
{
    struct tt_hello hello;
    if (completion->status != IBV_WC_SUCCESS) {
        tt_datagrams_fail(rail);
        return;
    }
    /* The device puts a routing header, or room for one, before each datagram. */
    memcpy(&hello, buffer + sizeof(struct ibv_grh), sizeof hello);
    if (tt_rail_post_receives(rail, rail->hello.qp, &rail->datagrams, &buffer, 1) != TUTTI_OK)
        fail_all(rail->verbs, TUTTI_ERR_TRANSPORT);
    if (completion->byte_len == sizeof(struct ibv_grh) + sizeof hello)
        tt_hello_hear(rail, &hello);
}

static void take_completion(struct tt_rail *rail, const struct ibv_wc *completion)
{
    bool is_send = (completion->wr_id & TT_WORK_KIND_MASK) == TT_WORK_SEND;
    if (!is_send && completion->status == IBV_WC_SUCCESS) {
        tt_segment_arrived(rail, completion);
        return;
    }
    struct tt_queue *queue = tt_queue_find(rail, completion->qp_num);
    if (queue && is_send) {
        tt_queue_completed(queue, completion);
    } else if (queue && queue->path) {
        tt_path_fail_by(queue->path, completion);
    }
}

/* Shared receives go back in batches, so that few messages wait for that. */
static void recycle(struct tt_rail *rail, char *buffer)
{
    rail->emptied[rail->emptied_count++] = buffer;
    if (rail->emptied_count < rail->size.recycled)
        return;
    rail->emptied_count = 0;
    if (tt_rail_post_receives(rail, NULL, &rail->receives, rail->emptied, rail->size.recycled) !=
        TUTTI_OK)
        fail_all(rail->verbs, TUTTI_ERR_TRANSPORT);
}

static bool poll_rail(struct tt_rail *rail)
{
    struct ibv_wc completions[TT_MAX_BATCH];
    int count = tt_rail_poll(rail, completions);
    for (int i = 0; i < count; i++) {
        uint64_t kind = completions[i].wr_id & TT_WORK_KIND_MASK;
        char *buffer = tt_pointer(completions[i].wr_id - kind);
        if (kind == TT_WORK_DATAGRAM)
            take_datagram(rail, &completions[i], buffer);
        else
            take_completion(rail, &completions[i]);
        if (kind == TT_WORK_SEGMENT && rail->srq)
            recycle(rail, buffer);
    }
    if (TT_UNLIKELY(count < 0))
        fail_all(rail->verbs, tt_ibv_fail("ibv_poll_cq", EIO));
    return count > 0;
}

static bool poll_all(struct tt_transport *self)
{
    struct tt_verbs *verbs = tt_verbs_of(self);
    bool moved = false;
    for (int i = 0; i < verbs->rail_count; i++)
        moved |= poll_rail(&verbs->rails[i]);
    if (TT_UNLIKELY(verbs->resets_due > 0) && !moved)
        tt_paths_reset(verbs);
    if (TT_UNLIKELY(!tt_list_is_empty(&verbs->owing)))
        tt_credits_return(verbs);
    if (TT_UNLIKELY(verbs->lost_segments > 0))
        tt_segments_resend(verbs);
    if (verbs->cm_events && verbs->polls++ % POLLS_BETWEEN_CM_POLLS == 0)
        while (tt_cm_poll(verbs))
            moved = true;
    if (TT_UNLIKELY(tt_has_too_many_remotes(verbs)))
        tt_remotes_forget(verbs, TT_MAX_BATCH);
    return moved;
}

static void give_up(struct tt_transport *self, int peer)
{
    struct tt_remote *remote = tt_verbs_of(self)->contacts[peer].remote;
    if (remote)
        tt_remote_fail(remote);
}

static void forget(struct tt_transport *self, struct iovec memory)
{
    uintptr_t start = (uintptr_t)memory.iov_base;
    tt_registry_forget(&tt_verbs_of(self)->registry,
                       (struct tt_range){start, start + memory.iov_len});
}

static void leave(struct tt_transport *self)
{
    tt_verbs_of(self)->is_leaving = true;
}

/* What was sent unsignalled came before the last barrier, so its receiver has had it. */
static bool is_drained(struct tt_transport *self)
{
    return tt_verbs_of(self)->unconfirmed == 0 && tt_verbs_of(self)->lost_segments == 0;
}

static int arm(struct tt_transport *self)
{
    struct tt_verbs *verbs = tt_verbs_of(self);
    verbs->polls = 0;
    for (struct tt_rail *rail = verbs->rails; rail < verbs->rails + verbs->rail_count; rail++) {
        struct ibv_cq *cq = NULL;
        void *unused = NULL;
        while (tt_ibv.get_cq_event(rail->channel, &cq, &unused) == 0)
            tt_ibv.ack_cq_events(cq, 1);
        if (ibv_req_notify_cq(rail->cq, 0) != 0)
            return -1;
    }
    return verbs->epoll;
}

static void describe(struct tt_transport *self, int peer, char *text, size_t room)
{
    const struct tt_verbs *verbs = tt_verbs_of(self);
    const struct tt_remote *remote = peer >= 0 ? verbs->contacts[peer].remote : NULL;
    if (remote && remote->path_count > 0) {
        const struct tt_path *path = remote->paths;
        while ((!path->is_open || path->is_closed) && path + 1 < remote->paths + remote->path_count)
            path++;
        tt_path_describe(path->is_open ? path : remote->paths, text, room);
        if (remote->is_awaited && !remote->has_failed)
            tt_append(text, room, ", which has not answered yet");
        if (remote->warning && !remote->has_failed)
            tt_append(text, room, ", since a path broke");
        return;
    }
    const struct tt_rail *rail = verbs->rails;
    char gid[INET6_ADDRSTRLEN];
    tt_append(text, room, " on %s:%d, GID %d (%s)", rail->nic.device, rail->nic.number,
              rail->address.gids.gids->index, tt_ip_text(&rail->address.gids.gids->address, gid));
}

static void report(struct tt_transport *self)
{
    const struct tt_verbs *verbs = tt_verbs_of(self);
    for (const struct tt_rail *rail = verbs->rails; rail < verbs->rails + verbs->rail_count;
         rail++) {
        char features[TT_ERROR_MAX] = "";
        tt_rail_list_features(rail, features, sizeof features);
        tt_say("rail %s:%d %s bytes %" PRIu64 " connections %d features%s", rail->nic.device,
               rail->nic.number, rail->index < verbs->near_count ? "near" : "spare",
               rail->bytes_sent, rail->connections, features);
    }
    const struct tt_registry *registry = &verbs->registry;
    tt_say("verbs dc-requests %" PRIu64 " atomics %" PRIu64 " counters %s registered %" PRIu64
           " reused %" PRIu64 " refused %" PRIu64,
           verbs->tally.dc_requests, verbs->tally.atomics,
           !verbs->counters.region         ? "none"
           : verbs->counters.device_memory ? "device"
                                           : "host",
           registry->misses - registry->failures, registry->hits, registry->failures);
    if (registry->on_gpu > 0)
        tt_say("verbs gpu-registered %" PRIu64, registry->on_gpu);
}

static void do_housekeeping(struct tt_transport *self)
{
    tt_failover_read_events(self);
    tt_registry_sweep(&tt_verbs_of(self)->registry);
}

static void close_verbs(struct tt_transport *self)
{
    struct tt_verbs *verbs = tt_verbs_of(self);
    /* Requests on these may still use the peers' addresses. */
    for (struct tt_rail *rail = verbs->rails; rail < verbs->rails + verbs->rail_count; rail++) {
        tt_dc_close(rail);
        tt_queue_close(&rail->hello);
        if (rail->listener)
            tt_cm.destroy_id(rail->listener);
    }
    tt_remotes_destroy(verbs);
    tt_registry_shrink(&verbs->registry);
    tt_one_sided_close(verbs);
    for (int i = 0; i < verbs->rail_count; i++)
        tt_rail_close(&verbs->rails[i]);
    if (verbs->cm_events)
        tt_cm.destroy_event_channel(verbs->cm_events);
    if (verbs->epoll >= 0)
        close(verbs->epoll);
    free(verbs->contacts);
    free(verbs->nic_distances);
    free(verbs);
}

const struct tt_transport_ops tt_verbs_ops = {
    .id = TT_TRANSPORT_VERBS,
    /* Up to this size, two copies cost less than a rendezvous. */
    .eager_limit = 16 * TT_KIB,
    .send = tt_segments_send,
    .poll = poll_all,
    .is_drained = is_drained,
    .describe = describe,
    .close = close_verbs,
    .arm = arm,
    .do_housekeeping = do_housekeeping,
    .outage = tt_failover_outage,
    .give_up = give_up,
    .leave = leave,
    .forget = forget,
    .report = report,
    .register_target = tt_direct_register_target,
    .register_source = tt_direct_register_source,
    .deregister = tt_direct_deregister,
    .write = tt_direct_write,
};
