/* The inbound half of the message layer: cuts each stream into frames and matches them. */
#include <stdlib.h>

#include "mem/copy.h"
#include "net/peer.h"

/* This is for the unexpected messages of all peers together. What is already on its way when they
 * are told to pause comes on top. */
#define MOST_UNEXPECTED (16 * TT_MIB)

static void set_paused(struct tt_peer *peer, bool is_paused)
{
    peer->is_paused = is_paused;
    tt_outbox_tell(peer, &(struct tt_frame){.kind = is_paused ? TT_FRAME_PAUSE : TT_FRAME_RESUME},
                   NULL);
}

static void keep_unexpected(struct tt_net *net, struct tt_peer *peer,
                            struct tt_unexpected *unexpected)
{
    tt_list_append(&peer->unexpected, &unexpected->link);
    tt_index_add(&net->unexpected, &unexpected->entry,
                 tt_key_of(peer, &unexpected->frame.envelope));
    unexpected->for_any.index = NULL;
    if (unexpected->frame.envelope.context & TT_MESSAGE_CONTEXT)
        tt_index_add(&net->unexpected, &unexpected->for_any,
                     tt_key_for_any(&unexpected->frame.envelope));
    net->unexpected_bytes += sizeof *unexpected + unexpected->capacity;
    if (TT_UNLIKELY(net->unexpected_bytes > MOST_UNEXPECTED) && !peer->is_paused)
        set_paused(peer, true);
}

/* A peer also resumes once all its messages are received, as it is then not the one to blame. */
void tt_unexpected_match(struct tt_net *net, struct tt_peer *peer, struct tt_unexpected *unexpected)
{
    tt_list_remove(&unexpected->link);
    tt_index_remove(&unexpected->entry);
    tt_index_remove(&unexpected->for_any);
    net->unexpected_bytes -= sizeof *unexpected + unexpected->capacity;
    if (TT_UNLIKELY(peer->is_paused) && !peer->lost &&
        (net->unexpected_bytes < MOST_UNEXPECTED / 2 || tt_list_is_empty(&peer->unexpected)))
        set_paused(peer, false);
}

static void consume(struct tt_net *net, struct tt_peer *peer, struct tt_transfer *transfer,
                    struct tt_unexpected *unexpected)
{
    if (unexpected->frame.kind == TT_FRAME_RTS) {
        tt_rendezvous_on_rts(peer, transfer, &unexpected->frame);
    } else {
        if (tt_accept_message(transfer, &unexpected->frame) && unexpected->frame.bytes > 0)
            tt_plain_copy(transfer->data, unexpected->data, unexpected->frame.bytes);
        tt_transfer_finish(peer, transfer, TUTTI_OK);
    }
    tt_unexpected_release(net, unexpected);
}

static void post(struct tt_net *net, struct tt_peer *peer, struct tt_transfer *transfer)
{
    if (!tt_list_is_empty(&peer->posted))
        tt_index_add(&net->posted, &transfer->entry, tt_key_of(peer, &transfer->envelope));
    tt_list_append(&peer->posted, &transfer->link);
}

static __attribute__((noinline)) void receive_in_full(struct tt_net *net,
                                                      struct tt_transfer *transfer)
{
    struct tt_peer *peer = tt_transfer_begin(net, transfer);
    if (!peer)
        return;
    struct tt_index_entry *entry =
        tt_index_find(&net->unexpected, tt_key_of(peer, &transfer->envelope));
    if (entry) {
        struct tt_unexpected *unexpected = TT_CONTAINER(entry, struct tt_unexpected, entry);
        tt_unexpected_match(net, peer, unexpected);
        consume(net, peer, transfer, unexpected);
    } else if (peer->lost) {
        tt_transfer_finish(peer, transfer, TUTTI_ERR_LOST);
    } else {
        post(net, peer, transfer);
        if (tt_is_announced(peer, transfer))
            tt_rendezvous_announce(peer, transfer);
    }
    tt_outbox_flush(peer);
}

/* Mostly a receive is small, and all that this rank has to do with its peer just now. */
void tt_net_receive(struct tt_net *net, struct tt_transfer *transfer)
{
    struct tt_peer *peer = net->peers[transfer->peer];
    if (TT_UNLIKELY(!peer || peer->lost || transfer->gpu ||
                    transfer->bytes > peer->transport->ops->eager_limit ||
                    !tt_list_is_empty(&peer->unexpected) || !tt_list_is_empty(&peer->posted))) {
        receive_in_full(net, transfer);
        return;
    }
    tt_transfer_reset(transfer);
    tt_list_append(&peer->posted, &transfer->link);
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
    net->has_unhandled =
        !tt_list_is_empty(&net->control_messages) || !tt_list_is_empty(&net->active_messages);
    return has_any;
}

bool tt_net_handle_active(struct tt_net *net, tt_active_handler *handle, void *argument)
{
    return handle_all(net, &net->active_messages, handle, argument);
}

/* The watchdog relies on having all that a peer sent before a control message. A write is not in
 * the stream, but has left its completion by then, so the transport is polled to the end. */
bool tt_net_handle_control(struct tt_net *net, tt_active_handler *handle, void *argument)
{
    enum {
        MOST_POLLS = 1024
    };
    if (tt_list_is_empty(&net->control_messages))
        return false;
    int polls = 0;
    while (net->tickets.entries > 0 && net->remote && net->remote->ops->write &&
           polls++ < MOST_POLLS && net->remote->ops->poll(net->remote))
        continue;
    return handle_all(net, &net->control_messages, handle, argument);
}

bool tt_net_has_unhandled(const struct tt_net *net)
{
    return net->has_unhandled;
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
    struct tt_transfer *transfer = tt_find_posted(peer, &inbound->frame.envelope);
    if (!transfer) {
        keep_for_later(net, peer);
    } else if (inbound->frame.kind == TT_FRAME_RTS) {
        tt_rendezvous_on_rts(peer, transfer, &inbound->frame);
    } else {
        inbound->transfer = transfer;
        inbound->into = tt_accept_message(transfer, &inbound->frame) ? transfer->data : NULL;
    }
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
        tt_rendezvous_on_cts(peer, &peer->inbound.frame);
        break;
    case TT_FRAME_WAITING:
        tt_rendezvous_on_waiting(peer, &peer->inbound.frame);
        break;
    case TT_FRAME_DATA:
        peer->inbound.transfer = tt_rendezvous_on_data(peer, &peer->inbound.frame);
        peer->inbound.into = peer->inbound.transfer ? peer->inbound.transfer->data : NULL;
        break;
    case TT_FRAME_REVOKED:
        tt_rendezvous_on_revoked(peer, &peer->inbound.frame);
        break;
    case TT_FRAME_WITHDRAWN:
        tt_rendezvous_on_withdrawn(peer, &peer->inbound.frame);
        break;
    case TT_FRAME_PAUSE:
    case TT_FRAME_RESUME:
        peer->has_paused_me = peer->inbound.frame.kind == TT_FRAME_PAUSE;
        break;
    case TT_FRAME_READY:
    case TT_FRAME_CONTROL:
    case TT_FRAME_ACTIVE:
    case TT_FRAME_GROUP:
        keep_for_later(net, peer);
        break;
    default:
        tt_peer_drop(net, peer, "it sent a frame of an unknown kind");
    }
}

static void take_kept_frame(struct tt_net *net, struct tt_peer *peer, struct tt_unexpected *kept)
{
    struct tt_transfer *transfer = NULL;
    switch (kept->frame.kind) {
    case TT_FRAME_READY:
        tt_rendezvous_on_ready(peer, kept);
        break;
    case TT_FRAME_CONTROL:
    case TT_FRAME_ACTIVE:
        tt_list_append(kept->frame.kind == TT_FRAME_CONTROL ? &net->control_messages
                                                            : &net->active_messages,
                       &kept->link);
        net->has_unhandled = true;
        break;
    case TT_FRAME_GROUP:
        tt_group_hear(net, peer->rank, &kept->frame, kept->data);
        tt_unexpected_release(net, kept);
        break;
    default:
        /* Its receive may have been posted while it was on its way in. */
        transfer = tt_find_posted(peer, &kept->frame.envelope);
        if (transfer)
            consume(net, peer, transfer, kept);
        else
            keep_unexpected(net, peer, kept);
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
    if (unexpected)
        take_kept_frame(net, peer, unexpected);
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
        if (!peer->lost)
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
    struct tt_transfer *transfer = is_whole ? tt_find_posted(peer, &frame.envelope) : NULL;
    if (!transfer || transfer->bounce || transfer->is_rendezvous)
        return 0;
    if (tt_accept_message(transfer, &frame))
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

void tt_stream_deliver_aligned(struct tt_net *net, int rank, const void *data, size_t bytes)
{
    struct tt_peer *peer = net->peers[rank];
    const struct tt_frame *frame = data;
    if (peer && peer->awaited && bytes == sizeof *frame + peer->awaited->bytes &&
        peer->inbound.header_bytes == 0 && tt_is_awaited_part(net, peer->awaited, frame))
        tt_take_awaited_part(net, peer, (const char *)(frame + 1));
    else
        tt_stream_deliver(net, rank, data, bytes);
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
