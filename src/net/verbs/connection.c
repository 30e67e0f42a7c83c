/* The life of one RC queue pair. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "net/verbs/rail.h"

enum {
    ACK_TIMEOUT = 18, /* 4.096 us x 2^18, about a second: a congested fabric is not a dead one */
    RETRIES = 7,
    RETRY_FOR_EVER = 7, /* while the receiver has no receives posted: it is only busy */
    RNR_DELAY = 12,     /* 0.64 ms */
    HOP_LIMIT = 255,
    PSN_MASK = 0xffffff,
};

static tutti_status find_path(const struct tt_rail *rail, struct tt_connection *connection)
{
    const struct tt_rail_address *mine = &rail->address;
    const struct tt_rail_address *theirs = &connection->address;
    struct tt_gid source;
    struct tt_gid destination;
    bool paired = rail->context.boot->rank < connection->peer
                      ? tt_gid_pair(&mine->gids, &theirs->gids, &source, &destination)
                      : tt_gid_pair(&theirs->gids, &mine->gids, &destination, &source);
    if (!paired)
        return TT_FAIL(TUTTI_ERR_TRANSPORT, "the two ports have no kind of GID in common");

    bool other_subnet = tt_ip_common_bits(&source.address, &destination.address) < 64;
    connection->path = (struct ibv_ah_attr){
        .grh = {.sgid_index = source.index, .hop_limit = HOP_LIMIT},
        .dlid = theirs->lid,
        .is_global = mine->needs_grh || theirs->needs_grh || other_subnet,
        .port_num = rail->port.number,
    };
    memcpy(connection->path.grh.dgid.raw, &destination.address, sizeof destination.address);
    connection->hello_path = tt_ibv.create_ah(rail->pd, &connection->path);
    return connection->hello_path ? TUTTI_OK : tt_ibv_fail("ibv_create_ah", errno);
}

/* The peer may write the inbound ring and nothing else. */
static tutti_status register_rings(const struct tt_rail *rail, struct tt_connection *connection)
{
    struct tt_rings *rings = connection->rings = tt_pinnable_alloc(sizeof *rings);
    if (!rings)
        return TT_NO_MEMORY("a connection's rings");
    connection->in_region = tt_ibv.reg_mr(rail->pd, rings->in, sizeof rings->in,
                                          IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE);
    if (connection->in_region)
        connection->out_region = tt_ibv.reg_mr(
            rail->pd, rings->out, sizeof *rings - sizeof rings->in, IBV_ACCESS_LOCAL_WRITE);
    return connection->out_region ? TUTTI_OK : tt_ibv_fail("ibv_reg_mr", errno);
}

static tutti_status modify(struct ibv_qp *qp, struct ibv_qp_attr attributes, int mask)
{
    int cause = tt_ibv.modify_qp(qp, &attributes, mask | IBV_QP_STATE);
    return cause == 0 ? TUTTI_OK : tt_ibv_fail("ibv_modify_qp", cause);
}

static tutti_status create_queue_pair(struct tt_rail *rail, struct tt_connection *connection)
{
    /* No query gives the inline limit: a device just refuses more than it can do. */
    static const uint32_t inline_sizes[] = {320, 128, 64, 0};
    for (size_t i = 0; i < TT_LENGTH(inline_sizes) && !connection->qp; i++) {
        struct ibv_qp_init_attr wanted = {
            .send_cq = rail->cq,
            .recv_cq = rail->cq,
            .srq = rail->srq,
            .cap = {.max_send_wr = (uint32_t)rail->send_depth,
                    .max_send_sge = 2,
                    .max_inline_data = inline_sizes[i]},
            .qp_type = IBV_QPT_RC,
        };
        connection->qp = tt_ibv.create_qp(rail->pd, &wanted);
        connection->max_inline = wanted.cap.max_inline_data;
    }
    if (!connection->qp)
        return tt_ibv_fail("ibv_create_qp", errno);

    struct tt_connection **bucket = &rail->buckets[connection->qp->qp_num % TT_QP_BUCKETS];
    connection->next_in_bucket = *bucket;
    *bucket = connection;
    struct ibv_qp_attr initial = {.qp_state = IBV_QPS_INIT,
                                  .qp_access_flags = IBV_ACCESS_REMOTE_WRITE,
                                  .port_num = rail->port.number};
    return modify(connection->qp, initial, IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS);
}

static tutti_status prepare(struct tt_rail *rail, struct tt_connection *connection)
{
    const struct tt_transport_context *context = &rail->context;
    TT_TRY(tt_boot_fetch(context->boot, rail->round, connection->peer, &connection->address,
                         sizeof connection->address));
    TT_TRY(find_path(rail, connection));
    TT_TRY(register_rings(rail, connection));
    TT_TRY(create_queue_pair(rail, connection));
    connection->rings->hello = (struct tt_hello){
        .secret = context->secret,
        .from = context->boot->rank,
        .to = connection->peer,
        .qp = connection->qp->qp_num,
        /* Differs from job to job, so that a stray packet for a reused number is not taken. */
        .first_psn = (uint32_t)tt_hash(context->secret, &connection->qp->qp_num, 4) & PSN_MASK,
        .ring_address = (uintptr_t)connection->rings->in,
        .ring_key = connection->in_region->rkey,
    };
    return TUTTI_OK;
}

struct tt_connection *tt_connection_get(struct tt_rail *rail, int peer)
{
    struct tt_connection *connection = rail->connections[peer];
    if (connection)
        return connection->failed ? NULL : connection;
    connection = rail->connections[peer] = calloc(1, sizeof *connection);
    if (!connection) {
        tt_set_error("out of memory for a connection");
        tt_stream_lost(rail->base.net, peer);
        return NULL;
    }
    connection->peer = peer;
    tt_list_append(&rail->all, &connection->link);
    if (prepare(rail, connection) == TUTTI_OK)
        return connection;
    tt_connection_fail(rail, connection);
    return NULL;
}

struct tt_connection *tt_connection_of_qp(const struct tt_rail *rail, uint32_t qp)
{
    struct tt_connection *connection = rail->buckets[qp % TT_QP_BUCKETS];
    while (connection && connection->qp->qp_num != qp)
        connection = connection->next_in_bucket;
    return connection;
}

tutti_status tt_connection_complete(struct tt_connection *connection, const struct tt_rail *rail,
                                    const struct tt_hello *theirs)
{
    struct ibv_qp_attr receiving = {
        .qp_state = IBV_QPS_RTR,
        .path_mtu = (enum ibv_mtu)tt_min(rail->address.mtu, connection->address.mtu),
        .rq_psn = theirs->first_psn,
        .dest_qp_num = theirs->qp,
        .ah_attr = connection->path,
        .min_rnr_timer = RNR_DELAY,
    };
    TT_TRY(modify(connection->qp, receiving,
                  IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
                      IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER));
    struct ibv_qp_attr sending = {
        .qp_state = IBV_QPS_RTS,
        .sq_psn = connection->rings->hello.first_psn,
        .timeout = ACK_TIMEOUT,
        .retry_cnt = RETRIES,
        .rnr_retry = RETRY_FOR_EVER,
    };
    TT_TRY(modify(connection->qp, sending,
                  IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
                      IBV_QP_MAX_QP_RD_ATOMIC));
    connection->ring_address = theirs->ring_address;
    connection->ring_key = theirs->ring_key;
    connection->can_receive = true;
    return TUTTI_OK;
}

void tt_connection_describe(const struct tt_rail *rail, const struct tt_connection *connection,
                            char *text, size_t room)
{
    char gid[INET6_ADDRSTRLEN];
    const struct tt_gid *source = &rail->address.gids.gids[0];
    struct in6_addr destination = {0};
    if (connection) {
        for (uint32_t i = 0; i < rail->address.gids.count; i++)
            if (rail->address.gids.gids[i].index == connection->path.grh.sgid_index)
                source = &rail->address.gids.gids[i];
        memcpy(&destination, connection->path.grh.dgid.raw, sizeof destination);
    }
    tt_append(text, room, " on %s:%d, GID %d (%s)", rail->port.device, rail->port.number,
              source->index, tt_ip_text(&source->address, gid));
    if (!IN6_IS_ADDR_UNSPECIFIED(&destination))
        tt_append(text, room, " to %s", tt_ip_text(&destination, gid));
    if (connection && !connection->can_send && !connection->failed)
        tt_append(text, room, ", which has not answered yet");
}

void tt_connection_fail(struct tt_rail *rail, struct tt_connection *connection)
{
    if (connection->failed)
        return;
    connection->failed = true;
    rail->signal_budget += connection->signals_pending;
    char route[TT_ERROR_MAX] = "";
    tt_connection_describe(rail, connection, route, sizeof route);
    tt_set_error("verbs%s: %s", route, tutti_last_error());
    /* Stops the NIC before the transfers give their buffers back. */
    if (connection->qp)
        tt_ibv.modify_qp(connection->qp, &(struct ibv_qp_attr){.qp_state = IBV_QPS_ERR},
                         IBV_QP_STATE);
    tt_stream_lost(rail->base.net, connection->peer);
}

void tt_connection_destroy(struct tt_connection *connection)
{
    if (connection->qp)
        tt_ibv.destroy_qp(connection->qp);
    if (connection->hello_path)
        tt_ibv.destroy_ah(connection->hello_path);
    if (connection->in_region)
        tt_ibv.dereg_mr(connection->in_region);
    if (connection->out_region)
        tt_ibv.dereg_mr(connection->out_region);
    tt_pinnable_free(connection->rings, sizeof *connection->rings);
    free(connection);
}
