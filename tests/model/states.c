/* A queue pair's states, with just the attributes that the kernel takes for each step. */
#include "model.h"

enum {
    ADDRESS = IBV_QP_PKEY_INDEX | IBV_QP_PORT,
    SENDING = IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
              IBV_QP_MAX_QP_RD_ATOMIC,
    TARGET = IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_MIN_RNR_TIMER,
};

/* By kind, and by the state that is reached from the one before it. */
static const struct {
    int required; /* -1 if the state cannot be reached */
    int optional;
} steps[][IBV_QPS_RTS + 1] = {
    [QP_RC] = {{0},
               {ADDRESS | IBV_QP_ACCESS_FLAGS},
               {TARGET | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN | IBV_QP_MAX_DEST_RD_ATOMIC,
                IBV_QP_ACCESS_FLAGS | IBV_QP_PKEY_INDEX},
               {SENDING, IBV_QP_ACCESS_FLAGS | IBV_QP_MIN_RNR_TIMER}},
    [QP_UD] = {{0},
               {ADDRESS | IBV_QP_QKEY},
               {0, IBV_QP_PKEY_INDEX | IBV_QP_QKEY},
               {IBV_QP_SQ_PSN, IBV_QP_QKEY}},
    [QP_DCT] = {{-1}, {ADDRESS | IBV_QP_ACCESS_FLAGS}, {TARGET}, {-1}},
    [QP_DCI] = {{0},
                {ADDRESS},
                {IBV_QP_PATH_MTU, IBV_QP_PKEY_INDEX | IBV_QP_AV},
                {SENDING, IBV_QP_MIN_RNR_TIMER}},
};

static int check_step(const struct queue_pair *qp, enum ibv_qp_state state, int mask)
{
    if (!(mask & IBV_QP_STATE))
        return refuse(EINVAL, "a queue pair is changed without a new state");
    mask &= ~IBV_QP_STATE;
    if (state == IBV_QPS_ERR)
        return mask == 0 && qp->kind != QP_DCT ? 0
                                               : refuse(EINVAL, "a bad step to the error state");
    if (state > IBV_QPS_RTS || (state != IBV_QPS_RESET && state != qp->attributes.qp_state + 1) ||
        steps[qp->kind][state].required < 0)
        return refuse(EINVAL, "a queue pair skips a state");
    if ((mask & ~steps[qp->kind][state].optional) != steps[qp->kind][state].required)
        return refuse(EINVAL, "a step lacks an attribute, or has one too many");
    return 0;
}

static int check_values(struct ibv_qp *qp, const struct ibv_qp_attr *wanted, int mask)
{
    const struct port *port = port_of(qp->context);
    bool needs_dc_atomics = local_qp(qp)->shared->kind == QP_DCT && (mask & IBV_QP_ACCESS_FLAGS) &&
                            (wanted->qp_access_flags & IBV_ACCESS_REMOTE_ATOMIC);
    if (needs_dc_atomics && (~port->features & (HAS_ATOMICS | HAS_DC_ATOMICS)))
        return refuse(EOPNOTSUPP, "the device has no atomics on a DC target");
    if (((mask & IBV_QP_PORT) && wanted->port_num != 1) ||
        ((mask & IBV_QP_PKEY_INDEX) && wanted->pkey_index > 1) ||
        ((mask & IBV_QP_PATH_MTU) &&
         (wanted->path_mtu < IBV_MTU_256 || wanted->path_mtu > port->mtu)) ||
        ((mask & IBV_QP_TIMEOUT) && (wanted->timeout > 31 || wanted->retry_cnt > 7 ||
                                     wanted->rnr_retry > 7 || wanted->max_rd_atomic > MAX_READS)) ||
        ((mask & IBV_QP_MAX_DEST_RD_ATOMIC) && wanted->max_dest_rd_atomic > MAX_READS))
        return refuse(EINVAL, "an attribute is out of range");
    return mask & IBV_QP_AV ? check_path(qp->context, &wanted->ah_attr) : 0;
}

#define TAKE(bit, field) (kept->field = mask & (bit) ? wanted->field : kept->field)

static void take_values(struct ibv_qp_attr *kept, const struct ibv_qp_attr *wanted, int mask)
{
    TAKE(IBV_QP_STATE, qp_state);
    TAKE(IBV_QP_PKEY_INDEX, pkey_index);
    TAKE(IBV_QP_ACCESS_FLAGS, qp_access_flags);
    TAKE(IBV_QP_QKEY, qkey);
    TAKE(IBV_QP_AV, ah_attr);
    TAKE(IBV_QP_PATH_MTU, path_mtu);
    TAKE(IBV_QP_DEST_QPN, dest_qp_num);
    TAKE(IBV_QP_RQ_PSN, rq_psn);
    TAKE(IBV_QP_SQ_PSN, sq_psn);
    TAKE(IBV_QP_MAX_DEST_RD_ATOMIC, max_dest_rd_atomic);
    TAKE(IBV_QP_MAX_QP_RD_ATOMIC, max_rd_atomic);
    TAKE(IBV_QP_RNR_RETRY, rnr_retry);
    TAKE(IBV_QP_MIN_RNR_TIMER, min_rnr_timer);
    if (mask & IBV_QP_TIMEOUT) {
        model.counters.ack_timeout = wanted->timeout;
        model.counters.pkey = kept->pkey_index ? SECOND_PKEY : 0xffff;
    }
}

void fail_queue_pair(struct queue_pair *qp)
{
    if (qp->kind != QP_DCT)
        qp->attributes.qp_state = IBV_QPS_ERR;
}

/* A reset empties both of the queue pair's own queues, but leaves a shared one alone. */
static void reset(struct local_qp *qp)
{
    nic_forget(qp);
    if (!qp->qp.qp_base.srq && qp->shared->receives) {
        struct receive_queue *receives = fabric_at(qp->shared->receives);
        receives->taken = receives->posted;
    }
}

EXPORT int ibv_modify_qp(struct ibv_qp *given, struct ibv_qp_attr *wanted, int mask)
{
    MAY_FAIL(EIO);
    struct local_qp *qp = local_qp(given);
    if (qp->shared->kind == QP_RC && (mask & IBV_QP_AV) && wanted->ah_attr.grh.sgid_index < GIDS &&
        !resolve_by_arp(given->context, &wanted->ah_attr))
        return ETIMEDOUT;
    model_enter();
    int cause = check_step(qp->shared, wanted->qp_state, mask);
    if (cause == 0)
        cause = check_values(given, wanted, mask);
    if (cause == 0) {
        take_values(&qp->shared->attributes, wanted, mask);
        given->state = wanted->qp_state;
        if (given->state == IBV_QPS_RTR)
            given->qp_num = FIRST_QP + (uint32_t)(qp->shared - model.fabric->qps);
        if (given->state == IBV_QPS_RESET)
            reset(qp);
        nic_run();
    }
    model_leave();
    return cause;
}

EXPORT int ibv_query_qp(struct ibv_qp *qp, struct ibv_qp_attr *attributes, int mask,
                        struct ibv_qp_init_attr *initial)
{
    (void)mask;
    model_enter();
    *attributes = local_qp(qp)->shared->attributes;
    model_leave();
    attributes->cap = local_qp(qp)->capacity;
    *initial = (struct ibv_qp_init_attr){qp->qp_context, qp->send_cq,     qp->recv_cq,
                                         qp->srq,        attributes->cap, qp->qp_type};
    return 0;
}
