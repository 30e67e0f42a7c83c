/* A rail is one open port, with the queues and buffers that all its peers share. */
#ifndef TT_NET_NIC_RAIL_H
#define TT_NET_NIC_RAIL_H

#include "net/nic/pool.h"
#include "net/nic/port.h"
#include "net/nic/queue.h"

enum {
    TT_MAX_INITIATORS = 8,
    TT_QP_BUCKETS = 256,
    TT_PRIVATE_RECEIVES = 8, /* of a connection, where there is no shared receive queue */
    TT_DATAGRAM_BYTES = 128,
    TT_RNR_DELAY = 12, /* 0.64 ms */
};

/* A rail's address holds all that peers must know to reach it. */
struct tt_rail_address {
    uint32_t hello_qp;
    uint32_t dc_target; /* 0 if there is none */
    uint16_t segment_bytes;
    uint16_t lid;
    uint8_t mtu; /* enum ibv_mtu */
    uint8_t needs_grh;
    uint8_t has_srq;
    uint8_t reads; /* the reads and atomics that a queue pair serves at once */
    char name[20]; /* of its device and port, for messages */
    struct tt_gid_list gids;
    struct sockaddr_in6 listener; /* librdmacm's, or a sockaddr_in */
};

/* How much of each thing a rail has. */
struct tt_rail_size {
    int completions;
    int receives;
    int recycled; /* receives that are posted again together */
    int send_buffers;
    int datagrams;
    int depth;
    int initiators;
    size_t segment_bytes;
    bool is_small;
};

struct tt_rail {
    /* The caller of tt_rail_open sets these fields. */
    struct tt_verbs *verbs;
    const struct tt_verbs_settings *settings;
    struct tt_nic nic;
    struct tt_port port;
    uint64_t secret;
    int index;

    unsigned features; /* that it has, as bits */
    struct tt_rail_size size;
    struct tt_rail_address address;
    struct ibv_device_attr_ex limits;
    struct ibv_context *device;
    struct ibv_pd *pd;
    struct ibv_td *thread_domain;
    struct ibv_pd *queue_pd; /* with the thread domain, or else `pd` */
    struct ibv_comp_channel *channel;
    struct ibv_cq *cq;
    struct ibv_cq_ex *extended_cq; /* the same, or NULL */
    struct ibv_srq *srq;
    struct tt_pool receives;
    char *emptied[TT_MAX_BATCH]; /* receive buffers that are yet to be posted again */
    int emptied_count;
    struct tt_pool sends;
    struct tt_pool datagrams;
    struct tt_queue hello;
    int64_t hello_restart_at; /* 0 unless that queue pair has failed */
    struct ibv_qp *dc_target;
    struct tt_queue initiators[TT_MAX_INITIATORS];
    unsigned streams; /* of each initiator */
    struct rdma_cm_id *listener;

    struct tt_queue *buckets[TT_QP_BUCKETS];
    int free_completions; /* a failure gives every request one, so each needs its place */
    int connections;
    const char *trouble; /* the event that took it down, or NULL */
    uint64_t bytes_sent;
};

static inline bool tt_rail_has(const struct tt_rail *rail, enum tt_feature feature)
{
    return rail->features >> feature & 1;
}

static inline void tt_rail_drop(struct tt_rail *rail, enum tt_feature feature)
{
    rail->features &= ~(1U << feature);
}

static inline bool tt_rail_uses_cm(const struct tt_rail *rail)
{
    return rail->settings->uses_rdmacm || rail->port.is_iwarp;
}

static inline unsigned tt_rail_remote_access(const struct tt_rail *rail)
{
    return IBV_ACCESS_REMOTE_WRITE | (tt_rail_has(rail, TT_FEATURE_ATOMICS)
                                          ? IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_ATOMIC
                                          : 0);
}

/* Keys with the top bit set are privileged. */
static inline uint32_t tt_rail_qkey(const struct tt_rail *rail)
{
    return (uint32_t)tt_hash(rail->secret, "qkey", 4) >> 1;
}

/* A spare rail, or one under a low memlock limit, gets little memory. A failure closes the rail. */
tutti_status tt_rail_open(struct tt_rail *rail, bool is_spare);
void tt_rail_close(struct tt_rail *rail);
/* Brings the datagram queue pair from any state to work, with all its receives posted. */
tutti_status tt_rail_start_datagrams(struct tt_rail *rail);
/* Appends the names of the rail's features to `text`. */
void tt_rail_list_features(const struct tt_rail *rail, char *text, size_t room);

/* Posts buffers of `pool`: to `qp`, or for NULL to the shared receive queue. */
tutti_status tt_rail_post_receives(const struct tt_rail *rail, struct ibv_qp *qp,
                                   const struct tt_pool *pool, char *const *buffers, int count);
tutti_status tt_rail_post_pool(const struct tt_rail *rail, struct ibv_qp *qp, struct tt_pool *pool);
/* Returns how many completions it has taken, or -1 on an error. */
int tt_rail_poll(struct tt_rail *rail, struct ibv_wc completions[TT_MAX_BATCH]);

/* Opens the DC target and initiators, in dc.c. If that fails, the rail goes on without DC. */
void tt_dc_open(struct tt_rail *rail);
void tt_dc_close(struct tt_rail *rail);
/* Brings a DC initiator from any state to RTS. */
tutti_status tt_dc_start_initiator(struct tt_queue *initiator);

#endif
