/* Connects queue pairs on first use, over one datagram queue pair a rank.
 *
 * An RC queue pair serves one peer, so publishing them all would cost each rank O(ranks) of them.
 * Instead the ends swap hellos. Nobody leads, so it does not matter if both start at once; and a
 * rank repeats its hello until it hears that the peer can receive, so datagrams may be lost. */
#include <errno.h>

#include "base/clock.h"
#include "net/verbs/rail.h"

#define FIRST_INTERVAL (10 * TT_MILLISECOND)
#define LONGEST_INTERVAL (500 * TT_MILLISECOND)
#define BUFFER_BYTES (TT_HELLO_DEPTH * sizeof(struct tt_hello_buffer))

static tutti_status post_buffer(struct tt_rail *rail, uint32_t index)
{
    struct ibv_sge buffer = {(uintptr_t)&rail->hello_buffers[index], sizeof *rail->hello_buffers,
                             rail->hello_region->lkey};
    struct ibv_recv_wr request = {tt_work_id(TT_WORK_HELLO_IN, index), NULL, &buffer, 1};
    struct ibv_recv_wr *refused = NULL;
    int cause = ibv_post_recv(rail->hello_qp, &request, &refused);
    return cause == 0 ? TUTTI_OK : tt_ibv_fail("ibv_post_recv", cause);
}

static tutti_status start_queue_pair(struct tt_rail *rail)
{
    static const struct {
        enum ibv_qp_state state;
        int mask;
    } stages[] = {
        {IBV_QPS_INIT, IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_QKEY},
        {IBV_QPS_RTR, 0},
        {IBV_QPS_RTS, IBV_QP_SQ_PSN},
    };
    for (size_t i = 0; i < TT_LENGTH(stages); i++) {
        struct ibv_qp_attr attributes = {.qp_state = stages[i].state,
                                         .qkey = rail->address.hello_key,
                                         .port_num = rail->port.number};
        int cause = tt_ibv.modify_qp(rail->hello_qp, &attributes, IBV_QP_STATE | stages[i].mask);
        if (cause != 0)
            return tt_ibv_fail("ibv_modify_qp", cause);
    }
    return TUTTI_OK;
}

tutti_status tt_hello_open(struct tt_rail *rail)
{
    rail->hello_buffers = tt_pinnable_alloc(BUFFER_BYTES);
    if (!rail->hello_buffers)
        return TT_NO_MEMORY("datagram buffers");
    rail->hello_region =
        tt_ibv.reg_mr(rail->pd, rail->hello_buffers, BUFFER_BYTES, IBV_ACCESS_LOCAL_WRITE);
    if (!rail->hello_region)
        return tt_ibv_fail("ibv_reg_mr", errno);
    struct ibv_qp_init_attr wanted = {
        .send_cq = rail->cq,
        .recv_cq = rail->cq,
        .cap = {TT_HELLO_DEPTH, TT_HELLO_DEPTH, .max_send_sge = 1, .max_recv_sge = 1},
        .qp_type = IBV_QPT_UD,
        .sq_sig_all = true,
    };
    rail->hello_qp = tt_ibv.create_qp(rail->pd, &wanted);
    if (!rail->hello_qp)
        return tt_ibv_fail("ibv_create_qp", errno);
    rail->address.hello_qp = rail->hello_qp->qp_num;
    /* Keys with the top bit set are privileged. */
    rail->address.hello_key = (uint32_t)tt_hash(rail->context.secret, "qkey", 4) >> 1;
    TT_TRY(start_queue_pair(rail));
    for (uint32_t i = 0; i < TT_HELLO_DEPTH; i++)
        TT_TRY(post_buffer(rail, i));
    return TUTTI_OK;
}

void tt_hello_close(struct tt_rail *rail)
{
    if (rail->hello_qp)
        tt_ibv.destroy_qp(rail->hello_qp);
    if (rail->hello_region)
        tt_ibv.dereg_mr(rail->hello_region);
    tt_pinnable_free(rail->hello_buffers, BUFFER_BYTES);
}

static void send_hello(struct tt_rail *rail, struct tt_connection *connection)
{
    if (rail->hellos_in_flight == TT_HELLO_DEPTH)
        return; /* as good as lost */
    /* An earlier hello may still be reading these flags; either value of each is true enough. */
    struct tt_hello *hello = &connection->rings->hello;
    hello->can_receive = connection->can_receive;
    hello->wants_reply = !connection->can_send;
    struct ibv_sge data = {(uintptr_t)hello, sizeof *hello, connection->out_region->lkey};
    struct ibv_send_wr request = {
        .wr_id = tt_work_id(TT_WORK_HELLO_OUT, 0),
        .sg_list = &data,
        .num_sge = 1,
        .opcode = IBV_WR_SEND,
        .wr.ud = {connection->hello_path, connection->address.hello_qp,
                  connection->address.hello_key},
    };
    struct ibv_send_wr *refused = NULL;
    int cause = ibv_post_send(rail->hello_qp, &request, &refused);
    if (cause == 0) {
        rail->hellos_in_flight++;
        return;
    }
    tt_ibv_fail("ibv_post_send", cause);
    tt_connection_fail(rail, connection);
}

void tt_hello_call(struct tt_rail *rail, struct tt_connection *connection)
{
    int64_t now = tt_now();
    if (now < connection->next_hello)
        return;
    if (connection->hello_interval < LONGEST_INTERVAL)
        connection->hello_interval = 2 * connection->hello_interval + FIRST_INTERVAL;
    connection->next_hello = now + connection->hello_interval;
    send_hello(rail, connection);
}

static void hear(struct tt_rail *rail, const struct tt_hello *hello)
{
    const struct tt_boot *boot = rail->context.boot;
    if (hello->secret != rail->context.secret || hello->to != boot->rank || hello->from < 0 ||
        hello->from >= boot->size)
        return;
    struct tt_connection *connection = tt_connection_get(rail, hello->from);
    if (!connection)
        return;
    if (!connection->can_receive && tt_connection_complete(connection, rail, hello) != TUTTI_OK) {
        tt_connection_fail(rail, connection);
        return;
    }
    connection->can_send |= hello->can_receive != 0;
    if (hello->wants_reply)
        send_hello(rail, connection);
}

void tt_hello_completed(struct tt_rail *rail, const struct ibv_wc *completion)
{
    if (completion->wr_id >> 32 == TT_WORK_HELLO_OUT) {
        rail->hellos_in_flight--;
        return;
    }
    uint32_t index = (uint32_t)completion->wr_id;
    if (completion->status != IBV_WC_SUCCESS)
        return;
    if (completion->byte_len == sizeof *rail->hello_buffers)
        hear(rail, &rail->hello_buffers[index].hello);
    post_buffer(rail, index);
}
