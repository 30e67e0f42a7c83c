/* Each peer's outbox, from which frames go out whole and in order. */
#include <stdlib.h>

#include "net/peer.h"

void tt_outbox_add(struct tt_net *net, struct tt_peer *peer, struct tt_transfer *transfer)
{
    transfer->streamed = 0;
    tt_transfer_unlist(transfer);
    tt_list_append(&peer->outbox, &transfer->link);
    if (!tt_is_listed(&peer->link))
        tt_list_append(&net->busy, &peer->link);
}

/* Returns whether anything moved. It may lose the link, which ends the transfer. */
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
    if (transfer->streamed < header + payload)
        return true;
    if (transfer->frame.kind == TT_FRAME_RTS && !transfer->disposable)
        tt_rendezvous_await_cts(peer, transfer);
    else
        tt_transfer_finish(peer, transfer, TUTTI_OK);
    return true;
}

bool tt_outbox_flush(struct tt_peer *peer)
{
    bool moved = false;
    while (!tt_list_is_empty(&peer->outbox)) {
        struct tt_transfer *first = TT_CONTAINER(peer->outbox.next, struct tt_transfer, link);
        bool is_writing = first->frame.kind == TT_FRAME_WRITING;
        if (!(is_writing ? tt_rendezvous_write(peer, first) : stream_some(peer, first)))
            return moved;
        moved = true;
    }
    tt_list_remove(&peer->link);
    return moved;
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
    if (bytes > 0)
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

void tt_outbox_tell(struct tt_peer *peer, const struct tt_frame *frame, const void *payload)
{
    if (peer->lost)
        return;
    struct tt_transfer *transfer = make_disposable(peer, frame, payload);
    if (transfer)
        tt_outbox_add(peer->net, peer, transfer);
    else
        tt_peer_drop(peer->net, peer, "out of memory for a message");
}

void tt_outbox_remind(struct tt_peer *peer, const struct tt_frame *frame, const void *payload)
{
    enum {
        MOST_QUEUED = 16
    };
    if (peer->lost || peer->disposables >= MOST_QUEUED)
        return;
    struct tt_transfer *transfer = make_disposable(peer, frame, payload);
    if (transfer)
        tt_outbox_add(peer->net, peer, transfer);
}
