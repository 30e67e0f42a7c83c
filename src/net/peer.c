/* The state that is kept for a peer, and what becomes of its transfers when its link is lost. */
#include "net/peer.h"

#include <stdio.h>
#include <stdlib.h>

struct tt_transport *tt_net_route(struct tt_net *net, int rank)
{
    if (rank == net->rank)
        return &net->self;
    bool is_local = net->local && tt_is_neighbour(net->directory, rank);
    return is_local ? net->local : net->remote;
}

static bool is_idle(const struct tt_peer *peer)
{
    const struct tt_link *lists[] = {&peer->link,       &peer->outbox,       &peer->awaiting_target,
                                     &peer->writing,    &peer->posted,       &peer->awaiting_data,
                                     &peer->unexpected, &peer->announcements};
    bool is_empty = !peer->lost && !peer->is_paused && !peer->has_paused_me &&
                    peer->inbound.header_bytes == 0 && peer->writes_done == peer->writes_started;
    for (size_t i = 0; i < TT_LENGTH(lists); i++)
        is_empty &= tt_list_is_empty(lists[i]);
    return is_empty;
}

/* An idle peer holds nothing that matters. Only a few are looked at, to keep it quick. */
void tt_peers_forget_idle(struct tt_net *net, int looks)
{
    for (; looks > 0 && net->peer_count >= net->peer_cache; looks--) {
        struct tt_peer *oldest = TT_CONTAINER(tt_list_pop(&net->all), struct tt_peer, age);
        if (!is_idle(oldest)) {
            tt_list_append(&net->all, &oldest->age);
            continue;
        }
        net->peers[oldest->rank] = NULL;
        net->peer_count--;
        free(oldest);
    }
}

struct tt_peer *tt_peer_make(struct tt_net *net, int rank)
{
    struct tt_peer *peer = calloc(1, sizeof *peer);
    if (!peer)
        return NULL;
    peer->rank = rank;
    peer->net = net;
    peer->lost = net->is_out_of_memory;
    peer->transport = tt_net_route(net, rank);
    struct tt_link *lists[] = {&peer->link,       &peer->outbox,       &peer->awaiting_target,
                               &peer->writing,    &peer->posted,       &peer->awaiting_data,
                               &peer->unexpected, &peer->announcements};
    for (size_t i = 0; i < TT_LENGTH(lists); i++)
        tt_list_init(lists[i]);
    tt_list_append(&net->all, &peer->age);
    net->peer_count++;
    net->peers[rank] = peer;
    return peer;
}

void tt_transfer_finish(struct tt_peer *peer, struct tt_transfer *transfer, tutti_status status)
{
    tt_transfer_unlist(transfer);
    if (transfer->is_rendezvous) {
        tt_index_remove(&transfer->rendezvous.by_ticket);
        if (transfer->rendezvous.own.registration)
            tt_net_release(peer->net, &transfer->rendezvous.own, status != TUTTI_OK);
    }
    if (transfer->status == TUTTI_OK)
        transfer->status = status;
    if (TT_UNLIKELY(transfer->bounce))
        tt_bounce_close(transfer);
    transfer->done = true;
    if (transfer->disposable) {
        peer->disposables--;
        free(transfer);
    }
}

/* Messages that have arrived whole stay, to be received. */
void tt_peer_fail_transfers(struct tt_net *net, struct tt_peer *peer)
{
    struct tt_link *lists[] = {&peer->outbox, &peer->awaiting_target, &peer->writing, &peer->posted,
                               &peer->awaiting_data};
    for (size_t i = 0; i < TT_LENGTH(lists); i++)
        TT_FOR_EACH (at, lists[i])
            tt_transfer_finish(peer, TT_CONTAINER(at, struct tt_transfer, link), TUTTI_ERR_LOST);
    if (peer->inbound.transfer)
        tt_transfer_finish(peer, peer->inbound.transfer, TUTTI_ERR_LOST);
    if (peer->inbound.unexpected)
        tt_unexpected_release(net, peer->inbound.unexpected);
    peer->inbound = (struct tt_inbound){0};
}

void tt_stream_lost(struct tt_net *net, int rank)
{
    struct tt_peer *peer = net ? tt_peer_get(net, rank) : NULL;
    if (!peer || peer->lost)
        return;
    peer->lost = true;
    peer->loss = strdup(tutti_last_error());
    tt_peer_fail_transfers(net, peer);
}

void tt_peer_drop(struct tt_net *net, struct tt_peer *peer, const char *why)
{
    tt_set_error("%s", why);
    tt_stream_lost(net, peer->rank);
}

void tt_stream_warn(struct tt_net *net)
{
    if (!net)
        return;
    snprintf(net->warning, sizeof net->warning, "%s", tutti_last_error());
    net->has_warning = true;
}

void tt_net_release(struct tt_net *net, struct tt_region *region, bool has_failed)
{
    net->remote->ops->release(net->remote, region, has_failed);
}
