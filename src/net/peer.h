/* The state that the parts of the message layer share. */
#ifndef TT_NET_PEER_H
#define TT_NET_PEER_H

#include "net/net.h"

enum tt_frame_kind {
    TT_FRAME_NONE,
    TT_FRAME_EAGER,     /* a whole message; `bytes` follow */
    TT_FRAME_RTS,       /* a message of `bytes` waits for its receive */
    TT_FRAME_CTS,       /* the receiver takes `bytes` of it: all, or after a mismatch none */
    TT_FRAME_DATA,      /* those `bytes` follow */
    TT_FRAME_WRITTEN,   /* those bytes have been written to the target by RDMA */
    TT_FRAME_WITHDRAWN, /* the send was cancelled, and nothing will be written */
    TT_FRAME_PAUSE,     /* the receiver holds too many unexpected messages, so send none eagerly */
    TT_FRAME_RESUME,
    TT_FRAME_CONTROL, /* `bytes` follow */
    TT_FRAME_ACTIVE,  /* `bytes` follow */
};

/* No transport's eager limit is higher. */
#define TT_EAGER_MAX (64 * TT_KIB)

/* An unexpected message takes at least this much room. */
#define TT_SMALLEST_UNEXPECTED 256

/* A frame that came before anyone asked for it. */
struct tt_unexpected {
    struct tt_link link;
    struct tt_index_entry entry; /* while it waits for its receive */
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
    struct tt_link outbox;        /* has a frame to send */
    struct tt_link awaiting_cts;  /* sends */
    struct tt_link writing;       /* sends whose source the NIC still reads */
    struct tt_link posted;        /* receives that wait for a message */
    struct tt_link awaiting_data; /* receives */

    size_t disposables; /* in the outbox */

    struct tt_link unexpected;
    bool is_paused; /* by this rank */
    bool has_paused_me;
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
    struct tt_index posted; /* these three hold what is in the peers' lists of the same names */
    struct tt_index awaiting_cts;
    struct tt_index unexpected;
    size_t unexpected_bytes; /* that `unexpected` takes */
    size_t unheeded_bytes;   /* sent at once since the last look for a pause */
    struct tt_link busy;
    struct tt_link control_messages;
    struct tt_link active_messages;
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
    bool has_payload = frame->kind == TT_FRAME_EAGER || frame->kind == TT_FRAME_DATA ||
                       frame->kind >= TT_FRAME_CONTROL;
    return has_payload ? frame->bytes : 0;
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

/* Readies a transfer, and returns its peer. That is NULL, with the transfer failed, if there is no
 * memory. */
TT_FOLDED struct tt_peer *tt_transfer_begin(struct tt_net *net, struct tt_transfer *transfer)
{
    struct tt_peer *peer = tt_peer_get(net, transfer->peer);
    tt_list_init(&transfer->link);
    transfer->entry.index = NULL;
    transfer->done = false;
    transfer->status = TUTTI_OK;
    transfer->sent_bytes = 0;
    transfer->frame.kind = TT_FRAME_NONE;
    transfer->region.handle = NULL;
    transfer->first_write = transfer->last_write = 0;
    transfer->has_lost_a_write = false;
    transfer->disposable = false;
    transfer->has_gpu_failed = false;
    transfer->bounce = NULL;
    if (TT_UNLIKELY(!peer || (transfer->gpu && !tt_bounce_open(net, transfer)))) {
        transfer->done = true;
        transfer->status = peer ? TUTTI_ERR_LOST : TUTTI_ERR_RESOURCE;
        return NULL;
    }
    return peer;
}

/* send.c */
void tt_outbox_add(struct tt_net *net, struct tt_peer *peer, struct tt_transfer *transfer);
bool tt_outbox_flush(struct tt_peer *peer);
void tt_outbox_on_cts(struct tt_net *net, struct tt_peer *peer, const struct tt_frame *cts);
/* Sends a frame that has no payload and no transfer. False if there is no memory for it. */
bool tt_outbox_tell(struct tt_net *net, struct tt_peer *peer, enum tt_frame_kind kind,
                    uint32_t rendezvous);
/* Lets a copy of a cancelled transfer finish its frame, so that the stream stays whole. */
void tt_outbox_hand_over(struct tt_net *net, struct tt_peer *peer, struct tt_transfer *transfer);

/* unexpected.c */
/* How many messages are unexpected is chance, so without a stock a warm call would allocate now and
 * then. */
void tt_unexpected_stock(struct tt_net *net);
/* Returns room for one of so many bytes, or NULL if there is no memory. */
struct tt_unexpected *tt_unexpected_take(struct tt_net *net, size_t bytes);
void tt_unexpected_release(struct tt_net *net, struct tt_unexpected *unexpected);

#endif
