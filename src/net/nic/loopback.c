/* An RC queue pair that is connected to itself, for requests that need no peer. It has a completion
 * queue of its own, so waiting for one disturbs nothing else. */
#include "base/clock.h"
#include "net/nic/rail.h"

#define PATIENCE TT_SECOND

static tutti_status connect_to_self(const struct tt_rail *rail, struct ibv_qp *qp)
{
    enum {
        ACK_TIMEOUT = 14, /* 67 ms */
        RETRIES = 7
    };
    uint8_t reads = (uint8_t)tt_min(rail->address.reads, 1);
    TT_TRY(tt_qp_modify(qp,
                        (struct ibv_qp_attr){.qp_state = IBV_QPS_INIT,
                                             .qp_access_flags = tt_rail_remote_access(rail),
                                             .pkey_index = rail->port.pkey_index,
                                             .port_num = rail->nic.number},
                        IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS));
    TT_TRY(tt_qp_modify(qp,
                        (struct ibv_qp_attr){.qp_state = IBV_QPS_RTR,
                                             .path_mtu = rail->address.mtu,
                                             .dest_qp_num = qp->qp_num,
                                             .ah_attr = tt_rail_own_route(rail),
                                             .max_dest_rd_atomic = reads,
                                             .min_rnr_timer = TT_RNR_DELAY},
                        IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
                            IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER));
    return tt_qp_modify(qp,
                        (struct ibv_qp_attr){.qp_state = IBV_QPS_RTS,
                                             .timeout = ACK_TIMEOUT,
                                             .retry_cnt = RETRIES,
                                             .max_rd_atomic = reads},
                        IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
                            IBV_QP_MAX_QP_RD_ATOMIC);
}

bool tt_loopback_open(struct tt_rail *rail)
{
    struct tt_loopback *loopback = &rail->loopback;
    if (loopback->qp)
        return true;
    loopback->cq = tt_ibv.create_cq(rail->device, 2, NULL, NULL, 0);
    struct ibv_qp_init_attr wanted = {.send_cq = loopback->cq,
                                      .recv_cq = loopback->cq,
                                      .cap = {2, 1, .max_send_sge = 1, .max_recv_sge = 1},
                                      .qp_type = IBV_QPT_RC};
    loopback->qp = loopback->cq ? tt_ibv.create_qp(rail->pd, &wanted) : NULL;
    if (!loopback->qp || connect_to_self(rail, loopback->qp) != TUTTI_OK)
        tt_loopback_close(rail);
    return loopback->qp != NULL;
}

void tt_loopback_close(struct tt_rail *rail)
{
    if (rail->loopback.qp)
        tt_ibv.destroy_qp(rail->loopback.qp);
    if (rail->loopback.cq)
        tt_ibv.destroy_cq(rail->loopback.cq);
    rail->loopback = (struct tt_loopback){NULL, NULL};
}

/* After a failure the queue pair is closed, which stops the request for good. */
static bool await_completion(struct tt_rail *rail, int posting_error)
{
    struct ibv_wc completion = {.status = IBV_WC_GENERAL_ERR};
    int64_t deadline = tt_now() + PATIENCE;
    for (bool is_over = posting_error != 0; !is_over;) {
        bool is_late = tt_now() > deadline;
        is_over = ibv_poll_cq(rail->loopback.cq, 1, &completion) != 0 || is_late;
    }
    if (completion.status != IBV_WC_SUCCESS)
        tt_loopback_close(rail);
    return completion.status == IBV_WC_SUCCESS;
}

bool tt_loopback_run(struct tt_rail *rail, struct ibv_send_wr request)
{
    struct ibv_send_wr *refused = NULL;
    request.send_flags |= IBV_SEND_SIGNALED;
    return tt_loopback_open(rail) &&
           await_completion(rail, ibv_post_send(rail->loopback.qp, &request, &refused));
}

bool tt_loopback_bind(struct tt_rail *rail, struct ibv_mw *window, struct ibv_mw_bind_info range)
{
    struct ibv_mw_bind bind = {.send_flags = IBV_SEND_SIGNALED, .bind_info = range};
    return tt_loopback_open(rail) &&
           await_completion(rail, ibv_bind_mw(rail->loopback.qp, window, &bind));
}
