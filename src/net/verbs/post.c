/* Posts work requests, and records them in their queue until they complete. */
#include <endian.h>

#include "net/verbs/state.h"

static unsigned flags_of(const struct tt_work *work)
{
    return (work->is_signalled ? IBV_SEND_SIGNALED : 0U) | (work->is_inline ? IBV_SEND_INLINE : 0U);
}

static void build(const struct tt_queue *queue, const struct tt_work *work, uint32_t number)
{
    struct ibv_qp_ex *builder = queue->builder;
    builder->wr_id = tt_request_id(number);
    /* The setter below should imply that data is inline, but Soft-RoCE's does not. */
    builder->wr_flags = flags_of(work);
    if (work->opcode == IBV_WR_RDMA_WRITE_WITH_IMM)
        ibv_wr_rdma_write_imm(builder, work->key, work->address, htobe32(work->immediate));
    else if (work->opcode == IBV_WR_SEND)
        ibv_wr_send(builder);
    else if (work->opcode == IBV_WR_RDMA_WRITE)
        ibv_wr_rdma_write(builder, work->key, work->address);
    else if (work->opcode == IBV_WR_RDMA_READ)
        ibv_wr_rdma_read(builder, work->key, work->address);
    else if (work->opcode == IBV_WR_ATOMIC_FETCH_AND_ADD)
        ibv_wr_atomic_fetch_add(builder, work->key, work->address, work->operand);
    else
        ibv_wr_atomic_cmp_swp(builder, work->key, work->address, work->operand, work->desired);

    const struct tt_path *path = work->path;
    const struct tt_rail *rail = queue->rail;
    if (queue->dc && rail->streams > 1)
        mlx5dv_wr_set_dc_addr_stream(queue->dc, path->ah, path->theirs->dc_target, rail->secret,
                                     path->stream);
    else if (queue->dc)
        mlx5dv_wr_set_dc_addr(queue->dc, path->ah, path->theirs->dc_target, rail->secret);

    if (work->is_inline)
        ibv_wr_set_inline_data(builder, tt_pointer(work->data.addr), work->data.length);
    else
        ibv_wr_set_sge(builder, work->data.lkey, work->data.addr, work->data.length);
}

static int post_extended(const struct tt_queue *queue, const struct tt_work *works, int count)
{
    ibv_wr_start(queue->builder);
    for (int i = 0; i < count; i++)
        build(queue, &works[i], queue->posted + (uint32_t)i);
    return ibv_wr_complete(queue->builder);
}

static int post_list(const struct tt_queue *queue, struct tt_work *works, int count)
{
    struct ibv_send_wr requests[TT_MAX_BATCH];
    for (int i = 0; i < count; i++) {
        struct tt_work *work = &works[i];
        struct ibv_send_wr *request = &requests[i];
        *request = (struct ibv_send_wr){
            tt_request_id(queue->posted + (uint32_t)i),
            i + 1 < count ? request + 1 : NULL,
            &work->data,
            1,
            work->opcode,
            flags_of(work),
            .imm_data = htobe32(work->immediate),
            .wr.rdma = {work->address, work->key},
        };
        if (queue == &queue->rail->hello) {
            request->wr.ud.ah = work->path->ah;
            request->wr.ud.remote_qpn = work->path->theirs->hello_qp;
            request->wr.ud.remote_qkey = tt_rail_qkey(queue->rail);
        } else if (work->opcode >= IBV_WR_ATOMIC_CMP_AND_SWP) {
            request->wr.atomic.compare_add = work->operand;
            request->wr.atomic.swap = work->desired;
            request->wr.atomic.rkey = work->key;
        }
    }
    struct ibv_send_wr *refused = NULL;
    return ibv_post_send(queue->qp, requests, &refused);
}

/* A request keeps its place until it or a later one is signalled and polled. */
static bool is_signal_due(const struct tt_queue *queue, uint32_t number)
{
    return number + 1 - queue->signalled >= queue->depth / 2 ||
           queue->rail->free_completions < queue->rail->few_completions;
}

/* Only RC lets some requests go unsignalled, since an initiator must be seen to be idle. A buffer
 * may stay with such a request for good, which half of the pool can afford. */
static bool must_signal(const struct tt_queue *queue, const struct tt_work *work, uint32_t number)
{
    const struct tt_rail *rail = queue->rail;
    return work->is_signalled || work->write_group || work->tracker || !queue->path ||
           (work->buffer && rail->sends.free_count < rail->sends.count / 2 + TT_MAX_BATCH) ||
           rail->verbs->is_leaving || work->path->remote->warning || work->path->is_broken ||
           is_signal_due(queue, number);
}

/* Records a request that is about to be posted. */
static void enter(struct tt_queue *queue, struct tt_work *work, uint32_t number)
{
    struct tt_rail *rail = queue->rail;
    work->is_signalled = must_signal(queue, work, number);
    work->is_by_dc = queue->dc != NULL;
    if (work->is_signalled)
        queue->signalled = number + 1;
    else
        queue->unbare_end = number + 1;
    work->path->remote->holds++;
    work->path->dc_requests += work->is_by_dc;
    rail->verbs->unconfirmed += work->is_signalled && !work->is_dispensable;
    rail->bytes_sent += work->data.length;
    rail->free_completions--;
    *tt_queue_work(queue, number) = *work;
}

void tt_queue_fail_to_post(struct tt_rail *rail, const struct tt_work *works, int count, int cause)
{
    tt_ibv_fail("ibv_post_send", cause);
    tt_path_fail(works->path);
    for (int i = 0; i < count; i++)
        tt_work_retire(rail, &works[i], false);
}

void tt_queue_post(struct tt_queue *queue, struct tt_work *works, int count)
{
    struct tt_rail *rail = queue->rail;
    rail->free_completions += queue->bare_left;
    queue->bare_left = 0;
    for (int i = 0; i < count; i++)
        enter(queue, &works[i], queue->posted + (uint32_t)i);
    rail->verbs->tally.dc_requests += queue->dc ? (uint64_t)count : 0;
    int cause =
        queue->builder ? post_extended(queue, works, count) : post_list(queue, works, count);
    if (cause == 0)
        queue->posted += (uint32_t)count;
    else
        tt_queue_fail_to_post(rail, works, count, cause);
}
