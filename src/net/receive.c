/* The inbound half of the message layer: cuts each stream into frames and matches them. */
#include <stdlib.h>

#include "mem/copy.h"
#include "net/peer.h"

/* This is for the unexpected messages of all peers together. What is already on its way when they
 * are told to pause comes on top. */
#define MOST_UNEXPECTED (16 * TT_MIB)

static struct tt_index_key key_of(const struct tt_peer *peer, const struct tt_envelope *envelope)
{
    return (struct tt_index_key){envelope->context, envelope->tag, peer->rank};
}

TT_FOLDED struct tt_transfer *find_posted(struct tt_peer *peer, const struct tt_frame *frame)
{
    struct tt_index_entry *entry =
        tt_index_find(&peer->net->posted, key_of(peer, &frame->envelope));
    return entry ? TT_CONTAINER(entry, struct tt_transfer, entry) : NULL;
}

/* Data comes in the order in which the CTSs went out, so its receive is at the front. */
static struct tt_transfer *find_awaiting_data(struct tt_peer *peer, uint32_t rendezvous)
{
    TT_FOR_EACH (at, &peer->awaiting_data) {
        struct tt_transfer *transfer = TT_CONTAINER(at, struct tt_transfer, link);
        if (transfer->frame.rendezvous == rendezvous)
            return transfer;
    }
    return NULL;
}

static void keep_unexpected(struct tt_net *net, struct tt_peer *peer,
                            struct tt_unexpected *unexpected)
{
    tt_list_append(&peer->unexpected, &unexpected->link);
    tt_index_add(&net->unexpected, &unexpected->entry, key_of(peer, &unexpected->frame.envelope));
    net->unexpected_bytes += sizeof *unexpected + unexpected->capacity;
    if (TT_UNLIKELY(net->unexpected_bytes > MOST_UNEXPECTED) && !peer->is_paused)
        peer->is_paused = tt_outbox_tell(net, peer, TT_FRAME_PAUSE, 0);
}

/* A peer also resumes once all its messages are received, as it is then not the one to blame. */
static void match_unexpected(struct tt_net *net, struct tt_peer *peer,
                             struct tt_unexpected *unexpected)
{
    tt_list_remove(&unexpected->link);
    tt_index_remove(&unexpected->entry);
    net->unexpected_bytes -= sizeof *unexpected + unexpected->capacity;
    if (TT_UNLIKELY(peer->is_paused) && !peer->lost &&
        (net->unexpected_bytes < MOST_UNEXPECTED / 2 || tt_list_is_empty(&peer->unexpected)))
        peer->is_paused = !tt_outbox_tell(net, peer, TT_FRAME_RESUME, 0);
}

/* Pairs a receive with a message, and returns whether the data may be written. */
TT_FOLDED bool accept_message(struct tt_transfer *transfer, const struct tt_frame *frame)
{
    bool fits = frame->bytes <= transfer->bytes;
    if (transfer->strict)
        fits = frame->bytes == transfer->bytes &&
               tt_signature_equal(&frame->envelope.signature, &transfer->envelope.signature);
    tt_transfer_unlist(transfer);
    transfer->envelope = frame->envelope;
    transfer->sent_bytes = frame->bytes;
    transfer->status = fits ? TUTTI_OK : TUTTI_ERR_MISMATCH;
    return fits;
}

static void send_cts(struct tt_net *net, struct tt_peer *peer, struct tt_transfer *transfer,
                     const struct tt_frame *rts)
{
    size_t bytes = accept_message(transfer, rts) ? rts->bytes : 0;
    if (peer->lost) {
        tt_transfer_finish(peer, transfer, TUTTI_ERR_LOST);
        return;
    }
    struct tt_transport *transport = peer->transport;
    transfer->frame = (struct tt_frame){TT_FRAME_CTS, rts->rendezvous, bytes, .envelope = {0}};
    if (transport->ops->register_target && bytes > transport->ops->eager_limit &&
        !tt_is_view(transfer->data))
        transport->ops->register_target(transport, peer->rank,
                                        (struct iovec){tt_transfer_nic_buffer(transfer), bytes},
                                        &transfer->region, &transfer->frame.target);
    tt_outbox_add(net, peer, transfer);
}

static void consume(struct tt_net *net, struct tt_peer *peer, struct tt_transfer *transfer,
                    struct tt_unexpected *unexpected)
{
    if (unexpected->frame.kind == TT_FRAME_RTS) {
        send_cts(net, peer, transfer, &unexpected->frame);
    } else {
        if (accept_message(transfer, &unexpected->frame) && unexpected->frame.bytes > 0)
            tt_plain_copy(transfer->data, unexpected->data, unexpected->frame.bytes);
        tt_transfer_finish(peer, transfer, TUTTI_OK);
    }
    tt_unexpected_release(net, unexpected);
}

void tt_net_receive(struct tt_net *net, struct tt_transfer *transfer)
{
    struct tt_peer *peer = tt_transfer_begin(net, transfer);
    if (!peer)
        return;
    struct tt_index_key key = key_of(peer, &transfer->envelope);
    struct tt_index_entry *entry = tt_index_find(&net->unexpected, key);
    if (entry) {
        struct tt_unexpected *unexpected = TT_CONTAINER(entry, struct tt_unexpected, entry);
        match_unexpected(net, peer, unexpected);
        consume(net, peer, transfer, unexpected);
        tt_outbox_flush(peer);
    } else if (peer->lost) {
        tt_transfer_finish(peer, transfer, TUTTI_ERR_LOST);
    } else {
        tt_list_append(&peer->posted, &transfer->link);
        tt_index_add(&net->posted, &transfer->entry, key);
    }
}

static bool handle_all(struct tt_net *net, struct tt_link *messages, tt_active_handler *handle,
                       void *argument)
{
    bool has_any = !tt_list_is_empty(messages);
    while (!tt_list_is_empty(messages)) {
        struct tt_unexpected *unexpected =
            TT_CONTAINER(tt_list_pop(messages), struct tt_unexpected, link);
        handle(&(struct tt_active_message){unexpected->peer,
                                           unexpected->frame.envelope,
                                           {unexpected->data, unexpected->frame.bytes}},
               argument);
        tt_unexpected_release(net, unexpected);
    }
    return has_any;
}

bool tt_net_handle_active(struct tt_net *net, tt_active_handler *handle, void *argument)
{
    return handle_all(net, &net->active_messages, handle, argument);
}

bool tt_net_handle_control(struct tt_net *net, tt_active_handler *handle, void *argument)
{
    return handle_all(net, &net->control_messages, handle, argument);
}

static void keep_for_later(struct tt_net *net, struct tt_peer *peer)
{
    struct tt_inbound *inbound = &peer->inbound;
    if (inbound->payload_left > TT_EAGER_MAX) {
        tt_peer_drop(net, peer, "it sent too long a message unasked");
        return;
    }
    inbound->unexpected = tt_unexpected_take(net, inbound->payload_left);
    if (!inbound->unexpected) {
        tt_peer_drop(net, peer, "out of memory for an unexpected message");
        return;
    }
    inbound->unexpected->peer = peer->rank;
    inbound->unexpected->frame = inbound->frame;
    inbound->into = inbound->unexpected->data;
}

static void begin_message(struct tt_net *net, struct tt_peer *peer)
{
    struct tt_inbound *inbound = &peer->inbound;
    struct tt_transfer *transfer = find_posted(peer, &inbound->frame);
    if (!transfer) {
        keep_for_later(net, peer);
    } else if (inbound->frame.kind == TT_FRAME_RTS) {
        send_cts(net, peer, transfer, &inbound->frame);
    } else {
        inbound->transfer = transfer;
        inbound->into = accept_message(transfer, &inbound->frame) ? transfer->data : NULL;
    }
}

static void begin_rendezvous_data(struct tt_net *net, struct tt_peer *peer)
{
    struct tt_inbound *inbound = &peer->inbound;
    struct tt_transfer *transfer = find_awaiting_data(peer, inbound->frame.rendezvous);
    if (!transfer)
        return; /* it was cancelled */
    if (inbound->frame.bytes != transfer->frame.bytes ||
        (inbound->frame.kind == TT_FRAME_WRITTEN && !transfer->region.handle)) {
        tt_peer_drop(net, peer, "it sent what was not asked for");
        return;
    }
    tt_list_remove(&transfer->link);
    transfer->was_written = inbound->frame.kind == TT_FRAME_WRITTEN && transfer->is_for_nic;
    inbound->transfer = transfer;
    inbound->into = transfer->data;
}

static void take_back_cts(struct tt_peer *peer)
{
    struct tt_transfer *transfer = find_awaiting_data(peer, peer->inbound.frame.rendezvous);
    if (transfer && transfer->region.handle)
        peer->transport->ops->deregister(peer->transport, &transfer->region, false);
}

static void begin_frame(struct tt_net *net, struct tt_peer *peer)
{
    peer->inbound.payload_left = tt_frame_payload(&peer->inbound.frame);
    switch (peer->inbound.frame.kind) {
    case TT_FRAME_EAGER:
    case TT_FRAME_RTS:
        begin_message(net, peer);
        break;
    case TT_FRAME_CTS:
        tt_outbox_on_cts(net, peer, &peer->inbound.frame);
        break;
    case TT_FRAME_DATA:
    case TT_FRAME_WRITTEN:
        begin_rendezvous_data(net, peer);
        break;
    case TT_FRAME_WITHDRAWN:
        take_back_cts(peer);
        break;
    case TT_FRAME_PAUSE:
    case TT_FRAME_RESUME:
        peer->has_paused_me = peer->inbound.frame.kind == TT_FRAME_PAUSE;
        break;
    case TT_FRAME_CONTROL:
    case TT_FRAME_ACTIVE:
        keep_for_later(net, peer);
        break;
    default:
        tt_peer_drop(net, peer, "it sent a frame of an unknown kind");
    }
}

static void end_frame(struct tt_net *net, struct tt_peer *peer)
{
    struct tt_transfer *transfer = peer->inbound.transfer;
    struct tt_unexpected *unexpected = peer->inbound.unexpected;
    peer->inbound.header_bytes = 0;
    peer->inbound.into = NULL;
    peer->inbound.transfer = NULL;
    peer->inbound.unexpected = NULL;
    if (transfer)
        tt_transfer_finish(peer, transfer, TUTTI_OK);
    if (!unexpected)
        return;
    if (unexpected->frame.kind >= TT_FRAME_CONTROL) {
        tt_list_append(unexpected->frame.kind == TT_FRAME_CONTROL ? &net->control_messages
                                                                  : &net->active_messages,
                       &unexpected->link);
        return;
    }
    /* Its receive may have been posted while it was on its way in. */
    transfer = find_posted(peer, &unexpected->frame);
    if (transfer)
        consume(net, peer, transfer, unexpected);
    else
        keep_unexpected(net, peer, unexpected);
}

static void pass_payload(struct tt_net *net, struct tt_peer *peer, size_t bytes)
{
    if (peer->inbound.into)
        peer->inbound.into += bytes;
    if (peer->inbound.frame.kind != TT_FRAME_CONTROL)
        peer->bytes_moved += bytes;
    peer->inbound.payload_left -= bytes;
    if (peer->inbound.payload_left == 0)
        end_frame(net, peer);
}

/* Returns how many of the bytes belonged to the header or payload at hand. */
static __attribute__((noinline)) size_t take_bytes(struct tt_net *net, struct tt_peer *peer,
                                                   const char *data, size_t bytes)
{
    struct tt_inbound *inbound = &peer->inbound;
    if (inbound->header_bytes == sizeof inbound->frame) {
        bytes = tt_min(bytes, inbound->payload_left);
        if (inbound->into)
            tt_plain_copy(inbound->into, data, bytes);
        pass_payload(net, peer, bytes);
        return bytes;
    }
    bytes = tt_min(bytes, sizeof inbound->frame - inbound->header_bytes);
    memcpy((char *)&inbound->frame + inbound->header_bytes, data, bytes);
    inbound->header_bytes += bytes;
    if (inbound->header_bytes == sizeof inbound->frame) {
        begin_frame(net, peer);
        pass_payload(net, peer, 0);
    }
    return bytes;
}

/* Most small messages come whole, to a receive that waits. Returns its bytes, or 0 for all else. */
static size_t take_whole_message(struct tt_peer *peer, const char *data, size_t bytes)
{
    struct tt_frame frame;
    if (peer->inbound.header_bytes > 0 || bytes < sizeof frame)
        return 0;
    memcpy(&frame, data, sizeof frame);
    bool is_whole = frame.kind == TT_FRAME_EAGER && frame.bytes <= bytes - sizeof frame;
    struct tt_transfer *transfer = is_whole ? find_posted(peer, &frame) : NULL;
    if (!transfer || transfer->bounce)
        return 0;
    if (accept_message(transfer, &frame))
        tt_copy_small(transfer->data, data + sizeof frame, frame.bytes);
    transfer->done = true;
    peer->bytes_moved += frame.bytes;
    return sizeof frame + frame.bytes;
}

void tt_stream_deliver(struct tt_net *net, int rank, const void *data, size_t bytes)
{
    struct tt_peer *peer = tt_peer_get(net, rank);
    if (!peer) {
        /* With its first bytes gone, the stream can never be understood. */
        net->is_out_of_memory = true;
        return;
    }
    for (size_t used = 0; used < bytes && !peer->lost;) {
        const char *rest = (const char *)data + used;
        size_t whole = take_whole_message(peer, rest, bytes - used);
        used += whole > 0 ? whole : take_bytes(net, peer, rest, bytes - used);
    }
}

struct iovec tt_stream_window(struct tt_net *net, int rank)
{
    const struct tt_peer *peer = net->peers[rank];
    if (!peer || !peer->inbound.into || tt_is_view(peer->inbound.into))
        return (struct iovec){NULL, 0};
    return (struct iovec){peer->inbound.into, peer->inbound.payload_left};
}

void tt_stream_filled(struct tt_net *net, int rank, size_t bytes)
{
    pass_payload(net, net->peers[rank], bytes);
}
