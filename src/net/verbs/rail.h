/* The state that the parts of the verbs transport share. A rail is one open port. */
#ifndef TT_NET_VERBS_RAIL_H
#define TT_NET_VERBS_RAIL_H

#include "base/list.h"
#include "net/verbs/port.h"
#include "net/verbs/verbs.h"

enum {
    /* A stream is a ring of slots in the receiver's memory. A write fills as many as it needs. */
    TT_RING_SLOT = 64,
    TT_RING_SLOTS = 1024,
    TT_RING_BYTES = TT_RING_SLOT * TT_RING_SLOTS,

    TT_SEND_DEPTH = 64,
    TT_SHARED_RECEIVES = 1024,
    TT_HELLO_DEPTH = 64,
    TT_QP_BUCKETS = 256,
};

/* What each rank publishes through the bootstrap. */
struct tt_rail_address {
    uint32_t hello_qp;
    uint32_t hello_key;
    uint16_t lid;
    uint8_t mtu; /* enum ibv_mtu */
    uint8_t needs_grh;
    struct tt_gid_list gids;
};

/* The datagram with which two ranks connect. */
struct tt_hello {
    uint64_t secret;
    int32_t from;
    int32_t to;
    uint32_t qp;
    uint32_t first_psn;
    uint64_t ring_address;
    uint32_t ring_key;
    uint8_t can_receive; /* the sender's queue pair is connected */
    uint8_t wants_reply; /* the sender does not know that of the receiver's */
};

struct tt_hello_buffer {
    struct ibv_grh header; /* the device puts one, or room for one, before each datagram */
    struct tt_hello hello;
};

/* A connection's registered memory. */
struct tt_rings {
    char in[TT_RING_BYTES];
    char out[TT_RING_BYTES]; /* mirrors the peer's `in`, so the same credits govern both */
    struct tt_hello hello;
};

struct tt_connection {
    struct tt_link link; /* in the rail's list of all */
    struct tt_connection *next_in_bucket;
    int peer;
    struct ibv_qp *qp;
    uint32_t max_inline;
    struct tt_rings *rings;
    struct ibv_mr *in_region;
    struct ibv_mr *out_region;

    struct tt_rail_address address;
    struct ibv_ah_attr path;
    struct ibv_ah *hello_path;
    int64_t next_hello;
    int64_t hello_interval;
    bool can_receive;
    bool can_send;
    bool failed;

    uint64_t ring_address; /* the peer's */
    uint32_t ring_key;
    uint32_t slots_sent; /* these count on, and wrap */
    uint32_t slots_freed;
    uint32_t slots_read;
    uint32_t slots_credited;

    uint32_t posted; /* work requests */
    uint32_t signalled;
    uint32_t completed;
    int signals_pending;
};

struct tt_rail {
    struct tt_transport base;
    struct tt_transport_context context;
    struct tt_port port;
    struct tt_rail_address address;
    int round; /* of the bootstrap, with the ranks' addresses */

    struct ibv_context *device;
    struct ibv_pd *pd;
    struct ibv_comp_channel *channel;
    struct ibv_cq *cq;
    struct ibv_srq *srq;
    int send_depth;
    int signal_budget; /* completions of sends that the CQ still has room for */
    int receives_owed;
    bool advised_of_memlock;

    struct ibv_qp *hello_qp;
    struct tt_hello_buffer *hello_buffers;
    struct ibv_mr *hello_region;
    int hellos_in_flight;

    struct tt_connection **connections; /* by rank */
    struct tt_connection *buckets[TT_QP_BUCKETS];
    struct tt_link all;
    bool credits_pending;
};

/* A failed completion has no opcode, so a work request's id says what it was. */
enum tt_work {
    TT_WORK_RECEIVE,
    TT_WORK_RING,
    TT_WORK_DIRECT,
    TT_WORK_HELLO_IN,
    TT_WORK_HELLO_OUT
};

static inline uint64_t tt_work_id(enum tt_work work, uint32_t number)
{
    return (uint64_t)work << 32 | number;
}

static inline struct tt_rail *tt_rail_of(struct tt_transport *transport)
{
    return TT_CONTAINER(transport, struct tt_rail, base);
}

/* rail.c */
tutti_status tt_rail_open(struct tt_rail *rail);
void tt_rail_close(struct tt_rail *rail);
tutti_status tt_rail_post_receives(struct tt_rail *rail);
/* Zeroed, page-aligned memory that a forked child does not inherit. */
void *tt_pinnable_alloc(size_t bytes);
void tt_pinnable_free(void *memory, size_t bytes);

/* connection.c */
/* Makes the queue pair on first use. NULL if the link has failed. */
struct tt_connection *tt_connection_get(struct tt_rail *rail, int peer);
struct tt_connection *tt_connection_of_qp(const struct tt_rail *rail, uint32_t qp);
tutti_status tt_connection_complete(struct tt_connection *connection, const struct tt_rail *rail,
                                    const struct tt_hello *theirs);
/* Reports the link as lost, for the reason in this thread's error message. */
void tt_connection_fail(struct tt_rail *rail, struct tt_connection *connection);
void tt_connection_describe(const struct tt_rail *rail, const struct tt_connection *connection,
                            char *text, size_t room);
void tt_connection_destroy(struct tt_connection *connection);

/* hello.c */
tutti_status tt_hello_open(struct tt_rail *rail);
void tt_hello_close(struct tt_rail *rail);
/* Greets the peer, if that is due again. */
void tt_hello_call(struct tt_rail *rail, struct tt_connection *connection);
void tt_hello_completed(struct tt_rail *rail, const struct ibv_wc *completion);

#endif
