/* A rail is one open port, with the queues and buffers that all its peers share. */
#ifndef TT_NET_NIC_RAIL_H
#define TT_NET_NIC_RAIL_H

#include <errno.h>

#include "net/nic/pool.h"
#include "net/nic/port.h"
#include "net/nic/queue.h"

enum {
    TT_MAX_INITIATORS = 8,
    TT_QP_BUCKETS = 256,
    TT_PRIVATE_RECEIVES = 8, /* of a connection, where there is no shared receive queue */
    TT_DATAGRAM_BYTES = 128,
    TT_SEGMENT_BYTES = 2048, /* of a buffer for a send or a receive */
    TT_RNR_DELAY = 6,        /* 0.08 ms */
};

/* A rail's address holds all that peers must know to reach it. */
struct tt_rail_address {
    uint32_t hello_qp;
    uint32_t dc_target; /* 0 if there is none */
    uint32_t failed;    /* the features that have failed their loopback test, as bits */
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
    int peers;       /* that it may come to have connections to */
    unsigned failed; /* features that it must do without, as bits */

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
    /* These are a list that is ready to post, but for its buffers, which come as they are emptied.
     */
    struct ibv_recv_wr emptied[TT_MAX_BATCH];
    struct ibv_sge emptied_pieces[TT_MAX_BATCH];
    int emptied_count;
    struct tt_pool sends;
    struct tt_pool datagrams;
    struct tt_queue hello;
    int64_t hello_restart_at; /* 0 unless that queue pair has failed */
    struct ibv_qp *dc_target;
    struct tt_queue initiators[TT_MAX_INITIATORS];
    unsigned streams; /* of each initiator */
    unsigned next_initiator;
    struct rdma_cm_id *listener;
    struct tt_loopback {
        struct ibv_cq *cq;
        struct ibv_qp *qp;
    } loopback; /* made on first use */

    struct tt_queue *buckets[TT_QP_BUCKETS];
    int free_completions; /* a failure gives every request one, so each needs its place */
    int few_completions;  /* with fewer free, every request is signalled */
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

/* The NIC's writes may then pass each other on the PCIe bus. That is safe for memory that is read
 * only after a completion, which never passes them. */
static inline int tt_rail_ordering(const struct tt_rail *rail)
{
    return tt_rail_has(rail, TT_FEATURE_RELAXED_ORDERING) ? IBV_ACCESS_RELAXED_ORDERING : 0;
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

/* These post one buffer of `pool`, and all its free ones: to `qp`, or for NULL to the shared queue.
 */
tutti_status tt_rail_post_receive(const struct tt_rail *rail, struct ibv_qp *qp,
                                  const struct tt_pool *pool, const char *buffer);
tutti_status tt_rail_post_pool(const struct tt_rail *rail, struct ibv_qp *qp, struct tt_pool *pool);

/* Takes one completion. Returns 1, or 0 if there is none, or -1 on an error. The extended interface
 * is faster, because it reads only the fields that will be used. */
TT_FOLDED int tt_rail_poll(struct tt_rail *rail, struct ibv_wc *completion)
{
    struct ibv_cq_ex *cq = rail->extended_cq;
    if (TT_UNLIKELY(!cq))
        return ibv_poll_cq(rail->cq, 1, completion);
    /* ibv_next_poll is avoided: if it finds nothing, Soft-RoCE's ibv_end_poll skips an entry. */
    int cause = ibv_start_poll(cq, &(struct ibv_poll_cq_attr){0});
    if (cause != 0)
        return cause == ENOENT ? 0 : -1;
    completion->wr_id = cq->wr_id;
    completion->status = cq->status;
    completion->qp_num = ibv_wc_read_qp_num(cq);
    if (TT_UNLIKELY(cq->status != IBV_WC_SUCCESS)) {
        completion->vendor_err = ibv_wc_read_vendor_err(cq);
    } else if ((cq->wr_id & TT_WORK_KIND_MASK) != TT_WORK_SEND) {
        completion->opcode = ibv_wc_read_opcode(cq);
        completion->byte_len = ibv_wc_read_byte_len(cq);
        if (completion->opcode == IBV_WC_RECV_RDMA_WITH_IMM)
            completion->imm_data = ibv_wc_read_imm_data(cq);
    }
    ibv_end_poll(cq);
    return 1;
}

/* Returns NULL if the rail has no such queue, as for its DC target. */
static inline struct tt_queue *tt_queue_find(const struct tt_rail *rail, uint32_t qp_number)
{
    struct tt_queue *queue = rail->buckets[qp_number % TT_QP_BUCKETS];
    while (queue && queue->qp->qp_num != qp_number)
        queue = queue->next_in_bucket;
    return queue;
}

/* Returns the way from a port to itself. */
static inline struct ibv_ah_attr tt_rail_own_route(const struct tt_rail *rail)
{
    const struct tt_gid *gid = rail->address.gids.gids;
    struct ibv_ah_attr route = {
        .grh = {.sgid_index = gid->index,
                .hop_limit = UINT8_MAX,
                .traffic_class = rail->port.traffic_class},
        .dlid = rail->address.lid,
        .sl = (uint8_t)rail->settings->service_level,
        .is_global = rail->address.needs_grh,
        .port_num = rail->nic.number,
    };
    memcpy(route.grh.dgid.raw, &gid->address, sizeof gid->address);
    return route;
}

/* loopback.c. A rail's queue pair to itself takes one request at a time. The last two wait for its
 * completion, and return whether it has succeeded. */
bool tt_loopback_open(struct tt_rail *rail);
void tt_loopback_close(struct tt_rail *rail);
bool tt_loopback_run(struct tt_rail *rail, struct ibv_send_wr request);
bool tt_loopback_bind(struct tt_rail *rail, struct ibv_mw *window, struct ibv_mw_bind_info range);

/* proof.c. Opens a rail without those features that fail a loopback test. The node's ranks share
 * the test by way of `arena`, which may be NULL. */
tutti_status tt_rail_open_proven(struct tt_rail *rail, bool is_spare, struct tt_arena *arena);

/* Opens the DC target and initiators, in dc.c. If that fails, the rail goes on without DC. */
void tt_dc_open(struct tt_rail *rail);
void tt_dc_close(struct tt_rail *rail);
/* Brings a DC initiator from any state to RTS. */
tutti_status tt_dc_start_initiator(struct tt_queue *initiator);

#endif
