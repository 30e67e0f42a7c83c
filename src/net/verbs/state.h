/* What the parts of the verbs transport share.
 *
 * A rank has rails. It reaches a remote rank by paths, each from one of its rails to one of theirs.
 * A path uses DC, or has an RC connection. The stream to a rank is cut into numbered segments,
 * which may take any path: the receiver puts them in order. */
#ifndef TT_NET_VERBS_STATE_H
#define TT_NET_VERBS_STATE_H

#include "base/clock.h"
#include "base/list.h"
#include "net/index.h"
#include "net/nic/rail.h"
#include "net/nic/registry.h"
#include "net/nic/resolver.h"

enum {
    /* A ring is slots in the receiver's memory. A write fills as many as it needs, and also uses up
     * one of the receiver's shared receives, so the slots are few and large. */
    TT_RING_SLOT = 1024,
    TT_RING_SLOTS = 64,
    TT_RING_BYTES = TT_RING_SLOT * TT_RING_SLOTS,
    /* Without a ring, a peer may have this many segments that the receiver has not acknowledged. */
    TT_SEND_WINDOW = 16,
    TT_WINDOW_MASK = 2 * TT_SEND_WINDOW - 1,

    TT_SEQUENCE_BITS = 20,
    TT_SEQUENCE_MASK = (1 << TT_SEQUENCE_BITS) - 1,
    TT_WRITE_GROUPS = 32,
    TT_MAX_PAIRS = TT_MAX_RAILS * TT_MAX_RAILS,
    TT_COUNTER_SETS = 16,
    TT_PAIRINGS = 16,
};

/* What each rank publishes through the bootstrap. */
struct tt_verbs_address {
    uint8_t rail_count;
    uint8_t near_count;
    uint16_t distance; /* to its nearest port */
    uint32_t features; /* of its first rail, as bits */
    struct tt_window_key counters;
    struct tt_rail_address rails[TT_MAX_RAILS];
};

enum tt_hello_kind {
    TT_HELLO_CONNECT,
    TT_HELLO_DECLINE, /* "I have my fill of connections, so keep to DC" */
    TT_HELLO_PROBE,   /* "does this path work?" */
    TT_HELLO_ECHO,
    TT_HELLO_LOST,   /* "I have given you up" */
    TT_HELLO_BROKEN, /* "this other path has failed, so do not wait for your retries" */
};

/* A hello sets up or probes a path. It travels as a datagram, or as librdmacm's private data. */
struct tt_hello {
    uint64_t secret;
    int32_t from;
    int32_t to;
    uint8_t kind;
    uint8_t rail;        /* the sender's */
    uint8_t can_receive; /* the sender's queue pair is connected */
    uint8_t wants_reply; /* the sender does not know if the receiver's is */
    uint32_t qp;         /* of a broken path, the sender's rail x TT_MAX_RAILS + the receiver's */
    uint32_t first_psn;
    uint32_t ring_key;
    uint64_t ring_address; /* 0 if it has none */
    uint32_t generation;   /* of the sender's path */
    uint32_t their_qp;     /* that the sender's is connected to, or that it declines; else 0 */
};

struct tt_connection {
    struct tt_queue queue;
    struct tt_link link;   /* in the transport's list */
    struct tt_hello hello; /* its own */
    struct rdma_cm_id *id;
    bool can_receive;
    bool can_send;
    struct tt_pool receives; /* where the rail shares none */
    struct tt_pool ring_in;
    struct tt_pool ring_out; /* mirrors the peer's `ring_in`, so the same credits govern both */
    uint64_t ring_address;   /* the peer's; 0 if the two use no rings */
    uint32_t ring_key;

    /* These count credits, which are ring slots or else unshared receives. They may wrap. */
    uint32_t sent;
    uint32_t freed;
    uint32_t read;
    uint32_t credited;

    /* These are for paths/busy.c, which gives a connection up when another peer needs it more. */
    uint32_t arrivals; /* that are not in the ring */
    uint32_t uses_before_contest;
    bool is_closing;
    bool has_said_goodbye;
    bool has_heard_goodbye;
};

/* A timer spaces out the repeats of a datagram, with exponential backoff. */
struct tt_timer {
    int64_t due;
    int64_t interval;
};

#define TT_FIRST_INTERVAL (10 * TT_MILLISECOND)
#define TT_LONGEST_INTERVAL (500 * TT_MILLISECOND)

static inline bool tt_timer_is_due(struct tt_timer *timer)
{
    int64_t now = tt_now();
    if (now < timer->due)
        return false;
    if (timer->interval < TT_LONGEST_INTERVAL)
        timer->interval = 2 * timer->interval + TT_FIRST_INTERVAL;
    timer->due = now + timer->interval;
    return true;
}

/* What a rail has learned of the ports of one name, on whichever hosts. */
struct tt_pairing {
    uint64_t name; /* a hash */
    bool has_answered;
    int timeouts; /* of ARP */
};

/* A remote port as one rail sees it. The ranks of a node share it, and it is never forgotten. */
struct tt_destination {
    struct tt_link link;
    struct tt_index_entry entry;
    struct tt_resolution resolution;
    bool has_news; /* a resolution has been started, and its outcome is yet to be taken */
    bool has_answered;
};

/* What a path will do once it has its address. */
struct tt_deferred {
    struct tt_link link;
    struct tt_path *path;
    unsigned kinds; /* of the hellos to send, as bits */
    bool has_heard;
    struct tt_hello heard;
};

struct tt_path {
    struct tt_remote *remote;
    struct tt_rail *rail;
    const struct tt_rail_address *theirs;
    int their_rail;
    struct ibv_ah_attr route;
    struct tt_destination *destination; /* NULL until it is needed */
    struct ibv_ah *ah;                  /* the destination's, once it has one */
    struct tt_deferred *deferred;
    /* While a peer has DC requests under way, it keeps their initiator and stream, and so its
     * order. */
    struct tt_queue *initiator;
    uint16_t stream;
    int dc_requests;
    struct tt_connection *connection;
    struct tt_timer timer;
    bool is_open;     /* it is known to work, or there is no other to try */
    bool is_closed;   /* it is known not to work */
    bool is_broken;   /* it has failed in use, and stays closed unless it is reset */
    int64_t reset_at; /* when its reset is due, or 0 */
    /* It counts the resets, so that a new connection is told from the one that it replaces. */
    uint32_t generation;
    bool has_answered;
    bool has_dc;
};

/* A rank that this one talks to just now. */
struct tt_remote {
    struct tt_link link; /* in the transport's list, the oldest first */
    struct tt_verbs *verbs;
    /* The ring of its best path, while nothing is amiss. Small messages then go with no more ado.
     */
    struct tt_connection *ring;
    struct tt_link owing; /* in the transport's list, while credit or a goodbye is due */
    int rank;
    int holds; /* requests, connections, transfers and segments: it can be forgotten only at 0 */
    bool has_failed;
    bool is_awaited; /* something is to be sent, once a path answers */
    bool has_called; /* it has probed this rank */
    bool has_echoed;
    bool owes_acknowledgement;
    bool has_used_ring; /* since its latest send */
    int dc_segments;    /* sent to it by DC, since it was last considered for a connection */
    int declines;       /* of a connection, by it or by the device */
    struct tt_verbs_address address;

    int path_count;
    struct tt_path *paths; /* the most promising first */
    int paths_tried;
    struct tt_timer next_try;
    int surveys;

    bool can_fail_over; /* to another path, or to the same one once it is connected again */
    bool has_broken;    /* one of its paths has broken at some time */
    char *warning;      /* why a path broke; printed once one works again */
    struct tt_link lost_segments;

    struct tt_link early; /* segments that have overtaken others */
    uint8_t open_stripes[TT_WRITE_GROUPS];
    uint32_t lost_groups; /* as bits */
    unsigned writes_started;
    unsigned writes_done;
    struct tt_tracker counter_adds;
};

/* A segment's word has its number, and above that the credit that it returns to a connection. It is
 * a ring write's immediate data. With this bit it stands for no segment: as immediate data, it has
 * the ticket of a direct write, and in a header it has only credit. */
#define TT_NO_SEGMENT (1U << TT_TICKET_BITS)
#define TT_CREDIT_MASK 0x7ffU

/* This header starts each send. */
struct tt_segment_header {
    int32_t rank;
    uint32_t word;
    uint32_t next_in; /* the sender's, which acknowledges all segments before it */
};

/* It may follow a header that has no segment. It stands for a direct write's immediate data where
 * the device has none. With no bytes, it says goodbye to the connection. */
struct tt_notice {
    uint32_t ticket;
    uint32_t bytes;
};

/* A segment takes one number for each this many bytes, so it can be sent again in pieces. */
#define TT_SEQUENCE_UNIT (TT_SEGMENT_BYTES - sizeof(struct tt_segment_header))

static inline unsigned tt_numbers_for(size_t bytes)
{
    return bytes <= TT_SEQUENCE_UNIT ? 1 : (unsigned)tt_divide_up(bytes, TT_SEQUENCE_UNIT);
}

static inline size_t tt_ring_offset(uint32_t slot)
{
    return (size_t)(slot % TT_RING_SLOTS) * TT_RING_SLOT;
}

/* A segment that has overtaken others, or that must be sent again. */
struct tt_kept_segment {
    struct tt_link link;
    uint32_t number;
    size_t bytes;
    size_t resent;
    char data[];
};

/* These 16 bytes are all that is kept for every rank of the job. */
struct tt_contact {
    struct tt_remote *remote;
    uint32_t next_in;
    uint32_t next_out : TT_SEQUENCE_BITS;
    uint32_t acknowledged : 5; /* the low bits of its `next_in`, as far as this rank knows */
    uint32_t told : 5;         /* those of this rank's, as far as it knows */
    uint32_t heard_on : 2;     /* the rail of its latest send */
};

/* A peer's bid for a connection on a rail that has its fill. */
struct tt_contest {
    bool is_open;
    int rank;
    uint64_t opened_at; /* by the count of DC requests */
    int closings;       /* of connections, so far */
};

/* Memory that peers reach by one-sided requests, through the first rail. */
struct tt_target_memory {
    struct ibv_mr *region;
    struct ibv_dm *device_memory; /* or NULL */
};

struct tt_verbs {
    struct tt_transport base;
    struct tt_transport_context context;
    int rail_count;
    int near_count;
    struct tt_rail rails[TT_MAX_RAILS];
    struct tt_verbs_address address;
    struct tt_field addresses;
    int epoll;
    struct rdma_event_channel *cm_events;
    unsigned polls;

    struct tt_contact *contacts; /* by rank */
    uint16_t *nic_distances;
    struct tt_link remotes;
    int remote_count;
    struct tt_link owing;
    struct tt_link connections;
    struct tt_contest contests[TT_MAX_RAILS];
    struct tt_link destinations;
    struct tt_index destination_index;
    struct tt_pairing pairings[TT_MAX_RAILS][TT_PAIRINGS];
    struct tt_resolver resolver;
    struct tt_link deferred;
    struct tt_multicast *multicast; /* NULL until a group is joined */
    int unconfirmed;                /* signalled requests that the job must see through */
    int lost_segments;
    int resets_due;
    bool is_leaving;

    struct tt_registry registry;
    struct tt_target_memory counters;
    uint64_t *host_counters;
    unsigned counter_sets; /* those in use, as bits */
    struct {
        uint64_t dc_requests;
        uint64_t atomics;
        uint64_t datagrams; /* sent by multicast */
    } tally;
};

static inline struct tt_verbs *tt_verbs_of(struct tt_transport *transport)
{
    return TT_CONTAINER(transport, struct tt_verbs, base);
}

/* Returns how many more requests the queue can take now. */
static inline int tt_queue_room(const struct tt_queue *queue)
{
    return tt_min_int((int)(queue->depth - (queue->posted - queue->completed)),
                      queue->rail->free_completions);
}

static inline struct tt_hello tt_hello_for(const struct tt_path *path, enum tt_hello_kind kind)
{
    const struct tt_rail *rail = path->rail;
    return (struct tt_hello){
        rail->secret,  rail->verbs->context.boot->rank, path->remote->rank,
        (uint8_t)kind, .rail = (uint8_t)rail->index,    .generation = path->generation};
}

static inline struct tt_contact *tt_contact_of(const struct tt_remote *remote)
{
    return &remote->verbs->contacts[remote->rank];
}

TT_FOLDED uint32_t tt_take_credit(struct tt_connection *connection)
{
    uint32_t credit = connection->read - connection->credited;
    connection->credited = connection->read;
    return credit << TT_SEQUENCE_BITS;
}

TT_FOLDED uint32_t tt_take_numbers(struct tt_contact *contact, unsigned count)
{
    uint32_t number = contact->next_out;
    contact->next_out = (number + count) & TT_SEQUENCE_MASK;
    return number;
}

static inline uint64_t tt_request_id(uint32_t number)
{
    return (uint64_t)number << 2 | TT_WORK_SEND;
}

/* Has credit.c look at the remote after the next poll. */
static inline void tt_remote_owe(struct tt_remote *remote)
{
    if (tt_is_listed(&remote->owing))
        return;
    tt_list_append(&remote->verbs->owing, &remote->owing);
    remote->holds++;
}

/* The functions below are listed by file. Only post.c, hello.c and failover.c call each other in a
 * circle: a request that cannot be posted fails its path, and that sends a hello. */

/* paths/destination.c */
enum tt_addressing {
    TT_HAS_ADDRESS,
    TT_AWAITS_ADDRESS,
    TT_HAS_NO_ADDRESS, /* this thread's error message says why */
};

/* Sets the path's address handle, or works toward one. It never waits. */
enum tt_addressing tt_path_address(struct tt_path *path);
/* For a path that awaits its address. Returns NULL if there is no memory. */
struct tt_deferred *tt_path_defer(struct tt_path *path);
/* Whether the wait has ended, and whether that was for want of an answer to ARP. */
bool tt_path_is_resolved(struct tt_path *path, bool *has_timed_out);
/* These are about the path's two ports, whichever rank has used them. */
bool tt_path_is_proven(const struct tt_path *path);
void tt_path_set_proven(struct tt_path *path, bool is_proven);
struct tt_pairing *tt_path_pairing(const struct tt_path *path);
void tt_destinations_destroy(struct tt_verbs *verbs);

/* paths/busy.c */
/* Whether a peer that is reached by DC should now get a connection. */
bool tt_path_deserves_connection(struct tt_path *path);
/* Puts the peer's next bid off, for longer each time. */
void tt_remote_note_decline(struct tt_remote *remote);
void tt_connection_begin_closing(struct tt_connection *connection);

/* paths/route.c */
tutti_status tt_paths_plan(struct tt_remote *remote);
struct tt_path *tt_path_find(const struct tt_remote *remote, int own_rail, int their_rail);
void tt_path_describe(const struct tt_path *path, char *text, size_t room);

/* retire.c */
void tt_work_retire(struct tt_rail *rail, const struct tt_work *work, bool has_succeeded);
/* Returns the record of a request as tt_work_retire needs it, even if it is bare. */
struct tt_work tt_work_in_full(const struct tt_queue *queue, uint32_t number);
void tt_path_stop(const struct tt_path *path);
/* Reports the link as lost, for the reason in this thread's error message. */
void tt_remote_fail(struct tt_remote *remote);
/* Copies a segment. If there is no memory, it fails the link and returns NULL. */
struct tt_kept_segment *tt_segment_keep(struct tt_remote *remote, uint32_t number,
                                        struct iovec data);
/* These drop the oldest of the segments that are to be sent again, and all of them. */
void tt_segment_forget_oldest(struct tt_remote *remote);
void tt_segments_forget(struct tt_remote *remote);

/* paths/connection.c */
tutti_status tt_connection_open(struct tt_path *path);
/* Puts the queue pair in its first state, and posts its receives. */
tutti_status tt_connection_prepare(struct tt_path *path, struct ibv_qp_attr initial, int mask);
/* Connects the queue pair to the one that the peer's hello names. */
tutti_status tt_connection_complete(struct tt_path *path, const struct tt_hello *theirs);
void tt_connection_adopt_ring(struct tt_connection *connection, const struct tt_hello *theirs);
void tt_connection_close(struct tt_path *path);

/* paths/remote.c */
/* Returns NULL if the link has failed. A remote that is not held may be forgotten at the next poll.
 */
struct tt_remote *tt_remote_get(struct tt_verbs *verbs, int rank);
void tt_remotes_forget(struct tt_verbs *verbs, int looks);
void tt_remotes_destroy(struct tt_verbs *verbs);

static inline bool tt_has_too_many_remotes(const struct tt_verbs *verbs)
{
    return verbs->remote_count > verbs->context.settings->peer_cache;
}

/* post.c */
/* Posts the requests with one doorbell. If that fails, so do they and their path. */
void tt_queue_post(struct tt_queue *queue, struct tt_work *works, int count);
/* Fails requests that have been recorded, and that the device has refused. */
void tt_queue_fail_to_post(struct tt_rail *rail, const struct tt_work *works, int count, int cause);

/* ring.c */
size_t tt_ring_write(struct tt_connection *connection, const struct iovec parts[2]);
bool tt_ring_send_whole(struct tt_transport *self, int peer, const struct tt_frame *frame,
                        const char *payload);

/* completion.c */
void tt_queue_completed(struct tt_queue *queue, const struct ibv_wc *completion);

/* paths/failover.c */
/* Fails the path, for the reason in this thread's error message. The link is lost unless another
 * path may work. */
void tt_path_fail(struct tt_path *path);
/* Fails the path for a reason that may pass. If it was the last, all paths are reset. */
void tt_path_interrupt(struct tt_path *path);
/* Fails or interrupts the path, according to the status of a failed completion. */
void tt_path_fail_by(struct tt_path *path, const struct ibv_wc *completion, bool is_direct);
/* Stops the rail's datagram queue pair after a failure, and has it restarted soon. */
void tt_datagrams_fail(struct tt_rail *rail);
/* Resets all paths, for a rank to which none is left. */
void tt_remote_cut_off(struct tt_remote *remote);
/* Returns whether the path is ready for the hello. If not, it will be when the hello is
 * repeated. */
bool tt_path_catch_up(struct tt_path *path, const struct tt_hello *hello);
/* Resets the paths that are due. The completion queues must have just been polled to the end. */
void tt_paths_reset(struct tt_verbs *verbs);
void tt_failover_read_events(struct tt_transport *self);
const char *tt_failover_outage(struct tt_transport *self, int peer);

/* paths/path.c */
/* Returns a queue that can send on the path now, or else NULL, and then works toward one. */
struct tt_queue *tt_path_queue(struct tt_path *path);
/* Returns the best path that can send now, to `their_rail` or for -1 to any, with its queue. */
struct tt_path *tt_path_best(struct tt_remote *remote, int their_rail, struct tt_queue **queue);
bool tt_path_may_exist(const struct tt_remote *remote, int their_rail);
/* Probes the paths that are not known to work, a few times. */
void tt_paths_survey(struct tt_remote *remote);
bool tt_paths_are_surveyed(const struct tt_remote *remote);

static inline bool tt_path_is_connected(const struct tt_path *path)
{
    const struct tt_connection *connection = path->connection;
    return connection && connection->can_send && !connection->is_closing && !path->is_broken;
}

/* paths/hello.c */
void tt_hello_send(struct tt_path *path, enum tt_hello_kind kind);
/* A DC target takes segments even from a rank that it has given up, which must learn of that. */
void tt_hello_tell_lost(struct tt_remote *remote);
void tt_hello_tell_broken(struct tt_path *path, const struct tt_path *broken);
void tt_hello_decline(struct tt_path *path, uint32_t their_qp);

/* paths/handshake.c */
/* Returns the path that a hello came by, or NULL if it is not this job's, or the link has failed.
 */
struct tt_path *tt_hello_path(struct tt_rail *rail, const struct tt_hello *hello);
void tt_hello_hear(struct tt_rail *rail, const struct tt_hello *hello);
/* Sends and hears the hellos whose paths have got their addresses. */
void tt_hellos_resume(struct tt_verbs *verbs);

/* paths/cm.c */
/* Returns an identifier that is bound to one of the rail's IP addresses of that family, or NULL. */
struct rdma_cm_id *tt_cm_bind(struct tt_rail *rail, struct rdma_event_channel *events,
                              enum rdma_port_space space, sa_family_t family);
tutti_status tt_cm_open_events(struct rdma_event_channel **events);
tutti_status tt_cm_listen(struct tt_rail *rail);
tutti_status tt_cm_call(struct tt_path *path);
bool tt_cm_poll(struct tt_verbs *verbs);

/* send.c */
size_t tt_segments_send(struct tt_transport *self, int peer, const struct iovec parts[2]);
void tt_segments_resend(struct tt_verbs *verbs);
/* Returns whether the path's queue could take `before` requests and then a notice. */
bool tt_notice_fits(const struct tt_path *path, const struct tt_queue *queue, int before);
/* `room` must last until the request is posted. */
struct tt_work tt_notice_work(struct tt_path *path, const struct tt_queue *queue,
                              struct tt_notice notice, char room[TT_MAX_INLINE]);
/* Sends a header by itself, for the credit in it. False if it must be tried again. */
bool tt_credit_send(struct tt_path *path, struct tt_queue *queue);

/* credit.c */
static inline bool tt_is_credit_due(const struct tt_connection *connection)
{
    uint32_t window = connection->ring_address ? TT_RING_SLOTS : TT_PRIVATE_RECEIVES;
    return connection->read - connection->credited >= window / 2;
}

static inline unsigned tt_unacknowledged(const struct tt_contact *contact)
{
    return ((unsigned)contact->next_out - contact->acknowledged) & TT_WINDOW_MASK;
}

static inline void tt_reopen_window(struct tt_contact *contact)
{
    uint32_t next_out = contact->next_out;
    contact->acknowledged = next_out & TT_WINDOW_MASK;
}

void tt_debts_settle(struct tt_verbs *verbs);

/* receive.c */
bool tt_verbs_poll(struct tt_transport *self);
void tt_verbs_poll_once(struct tt_transport *self);
void tt_segment_arrived(struct tt_rail *rail, const struct ibv_wc *completion);

/* direct.c */
void tt_direct_open_target(struct tt_transport *self, int peer, struct tt_region *region,
                           struct tt_target *target);
size_t tt_direct_write(struct tt_transport *self, int peer, struct tt_region *region,
                       struct iovec data, struct tt_target target);
void tt_direct_release(struct tt_transport *self, struct tt_region *region, bool has_failed);

/* multicast.c. The last three are for a transport that has joined a group. */
extern const struct tt_multicast_ops tt_verbs_multicast_ops;
bool tt_multicast_poll(struct tt_verbs *verbs);
bool tt_multicast_arm(struct tt_verbs *verbs);
void tt_multicast_close(struct tt_verbs *verbs);

/* one_sided.c */
void tt_one_sided_open(struct tt_verbs *verbs, struct tt_window_key *counters);
void tt_one_sided_close(struct tt_verbs *verbs);

/* verbs.c */
extern const struct tt_transport_ops tt_verbs_ops;

#endif
