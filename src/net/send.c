/* The outbound half of the message layer: each peer's frames go out whole and in order. */
#include <stdlib.h>

#include "net/peer.h"

/* A sender that never has to wait still polls after sending this much, in case it is to pause. */
#define MOST_UNHEEDED (256 * TT_KIB)

static struct tt_index_key key_of_rendezvous(const struct tt_peer *peer, uint32_t rendezvous)
{
    return (struct tt_index_key){.tag = rendezvous, .peer = peer->rank};
}

void tt_outbox_add(struct tt_net *net, struct tt_peer *peer, struct tt_transfer *transfer)
{
    transfer->streamed = 0;
    tt_transfer_unlist(transfer);
    tt_list_append(&peer->outbox, &transfer->link);
    if (!tt_is_listed(&peer->link))
        tt_list_append(&net->busy, &peer->link);
}

/* These two return whether anything moved. Either may lose the link, which ends the transfer. */

static bool write_some(struct tt_peer *peer, struct tt_transfer *transfer)
{
    struct iovec rest = {tt_transfer_nic_buffer(transfer) + transfer->written,
                         transfer->bytes - transfer->written};
    struct tt_target target = transfer->target;
    target.address += transfer->written;
    size_t started = peer->transport->ops->write(peer->transport, &transfer->region, rest, target);
    if (started == 0)
        return false;
    if (started == TT_CANNOT_WRITE) {
        transfer->has_lost_a_write = true;
        transfer->written = transfer->bytes;
        return true;
    }
    transfer->written += started;
    transfer->last_write = ++peer->writes_started;
    if (transfer->first_write == 0)
        transfer->first_write = transfer->last_write;
    return true;
}

/* Returns whether the frame that ends a transfer's writes can go now. If not, it is set aside. */
static bool conclude_writes(struct tt_peer *peer, struct tt_transfer *transfer)
{
    bool must_know = transfer->region.may_lose_writes || transfer->has_lost_a_write;
    if (must_know && transfer->last_write > peer->writes_done) {
        tt_list_remove(&transfer->link);
        tt_list_append(&peer->writing, &transfer->link);
        return false;
    }
    if (transfer->has_lost_a_write)
        transfer->frame.kind = TT_FRAME_DATA;
    return !transfer->has_lost_a_write || tt_bounce_fill(peer->net, transfer);
}

static void frame_is_out(struct tt_peer *peer, struct tt_transfer *transfer)
{
    struct tt_link *next_list = NULL;
    if (transfer->frame.kind == TT_FRAME_RTS)
        next_list = &peer->awaiting_cts;
    else if (transfer->frame.kind == TT_FRAME_CTS)
        next_list = &peer->awaiting_data;
    else if (transfer->last_write > peer->writes_done)
        next_list = &peer->writing;
    if (!next_list || transfer->disposable) {
        tt_transfer_finish(peer, transfer, TUTTI_OK);
        return;
    }
    tt_list_remove(&transfer->link);
    tt_list_append(next_list, &transfer->link);
    if (next_list == &peer->awaiting_cts)
        tt_index_add(&peer->net->awaiting_cts, &transfer->entry,
                     key_of_rendezvous(peer, transfer->frame.rendezvous));
}

static bool stream_some(struct tt_peer *peer, struct tt_transfer *transfer)
{
    size_t header = sizeof transfer->frame;
    size_t payload = tt_frame_payload(&transfer->frame);
    size_t of_header = tt_min(transfer->streamed, header);
    size_t of_payload = transfer->streamed - of_header;
    struct iovec parts[2] = {
        {(char *)&transfer->frame + of_header, header - of_header},
        {payload > 0 ? transfer->data + of_payload : NULL, payload - of_payload},
    };
    size_t taken = peer->transport->ops->send(peer->transport, peer->rank, parts);
    if (taken == 0 || peer->lost)
        return false;
    transfer->streamed += taken;
    peer->bytes_moved += transfer->disposable ? 0 : taken;
    if (transfer->streamed == header + payload)
        frame_is_out(peer, transfer);
    return true;
}

bool tt_outbox_flush(struct tt_peer *peer)
{
    bool moved = false;
    while (!tt_list_is_empty(&peer->outbox)) {
        struct tt_transfer *first = TT_CONTAINER(peer->outbox.next, struct tt_transfer, link);
        bool must_write = first->frame.kind == TT_FRAME_WRITTEN && first->written < first->bytes;
        if (first->frame.kind == TT_FRAME_WRITTEN && !must_write && !conclude_writes(peer, first))
            continue;
        if (!(must_write ? write_some(peer, first) : stream_some(peer, first)))
            return moved;
        moved = true;
    }
    tt_list_remove(&peer->link);
    return moved;
}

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
    transfer->frame = (struct tt_frame){
        .kind = eager ? TT_FRAME_EAGER : TT_FRAME_RTS,
        .rendezvous = eager ? 0 : ++net->rendezvous_count,
        .bytes = transfer->bytes,
        .envelope = transfer->envelope,
    };
    if (eager && !transfer->bounce && tt_list_is_empty(&peer->outbox)) {
        send_at_once(net, peer, transfer);
        return;
    }
    tt_outbox_add(net, peer, transfer);
    tt_outbox_flush(peer);
}

void tt_outbox_on_cts(struct tt_net *net, struct tt_peer *peer, const struct tt_frame *cts)
{
    struct tt_index_entry *entry =
        tt_index_find(&net->awaiting_cts, key_of_rendezvous(peer, cts->rendezvous));
    if (!entry) {
        /* It was cancelled. */
        if (cts->target.rails)
            tt_outbox_tell(net, peer, TT_FRAME_WITHDRAWN, cts->rendezvous);
        return;
    }
    struct tt_transfer *transfer = TT_CONTAINER(entry, struct tt_transfer, entry);
    if (cts->bytes != 0 && cts->bytes != transfer->bytes) {
        tt_peer_drop(net, peer, "it asked for a size that was not announced");
        return;
    }
    struct tt_transport *transport = peer->transport;
    if (cts->bytes > 0 && cts->target.rails && transport->ops->register_source &&
        !tt_is_view(transfer->data))
        transport->ops->register_source(
            transport, peer->rank,
            (struct iovec){tt_transfer_nic_buffer(transfer), transfer->bytes}, &transfer->region,
            &cts->target);
    if (!(transfer->region.handle && transfer->is_for_nic) && !tt_bounce_fill(net, transfer))
        return;
    transfer->frame.kind = transfer->region.handle ? TT_FRAME_WRITTEN : TT_FRAME_DATA;
    transfer->frame.bytes = cts->bytes;
    transfer->target = cts->target;
    transfer->written = 0;
    tt_outbox_add(net, peer, transfer);
}

static void note_lost_write(struct tt_link *transfers, uint64_t write)
{
    TT_FOR_EACH (at, transfers) {
        struct tt_transfer *transfer = TT_CONTAINER(at, struct tt_transfer, link);
        transfer->has_lost_a_write |=
            transfer->first_write <= write && write <= transfer->last_write;
    }
}

void tt_stream_written(struct tt_net *net, int rank, bool has_landed)
{
    struct tt_peer *peer = net->peers[rank];
    peer->writes_done++;
    peer->bytes_moved++;
    if (TT_UNLIKELY(!has_landed)) {
        note_lost_write(&peer->writing, peer->writes_done);
        note_lost_write(&peer->outbox, peer->writes_done);
    }
    TT_FOR_EACH (at, &peer->writing) {
        struct tt_transfer *transfer = TT_CONTAINER(at, struct tt_transfer, link);
        if (transfer->last_write > peer->writes_done)
            break;
        if (transfer->streamed == 0)
            tt_outbox_add(net, peer, transfer);
        else
            tt_transfer_finish(peer, transfer, TUTTI_OK);
    }
}

/* A transfer for that peer's outbox that owns a copy of its payload, and frees itself once sent. */
static struct tt_transfer *make_disposable(struct tt_peer *peer, const struct tt_frame *frame,
                                           const char *payload)
{
    size_t bytes = tt_frame_payload(frame);
    struct tt_transfer *transfer = malloc(sizeof *transfer + bytes);
    if (!transfer)
        return NULL;
    *transfer = (struct tt_transfer){.data = (char *)(transfer + 1), .disposable = true};
    transfer->frame = *frame;
    tt_list_init(&transfer->link);
    tt_plain_copy(transfer->data, payload, bytes);
    peer->disposables++;
    return transfer;
}

void tt_outbox_hand_over(struct tt_net *net, struct tt_peer *peer, struct tt_transfer *transfer)
{
    struct tt_transfer *copy = make_disposable(peer, &transfer->frame, transfer->data);
    if (!copy) {
        tt_peer_drop(net, peer, "out of memory for the rest of a cancelled message");
        return;
    }
    copy->streamed = transfer->streamed;
    tt_list_append(&transfer->link, &copy->link); /* just before it */
}

bool tt_outbox_tell(struct tt_net *net, struct tt_peer *peer, enum tt_frame_kind kind,
                    uint32_t rendezvous)
{
    struct tt_transfer *transfer =
        make_disposable(peer, &(struct tt_frame){kind, .rendezvous = rendezvous}, "");
    if (transfer)
        tt_outbox_add(net, peer, transfer);
    return transfer != NULL;
}

/* Control messages are repeated, so there is no point in piling them up for a peer that takes none.
 */
static bool is_clogged(const struct tt_peer *peer)
{
    enum {
        MOST_QUEUED = 16
    };
    return peer->disposables >= MOST_QUEUED;
}

static struct tt_transfer *
copy_message(struct tt_peer *peer, const struct tt_active_message *message, enum tt_frame_kind kind)
{
    struct tt_frame frame = {
        .kind = kind, .bytes = message->data.iov_len, .envelope = message->envelope};
    return make_disposable(peer, &frame, message->data.iov_base);
}

void tt_net_send_control(struct tt_net *net, const struct tt_active_message *message)
{
    struct tt_peer *peer = tt_peer_get(net, message->peer);
    if (!peer || peer->lost || is_clogged(peer))
        return;
    struct tt_transfer *transfer = copy_message(peer, message, TT_FRAME_CONTROL);
    if (!transfer)
        return;
    tt_outbox_add(net, peer, transfer);
    struct tt_transport *route = tt_net_route(net, message->peer);
    if (route && route->ops->wake) {
        tt_outbox_flush(peer);
        route->ops->wake(route, message->peer);
    }
}

void tt_net_send_active(struct tt_net *net, const struct tt_active_message *message)
{
    struct tt_peer *peer = tt_peer_get(net, message->peer);
    if (!peer || peer->lost)
        return;
    struct tt_transfer *transfer = copy_message(peer, message, TT_FRAME_ACTIVE);
    if (!transfer) {
        tt_peer_drop(net, peer, "out of memory for a message");
        return;
    }
    tt_outbox_add(net, peer, transfer);
    tt_outbox_flush(peer);
}
