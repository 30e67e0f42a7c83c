/* The sender's part in a large message. It waits for the receiver to name a target, and then writes
 * there. If that cannot be done, or a write is lost, the whole message goes down the stream. */
#include "net/peer.h"

static struct tt_index_key key_of_rts(const struct tt_peer *peer, uint32_t number)
{
    return (struct tt_index_key){.tag = number, .peer = peer->rank};
}

static void withdraw(struct tt_peer *peer, const struct tt_target *target)
{
    if (target->rails)
        tt_outbox_tell(peer, &(struct tt_frame){TT_FRAME_WITHDRAWN, .number = target->ticket},
                       NULL);
}

static void start_moving(struct tt_peer *peer, struct tt_transfer *transfer,
                         const struct tt_target *target, size_t bytes)
{
    bool may_write =
        bytes > 0 && target->rails && peer->transport->ops->write && !tt_is_view(transfer->data);
    if (!(may_write && transfer->is_for_nic) && !tt_bounce_fill(peer->net, transfer))
        return;
    transfer->frame.kind = may_write ? TT_FRAME_WRITING : TT_FRAME_DATA;
    transfer->frame.number = target->ticket;
    transfer->frame.bytes = bytes;
    transfer->rendezvous.target = *target;
    tt_outbox_add(peer->net, peer, transfer);
}

/* ---- Waiting for the target ---- */

static struct tt_target target_in(const struct tt_unexpected *ready)
{
    struct tt_target target;
    memcpy(&target, ready->data, sizeof target);
    return target;
}

/* If the two differ, the send's own frame lets the receiver find and word the mismatch. */
static void use_ready(struct tt_peer *peer, struct tt_transfer *transfer,
                      struct tt_unexpected *ready)
{
    struct tt_target target = target_in(ready);
    bool is_same = tt_is_same_message(transfer, &ready->frame);
    tt_unexpected_release(peer->net, ready);
    if (is_same) {
        start_moving(peer, transfer, &target, transfer->bytes);
        return;
    }
    tt_outbox_tell(peer, &transfer->frame, NULL);
    withdraw(peer, &target);
}

/* Returns NULL if there is none. */
static struct tt_unexpected *take_announcement(struct tt_peer *peer,
                                               const struct tt_envelope *envelope)
{
    struct tt_index_entry *entry =
        tt_index_find(&peer->net->announcements, tt_key_of(peer, envelope));
    if (!entry)
        return NULL;
    tt_index_remove(entry);
    return TT_CONTAINER(entry, struct tt_unexpected, entry);
}

void tt_rendezvous_send(struct tt_peer *peer, struct tt_transfer *transfer)
{
    struct tt_net *net = peer->net;
    tt_rendezvous_begin(transfer, false);
    transfer->frame = (struct tt_frame){TT_FRAME_WAITING, .bytes = transfer->bytes,
                                        .envelope = transfer->envelope};
    if (!tt_is_announced(peer, transfer)) {
        transfer->frame.kind = TT_FRAME_RTS;
        transfer->frame.number = ++net->rendezvous_count;
        tt_outbox_add(net, peer, transfer);
        return;
    }
    tt_list_append(&peer->awaiting_target, &transfer->link);
    tt_index_add(&net->awaiting_ready, &transfer->entry, tt_key_of(peer, &transfer->envelope));
    struct tt_unexpected *ready = take_announcement(peer, &transfer->envelope);
    if (ready)
        use_ready(peer, transfer, ready);
}

void tt_rendezvous_on_ready(struct tt_peer *peer, struct tt_unexpected *ready)
{
    struct tt_index_key key = tt_key_of(peer, &ready->frame.envelope);
    struct tt_index_entry *entry = tt_index_find(&peer->net->awaiting_ready, key);
    if (entry) {
        use_ready(peer, TT_CONTAINER(entry, struct tt_transfer, entry), ready);
        return;
    }
    tt_list_append(&peer->announcements, &ready->link);
    tt_index_add(&peer->net->announcements, &ready->entry, key);
}

/* An announcement that is no longer here has been used, and that send answers for it. */
void tt_rendezvous_on_revoked(struct tt_peer *peer, const struct tt_frame *revoked)
{
    struct tt_unexpected *ready = take_announcement(peer, &revoked->envelope);
    if (!ready)
        return;
    struct tt_target target = target_in(ready);
    tt_unexpected_release(peer->net, ready);
    withdraw(peer, &target);
}

void tt_rendezvous_await_cts(struct tt_peer *peer, struct tt_transfer *transfer)
{
    tt_list_remove(&transfer->link);
    tt_list_append(&peer->awaiting_target, &transfer->link);
    tt_index_add(&peer->net->awaiting_cts, &transfer->entry,
                 key_of_rts(peer, transfer->frame.number));
}

void tt_rendezvous_on_cts(struct tt_peer *peer, const struct tt_frame *cts)
{
    struct tt_index_entry *entry =
        tt_index_find(&peer->net->awaiting_cts, key_of_rts(peer, cts->number));
    struct tt_transfer *transfer = entry ? TT_CONTAINER(entry, struct tt_transfer, entry) : NULL;
    if (!transfer)
        withdraw(peer, &cts->target); /* it was cancelled */
    else if (cts->bytes != 0 && cts->bytes != transfer->bytes)
        tt_peer_drop(peer->net, peer, "it asked for a size that was not announced");
    else
        start_moving(peer, transfer, &cts->target, cts->bytes);
}

/* A receiver that expects a small message announces nothing, and would never learn that this one is
 * large. So a send that keeps waiting says so, less and less often. */
void tt_rendezvous_tick(struct tt_net *net)
{
    enum {
        MOST_TICKS_BETWEEN = 32
    };
    if (net->awaiting_ready.entries == 0)
        return;
    TT_FOR_EACH (each, &net->all) {
        struct tt_peer *peer = TT_CONTAINER(each, struct tt_peer, age);
        TT_FOR_EACH (at, &peer->awaiting_target) {
            struct tt_transfer *transfer = TT_CONTAINER(at, struct tt_transfer, link);
            int ticks = (int)transfer->rendezvous.ticks++;
            if (transfer->frame.kind == TT_FRAME_WAITING && ticks > 0 &&
                (tt_is_power_of_two(ticks) || ticks % MOST_TICKS_BETWEEN == 0))
                tt_outbox_remind(peer, &transfer->frame, NULL);
        }
    }
}

/* ---- Writing ---- */

/* For a send whose writes have all been started, and have all ended. */
static void conclude(struct tt_peer *peer, struct tt_transfer *transfer)
{
    if (!transfer->rendezvous.has_lost_a_write) {
        tt_transfer_finish(peer, transfer, TUTTI_OK);
    } else if (tt_bounce_fill(peer->net, transfer)) {
        transfer->frame.kind = TT_FRAME_DATA;
        tt_outbox_add(peer->net, peer, transfer);
    }
}

bool tt_rendezvous_write(struct tt_peer *peer, struct tt_transfer *transfer)
{
    struct tt_rendezvous_state *rendezvous = &transfer->rendezvous;
    struct iovec rest = {tt_transfer_nic_buffer(transfer) + rendezvous->written,
                         transfer->bytes - rendezvous->written};
    struct tt_target target = rendezvous->target;
    target.address += rendezvous->written;
    size_t started =
        peer->transport->ops->write(peer->transport, peer->rank, rendezvous->region, rest, target);
    if (started == 0 || peer->lost)
        return false;
    if (started == TT_CANNOT_WRITE && tt_rendezvous_falls_back(rendezvous))
        return true;
    if (started == TT_CANNOT_WRITE) {
        rendezvous->has_lost_a_write = true;
        rendezvous->written = transfer->bytes;
    } else {
        rendezvous->written += started;
        rendezvous->last_write = ++peer->writes_started;
        if (rendezvous->first_write == 0)
            rendezvous->first_write = rendezvous->last_write;
    }
    if (rendezvous->written < transfer->bytes)
        return true;
    tt_list_remove(&transfer->link);
    tt_list_append(&peer->writing, &transfer->link);
    if (rendezvous->last_write <= peer->writes_done)
        conclude(peer, transfer);
    return true;
}

static void note_lost_write(struct tt_link *transfers, uint64_t write)
{
    TT_FOR_EACH (at, transfers) {
        struct tt_transfer *transfer = TT_CONTAINER(at, struct tt_transfer, link);
        struct tt_rendezvous_state *rendezvous = &transfer->rendezvous;
        if (transfer->frame.kind == TT_FRAME_WRITING && rendezvous->first_write <= write &&
            write <= rendezvous->last_write)
            rendezvous->has_lost_a_write = true;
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
    while (!tt_list_is_empty(&peer->writing)) {
        struct tt_transfer *first = TT_CONTAINER(peer->writing.next, struct tt_transfer, link);
        if (first->rendezvous.last_write > peer->writes_done)
            return;
        conclude(peer, first);
    }
}
