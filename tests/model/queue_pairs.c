/* Making and destroying queue pairs and shared receive queues. */
#include "model.h"

/* What a real device pins for a queue. */
static size_t pages_for(size_t sends, size_t receives)
{
    return (sends * 256 + receives * 32 + 4095) / 4096 * 4096;
}

static size_t make_receive_queue(const struct ibv_pd *pd, uint32_t capacity)
{
    size_t offset =
        fabric_allocate(sizeof(struct receive_queue) + capacity * sizeof(struct receive));
    *(struct receive_queue *)fabric_at(offset) =
        (struct receive_queue){.capacity = capacity, .pd = pd->handle};
    return offset;
}

EXPORT struct ibv_srq *ibv_create_srq(struct ibv_pd *pd, struct ibv_srq_init_attr *attributes)
{
    MAY_FAIL(NULL);
    if (!(port_of(pd->context)->features & HAS_SRQ) || attributes->attr.max_wr > MAX_DEPTH ||
        attributes->attr.max_sge > 1) {
        refuse(EINVAL, "the device has no such shared receive queue");
        return NULL;
    }
    model_enter();
    struct local_srq *srq =
        pin(pages_for(0, attributes->attr.max_wr)) ? allocate(sizeof *srq) : NULL;
    if (srq) {
        srq->srq = (struct ibv_srq){pd->context, attributes->srq_context, pd};
        srq->shared = make_receive_queue(pd, attributes->attr.max_wr);
    }
    model_leave();
    return srq ? &srq->srq : NULL;
}

EXPORT int ibv_destroy_srq(struct ibv_srq *given)
{
    struct local_srq *srq = OUTER(given, struct local_srq, srq);
    EXPECT(srq->users == 0, "a shared receive queue is destroyed while in use");
    model_enter();
    model.pinned -= pages_for(0, ((struct receive_queue *)fabric_at(srq->shared))->capacity);
    model_leave();
    free(srq);
    return 0;
}

static struct ibv_srq *create_srq_ex(struct ibv_context *context,
                                     struct ibv_srq_init_attr_ex *attributes)
{
    (void)context;
    return ibv_create_srq(attributes->pd,
                          &(struct ibv_srq_init_attr){attributes->srq_context, attributes->attr});
}

static int check_wishes(const struct ibv_qp_init_attr_ex *wanted, enum qp_kind kind)
{
    unsigned features = port_of(wanted->pd->context)->features;
    const struct ibv_qp_cap *size = &wanted->cap;
    bool has_operations = wanted->comp_mask & IBV_QP_INIT_ATTR_SEND_OPS_FLAGS;
    uint64_t atomics = IBV_QP_EX_WITH_ATOMIC_CMP_AND_SWP | IBV_QP_EX_WITH_ATOMIC_FETCH_AND_ADD;
    if (size->max_send_wr > MAX_DEPTH || size->max_recv_wr > MAX_DEPTH ||
        size->max_send_sge > MAX_SGE ||
        size->max_inline_data > port_of(wanted->pd->context)->max_inline)
        return refuse(EINVAL, "a queue pair is too large");
    if (has_operations && (!(features & HAS_EXTENDED) ||
                           (!(features & HAS_ATOMICS) && (wanted->send_ops_flags & atomics))))
        return refuse(EOPNOTSUPP, "the device lacks an operation");
    if (kind >= QP_DCT && !(features & HAS_DC))
        return refuse(EOPNOTSUPP, "the device has no DC");
    if (kind == QP_DCT && (!wanted->srq || wanted->comp_mask != IBV_QP_INIT_ATTR_PD))
        return refuse(EINVAL, "a DC target takes a shared receive queue and a domain, and no more");
    return 0;
}

static void count_use(struct ibv_qp *qp, int change)
{
    OUTER(qp->pd, struct local_pd, pd)->users += change;
    ((struct local_cq *)(void *)qp->send_cq)->users += change;
    ((struct local_cq *)(void *)qp->recv_cq)->users += change;
    if (qp->srq)
        OUTER(qp->srq, struct local_srq, srq)->users += change;
    model.counters.queue_pairs += change;
}

static struct local_qp *add_queue_pair(const struct ibv_qp_init_attr_ex *wanted, enum qp_kind kind)
{
    size_t pinned = kind == QP_DCT ? 0
                                   : pages_for(wanted->cap.max_send_wr,
                                               wanted->srq ? 0 : wanted->cap.max_recv_wr);
    if (check_wishes(wanted, kind) != 0 || !pin(pinned))
        return NULL;
    EXPECT(model.fabric->qp_count < MAX_QPS, "too many queue pairs");
    uint32_t index = model.fabric->qp_count++;
    struct local_qp *qp = allocate(sizeof *qp);
    /* A target has its number only once it is ready to receive. */
    qp->qp.qp_base = (struct ibv_qp){wanted->pd->context,
                                     wanted->qp_context,
                                     wanted->pd,
                                     wanted->send_cq,
                                     wanted->recv_cq,
                                     wanted->srq,
                                     .qp_num = kind == QP_DCT ? 0 : FIRST_QP + index,
                                     .qp_type = wanted->qp_type};
    qp->shared = &model.fabric->qps[index];
    *qp->shared = (struct queue_pair){
        true,
        kind,
        device_of(wanted->pd->context)->port,
        wanted->pd->handle,
        .receives = wanted->srq ? OUTER(wanted->srq, struct local_srq, srq)->shared
                                : make_receive_queue(wanted->pd, wanted->cap.max_recv_wr),
        .receive_cq = ((struct local_cq *)(void *)wanted->recv_cq)->shared,
    };
    qp->capacity = wanted->cap;
    qp->streams = 1;
    qp->signals_all = wanted->sq_sig_all;
    qp->pinned = pinned;
    qp->requests = allocate(wanted->cap.max_send_wr * sizeof *qp->requests);
    if (wanted->comp_mask & IBV_QP_INIT_ATTR_SEND_OPS_FLAGS) {
        qp->operations = wanted->send_ops_flags;
        builder_operations(qp);
    }
    count_use(&qp->qp.qp_base, 1);
    return qp;
}

static struct ibv_qp *create(const struct ibv_qp_init_attr_ex *wanted, enum qp_kind kind)
{
    model_enter();
    struct local_qp *qp = add_queue_pair(wanted, kind);
    model_leave();
    return qp ? &qp->qp.qp_base : NULL;
}

static struct ibv_qp *create_qp_ex(struct ibv_context *context, struct ibv_qp_init_attr_ex *wanted)
{
    MAY_FAIL(NULL);
    (void)context;
    if (wanted->qp_type == IBV_QPT_RC || wanted->qp_type == IBV_QPT_UD)
        return create(wanted, wanted->qp_type == IBV_QPT_RC ? QP_RC : QP_UD);
    refuse(EOPNOTSUPP, "the model has no such type of queue pair");
    return NULL;
}

EXPORT struct ibv_qp *ibv_create_qp(struct ibv_pd *pd, struct ibv_qp_init_attr *wanted)
{
    MAY_FAIL(NULL);
    return create_qp_ex(pd->context, &(struct ibv_qp_init_attr_ex){
                                         wanted->qp_context, wanted->send_cq, wanted->recv_cq,
                                         wanted->srq, wanted->cap, wanted->qp_type,
                                         wanted->sq_sig_all, IBV_QP_INIT_ATTR_PD, pd});
}

EXPORT struct ibv_qp *mlx5dv_create_qp(struct ibv_context *context,
                                       struct ibv_qp_init_attr_ex *wanted,
                                       struct mlx5dv_qp_init_attr *vendor)
{
    MAY_FAIL(NULL);
    if (wanted->qp_type != IBV_QPT_DRIVER || !(vendor->comp_mask & MLX5DV_QP_INIT_ATTR_MASK_DC))
        return create_qp_ex(context, wanted);
    const struct mlx5dv_dc_init_attr *dc = &vendor->dc_init_attr;
    bool has_streams = vendor->comp_mask & MLX5DV_QP_INIT_ATTR_MASK_DCI_STREAMS;
    if (has_streams &&
        (!(port_of(context)->features & HAS_STREAMS) ||
         dc->dci_streams.log_num_concurent > LOG_STREAMS || dc->dci_streams.log_num_errored > 0)) {
        refuse(EOPNOTSUPP, "the device has no such streams");
        return NULL;
    }
    struct ibv_qp *qp = create(wanted, dc->dc_type == MLX5DV_DCTYPE_DCT ? QP_DCT : QP_DCI);
    if (qp && dc->dc_type == MLX5DV_DCTYPE_DCT)
        local_qp(qp)->shared->dc_key = dc->dct_access_key;
    if (qp && has_streams)
        local_qp(qp)->streams = 1U << dc->dci_streams.log_num_concurent;
    return qp;
}

EXPORT struct ibv_qp_ex *ibv_qp_to_qp_ex(struct ibv_qp *qp)
{
    return local_qp(qp)->operations ? &local_qp(qp)->qp : NULL;
}

EXPORT struct mlx5dv_qp_ex *mlx5dv_qp_ex_from_ibv_qp_ex(struct ibv_qp_ex *qp)
{
    return &local_qp(&qp->qp_base)->dc;
}

EXPORT int ibv_destroy_qp(struct ibv_qp *given)
{
    struct local_qp *qp = local_qp(given);
    model_enter();
    nic_forget(qp);
    for (int i = 0; i < MAX_GROUPS; i++)
        EXPECT(qp->shared->groups[i].raw[0] == 0, "a queue pair is destroyed while in a group");
    qp->shared->exists = false;
    model.pinned -= qp->pinned;
    count_use(given, -1);
    model_leave();
    free(qp->requests);
    free(qp);
    return 0;
}

static int get_srq_num(struct ibv_srq *srq, uint32_t *number)
{
    *number = (uint32_t)OUTER(srq, struct local_srq, srq)->shared & 0xffffff;
    return 0;
}

void queue_pair_operations(struct verbs_context *context)
{
    context->create_qp_ex = create_qp_ex;
    context->create_srq_ex = create_srq_ex;
    context->get_srq_num = get_srq_num;
}
