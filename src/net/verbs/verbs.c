/* The transport's operations: preparing to sleep, reporting and closing. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/text.h"
#include "net/multicast/group.h"
#include "net/verbs/state.h"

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
    struct tt_verbs *verbs = tt_verbs_of(self);
    verbs->is_leaving = true;
    TT_FOR_EACH (at, &verbs->remotes)
        TT_CONTAINER(at, struct tt_remote, link)->ring = NULL;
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
    return !verbs->multicast || tt_multicast_arm(verbs) ? verbs->epoll : -1;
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
           verbs->tally.dc_requests, verbs->tally.atomics, verbs->counters.region ? "host" : "none",
           registry->misses, registry->hits, registry->failures);
    if (registry->binds > 0)
        tt_say("verbs windows-bound %" PRIu64, registry->binds);
    if (registry->on_gpu > 0)
        tt_say("verbs gpu-registered %" PRIu64, registry->on_gpu);
    if (verbs->multicast)
        tt_say("verbs multicast sent %" PRIu64 " received %" PRIu64 " repaired %" PRIu64,
               verbs->tally.datagrams, tt_net_groups(self->net)->datagrams,
               tt_net_groups(self->net)->repairs);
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
    if (verbs->multicast)
        tt_multicast_close(verbs);
    tt_remotes_destroy(verbs);
    tt_destinations_destroy(verbs);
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
    .send_whole = tt_ring_send_whole,
    .poll_once = tt_verbs_poll_once,
    .poll = tt_verbs_poll,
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
    .open_target = tt_direct_open_target,
    .write = tt_direct_write,
    .release = tt_direct_release,
};
