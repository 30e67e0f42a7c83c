/* Both ways to post requests. */
#include <string.h>

#include "model.h"

/* ---- Building ---- */

static void fail_batch(struct local_qp *qp, int cause, const char *why)
{
    if (qp->build_error == 0)
        qp->build_error = refuse(cause, why);
}

static struct request *begin_request(struct local_qp *qp, struct ibv_send_wr wr)
{
    static _Thread_local struct request discarded;
    model_enter();
    bool is_full = qp->built - qp->freed >= qp->capacity.max_send_wr;
    model_leave();
    if (is_full)
        fail_batch(qp, ENOMEM, "the send queue is full");
    struct request *request = qp->build_error ? &discarded : request_at(qp, qp->built++);
    *request = (struct request){wr};
    return request;
}

static void set_pieces(struct local_qp *qp, struct request *request, const struct ibv_sge *pieces,
                       size_t count)
{
    request->has_data = true;
    if (count > qp->capacity.max_send_sge) {
        fail_batch(qp, EINVAL, "a request has too many pieces");
        return;
    }
    request->wr.num_sge = (int)count;
    for (size_t i = 0; i < count; i++) {
        request->pieces[i] = pieces[i];
        request->length += pieces[i].length;
        if (pieces[i].length == 0)
            fail_batch(qp, EINVAL, "a piece of length 0 means 2 GiB to some devices");
    }
}

static void add_inline(struct local_qp *qp, struct request *request, const void *data, size_t bytes)
{
    request->has_data = true;
    request->wr.send_flags |= IBV_SEND_INLINE;
    if (bytes > qp->capacity.max_inline_data - request->length)
        fail_batch(qp, ENOMEM, "too much inline data");
    else if (bytes > 0)
        memcpy(request->inline_data + request->length, data, bytes);
    request->length += qp->build_error ? 0 : bytes;
}

static void check_request(struct local_qp *qp, const struct request *request)
{
    const struct queue_pair *shared = qp->shared;
    enum ibv_wr_opcode opcode = request->wr.opcode;
    bool is_atomic = opcode == IBV_WR_ATOMIC_CMP_AND_SWP || opcode == IBV_WR_ATOMIC_FETCH_AND_ADD;
    bool fetches = is_atomic || opcode == IBV_WR_RDMA_READ;
    if (shared->attributes.qp_state != IBV_QPS_RTS && shared->attributes.qp_state != IBV_QPS_ERR)
        fail_batch(qp, EINVAL, "the queue pair is not ready to send");
    if (!request->has_data || (shared->kind != QP_RC) != (request->ah != NULL) ||
        request->stream >= qp->streams)
        fail_batch(qp, EINVAL, "a request lacks its data or address, or has a bad stream");
    if (shared->kind == QP_UD && (opcode < IBV_WR_SEND || fetches ||
                                  request->length > 128U << port_of(qp->qp.qp_base.context)->mtu))
        fail_batch(qp, EINVAL, "a datagram is no send, or longer than the MTU");
    if (fetches &&
        (shared->attributes.max_rd_atomic == 0 || (request->wr.send_flags & IBV_SEND_INLINE)))
        fail_batch(qp, EINVAL, "a read or atomic is inline, or the queue pair allows none");
    if (is_atomic &&
        (request->length != 8 || !(port_of(qp->qp.qp_base.context)->features & HAS_ATOMICS)))
        fail_batch(qp, EINVAL, "an atomic is not of 8 bytes, or the device has none");
    if (request->length > MAX_MESSAGE)
        fail_batch(qp, EINVAL, "a message is longer than max_msg_sz");
}

/* A batch is posted whole or not at all. */
static int end_batch(struct local_qp *qp)
{
    model_enter();
    for (uint32_t number = qp->posted; number != qp->built; number++)
        check_request(qp, request_at(qp, number));
    int cause = qp->build_error;
    qp->build_error = 0;
    if (cause == 0)
        nic_ring_doorbell(qp);
    qp->built = qp->posted;
    model_leave();
    return cause;
}

/* ---- ibv_post_send ---- */

static int post_send(struct ibv_qp *given, struct ibv_send_wr *first, struct ibv_send_wr **refused)
{
    MAY_FAIL(EIO);
    struct local_qp *qp = local_qp(given);
    EXPECT(!qp->is_building, "ibv_post_send within a batch");
    for (const struct ibv_send_wr *wr = first; wr; wr = wr->next) {
        struct request *request = begin_request(qp, *wr);
        request->has_data = true;
        if (!(wr->send_flags & IBV_SEND_INLINE))
            set_pieces(qp, request, wr->sg_list, (size_t)wr->num_sge);
        for (int i = 0; (wr->send_flags & IBV_SEND_INLINE) && i < wr->num_sge; i++)
            // NOLINTNEXTLINE(performance-no-int-to-ptr): verbs gives addresses as integers
            add_inline(qp, request, (void *)(uintptr_t)wr->sg_list[i].addr, wr->sg_list[i].length);
        if (qp->shared->kind == QP_UD) {
            request->ah = OUTER(wr->wr.ud.ah, struct local_ah, ah);
            request->target = wr->wr.ud.remote_qpn;
            request->target_key = wr->wr.ud.remote_qkey;
        }
    }
    int cause = end_batch(qp);
    if (cause != 0)
        *refused = first;
    return cause;
}

/* ---- ibv_wr_* ---- */

static struct local_qp *builder(struct ibv_qp_ex *given)
{
    struct local_qp *qp = local_qp(&given->qp_base);
    EXPECT(qp->is_building, "a request is built outside ibv_wr_start and ibv_wr_complete");
    return qp;
}

static struct request *latest(struct local_qp *qp)
{
    static _Thread_local struct request discarded;
    return qp->build_error || qp->built == qp->posted ? &discarded : request_at(qp, qp->built - 1);
}

static void build(struct ibv_qp_ex *given, uint64_t operation, struct ibv_send_wr wr)
{
    struct local_qp *qp = builder(given);
    if (!(qp->operations & operation))
        fail_batch(qp, EOPNOTSUPP, "the queue pair was not made for this operation");
    wr.wr_id = given->wr_id;
    wr.send_flags = given->wr_flags & ~(unsigned)IBV_SEND_INLINE;
    begin_request(qp, wr);
}

static void wr_send(struct ibv_qp_ex *qp)
{
    build(qp, IBV_QP_EX_WITH_SEND, (struct ibv_send_wr){.opcode = IBV_WR_SEND});
}

static void wr_write(struct ibv_qp_ex *qp, uint32_t key, uint64_t address)
{
    build(qp, IBV_QP_EX_WITH_RDMA_WRITE,
          (struct ibv_send_wr){.opcode = IBV_WR_RDMA_WRITE, .wr.rdma = {address, key}});
}

static void wr_write_imm(struct ibv_qp_ex *qp, uint32_t key, uint64_t address, __be32 immediate)
{
    build(qp, IBV_QP_EX_WITH_RDMA_WRITE_WITH_IMM,
          (struct ibv_send_wr){.opcode = IBV_WR_RDMA_WRITE_WITH_IMM,
                               .imm_data = immediate,
                               .wr.rdma = {address, key}});
}

static void wr_read(struct ibv_qp_ex *qp, uint32_t key, uint64_t address)
{
    build(qp, IBV_QP_EX_WITH_RDMA_READ,
          (struct ibv_send_wr){.opcode = IBV_WR_RDMA_READ, .wr.rdma = {address, key}});
}

static void wr_fetch_add(struct ibv_qp_ex *qp, uint32_t key, uint64_t address, uint64_t addend)
{
    build(qp, IBV_QP_EX_WITH_ATOMIC_FETCH_AND_ADD,
          (struct ibv_send_wr){.opcode = IBV_WR_ATOMIC_FETCH_AND_ADD,
                               .wr.atomic = {address, addend, 0, key}});
}

static void wr_compare_swap(struct ibv_qp_ex *qp, uint32_t key, uint64_t address, uint64_t expected,
                            uint64_t desired)
{
    build(qp, IBV_QP_EX_WITH_ATOMIC_CMP_AND_SWP,
          (struct ibv_send_wr){.opcode = IBV_WR_ATOMIC_CMP_AND_SWP,
                               .wr.atomic = {address, expected, desired, key}});
}

static void wr_set_sge_list(struct ibv_qp_ex *qp, size_t count, const struct ibv_sge *pieces)
{
    set_pieces(builder(qp), latest(builder(qp)), pieces, count);
}

static void wr_set_sge(struct ibv_qp_ex *qp, uint32_t key, uint64_t address, uint32_t length)
{
    wr_set_sge_list(qp, 1, &(struct ibv_sge){address, length, key});
}

static void wr_set_inline_list(struct ibv_qp_ex *qp, size_t count,
                               const struct ibv_data_buf *buffers)
{
    add_inline(builder(qp), latest(builder(qp)), NULL, 0);
    for (size_t i = 0; i < count; i++)
        add_inline(builder(qp), latest(builder(qp)), buffers[i].addr, buffers[i].length);
}

static void wr_set_inline(struct ibv_qp_ex *qp, void *data, size_t bytes)
{
    wr_set_inline_list(qp, 1, &(struct ibv_data_buf){data, bytes});
}

static void wr_set_dc_stream(struct mlx5dv_qp_ex *dc, struct ibv_ah *ah, uint32_t target,
                             uint64_t key, uint16_t stream)
{
    struct request *request = latest(OUTER(dc, struct local_qp, dc));
    request->ah = OUTER(ah, struct local_ah, ah);
    request->target = target;
    request->target_key = key;
    /* perftest names streams even on an initiator that has none. */
    request->stream = OUTER(dc, struct local_qp, dc)->streams > 1 ? stream : 0;
}

static void wr_set_dc(struct mlx5dv_qp_ex *dc, struct ibv_ah *ah, uint32_t target, uint64_t key)
{
    wr_set_dc_stream(dc, ah, target, key, 0);
}

static void wr_set_ud(struct ibv_qp_ex *qp, struct ibv_ah *ah, uint32_t target, uint32_t key)
{
    wr_set_dc(&builder(qp)->dc, ah, target, key);
}

static void wr_start(struct ibv_qp_ex *qp)
{
    EXPECT(!local_qp(&qp->qp_base)->is_building, "ibv_wr_start within a batch");
    local_qp(&qp->qp_base)->is_building = true;
}

static int wr_complete(struct ibv_qp_ex *qp)
{
    if (builder(qp)->build_error == 0 && is_sabotaged(__func__))
        builder(qp)->build_error = EIO;
    builder(qp)->is_building = false;
    return end_batch(local_qp(&qp->qp_base));
}

static void wr_abort(struct ibv_qp_ex *qp)
{
    builder(qp)->build_error = ECANCELED;
    wr_complete(qp);
}

void builder_operations(struct local_qp *qp)
{
    struct ibv_qp_ex *table = &qp->qp;
    table->wr_start = wr_start;
    table->wr_complete = wr_complete;
    table->wr_abort = wr_abort;
    table->wr_send = wr_send;
    table->wr_rdma_write = wr_write;
    table->wr_rdma_write_imm = wr_write_imm;
    table->wr_rdma_read = wr_read;
    table->wr_atomic_fetch_add = wr_fetch_add;
    table->wr_atomic_cmp_swp = wr_compare_swap;
    table->wr_set_sge = wr_set_sge;
    table->wr_set_sge_list = wr_set_sge_list;
    table->wr_set_inline_data = wr_set_inline;
    table->wr_set_inline_data_list = wr_set_inline_list;
    table->wr_set_ud_addr = wr_set_ud;
    qp->dc.wr_set_dc_addr = wr_set_dc;
    qp->dc.wr_set_dc_addr_stream = wr_set_dc_stream;
}

/* ---- Receives ---- */

static int post_receives(size_t offset, struct ibv_recv_wr *wr, struct ibv_recv_wr **refused)
{
    struct receive_queue *queue = fabric_at(offset);
    model_enter();
    for (; wr && wr->num_sge <= 1 && queue->posted - queue->taken < queue->capacity; wr = wr->next)
        queue->entries[queue->posted++ % queue->capacity] =
            (struct receive){wr->wr_id, wr->num_sge ? *wr->sg_list : (struct ibv_sge){0}};
    model_leave();
    *refused = wr;
    return wr ? refuse(ENOMEM, "the receive queue is full, or a receive has several pieces") : 0;
}

static int post_recv(struct ibv_qp *qp, struct ibv_recv_wr *wr, struct ibv_recv_wr **refused)
{
    MAY_FAIL(EIO);
    *refused = wr;
    if (qp->srq || qp->state == IBV_QPS_RESET)
        return refuse(EINVAL, "the queue pair takes no receives");
    return post_receives(local_qp(qp)->shared->receives, wr, refused);
}

static int post_srq_recv(struct ibv_srq *srq, struct ibv_recv_wr *wr, struct ibv_recv_wr **refused)
{
    MAY_FAIL(EIO);
    return post_receives(OUTER(srq, struct local_srq, srq)->shared, wr, refused);
}

void posting_operations(struct verbs_context *context)
{
    context->context.ops.post_send = post_send;
    context->context.ops.post_recv = post_recv;
    context->context.ops.post_srq_recv = post_srq_recv;
}
