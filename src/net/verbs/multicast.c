/* Multicast datagrams, on the first rail. librdmacm joins a group: by asking the subnet manager on
 * InfiniBand, and by IGMP on RoCE. Either needs an IPv4 address on the port.
 *
 * All groups share one queue pair, which is made when the first is joined. */
#include "net/multicast/multicast.h"

#include <stdlib.h>

#include "net/verbs/state.h"

enum {
    /* No group has more than 32 datagrams under way, and a rank joins at most 4. */
    RECEIVES = 128,
    SENDS = 32,
    BUFFER_BYTES = 1088,
    /* 239.192.0.0/14 is for an organisation's own use. */
    GROUP_BITS = 18,
};

#define FIRST_GROUP UINT32_C(0xefc00000)
#define IS_SEND UINT64_C(1) /* in a request's id, which is its buffer */

struct tt_multicast {
    struct rdma_event_channel *events;
    struct ibv_cq *cq;
    struct ibv_qp *qp;
    struct tt_pool receives;
    struct tt_pool sends;
    bool is_open;
};

struct membership {
    struct rdma_cm_id *id;
    struct rdma_ud_param group;
    struct ibv_ah *ah; /* NULL until it has joined */
};

static bool post_receive(const struct tt_multicast *multicast, char *buffer)
{
    struct ibv_sge piece = {(uintptr_t)buffer, BUFFER_BYTES, multicast->receives.region->lkey};
    struct ibv_recv_wr *refused = NULL;
    return ibv_post_recv(multicast->qp, &(struct ibv_recv_wr){(uintptr_t)buffer, NULL, &piece, 1},
                         &refused) == 0;
}

static tutti_status open_queues(struct tt_multicast *multicast, const struct tt_rail *rail)
{
    TT_TRY(tt_cm_open_events(&multicast->events));
    TT_TRY(tt_pool_open(&multicast->receives, rail->pd, RECEIVES, BUFFER_BYTES, 0));
    TT_TRY(tt_pool_open(&multicast->sends, rail->pd, SENDS, BUFFER_BYTES, 0));
    multicast->cq = tt_ibv.create_cq(rail->device, RECEIVES + SENDS, NULL, rail->channel, 0);
    struct ibv_qp_init_attr wanted = {
        .send_cq = multicast->cq,
        .recv_cq = multicast->cq,
        .cap = {SENDS, RECEIVES, .max_send_sge = 1, .max_recv_sge = 1},
        .qp_type = IBV_QPT_UD,
        .sq_sig_all = true};
    struct ibv_qp *qp = multicast->qp = multicast->cq ? tt_ibv.create_qp(rail->pd, &wanted) : NULL;
    if (!qp)
        return tt_ibv_fail("ibv_create_qp", errno);
    struct ibv_qp_attr initial = {.qp_state = IBV_QPS_INIT,
                                  .qkey = RDMA_UDP_QKEY,
                                  .pkey_index = rail->port.pkey_index,
                                  .port_num = rail->nic.number};
    TT_TRY(tt_qp_modify(qp, initial, IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_QKEY));
    TT_TRY(tt_qp_modify(qp, (struct ibv_qp_attr){.qp_state = IBV_QPS_RTR}, 0));
    TT_TRY(tt_qp_modify(qp, (struct ibv_qp_attr){.qp_state = IBV_QPS_RTS}, IBV_QP_SQ_PSN));
    while (multicast->receives.free_count > 0)
        if (!post_receive(multicast, tt_pool_take(&multicast->receives)))
            return tt_ibv_fail("ibv_post_recv", errno);
    return TUTTI_OK;
}

static void *join(struct tt_transport *self, uint64_t name)
{
    struct tt_verbs *verbs = tt_verbs_of(self);
    struct tt_rail *rail = verbs->rails;
    if (!verbs->multicast && (verbs->multicast = calloc(1, sizeof *verbs->multicast)))
        verbs->multicast->is_open = open_queues(verbs->multicast, rail) == TUTTI_OK;
    struct membership *membership =
        verbs->multicast && verbs->multicast->is_open ? calloc(1, sizeof *membership) : NULL;
    if (!membership)
        return NULL;
    /* Two jobs may draw the same group, and each then drops the other's datagrams. */
    uint32_t number = (uint32_t)(tt_hash(rail->secret, &name, sizeof name) >> (64 - GROUP_BITS));
    struct sockaddr_in address = {AF_INET, .sin_addr = {htonl(FIRST_GROUP | number)}};
    membership->id = tt_cm_bind(rail, verbs->multicast->events, RDMA_PS_UDP, AF_INET);
    if (membership->id &&
        tt_cm.join_multicast(membership->id, (struct sockaddr *)&address, membership) == 0)
        return membership;
    if (membership->id)
        tt_cm.destroy_id(membership->id);
    free(membership);
    return NULL;
}

static void attach(const struct tt_verbs *verbs, const struct rdma_ud_param *group)
{
    const struct tt_rail *rail = verbs->rails;
    struct membership *membership = (void *)group->private_data;
    struct ibv_ah_attr *route = &membership->group.ah_attr;
    membership->group = *group;
    if (!rail->nic.is_infiniband)
        route->grh.traffic_class = rail->port.traffic_class;
    if (tt_ibv.attach_mcast(verbs->multicast->qp, &route->grh.dgid, route->dlid) != 0)
        return;
    membership->ah = tt_ibv.create_ah(rail->pd, route);
    if (!membership->ah)
        tt_ibv.detach_mcast(verbs->multicast->qp, &route->grh.dgid, route->dlid);
}

static bool has_joined(struct tt_transport *self, void *handle)
{
    const struct tt_verbs *verbs = tt_verbs_of(self);
    const struct membership *membership = handle;
    struct rdma_cm_event *event = NULL;
    while (!membership->ah && tt_cm.get_cm_event(verbs->multicast->events, &event) == 0) {
        if (event->event == RDMA_CM_EVENT_MULTICAST_JOIN)
            attach(verbs, &event->param.ud);
        tt_cm.ack_cm_event(event);
    }
    return membership->ah != NULL;
}

/* The queue pair's key is the same for all jobs, so each datagram starts with this one's secret. */
bool tt_multicast_poll(struct tt_verbs *verbs)
{
    struct tt_multicast *multicast = verbs->multicast;
    struct ibv_wc completions[TT_MAX_BATCH];
    size_t lead = sizeof(struct ibv_grh) + sizeof verbs->context.secret;
    int count = multicast->is_open ? ibv_poll_cq(multicast->cq, TT_MAX_BATCH, completions) : 0;
    for (const struct ibv_wc *completion = completions; completion < completions + count;
         completion++) {
        char *buffer = tt_pointer(completion->wr_id & ~IS_SEND);
        if (completion->wr_id & IS_SEND) {
            tt_pool_give(&multicast->sends, buffer);
            continue;
        }
        /* If the queue pair has failed, the repairs that follow turn multicast off. */
        if (completion->status != IBV_WC_SUCCESS)
            continue;
        if (completion->byte_len >= lead &&
            memcmp(buffer + sizeof(struct ibv_grh), &verbs->context.secret, sizeof(uint64_t)) == 0)
            tt_multicast_arrived(verbs->base.net, buffer + lead, completion->byte_len - lead);
        post_receive(multicast, buffer);
    }
    return count > 0;
}

static void send_to_group(struct tt_transport *self, void *handle, struct iovec data)
{
    struct tt_verbs *verbs = tt_verbs_of(self);
    struct tt_multicast *multicast = verbs->multicast;
    const struct membership *membership = handle;
    while (multicast->sends.free_count == 0 && tt_multicast_poll(verbs))
        continue;
    if (multicast->sends.free_count == 0)
        return; /* as good as lost */
    char *buffer = tt_pool_take(&multicast->sends);
    struct iovec parts[2] = {{&verbs->context.secret, sizeof verbs->context.secret}, data};
    struct ibv_sge piece = {(uintptr_t)buffer, (uint32_t)tt_copy_parts(buffer, BUFFER_BYTES, parts),
                            multicast->sends.region->lkey};
    struct ibv_send_wr request = {
        .wr_id = (uintptr_t)buffer | IS_SEND,
        .sg_list = &piece,
        .num_sge = 1,
        .opcode = IBV_WR_SEND,
        .wr.ud = {membership->ah, membership->group.qp_num, membership->group.qkey}};
    struct ibv_send_wr *refused = NULL;
    if (ibv_post_send(multicast->qp, &request, &refused) != 0)
        tt_pool_give(&multicast->sends, buffer);
    verbs->tally.datagrams++;
}

/* A send uses its address handle until it completes, which needs nobody else. */
static void await_sends(struct tt_verbs *verbs)
{
    int64_t deadline = tt_now() + TT_SECOND;
    while (verbs->multicast->sends.free_count < SENDS && tt_now() < deadline)
        tt_multicast_poll(verbs);
}

static void leave(struct tt_transport *self, void *handle)
{
    struct tt_verbs *verbs = tt_verbs_of(self);
    struct membership *membership = handle;
    const struct ibv_ah_attr *route = &membership->group.ah_attr;
    if (membership->ah) {
        await_sends(verbs);
        tt_ibv.detach_mcast(verbs->multicast->qp, &route->grh.dgid, route->dlid);
        tt_ibv.destroy_ah(membership->ah);
    }
    tt_cm.destroy_id(membership->id);
    free(membership);
}

bool tt_multicast_arm(struct tt_verbs *verbs)
{
    return !verbs->multicast->is_open || ibv_req_notify_cq(verbs->multicast->cq, 0) == 0;
}

void tt_multicast_close(struct tt_verbs *verbs)
{
    struct tt_multicast *multicast = verbs->multicast;
    if (multicast->qp)
        tt_ibv.destroy_qp(multicast->qp);
    if (multicast->cq)
        tt_ibv.destroy_cq(multicast->cq);
    tt_pool_close(&multicast->receives);
    tt_pool_close(&multicast->sends);
    if (multicast->events)
        tt_cm.destroy_event_channel(multicast->events);
    free(multicast);
}

const struct tt_multicast_ops tt_verbs_multicast_ops = {join, has_joined, send_to_group, leave};
