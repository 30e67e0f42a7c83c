/* Creates queue pairs, and finds them again by their numbers. */
#include <errno.h>
#include <stdlib.h>

#include "net/nic/rail.h"

static uint64_t operations_of(const struct tt_rail *rail)
{
    uint64_t operations = IBV_QP_EX_WITH_SEND | IBV_QP_EX_WITH_RDMA_WRITE;
    if (!rail->port.is_iwarp)
        operations |= IBV_QP_EX_WITH_RDMA_WRITE_WITH_IMM;
    if (tt_rail_has(rail, TT_FEATURE_ATOMICS))
        operations |= IBV_QP_EX_WITH_RDMA_READ | IBV_QP_EX_WITH_ATOMIC_FETCH_AND_ADD |
                      IBV_QP_EX_WITH_ATOMIC_CMP_AND_SWP;
    return operations;
}

static struct ibv_qp *create_extended(const struct tt_rail *rail, struct ibv_qp_init_attr *basic)
{
    struct ibv_qp_init_attr_ex wanted = {
        .send_cq = basic->send_cq,
        .recv_cq = basic->recv_cq,
        .srq = basic->srq,
        .cap = basic->cap,
        .qp_type = basic->qp_type,
        .comp_mask = IBV_QP_INIT_ATTR_PD | IBV_QP_INIT_ATTR_SEND_OPS_FLAGS,
        .pd = rail->queue_pd,
        .send_ops_flags = operations_of(rail),
    };
    struct mlx5dv_qp_init_attr dc = {
        .comp_mask = MLX5DV_QP_INIT_ATTR_MASK_DC |
                     (rail->streams > 1 ? MLX5DV_QP_INIT_ATTR_MASK_DCI_STREAMS : 0),
        .dc_init_attr = {MLX5DV_DCTYPE_DCI,
                         .dci_streams = {(uint8_t)(rail->streams > 1 ? __builtin_ctz(rail->streams)
                                                                     : 0),
                                         0}},
    };
    if (basic->qp_type == IBV_QPT_DRIVER)
        return tt_mlx5.create_qp(rail->device, &wanted, &dc);
    struct verbs_context *driver = verbs_get_ctx_op(rail->device, create_qp_ex);
    return driver ? driver->create_qp_ex(rail->device, &wanted) : NULL;
}

static void create(struct tt_queue *queue, struct ibv_qp_init_attr wanted, bool is_extended)
{
    /* No query gives the inline limit: a device just refuses more than it can do. */
    uint32_t first = wanted.qp_type == IBV_QPT_RC ? TT_MAX_INLINE : TT_MAX_ADDRESSED_INLINE;
    const uint32_t inline_sizes[] = {first, 128, 96, 64, 32, 0};
    for (size_t i = 0; i < TT_LENGTH(inline_sizes) && !queue->qp; i++) {
        wanted.cap.max_inline_data = queue->max_inline = inline_sizes[i];
        queue->qp = is_extended ? create_extended(queue->rail, &wanted)
                                : tt_ibv.create_qp(queue->rail->queue_pd, &wanted);
    }
    if (queue->qp && is_extended)
        queue->builder = tt_ibv.qp_to_qp_ex(queue->qp);
}

static struct tt_queue **bucket_of(const struct tt_rail *rail, uint32_t qp_number)
{
    return (struct tt_queue **)&rail->buckets[qp_number % TT_QP_BUCKETS];
}

tutti_status tt_queue_open(struct tt_queue *queue, struct tt_rail *rail, enum ibv_qp_type type,
                           uint32_t receives)
{
    uint32_t depth = (uint32_t)rail->size.depth;
    *queue = (struct tt_queue){rail, .depth = depth, .works = calloc(depth, sizeof *queue->works)};
    if (!queue->works)
        return TT_NO_MEMORY("a queue pair");
    struct ibv_qp_init_attr wanted = {
        .send_cq = rail->cq,
        .recv_cq = rail->cq,
        .srq = type == IBV_QPT_RC ? rail->srq : NULL,
        .cap = {depth, receives, .max_send_sge = 1, .max_recv_sge = receives > 0},
        .qp_type = type,
    };
    if (type != IBV_QPT_UD && tt_rail_has(rail, TT_FEATURE_EXTENDED))
        create(queue, wanted, true);
    if (type != IBV_QPT_DRIVER && !queue->qp)
        create(queue, wanted, false);
    if (!queue->qp)
        return tt_ibv_fail("ibv_create_qp", errno);
    if (type == IBV_QPT_DRIVER)
        queue->dc = tt_mlx5.qp_ex_from_ibv_qp_ex(queue->builder);
    queue->next_in_bucket = *bucket_of(rail, queue->qp->qp_num);
    *bucket_of(rail, queue->qp->qp_num) = queue;
    return TUTTI_OK;
}

void tt_queue_close(struct tt_queue *queue)
{
    if (queue->qp) {
        struct tt_queue **link = bucket_of(queue->rail, queue->qp->qp_num);
        while (*link != queue)
            link = &(*link)->next_in_bucket;
        *link = queue->next_in_bucket;
        tt_ibv.destroy_qp(queue->qp);
    }
    free(queue->works);
    *queue = (struct tt_queue){0};
}

tutti_status tt_qp_modify(struct ibv_qp *qp, struct ibv_qp_attr attributes, int mask)
{
    int cause = tt_ibv.modify_qp(qp, &attributes, mask | IBV_QP_STATE);
    if (cause == 0)
        return TUTTI_OK;
    tutti_status status = tt_ibv_fail("ibv_modify_qp", cause);
    return cause == ETIMEDOUT ? TUTTI_ERR_TIMEOUT : status;
}

tutti_status tt_queue_start_sending(struct tt_queue *queue, uint32_t first_psn, uint8_t reads)
{
    enum {
        FOR_EVER = 7 /* a receiver that has no receive posted is only busy */
    };
    const struct tt_verbs_settings *settings = queue->rail->settings;
    struct ibv_qp_attr sending = {
        .qp_state = IBV_QPS_RTS,
        .sq_psn = first_psn,
        .timeout = (uint8_t)settings->ack_timeout,
        .retry_cnt = (uint8_t)settings->retries,
        .rnr_retry = FOR_EVER,
        .max_rd_atomic = reads,
    };
    return tt_qp_modify(queue->qp, sending,
                        IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
                            IBV_QP_MAX_QP_RD_ATOMIC);
}
