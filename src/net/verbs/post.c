/* Posts work requests, and records them in their queue until they complete. */
#include <endian.h>

#include "net/verbs/state.h"

static uint64_t id_of(uint32_t number)
{
    return (uint64_t)number << 2 | TT_WORK_SEND;
}

static unsigned flags_of(const struct tt_work *work)
{
    return (work->is_signalled ? IBV_SEND_SIGNALED : 0U) | (work->is_inline ? IBV_SEND_INLINE : 0U);
}

TT_FOLDED void build(const struct tt_queue *queue, const struct tt_work *work, uint32_t number)
{
    struct ibv_qp_ex *builder = queue->builder;
    builder->wr_id = id_of(number);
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
    unsigned stream =
        queue->dc ? (unsigned)(path->remote->rank / rail->size.initiators) % rail->streams : 0;
    if (queue->dc && rail->streams > 1)
        mlx5dv_wr_set_dc_addr_stream(queue->dc, path->ah, path->theirs->dc_target, rail->secret,
                                     (uint16_t)stream);
    else if (queue->dc)
        mlx5dv_wr_set_dc_addr(queue->dc, path->ah, path->theirs->dc_target, rail->secret);

    if (work->is_inline)
        ibv_wr_set_inline_data(builder, tt_pointer(work->data.addr), work->data.length);
    else
        ibv_wr_set_sge(builder, work->data.lkey, work->data.addr, work->data.length);
}

TT_FOLDED int post_extended(const struct tt_queue *queue, const struct tt_work *works, int count)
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
            id_of(queue->posted + (uint32_t)i),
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

/* A request keeps its place until it or a later one is signalled and polled. Only RC lets some go
 * unsignalled, since a DC or UD request holds an address handle that may have to be freed. */
TT_FOLDED bool must_signal(const struct tt_queue *queue, const struct tt_work *work,
                           uint32_t number)
{
    const struct tt_rail *rail = queue->rail;
    return work->buffer || work->write_group || work->tracker || !queue->path ||
           rail->verbs->is_leaving || work->path->remote->warning || work->path->is_broken ||
           number + 1 - queue->signalled >= queue->depth / 4 ||
           rail->free_completions < rail->size.completions / 2;
}

/* Records a request that is about to be posted, and returns the queue's copy. */
TT_FOLDED struct tt_work *enter(struct tt_queue *queue, struct tt_work *work, uint32_t number)
{
    struct tt_rail *rail = queue->rail;
    work->is_signalled = must_signal(queue, work, number);
    if (work->is_signalled)
        queue->signalled = number + 1;
    work->path->remote->holds++;
    rail->verbs->unconfirmed += work->is_signalled && !work->is_dispensable;
    rail->bytes_sent += work->data.length;
    rail->free_completions--;
    struct tt_work *entered = &queue->works[number % queue->depth];
    *entered = *work;
    return entered;
}

static void fail_to_post(struct tt_rail *rail, const struct tt_work *works, int count, int cause)
{
    tt_ibv_fail("ibv_post_send", cause);
    tt_path_fail(works->path);
    for (int i = 0; i < count; i++)
        tt_work_retire(rail, &works[i], false);
}

void tt_queue_post(struct tt_queue *queue, struct tt_work *works, int count)
{
    struct tt_rail *rail = queue->rail;
    for (int i = 0; i < count; i++)
        enter(queue, &works[i], queue->posted + (uint32_t)i);
    rail->verbs->tally.dc_requests += queue->dc ? (uint64_t)count : 0;
    int cause =
        queue->builder ? post_extended(queue, works, count) : post_list(queue, works, count);
    if (cause == 0)
        queue->posted += (uint32_t)count;
    else
        fail_to_post(rail, works, count, cause);
}

/* This is the commonest request by far, so it is specialised for the compiler to inline. */
void tt_queue_write_segment(struct tt_queue *queue, struct ibv_sge data, uint64_t address,
                            uint32_t key, uint32_t immediate)
{
    struct tt_work work = {queue->path,
                           IBV_WR_RDMA_WRITE_WITH_IMM,
                           .is_inline = data.length <= queue->max_inline,
                           .is_segment = true,
                           .data = data,
                           .address = address,
                           .key = key,
                           .immediate = immediate};
    struct tt_work *entered = enter(queue, &work, queue->posted);
    /* Calls that are not inlined get the queue's copy, so that `work` can stay in registers. */
    int cause = queue->builder ? post_extended(queue, &work, 1) : post_list(queue, entered, 1);
    if (TT_UNLIKELY(cause != 0))
        fail_to_post(queue->rail, entered, 1, cause);
    else
        queue->posted++;
}
