/* Cancels transfers, so that their buffers are the program's again. */
#include <sched.h>

#include "base/clock.h"
#include "net/peer.h"

#define WRITER_PATIENCE (400 * TT_MILLISECOND)

void tt_net_on_wait(struct tt_net *net, void (*on_wait)(void *waiter, int peer), void *waiter)
{
    net->on_wait = on_wait;
    net->waiter = waiter;
}

static void wait_for(struct tt_net *net, int peer)
{
    if (tt_net_progress(net))
        return;
    if (net->on_wait)
        net->on_wait(net->waiter, peer);
    sched_yield();
}

static bool has_open_target(const struct tt_transfer *transfer)
{
    return !transfer->done && transfer->is_rendezvous && transfer->rendezvous.by_ticket.index &&
           transfer->rendezvous.target.rails;
}

void tt_net_revoke(struct tt_net *net, struct tt_transfer *transfer)
{
    if (transfer->done || !transfer->is_rendezvous || transfer->rendezvous.give_up_at != 0)
        return;
    transfer->rendezvous.give_up_at = tt_now() + WRITER_PATIENCE;
    if (transfer->frame.kind == TT_FRAME_READY)
        tt_outbox_tell(net->peers[transfer->peer],
                       &(struct tt_frame){TT_FRAME_REVOKED, .envelope = transfer->envelope}, NULL);
}

static void stop_sending(struct tt_net *net, struct tt_transfer *transfer)
{
    struct tt_rendezvous_state *rendezvous = &transfer->rendezvous;
    /* The NIC cannot be stopped, but it finishes or fails within its retry time. */
    while (!transfer->done && rendezvous->last_write > net->peers[transfer->peer]->writes_done)
        wait_for(net, transfer->peer);
    bool has_target =
        transfer->frame.kind == TT_FRAME_WRITING || transfer->frame.kind == TT_FRAME_DATA;
    if (!transfer->done && has_target && transfer->streamed == 0)
        tt_outbox_tell(net->peers[transfer->peer],
                       &(struct tt_frame){TT_FRAME_WITHDRAWN, .number = rendezvous->target.ticket},
                       NULL);
}

/* A receive has been matched once it has answered an RTS, or while its eager message is coming in.
 * One from any peer has no peer until then, and finishing it needs none. */
void tt_net_unpost(struct tt_net *net, struct tt_transfer *transfer)
{
    if (transfer->done || transfer->frame.kind != TT_FRAME_NONE)
        return;
    struct tt_peer *peer = transfer->peer == TT_ANY_PEER ? NULL : net->peers[transfer->peer];
    if (!peer || peer->inbound.transfer != transfer)
        tt_transfer_finish(peer, transfer, TUTTI_ERR_CANCELLED);
}

void tt_net_cancel(struct tt_net *net, struct tt_transfer *transfer)
{
    if (transfer->peer == TT_ANY_PEER) {
        tt_net_unpost(net, transfer);
        return;
    }
    tt_net_revoke(net, transfer);
    /* A write into memory that has been deregistered would break a path that survivors need. */
    while (has_open_target(transfer) && tt_now() < transfer->rendezvous.give_up_at)
        wait_for(net, transfer->peer);
    if (!transfer->done && transfer->is_rendezvous)
        stop_sending(net, transfer);
    struct tt_peer *peer = net->peers[transfer->peer];
    if (!transfer->done && peer->outbox.next == &transfer->link && transfer->streamed > 0)
        tt_outbox_hand_over(net, peer, transfer);
    if (transfer->done)
        return;
    if (peer->inbound.transfer == transfer) {
        peer->inbound.transfer = NULL;
        peer->inbound.into = NULL;
    }
    tt_transfer_finish(peer, transfer, TUTTI_ERR_PEER);
}
