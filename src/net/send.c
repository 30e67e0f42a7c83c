/* Starts sends and active messages. */
#include "net/peer.h"

/* A sender that never has to wait still polls after sending this much, in case it is to pause. */
#define MOST_UNHEEDED (256 * TT_KIB)

/* Most small messages go out whole, and are never in a list. */
static void send_at_once(struct tt_net *net, struct tt_peer *peer, struct tt_transfer *transfer)
{
    struct iovec parts[2] = {{&transfer->frame, sizeof transfer->frame},
                             {transfer->data, transfer->bytes}};
    size_t taken = peer->transport->ops->send(peer->transport, peer->rank, parts);
    peer->bytes_moved += taken;
    if (TT_UNLIKELY(peer->lost)) {
        tt_transfer_finish(peer, transfer, TUTTI_ERR_LOST);
    } else if (TT_UNLIKELY(taken < sizeof transfer->frame + transfer->bytes)) {
        tt_outbox_add(net, peer, transfer);
        transfer->streamed = taken;
        tt_outbox_flush(peer);
    } else {
        transfer->done = true;
    }
}

void tt_net_send(struct tt_net *net, struct tt_transfer *transfer)
{
    if (TT_UNLIKELY(net->unheeded_bytes > MOST_UNHEEDED))
        tt_net_progress(net);
    struct tt_peer *peer = tt_transfer_begin(net, transfer);
    if (!peer)
        return;
    bool eager = !peer->has_paused_me && transfer->bytes <= peer->transport->ops->eager_limit;
    net->unheeded_bytes += eager ? tt_max(transfer->bytes, TT_SMALLEST_UNEXPECTED) : 0;
    if (peer->lost || (TT_UNLIKELY(transfer->bounce) && eager && !tt_bounce_fill(net, transfer))) {
        tt_transfer_finish(peer, transfer, TUTTI_ERR_LOST);
        return;
    }
    transfer->frame =
        (struct tt_frame){TT_FRAME_EAGER, .bytes = transfer->bytes, .envelope = transfer->envelope};
    if (eager && !transfer->bounce && tt_list_is_empty(&peer->outbox)) {
        send_at_once(net, peer, transfer);
        return;
    }
    if (eager)
        tt_outbox_add(net, peer, transfer);
    else
        tt_rendezvous_send(peer, transfer);
    tt_outbox_flush(peer);
}

static struct tt_frame frame_for(const struct tt_active_message *message, enum tt_frame_kind kind)
{
    return (struct tt_frame){kind, .bytes = message->data.iov_len, .envelope = message->envelope};
}

void tt_net_send_control(struct tt_net *net, const struct tt_active_message *message)
{
    struct tt_peer *peer = tt_peer_get(net, message->peer);
    struct tt_frame frame = frame_for(message, TT_FRAME_CONTROL);
    if (!peer || peer->lost)
        return;
    tt_outbox_remind(peer, &frame, message->data.iov_base);
    struct tt_transport *route = tt_net_route(net, message->peer);
    if (route && route->ops->wake) {
        tt_outbox_flush(peer);
        route->ops->wake(route, message->peer);
    }
}

void tt_net_send_active(struct tt_net *net, const struct tt_active_message *message)
{
    struct tt_peer *peer = tt_peer_get(net, message->peer);
    struct tt_frame frame = frame_for(message, TT_FRAME_ACTIVE);
    if (!peer)
        return;
    tt_outbox_tell(peer, &frame, message->data.iov_base);
    tt_outbox_flush(peer);
}
