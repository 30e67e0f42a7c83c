/* Messages between the job's ranks, matched by sender, context and tag, in the order sent.
 *
 * A small message is sent eagerly. A large one moves straight into its receive's buffer, once the
 * receiver has named that. In a collective both ends know the size, so the receiver announces its
 * buffer when it posts the receive, and a sender that comes later writes at once. Otherwise the
 * sender's RTS comes first, and the receiver answers with a CTS. Either way, no byte is written
 * before the signatures have been compared.
 *
 * An eager message that comes before its receive is unexpected, and takes the receiver's memory.
 * Once a receiver holds too many, it tells their senders to pause. They then send even small
 * messages by rendezvous, until it tells them to resume.
 *
 * The caller serialises all calls. */
#ifndef TT_NET_NET_H
#define TT_NET_NET_H

#include "base/list.h"
#include "base/signature.h"
#include "gpu/cuda/scratch.h"
#include "net/index.h"
#include "net/transport.h"

/* This is set in the context of a program's own message, so that it never matches a collective's.
 */
#define TT_MESSAGE_CONTEXT (UINT64_C(1) << 63)

/* A program's receive may have this as its peer, until a message matches it. */
enum {
    TT_ANY_PEER = -1
};

struct tt_envelope {
    uint64_t context;
    uint64_t tag;
    struct tt_signature signature;
};

enum tt_frame_kind {
    TT_FRAME_NONE,
    TT_FRAME_EAGER,     /* a whole message; `bytes` follow */
    TT_FRAME_RTS,       /* a message of `bytes` waits for its receive */
    TT_FRAME_CTS,       /* the receiver takes `bytes` of it: all, or after a mismatch none */
    TT_FRAME_READY,     /* a collective's receive of `bytes` is posted; its target follows */
    TT_FRAME_WAITING,   /* a collective's send of `bytes` has had no READY that fits it */
    TT_FRAME_DATA,      /* the `bytes` for a CTS or a READY follow */
    TT_FRAME_WRITING,   /* never sent: those bytes go by RDMA instead */
    TT_FRAME_REVOKED,   /* the receive of a READY is being cancelled */
    TT_FRAME_WITHDRAWN, /* nothing more will be written to a target */
    TT_FRAME_PAUSE,     /* the receiver holds too many unexpected messages, so send none eagerly */
    TT_FRAME_RESUME,
    TT_FRAME_CONTROL, /* `bytes` follow each of the rest */
    TT_FRAME_ACTIVE,
    TT_FRAME_GROUP, /* see multicast/group.h */
};

/* The header of everything in a stream. With 8 bytes of data it fills one cache line. */
struct tt_frame {
    uint32_t kind;
    uint32_t number; /* of an RTS, in that and its CTS; in later frames, the target's ticket */
    uint64_t bytes;
    union {
        struct tt_envelope envelope;
        struct tt_target target;
    };
};

/* A send or a receive. It must stay where it is until it is done or cancelled. */
struct tt_transfer {
    /* Set by the caller. */
    int peer;
    bool strict;     /* a receive that takes only this size and signature */
    bool is_for_nic; /* which may then reach into the GPU */
    char *data;
    size_t bytes;
    struct tt_envelope envelope;
    uint64_t serial;    /* of a program's receive: it tells which of two was posted first */
    struct tt_gpu *gpu; /* NULL if the data is on the host */
    /* This is for a collective, whose two ends know the size, and in which no two transfers with
     * one peer have the same tag. It outlives the transfer, and is used if it holds the data. For a
     * message it is NULL, and so it may be for up to TT_EAGER_MIN bytes. */
    struct tt_region *region;

    /* The outcome. After a mismatched receive, `envelope` is the sender's. */
    tutti_status status;
    bool done;
    bool has_gpu_failed;
    bool disposable;    /* these two are the net's own */
    bool is_rendezvous; /* `rendezvous` is in use */
    size_t sent_bytes;

    /* The net's own. */
    struct tt_link link;
    struct tt_index_entry entry; /* while it waits for a frame from its peer */
    struct tt_frame frame;
    size_t streamed; /* of the frame and its payload */
    struct tt_scratch *bounce;
    char *on_gpu;
    bool was_written; /* a receive, straight into its buffer */
    bool was_exposed; /* a receive, some of which the NIC may have written */
    struct tt_rendezvous_state {
        struct tt_target target;
        struct tt_region own;     /* for want of a shared one */
        struct tt_region *region; /* the one in use */
        size_t written;

        struct tt_index_entry by_ticket; /* these two are for a receive */
        int64_t give_up_at;              /* 0 until its target has been revoked */

        unsigned ticks;       /* of housekeeping, for which a send has waited */
        uint64_t first_write; /* these two count the peer's writes from 1 */
        uint64_t last_write;
        bool has_lost_a_write;
    } rendezvous;
};

#define TT_GPU_FAILED "CUDA failed to put the data that came into the GPU's memory"

/* It keeps the state of up to `peer_cache` idle peers. It needs destroying even after a failure. */
tutti_status tt_net_create(int rank, int size, int peer_cache, struct tt_net **net);
/* Closes its transports too. */
void tt_net_destroy(struct tt_net *net);

/* `local` serves the peers on this rank's node, and `remote` all others. Either may be NULL. */
void tt_net_connect(struct tt_net *net, const struct tt_directory *directory,
                    struct tt_transport *local, struct tt_transport *remote);

void tt_net_send(struct tt_net *net, struct tt_transfer *transfer);
/* No transport's eager limit is lower. */
#define TT_EAGER_MIN (16 * TT_KIB)
void tt_net_receive(struct tt_net *net, struct tt_transfer *transfer);
void tt_net_receive_any(struct tt_net *net, struct tt_transfer *transfer);
/* Finishes a program's receive with TUTTI_ERR_CANCELLED, unless a message has matched it. */
void tt_net_unpost(struct tt_net *net, struct tt_transfer *transfer);
/* `on_wait` is called while a cancellation waits for that peer, and may give the peer up. */
void tt_net_on_wait(struct tt_net *net, void (*on_wait)(void *waiter, int peer), void *waiter);
/* Afterwards nothing touches the transfer, nor its data once its region is released. That may take
 * a word from the peer. So of several transfers, all should be revoked before any is cancelled. */
void tt_net_revoke(struct tt_net *net, struct tt_transfer *transfer);
void tt_net_cancel(struct tt_net *net, struct tt_transfer *transfer);
/* For a region that has a registration, once its transfers have ended. */
void tt_net_release(struct tt_net *net, struct tt_region *region, bool has_failed);

/* Whether the peer has yet to make the send or receive that goes with it. */
bool tt_transfer_is_unmatched(const struct tt_transfer *transfer);

/* An exchange is one round of a small collective, without transfers: its sends go straight into the
 * peers' rings, and its receives are copied straight out of this rank's. */
struct tt_exchange_part {
    int peer; /* on another node */
    bool is_done;
    uint32_t tag; /* its low half, beneath the call's number */
    uint32_t bytes;
    char *data;
};

/* The parts lie in one array. No two receives have the same peer. */
struct tt_exchange {
    struct tt_exchange_part *sends;
    struct tt_exchange_part *receives;
    struct tt_exchange_part *end;
};

/* With its frame, a part has 1 KiB at most. */
#define TT_PART_MAX (TT_KIB - sizeof(struct tt_frame))

/* `frame` has the call's context and signature. This gives up after so many `polls`, or at once if
 * anything is out of the ordinary. It then returns false, and the parts that are not done must be
 * made as transfers. */
bool tt_net_exchange(struct tt_net *net, struct tt_frame *frame, const struct tt_exchange *exchange,
                     int polls);

/* An active message needs no receive, and is handed to a handler. Its data is copied. */
#define TT_ACTIVE_MESSAGE_MAX (16 * TT_KIB)
struct tt_active_message {
    int peer;
    struct tt_envelope envelope;
    struct iovec data;
};

typedef void tt_active_handler(const struct tt_active_message *message, void *argument);

/* This is reliable: if the message cannot be sent, the link is lost. */
void tt_net_send_active(struct tt_net *net, const struct tt_active_message *message);
/* A control message is an active message between watchdogs. It may be dropped, and it counts as no
 * sign of progress. */
void tt_net_send_control(struct tt_net *net, const struct tt_active_message *message);
/* These hand all that have come to `handle`, in order, and return whether there were any. */
bool tt_net_handle_active(struct tt_net *net, tt_active_handler *handle, void *argument);
bool tt_net_handle_control(struct tt_net *net, tt_active_handler *handle, void *argument);
bool tt_net_has_unhandled(const struct tt_net *net);
/* Whether any frame has yet to be handed to its transport. */
bool tt_net_has_backlog(const struct tt_net *net);

/* Does the work that takes system calls, and can wait a tenth of a second. Returns a warning from a
 * transport, once, or NULL. */
const char *tt_net_do_housekeeping(struct tt_net *net);
/* Counts `rank` as lost if its transport can see that it has died. False if it cannot tell. */
bool tt_net_check_liveness(struct tt_net *net, int rank);
/* Why the link to `rank` is down, while its transport tries to bring it up again; or NULL. */
const char *tt_net_outage(struct tt_net *net, int rank);
/* Ends the link for good, for the reason in this thread's error message. */
void tt_net_give_up(struct tt_net *net, int rank, bool has_died);
/* Ends every link that is in use in the same way, so that no cancellation waits for a peer. */
void tt_net_give_up_all(struct tt_net *net);
/* Whether the link ended because the process did, so that it is lost to all. */
bool tt_net_has_died(const struct tt_net *net, int rank);

/* The transport between nodes, or NULL. */
struct tt_transport *tt_net_remote(const struct tt_net *net);

/* True if anything happened. */
bool tt_net_progress(struct tt_net *net);
bool tt_net_is_drained(struct tt_net *net);
/* A descriptor to sleep on after one more round of progress, or -1. */
int tt_net_arm(struct tt_net *net);
/* Returns a descriptor that a neighbour's next control message makes readable, or -1. What came
 * before rings nothing, so the caller polls once more before it sleeps. */
int tt_net_doze(struct tt_net *net);

/* For a peer other than this rank. */
enum tt_transport_id tt_net_transport_to(struct tt_net *net, int peer);
/* Grows as messages to or from `rank` move, however long they are. Control messages do not count.
 */
uint64_t tt_net_bytes_moved(const struct tt_net *net, int rank);
/* Why transfers with `rank` fail, or NULL if the link stands. */
const char *tt_net_loss(const struct tt_net *net, int rank);
/* Adds a few words on the link to `peer`, or for -1 on all transports. */
void tt_net_describe(struct tt_net *net, int peer, char *text, size_t room);

#endif
