/* The state that the parts of the message layer share. */
#ifndef TT_NET_PEER_H
#define TT_NET_PEER_H

#include "net/multicast/group.h"
#include "net/net.h"

/* No transport's eager limit is higher. */
#define TT_EAGER_MAX (64 * TT_KIB)

/* An unexpected message takes at least this much room. */
#define TT_SMALLEST_UNEXPECTED 256

/* A frame that came before anyone asked for it. */
struct tt_unexpected {
    struct tt_link link;
    struct tt_index_entry entry;   /* while it waits for its receive */
    struct tt_index_entry for_any; /* the same under TT_ANY_PEER, if it is a program's */
    int peer;
    struct tt_frame frame;
    size_t capacity;
    char data[];
};

/* The frame that is coming in. */
struct tt_inbound {
    struct tt_frame frame;
    size_t header_bytes;
    char *into; /* NULL: the payload is dropped */
    size_t payload_left;
    struct tt_transfer *transfer; /* at most one of these two */
    struct tt_unexpected *unexpected;
};

struct tt_peer {
    struct tt_link link; /* in the net's `busy` list while the outbox holds anything */
    struct tt_link age;  /* in its list of all, the oldest first */
    int rank;
    struct tt_net *net;
    struct tt_transport *transport;

    /* A transfer is in one of these, or is the inbound frame's, or is done. */
    struct tt_link outbox;          /* sends that have a frame or a write to get out */
    struct tt_link awaiting_target; /* sends that wait for a CTS or a READY */
    struct tt_link writing;         /* sends whose source the NIC still reads */
    struct tt_link posted;          /* receives that wait for a message, the oldest first */
    struct tt_link awaiting_data;   /* receives that have been matched */

    size_t disposables; /* in the outbox */

    struct tt_link unexpected;
    struct tt_link announcements; /* the READYs that have come before their sends */
    bool is_paused;               /* by this rank */
    bool has_paused_me;
    struct tt_exchange_part *awaited; /* by the exchange that is under way */
    struct tt_inbound inbound;
    uint64_t writes_started;
    uint64_t writes_done;
    uint64_t bytes_moved;
    bool lost;
    bool has_died;
    char *loss;
};

struct tt_net {
    int rank;
    int size;
    const struct tt_directory *directory;
    struct tt_transport *local;
    struct tt_transport *remote;
    struct tt_transport self;
    struct tt_peer **peers; /* by rank; made on first use, and recycled when idle */
    struct tt_link all;
    int peer_count;
    int peer_cache;
    uint32_t rendezvous_count;
    /* These hold what is in the peers' lists. A receive that has had its peer's `posted` to itself
     * is left out, since it is found at the front. */
    struct tt_index posted;
    struct tt_index wildcards; /* the receives from any peer, which are in no peer's list */
    struct tt_index awaiting_cts;
    struct tt_index awaiting_ready;
    struct tt_index unexpected;
    struct tt_index announcements;
    struct tt_index tickets; /* the receives that have given a target */
    struct tt_groups groups;
    const struct tt_frame *exchange_frame; /* these two are of the exchange that is under way */
    int awaited_parts;
    size_t unexpected_bytes; /* that `unexpected` takes */
    size_t unheeded_bytes;   /* sent at once since the last look for a pause */
    struct tt_link busy;
    struct tt_link control_messages;
    struct tt_link active_messages;
    bool has_unhandled; /* one of those two holds anything */
    struct tt_link spare_unexpected;
    size_t spare_count;
    void (*on_wait)(void *waiter, int peer);
    void *waiter;
    char warning[TT_ERROR_MAX];
    bool has_warning;
    bool is_out_of_memory; /* some new peer's bytes were dropped for want of memory */
};

/* peer.c */
struct tt_transport *tt_net_route(struct tt_net *net, int rank);
struct tt_peer *tt_peer_make(struct tt_net *net, int rank);
/* Frees the state of idle peers beyond the cache's size, looking at no more than `looks` of them.
 */
void tt_peers_forget_idle(struct tt_net *net, int looks);
void tt_peer_fail_transfers(struct tt_net *net, struct tt_peer *peer);

/* Returns NULL if there is no memory for it. */
static inline struct tt_peer *tt_peer_get(struct tt_net *net, int rank)
{
    return TT_UNLIKELY(!net->peers[rank]) ? tt_peer_make(net, rank) : net->peers[rank];
}

/* The first failure that a transfer meets is the one it keeps. */
void tt_transfer_finish(struct tt_peer *peer, struct tt_transfer *transfer, tutti_status status);

/* Takes it out of whatever list of its peer it is in. */
static inline void tt_transfer_unlist(struct tt_transfer *transfer)
{
    tt_list_remove(&transfer->link);
    tt_index_remove(&transfer->entry);
}

/* Ends the link because the peer broke the protocol, or memory ran out. */
void tt_peer_drop(struct tt_net *net, struct tt_peer *peer, const char *why);

static inline size_t tt_frame_payload(const struct tt_frame *frame)
{
    if (frame->kind == TT_FRAME_READY)
        return sizeof(struct tt_target);
    bool has_payload = frame->kind == TT_FRAME_EAGER || frame->kind == TT_FRAME_DATA ||
                       frame->kind >= TT_FRAME_CONTROL;
    return has_payload ? frame->bytes : 0;
}

static inline struct tt_index_key tt_key_of(const struct tt_peer *peer,
                                            const struct tt_envelope *envelope)
{
    return (struct tt_index_key){envelope->context, envelope->tag, peer->rank};
}

static inline struct tt_index_key tt_key_for_any(const struct tt_envelope *envelope)
{
    return (struct tt_index_key){envelope->context, envelope->tag, TT_ANY_PEER};
}

/* Whether the transfer's receiver announces its buffer unasked. Both ends judge that alike. */
static inline bool tt_is_announced(const struct tt_peer *peer, const struct tt_transfer *transfer)
{
    return transfer->bytes > peer->transport->ops->eager_limit && transfer->region &&
           peer->rank != peer->net->rank;
}

/* wildcards.c. Gives the message to the oldest receive from any peer, if that is older than
 * `named`, which may be NULL. Returns the receive that has won. */
struct tt_transfer *tt_try_wildcards(struct tt_peer *peer, const struct tt_envelope *envelope,
                                     struct tt_transfer *named);

TT_FOLDED struct tt_transfer *tt_find_named(struct tt_peer *peer,
                                            const struct tt_envelope *envelope)
{
    if (tt_list_is_empty(&peer->posted))
        return NULL;
    struct tt_transfer *first = TT_CONTAINER(peer->posted.next, struct tt_transfer, link);
    if (first->envelope.tag == envelope->tag && first->envelope.context == envelope->context)
        return first;
    struct tt_index_entry *entry = tt_index_find(&peer->net->posted, tt_key_of(peer, envelope));
    return entry ? TT_CONTAINER(entry, struct tt_transfer, entry) : NULL;
}

/* Returns the oldest receive that waits for a message with that envelope, or NULL. */
TT_FOLDED struct tt_transfer *tt_find_posted(struct tt_peer *peer,
                                             const struct tt_envelope *envelope)
{
    struct tt_transfer *named = tt_find_named(peer, envelope);
    if (TT_UNLIKELY(peer->net->wildcards.entries > 0))
        return tt_try_wildcards(peer, envelope, named);
    return named;
}

static inline bool tt_is_same_message(const struct tt_transfer *transfer,
                                      const struct tt_frame *frame)
{
    return frame->bytes == transfer->bytes &&
           memcmp(&frame->envelope.signature, &transfer->envelope.signature,
                  sizeof(struct tt_signature)) == 0;
}

/* Pairs a receive with a message, and returns whether the data may be written. */
TT_FOLDED bool tt_accept_message(struct tt_transfer *transfer, const struct tt_frame *frame)
{
    bool fits =
        transfer->strict ? tt_is_same_message(transfer, frame) : frame->bytes <= transfer->bytes;
    tt_transfer_unlist(transfer);
    transfer->sent_bytes = frame->bytes;
    if (TT_UNLIKELY(!fits)) {
        transfer->envelope = frame->envelope;
        transfer->status = TUTTI_ERR_MISMATCH;
    }
    return fits;
}

/* What a NIC is to read or write. */
static inline char *tt_transfer_nic_buffer(const struct tt_transfer *transfer)
{
    return transfer->bounce && transfer->is_for_nic ? transfer->on_gpu : transfer->data;
}

/* bounce.c. If the first two fail, the link is lost, and a transfer in its lists with it. */
bool tt_bounce_open(struct tt_net *net, struct tt_transfer *transfer);
bool tt_bounce_fill(struct tt_net *net, struct tt_transfer *transfer);
void tt_bounce_close(struct tt_transfer *transfer);

TT_FOLDED void tt_transfer_reset(struct tt_transfer *transfer)
{
    transfer->status = TUTTI_OK;
    transfer->done = false;
    transfer->has_gpu_failed = false;
    transfer->disposable = false;
    transfer->is_rendezvous = false;
    transfer->sent_bytes = 0;
    transfer->entry.index = NULL;
    transfer->frame.kind = TT_FRAME_NONE;
    transfer->bounce = NULL;
}

/* Readies a transfer, and returns its peer. That is NULL, with the transfer failed, if there is no
 * memory. */
TT_FOLDED struct tt_peer *tt_transfer_begin(struct tt_net *net, struct tt_transfer *transfer)
{
    struct tt_peer *peer = tt_peer_get(net, transfer->peer);
    tt_transfer_reset(transfer);
    tt_list_init(&transfer->link);
    if (TT_UNLIKELY(!peer || (transfer->gpu && !tt_bounce_open(net, transfer)))) {
        transfer->done = true;
        transfer->status = peer ? TUTTI_ERR_LOST : TUTTI_ERR_RESOURCE;
        return NULL;
    }
    return peer;
}

/* outbox.c */
void tt_outbox_add(struct tt_net *net, struct tt_peer *peer, struct tt_transfer *transfer);
bool tt_outbox_flush(struct tt_peer *peer);
/* Queues a copy of a frame and its payload, which the next flush sends. If there is no memory for
 * that, the link is lost. */
void tt_outbox_tell(struct tt_peer *peer, const struct tt_frame *frame, const void *payload);
/* The same for what will be repeated anyway. There is no point in piling that up for a peer that
 * takes none, so it may be dropped. */
void tt_outbox_remind(struct tt_peer *peer, const struct tt_frame *frame, const void *payload);
/* Lets a copy of a cancelled transfer finish its frame, so that the stream stays whole. */
void tt_outbox_hand_over(struct tt_net *net, struct tt_peer *peer, struct tt_transfer *transfer);

/* receive.c. Takes an unexpected message out of its peer's, and leaves it to the caller to release.
 */
void tt_unexpected_match(struct tt_net *net, struct tt_peer *peer,
                         struct tt_unexpected *unexpected);

/* Whether a frame is the very message that an exchange awaits. */
TT_FOLDED bool tt_is_awaited_part(const struct tt_net *net, const struct tt_exchange_part *part,
                                  const struct tt_frame *frame)
{
    const struct tt_envelope *own = &net->exchange_frame->envelope;
    return frame->kind == TT_FRAME_EAGER && frame->bytes == part->bytes &&
           (uint32_t)frame->envelope.tag == part->tag && frame->envelope.context == own->context &&
           memcmp(&frame->envelope.signature, &own->signature, sizeof own->signature) == 0;
}

TT_FOLDED void tt_take_awaited_part(struct tt_net *net, struct tt_peer *peer, const char *data)
{
    struct tt_exchange_part *part = peer->awaited;
    part->is_done = true;
    peer->awaited = NULL;
    net->awaited_parts--;
    tt_copy_few(part->data, data, part->bytes);
}

/* rendezvous_send.c */
void tt_rendezvous_send(struct tt_peer *peer, struct tt_transfer *transfer);
void tt_rendezvous_await_cts(struct tt_peer *peer, struct tt_transfer *transfer);
void tt_rendezvous_on_cts(struct tt_peer *peer, const struct tt_frame *cts);
/* It takes `ready` over. */
void tt_rendezvous_on_ready(struct tt_peer *peer, struct tt_unexpected *ready);
void tt_rendezvous_on_revoked(struct tt_peer *peer, const struct tt_frame *revoked);
/* For the send at the head of the outbox. Returns whether anything moved. */
bool tt_rendezvous_write(struct tt_peer *peer, struct tt_transfer *transfer);
void tt_rendezvous_tick(struct tt_net *net);

/* rendezvous_receive.c */
void tt_rendezvous_announce(struct tt_peer *peer, struct tt_transfer *transfer);
void tt_rendezvous_on_rts(struct tt_peer *peer, struct tt_transfer *transfer,
                          const struct tt_frame *rts);
void tt_rendezvous_on_waiting(struct tt_peer *peer, const struct tt_frame *waiting);
void tt_rendezvous_on_withdrawn(struct tt_peer *peer, const struct tt_frame *withdrawn);
/* Returns the receive that the frame's payload is for, or NULL if it is to be dropped. */
struct tt_transfer *tt_rendezvous_on_data(struct tt_peer *peer, const struct tt_frame *data);

/* A transfer starts out with its caller's region, if that holds what the NIC is to reach. */
static inline void tt_rendezvous_begin(struct tt_transfer *transfer, bool is_receive)
{
    struct tt_rendezvous_state *rendezvous = &transfer->rendezvous;
    *rendezvous = (struct tt_rendezvous_state){
        .own = {{tt_transfer_nic_buffer(transfer), transfer->bytes}, .is_writable = is_receive}};
    struct iovec shared = transfer->region ? transfer->region->buffer : (struct iovec){NULL, 0};
    size_t offset = (uintptr_t)tt_transfer_nic_buffer(transfer) - (uintptr_t)shared.iov_base;
    bool may_share = offset < shared.iov_len && transfer->bytes <= shared.iov_len - offset;
    rendezvous->region = may_share ? transfer->region : &rendezvous->own;
    transfer->is_rendezvous = true;
}

/* Returns whether the transfer has changed over to a region of its own, which is worth a try. */
static inline bool tt_rendezvous_falls_back(struct tt_rendezvous_state *rendezvous)
{
    if (!rendezvous->region->is_refused || rendezvous->region == &rendezvous->own)
        return false;
    rendezvous->region = &rendezvous->own;
    return true;
}

/* unexpected.c */
/* How many messages are unexpected is chance, so without a stock a warm call would allocate now and
 * then. */
void tt_unexpected_stock(struct tt_net *net);
/* Returns room for one of so many bytes, or NULL if there is no memory. */
struct tt_unexpected *tt_unexpected_take(struct tt_net *net, size_t bytes);
void tt_unexpected_release(struct tt_net *net, struct tt_unexpected *unexpected);

#endif
