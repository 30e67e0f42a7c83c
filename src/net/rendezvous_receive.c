/* The receiver's part in a large message. It names a target, and counts the bytes that land there.
 *
 * A write tells the receiver no more than 32 bits, and not even who made it. So each target has a
 * ticket, by which its receive is found among all that this rank has open. */
#include "net/peer.h"

static struct tt_index_key key_of_ticket(uint32_t ticket)
{
    return (struct tt_index_key){.tag = ticket};
}

/* Returns NULL if that receive has ended, or been cancelled. */
static struct tt_transfer *find_by_ticket(const struct tt_net *net, uint32_t ticket)
{
    struct tt_index_entry *entry = tt_index_find(&net->tickets, key_of_ticket(ticket));
    return entry ? TT_CONTAINER(entry, struct tt_transfer, rendezvous.by_ticket) : NULL;
}

static void open_target(struct tt_peer *peer, struct tt_transfer *transfer, size_t bytes)
{
    struct tt_net *net = peer->net;
    struct tt_transport *transport = peer->transport;
    struct tt_rendezvous_state *rendezvous = &transfer->rendezvous;
    struct tt_target *target = &rendezvous->target;
    tt_rendezvous_begin(transfer, true);
    rendezvous->own.buffer.iov_len = bytes;
    transfer->frame.bytes = bytes;
    target->address = (uintptr_t)tt_transfer_nic_buffer(transfer);
    do
        target->ticket = ++net->rendezvous_count & ((1U << TT_TICKET_BITS) - 1);
    while (find_by_ticket(net, target->ticket));
    tt_index_add(&net->tickets, &rendezvous->by_ticket, key_of_ticket(target->ticket));
    if (!transport->ops->open_target || bytes <= transport->ops->eager_limit ||
        tt_is_view(transfer->data))
        return;
    do
        transport->ops->open_target(transport, peer->rank, rendezvous->region, target);
    while (!target->rails && tt_rendezvous_falls_back(rendezvous));
    transfer->was_exposed = target->rails && transfer->is_for_nic;
}

/* The receive stays posted, so that a message of another size finds it, and is a mismatch. */
void tt_rendezvous_announce(struct tt_peer *peer, struct tt_transfer *transfer)
{
    transfer->frame = (struct tt_frame){TT_FRAME_READY, .envelope = transfer->envelope};
    open_target(peer, transfer, transfer->bytes);
    tt_outbox_tell(peer, &transfer->frame, &transfer->rendezvous.target);
}

static void await_data(struct tt_peer *peer, struct tt_transfer *transfer)
{
    tt_transfer_unlist(transfer);
    tt_list_append(&peer->awaiting_data, &transfer->link);
    transfer->frame.kind = TT_FRAME_CTS;
}

void tt_rendezvous_on_rts(struct tt_peer *peer, struct tt_transfer *transfer,
                          const struct tt_frame *rts)
{
    size_t bytes = tt_accept_message(transfer, rts) ? rts->bytes : 0;
    if (peer->lost) {
        tt_transfer_finish(peer, transfer, TUTTI_ERR_LOST);
        return;
    }
    await_data(peer, transfer);
    /* A receive that has announced itself gets an RTS only if the sizes differ. */
    if (transfer->is_rendezvous)
        transfer->frame.bytes = 0;
    else
        open_target(peer, transfer, bytes);
    struct tt_frame cts = {TT_FRAME_CTS, rts->number, transfer->frame.bytes,
                           .target = transfer->rendezvous.target};
    tt_outbox_tell(peer, &cts, NULL);
}

/* The frame may have crossed a READY that fits it, and then says nothing. */
void tt_rendezvous_on_waiting(struct tt_peer *peer, const struct tt_frame *waiting)
{
    struct tt_transfer *transfer = tt_find_posted(peer, &waiting->envelope);
    if (!transfer || tt_is_same_message(transfer, waiting))
        return;
    tt_accept_message(transfer, waiting);
    tt_transfer_finish(peer, transfer, TUTTI_ERR_MISMATCH);
}

void tt_rendezvous_on_withdrawn(struct tt_peer *peer, const struct tt_frame *withdrawn)
{
    struct tt_transfer *transfer = find_by_ticket(peer->net, withdrawn->number);
    if (transfer && transfer->peer == peer->rank)
        transfer->rendezvous.target.rails = 0;
}

/* After a lost write the whole message comes again, though all of it may have landed. */
struct tt_transfer *tt_rendezvous_on_data(struct tt_peer *peer, const struct tt_frame *data)
{
    struct tt_transfer *transfer = find_by_ticket(peer->net, data->number);
    if (!transfer)
        return NULL;
    if (transfer->peer != peer->rank || data->bytes != transfer->frame.bytes) {
        tt_peer_drop(peer->net, peer, "it sent what was not asked for");
        return NULL;
    }
    if (transfer->frame.kind == TT_FRAME_READY)
        transfer->sent_bytes = data->bytes;
    transfer->frame.kind = TT_FRAME_CTS;
    transfer->rendezvous.target.rails = 0;
    tt_transfer_unlist(transfer);
    tt_index_remove(&transfer->rendezvous.by_ticket);
    return transfer;
}

void tt_stream_landed(struct tt_net *net, uint32_t ticket, size_t bytes)
{
    struct tt_transfer *transfer = net ? find_by_ticket(net, ticket) : NULL;
    if (!transfer)
        return;
    struct tt_peer *peer = net->peers[transfer->peer];
    peer->bytes_moved += bytes;
    transfer->rendezvous.written += bytes;
    await_data(peer, transfer);
    /* The size is known from here on, even if the rest is lost and all comes down the stream. */
    transfer->sent_bytes = transfer->frame.bytes;
    if (transfer->rendezvous.written < transfer->frame.bytes)
        return;
    transfer->was_written = transfer->is_for_nic;
    tt_transfer_finish(peer, transfer, TUTTI_OK);
}
