/* The inbound half of the message layer: cuts each stream into frames and matches them. */
#include <stdlib.h>

#include "mem/streaming.h"
#include "net/peer.h"

/* Of early messages from all peers together. What is on its way when they pause comes on top. */
#define MOST_ARRIVED (16 * TT_MIB)

/* Enough that a steady program never allocates, and at most 4 MiB. */
enum {
    MAX_SPARE_ARRIVALS = 64,
    FIRST_SPARE_ARRIVALS = 16,
};

static struct tt_arrival *take_arrival(struct tt_net *net, size_t bytes)
{
    TT_FOR_EACH (at, &net->spare_arrivals) {
        struct tt_arrival *spare = TT_CONTAINER(at, struct tt_arrival, link);
        if (spare->capacity >= bytes) {
            tt_list_remove(at);
            net->spare_count--;
            return spare;
        }
    }
    size_t capacity = tt_max(bytes, TT_SMALLEST_ARRIVAL);
    struct tt_arrival *arrival = malloc(sizeof *arrival + capacity);
    if (arrival) {
        tt_list_init(&arrival->link);
        arrival->capacity = capacity;
    }
    return arrival;
}

void tt_arrivals_stock(struct tt_net *net)
{
    struct tt_arrival *stock[FIRST_SPARE_ARRIVALS];
    for (size_t i = 0; i < TT_LENGTH(stock); i++)
        stock[i] = take_arrival(net, 0);
    for (size_t i = 0; i < TT_LENGTH(stock); i++)
        if (stock[i])
            tt_arrival_release(net, stock[i]);
}

void tt_arrival_release(struct tt_net *net, struct tt_arrival *arrival)
{
    tt_list_remove(&arrival->link);
    tt_list_append(&net->spare_arrivals, &arrival->link);
    if (++net->spare_count > tt_min(MAX_SPARE_ARRIVALS, (size_t)net->peer_cache)) {
        free(TT_CONTAINER(tt_list_pop(&net->spare_arrivals), struct tt_arrival, link));
        net->spare_count--;
    }
}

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

/* Data comes in the order of the grants, so its receive is at the front. */
static struct tt_transfer *find_granted(struct tt_peer *peer, uint32_t offer)
{
    TT_FOR_EACH (at, &peer->granted) {
        struct tt_transfer *transfer = TT_CONTAINER(at, struct tt_transfer, link);
        if (transfer->frame.offer == offer)
            return transfer;
    }
    return NULL;
}

static void shelve(struct tt_net *net, struct tt_peer *peer, struct tt_arrival *arrival)
{
    tt_list_append(&peer->arrivals, &arrival->link);
    tt_index_add(&net->arrivals, &arrival->entry, key_of(peer, &arrival->frame.envelope));
    net->arrived_bytes += sizeof *arrival + arrival->capacity;
    if (TT_UNLIKELY(net->arrived_bytes > MOST_ARRIVED) && !peer->is_paused)
        peer->is_paused = tt_outbox_tell(net, peer, TT_FRAME_PAUSE, 0);
}

/* A peer also resumes once all its messages are received, as it is then not the one to blame. */
static void unshelve(struct tt_net *net, struct tt_peer *peer, struct tt_arrival *arrival)
{
    tt_list_remove(&arrival->link);
    tt_index_remove(&arrival->entry);
    net->arrived_bytes -= sizeof *arrival + arrival->capacity;
    if (TT_UNLIKELY(peer->is_paused) && !peer->lost &&
        (net->arrived_bytes < MOST_ARRIVED / 2 || tt_list_is_empty(&peer->arrivals)))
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

static void grant(struct tt_net *net, struct tt_peer *peer, struct tt_transfer *transfer,
                  const struct tt_frame *offer)
{
    size_t bytes = accept_message(transfer, offer) ? offer->bytes : 0;
    if (peer->lost) {
        tt_transfer_finish(peer, transfer, TUTTI_ERR_LOST);
        return;
    }
    struct tt_transport *transport = peer->transport;
    transfer->frame = (struct tt_frame){TT_FRAME_GRANT, offer->offer, bytes, .envelope = {0}};
    if (transport->ops->expose_target && bytes > transport->ops->eager_limit)
        transport->ops->expose_target(transport, peer->rank,
                                      (struct iovec){tt_transfer_exposed(transfer), bytes},
                                      &transfer->region, &transfer->frame.target);
    tt_outbox_add(net, peer, transfer);
}

static void consume(struct tt_net *net, struct tt_peer *peer, struct tt_transfer *transfer,
                    struct tt_arrival *arrival)
{
    if (arrival->frame.kind == TT_FRAME_OFFER) {
        grant(net, peer, transfer, &arrival->frame);
    } else {
        if (accept_message(transfer, &arrival->frame) && arrival->frame.bytes > 0)
            tt_plain_copy(transfer->data, arrival->data, arrival->frame.bytes);
        tt_transfer_finish(peer, transfer, TUTTI_OK);
    }
    tt_arrival_release(net, arrival);
}

void tt_net_receive(struct tt_net *net, struct tt_transfer *transfer)
{
    struct tt_peer *peer = tt_transfer_begin(net, transfer);
    if (!peer)
        return;
    struct tt_index_key key = key_of(peer, &transfer->envelope);
    struct tt_index_entry *entry = tt_index_find(&net->arrivals, key);
    if (entry) {
        struct tt_arrival *arrival = TT_CONTAINER(entry, struct tt_arrival, entry);
        unshelve(net, peer, arrival);
        consume(net, peer, transfer, arrival);
        tt_outbox_flush(peer);
    } else if (peer->lost) {
        tt_transfer_finish(peer, transfer, TUTTI_ERR_LOST);
    } else {
        tt_list_append(&peer->posted, &transfer->link);
        tt_index_add(&net->posted, &transfer->entry, key);
    }
}

static bool read_all(struct tt_net *net, struct tt_link *letters, tt_letter_reader *read,
                     void *reader)
{
    bool has_any = !tt_list_is_empty(letters);
    while (!tt_list_is_empty(letters)) {
        struct tt_arrival *arrival = TT_CONTAINER(tt_list_pop(letters), struct tt_arrival, link);
        read(&(struct tt_letter){arrival->peer,
                                 arrival->frame.envelope,
                                 {arrival->data, arrival->frame.bytes}},
             reader);
        tt_arrival_release(net, arrival);
    }
    return has_any;
}

bool tt_net_read_letters(struct tt_net *net, tt_letter_reader *read, void *reader)
{
    return read_all(net, &net->letters, read, reader);
}

bool tt_net_read_notices(struct tt_net *net, tt_letter_reader *read, void *reader)
{
    return read_all(net, &net->notices, read, reader);
}

bool tt_net_has_mail(const struct tt_net *net)
{
    return !tt_list_is_empty(&net->notices) || !tt_list_is_empty(&net->letters);
}

static void keep_for_later(struct tt_net *net, struct tt_peer *peer)
{
    struct tt_inbound *inbound = &peer->inbound;
    if (inbound->payload_left > TT_EAGER_MAX) {
        tt_peer_drop(net, peer, "it sent too long a message unasked");
        return;
    }
    inbound->arrival = take_arrival(net, inbound->payload_left);
    if (!inbound->arrival) {
        tt_peer_drop(net, peer, "out of memory for a message that came early");
        return;
    }
    inbound->arrival->peer = peer->rank;
    inbound->arrival->frame = inbound->frame;
    inbound->into = inbound->arrival->data;
}

static void begin_message(struct tt_net *net, struct tt_peer *peer)
{
    struct tt_inbound *inbound = &peer->inbound;
    struct tt_transfer *transfer = find_posted(peer, &inbound->frame);
    if (!transfer) {
        keep_for_later(net, peer);
    } else if (inbound->frame.kind == TT_FRAME_OFFER) {
        grant(net, peer, transfer, &inbound->frame);
    } else {
        inbound->transfer = transfer;
        inbound->into = accept_message(transfer, &inbound->frame) ? transfer->data : NULL;
    }
}

static void begin_granted_data(struct tt_net *net, struct tt_peer *peer)
{
    struct tt_inbound *inbound = &peer->inbound;
    struct tt_transfer *transfer = find_granted(peer, inbound->frame.offer);
    if (!transfer)
        return; /* it was cancelled */
    if (inbound->frame.bytes != transfer->frame.bytes ||
        (inbound->frame.kind == TT_FRAME_WRITTEN && !transfer->region.handle)) {
        tt_peer_drop(net, peer, "it sent what was not granted");
        return;
    }
    tt_list_remove(&transfer->link);
    transfer->was_written = inbound->frame.kind == TT_FRAME_WRITTEN && transfer->is_for_nic;
    inbound->transfer = transfer;
    inbound->into = transfer->data;
}

static void take_back_grant(struct tt_peer *peer)
{
    struct tt_transfer *transfer = find_granted(peer, peer->inbound.frame.offer);
    if (transfer && transfer->region.handle)
        peer->transport->ops->conceal(peer->transport, &transfer->region, false);
}

static void begin_frame(struct tt_net *net, struct tt_peer *peer)
{
    peer->inbound.payload_left = tt_frame_payload(&peer->inbound.frame);
    switch (peer->inbound.frame.kind) {
    case TT_FRAME_EAGER:
    case TT_FRAME_OFFER:
        begin_message(net, peer);
        break;
    case TT_FRAME_GRANT:
        tt_outbox_on_grant(net, peer, &peer->inbound.frame);
        break;
    case TT_FRAME_DATA:
    case TT_FRAME_WRITTEN:
        begin_granted_data(net, peer);
        break;
    case TT_FRAME_WITHDRAWN:
        take_back_grant(peer);
        break;
    case TT_FRAME_PAUSE:
    case TT_FRAME_RESUME:
        peer->has_paused_me = peer->inbound.frame.kind == TT_FRAME_PAUSE;
        break;
    case TT_FRAME_NOTICE:
    case TT_FRAME_LETTER:
        keep_for_later(net, peer);
        break;
    default:
        tt_peer_drop(net, peer, "it sent a frame of an unknown kind");
    }
}

static void end_frame(struct tt_net *net, struct tt_peer *peer)
{
    struct tt_transfer *transfer = peer->inbound.transfer;
    struct tt_arrival *arrival = peer->inbound.arrival;
    peer->inbound.header_bytes = 0;
    peer->inbound.into = NULL;
    peer->inbound.transfer = NULL;
    peer->inbound.arrival = NULL;
    if (transfer)
        tt_transfer_finish(peer, transfer, TUTTI_OK);
    if (!arrival)
        return;
    if (arrival->frame.kind >= TT_FRAME_NOTICE) {
        tt_list_append(arrival->frame.kind == TT_FRAME_NOTICE ? &net->notices : &net->letters,
                       &arrival->link);
        return;
    }
    /* Its receive may have been posted while it was on its way in. */
    transfer = find_posted(peer, &arrival->frame);
    if (transfer)
        consume(net, peer, transfer, arrival);
    else
        shelve(net, peer, arrival);
}

static void pass_payload(struct tt_net *net, struct tt_peer *peer, size_t bytes)
{
    if (peer->inbound.into)
        peer->inbound.into += bytes;
    if (peer->inbound.frame.kind != TT_FRAME_NOTICE)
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
        net->starved = true;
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
    if (!peer || !peer->inbound.into)
        return (struct iovec){NULL, 0};
    return (struct iovec){peer->inbound.into, peer->inbound.payload_left};
}

void tt_stream_filled(struct tt_net *net, int rank, size_t bytes)
{
    pass_payload(net, net->peers[rank], bytes);
}
