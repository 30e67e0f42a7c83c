/* The sending half of a queue pair: RC, a DC initiator, or the one for datagrams. */
#ifndef TT_NET_NIC_QUEUE_H
#define TT_NET_NIC_QUEUE_H

#include "net/nic/library.h"
#include "net/one_sided.h"

struct tt_rail;
struct tt_path;

enum {
    /* mlx5 takes a request of up to 256 bytes with the doorbell, and fetches a longer one over the
     * bus. Of those, the headers of an RDMA write take 36, and a DC or UD address 48 more. */
    TT_MAX_INLINE = 220,
    TT_MAX_ADDRESSED_INLINE = TT_MAX_INLINE - 48,
    TT_MAX_BATCH = 16,
};

/* A completion that has failed has no opcode, so the low bits of its id say what it was. */
enum tt_work_kind {
    TT_WORK_SEND,    /* the rest of the id is its number in its queue */
    TT_WORK_SEGMENT, /* for these two, it is the buffer that was posted */
    TT_WORK_DATAGRAM,
    TT_WORK_KIND_MASK = 3,
};

/* A request, and what is to happen once it is done. */
struct tt_work {
    struct tt_path *path;
    enum ibv_wr_opcode opcode;
    bool is_bare; /* a write into a ring, of which only `data` and `immediate` are set */
    bool is_inline;
    bool is_signalled;
    bool is_segment;     /* then `immediate` has its number, even if it is a send */
    bool is_dispensable; /* the job may end without it */
    bool is_direct;      /* a write into a user's buffer */
    bool is_by_dc;
    bool is_hello;
    int8_t write_group; /* from 1: it is the last request of a stripe */
    struct ibv_sge data;
    uint64_t address;
    uint32_t key;
    uint32_t immediate;
    uint64_t operand;
    uint64_t desired;
    char *buffer; /* from the rail's pool */
    char *result; /* where the buffer's contents go on completion */
    struct tt_tracker *tracker;
};

struct tt_queue {
    struct tt_rail *rail;
    struct ibv_qp *qp;
    struct ibv_qp_ex *builder; /* NULL if the device has only ibv_post_send */
    struct mlx5dv_qp_ex *dc;
    struct tt_path *path; /* of an RC queue pair */
    struct tt_queue *next_in_bucket;
    unsigned next_stream; /* of a DC initiator */
    uint32_t max_inline;
    uint32_t depth;  /* a power of two */
    uint32_t posted; /* these count on, and wrap */
    uint32_t signalled;
    uint32_t completed;
    uint32_t unbare_end; /* one more than the latest request that is neither bare nor signalled */
    int bare_left;       /* bare requests that may yet be posted, until any other is */
    struct tt_work *works;
};

static inline struct tt_work *tt_queue_work(const struct tt_queue *queue, uint32_t number)
{
    return &queue->works[number & (queue->depth - 1)];
}

/* `type` is IBV_QPT_DRIVER for a DC initiator. The queue must be closed even if this fails. */
tutti_status tt_queue_open(struct tt_queue *queue, struct tt_rail *rail, enum ibv_qp_type type,
                           uint32_t receives);
void tt_queue_close(struct tt_queue *queue);

/* It returns TUTTI_ERR_TIMEOUT if ARP has had no answer, and may then be called again. */
tutti_status tt_qp_modify(struct ibv_qp *qp, struct ibv_qp_attr attributes, int mask);
/* Moves an RC queue pair or a DC initiator to the state RTS. */
tutti_status tt_queue_start_sending(struct tt_queue *queue, uint32_t first_psn, uint8_t reads);

#endif
