#include "net/nic/rail.h"

#include <errno.h>
#include <fcntl.h>

#include "base/text.h"

/* A peer may use 64 of the receives if it has a ring, and else 16. So there are enough for 16 busy
 * peers and 63 others at once. mlx5 adds one, and rounds up to a power of two. */
static const struct tt_rail_size full_rail = {
    .completions = 8192,
    .receives = 2047,
    .recycled = TT_MAX_BATCH,
    .send_buffers = 256,
    .datagrams = 64,
    .depth = 64,
    .initiators = TT_MAX_INITIATORS,
};

/* This locks under 64 KiB in all, counting the device's own queues and some connections. */
static const struct tt_rail_size small_rail = {
    .completions = 64,
    .receives = 8,
    .recycled = 1,
    .send_buffers = 6,
    .datagrams = 16,
    .depth = 8,
    .initiators = 2,
    .is_small = true,
};

tutti_status tt_rail_post_receive(const struct tt_rail *rail, struct ibv_qp *qp,
                                  const struct tt_pool *pool, const char *buffer)
{
    enum tt_work_kind kind = pool == &rail->datagrams ? TT_WORK_DATAGRAM : TT_WORK_SEGMENT;
    struct ibv_sge piece = {(uintptr_t)buffer, (uint32_t)pool->size, pool->region->lkey};
    struct ibv_recv_wr request = {(uintptr_t)buffer | kind, NULL, &piece, 1};
    struct ibv_recv_wr *refused = NULL;
    int cause = qp ? ibv_post_recv(qp, &request, &refused)
                   : ibv_post_srq_recv(rail->srq, &request, &refused);
    return cause == 0 ? TUTTI_OK : tt_ibv_fail("ibv_post_recv", cause);
}

tutti_status tt_rail_post_pool(const struct tt_rail *rail, struct ibv_qp *qp, struct tt_pool *pool)
{
    while (pool->free_count > 0)
        TT_TRY(tt_rail_post_receive(rail, qp, pool, tt_pool_take(pool)));
    return TUTTI_OK;
}

/* Drops the features that the device says it lacks. The others are found out by trying. */
static tutti_status query_features(struct tt_rail *rail)
{
    enum {
        PAGED = IBV_ODP_SUPPORT_SEND | IBV_ODP_SUPPORT_WRITE
    };
    struct ibv_device_attr_ex *limits = &rail->limits;
    struct verbs_context *driver = verbs_get_ctx_op(rail->device, query_device_ex);
    if (!driver || driver->query_device_ex(rail->device, NULL, limits, sizeof *limits) != 0) {
        *limits = (struct ibv_device_attr_ex){0};
        int cause = tt_ibv.query_device(rail->device, &limits->orig_attr);
        if (cause != 0)
            return tt_ibv_fail("ibv_query_device", cause);
    }
    rail->features = rail->settings->features & ~rail->failed;
    int reads = tt_min_int(limits->orig_attr.max_qp_rd_atom, limits->orig_attr.max_qp_init_rd_atom);
    rail->address.reads = (uint8_t)tt_min_int(reads, 16);
    if (limits->orig_attr.atomic_cap == IBV_ATOMIC_NONE || reads == 0 || rail->port.is_iwarp)
        tt_rail_drop(rail, TT_FEATURE_ATOMICS);
    if (limits->max_dm_size == 0)
        tt_rail_drop(rail, TT_FEATURE_DEVICE_MEMORY);
    if (!(limits->odp_caps.general_caps & IBV_ODP_SUPPORT) ||
        (~limits->odp_caps.per_transport_caps.rc_odp_caps & PAGED))
        tt_rail_drop(rail, TT_FEATURE_ODP);
    /* iWARP ends a connection that finds no receive, so each must have its own, and count them. */
    if (limits->orig_attr.max_srq_wr < small_rail.receives + TT_MAX_BATCH || rail->port.is_iwarp)
        tt_rail_drop(rail, TT_FEATURE_SRQ);
    rail->size.receives = tt_rail_has(rail, TT_FEATURE_SRQ)
                              ? tt_min_int(rail->size.receives, limits->orig_attr.max_srq_wr)
                              : 0;
    /* iWARP has no loopback, by which to test the first or to bind the second. */
    if (rail->port.is_iwarp)
        tt_rail_drop(rail, TT_FEATURE_RELAXED_ORDERING);
    if (!(limits->orig_attr.device_cap_flags & IBV_DEVICE_MEM_WINDOW) || rail->port.is_iwarp)
        tt_rail_drop(rail, TT_FEATURE_MEMORY_WINDOWS);
    if (limits->orig_attr.max_mcast_grp == 0 || rail->address.mtu < IBV_MTU_1024 ||
        rail->size.is_small)
        tt_rail_drop(rail, TT_FEATURE_MULTICAST);
    if (!tt_rail_has(rail, TT_FEATURE_SRQ) || rail->size.is_small)
        tt_rail_drop(rail, TT_FEATURE_RINGS);
    return TUTTI_OK;
}

/* One lock already guards the transport, so a thread domain spares the driver its own. */
static tutti_status open_domains(struct tt_rail *rail)
{
    rail->queue_pd = rail->pd = tt_ibv.alloc_pd(rail->device);
    if (!rail->pd)
        return tt_ibv_fail("ibv_alloc_pd", errno);
    if (tt_rail_has(rail, TT_FEATURE_THREAD_DOMAIN))
        rail->thread_domain = ibv_alloc_td(rail->device, &(struct ibv_td_init_attr){0});
    struct ibv_parent_domain_init_attr both = {.pd = rail->pd, .td = rail->thread_domain};
    struct ibv_pd *parent =
        rail->thread_domain ? ibv_alloc_parent_domain(rail->device, &both) : NULL;
    if (parent)
        rail->queue_pd = parent;
    else
        tt_rail_drop(rail, TT_FEATURE_THREAD_DOMAIN);
    return TUTTI_OK;
}

static tutti_status open_completions(struct tt_rail *rail)
{
    rail->channel = tt_ibv.create_comp_channel(rail->device);
    if (!rail->channel)
        return tt_ibv_fail("ibv_create_comp_channel", errno);
    if (fcntl(rail->channel->fd, F_SETFL, O_NONBLOCK) != 0)
        return tt_ibv_fail("fcntl", errno);
    /* Without a shared receive queue, each connection brings receives of its own. */
    int private =
        tt_rail_has(rail, TT_FEATURE_SRQ) || rail->size.is_small
            ? 0
            : tt_min_int(rail->peers, INT32_MAX / 2 / TT_PRIVATE_RECEIVES) * TT_PRIVATE_RECEIVES;
    int most = rail->limits.orig_attr.max_cqe;
    int for_sends = tt_min_int(rail->size.completions, most) - rail->size.receives;
    rail->few_completions = for_sends / 2;
    rail->size.completions = tt_min_int(rail->size.completions + private, most);
    rail->free_completions = rail->size.completions - rail->size.receives - rail->size.datagrams;
    struct ibv_cq_init_attr_ex wanted = {
        .cqe = (uint32_t)rail->size.completions,
        .channel = rail->channel,
        .wc_flags = IBV_WC_EX_WITH_BYTE_LEN | IBV_WC_EX_WITH_IMM | IBV_WC_EX_WITH_QP_NUM,
        .comp_mask = IBV_CQ_INIT_ATTR_MASK_FLAGS,
        .flags = IBV_CREATE_CQ_ATTR_SINGLE_THREADED,
    };
    if (tt_rail_has(rail, TT_FEATURE_EXTENDED))
        rail->extended_cq = ibv_create_cq_ex(rail->device, &wanted);
    if (!rail->extended_cq)
        tt_rail_drop(rail, TT_FEATURE_EXTENDED);
    rail->cq = rail->extended_cq
                   ? ibv_cq_ex_to_cq(rail->extended_cq)
                   : tt_ibv.create_cq(rail->device, rail->size.completions, NULL, rail->channel, 0);
    return rail->cq ? TUTTI_OK : tt_ibv_fail("ibv_create_cq", errno);
}

static tutti_status open_buffers(struct tt_rail *rail)
{
    int access = tt_rail_ordering(rail);
    TT_TRY(tt_pool_open(&rail->sends, rail->pd, rail->size.send_buffers, TT_SEGMENT_BYTES, access));
    if (!tt_rail_has(rail, TT_FEATURE_SRQ))
        return TUTTI_OK;
    TT_TRY(tt_pool_open(&rail->receives, rail->pd, rail->size.receives, TT_SEGMENT_BYTES, access));
    rail->srq = tt_ibv.create_srq(
        rail->pd, &(struct ibv_srq_init_attr){
                      .attr = {.max_wr = (uint32_t)rail->size.receives, .max_sge = 1}});
    if (!rail->srq)
        return tt_ibv_fail("ibv_create_srq", errno);
    for (int i = 0; i < rail->size.recycled; i++) {
        rail->emptied_pieces[i] =
            (struct ibv_sge){0, TT_SEGMENT_BYTES, rail->receives.region->lkey};
        rail->emptied[i] =
            (struct ibv_recv_wr){0, i + 1 < rail->size.recycled ? &rail->emptied[i + 1] : NULL,
                                 &rail->emptied_pieces[i], 1};
    }
    return tt_rail_post_pool(rail, NULL, &rail->receives);
}

tutti_status tt_rail_start_datagrams(struct tt_rail *rail)
{
    struct ibv_qp *qp = rail->hello.qp;
    if (qp->state != IBV_QPS_RESET)
        TT_TRY(tt_qp_modify(qp, (struct ibv_qp_attr){.qp_state = IBV_QPS_RESET}, 0));
    struct ibv_qp_attr initial = {.qp_state = IBV_QPS_INIT,
                                  .qkey = tt_rail_qkey(rail),
                                  .pkey_index = rail->port.pkey_index,
                                  .port_num = rail->nic.number};
    TT_TRY(tt_qp_modify(qp, initial, IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_QKEY));
    TT_TRY(tt_qp_modify(qp, (struct ibv_qp_attr){.qp_state = IBV_QPS_RTR}, 0));
    TT_TRY(tt_qp_modify(qp, (struct ibv_qp_attr){.qp_state = IBV_QPS_RTS}, IBV_QP_SQ_PSN));
    tt_pool_refill(&rail->datagrams);
    return tt_rail_post_pool(rail, qp, &rail->datagrams);
}

static tutti_status open_datagrams(struct tt_rail *rail)
{
    TT_TRY(tt_pool_open(&rail->datagrams, rail->pd, rail->size.datagrams, TT_DATAGRAM_BYTES, 0));
    TT_TRY(tt_queue_open(&rail->hello, rail, IBV_QPT_UD, (uint32_t)rail->size.datagrams));
    rail->address.hello_qp = rail->hello.qp->qp_num;
    return tt_rail_start_datagrams(rail);
}

static tutti_status open_with(struct tt_rail *rail, struct tt_rail_size size)
{
    const struct ibv_port_attr *port = &rail->port.attributes;
    rail->size = size;
    rail->address = (struct tt_rail_address){
        .failed = rail->failed,
        .lid = port->lid,
        .mtu = (uint8_t)port->active_mtu,
        .needs_grh = !rail->nic.is_infiniband || (port->flags & IBV_QPF_GRH_REQUIRED),
        .gids = rail->port.gids,
    };
    tt_append(rail->address.name, sizeof rail->address.name, "%.15s:%d", rail->nic.device,
              rail->nic.number);
    TT_TRY(tt_device_open(rail->nic.device, &rail->device));
    if (fcntl(rail->device->async_fd, F_SETFL, O_NONBLOCK) != 0)
        return tt_ibv_fail("fcntl", errno);
    TT_TRY(query_features(rail));
    TT_TRY(open_domains(rail));
    TT_TRY(open_completions(rail));
    TT_TRY(open_buffers(rail));
    rail->address.has_srq = rail->srq != NULL;
    if (!tt_rail_uses_cm(rail))
        TT_TRY(open_datagrams(rail));
    tt_dc_open(rail);
    return TUTTI_OK;
}

/* Connections and users' buffers need about as much locked memory as the rail's own receives. The
 * memlock limit cannot simply be read, since it does not bind a process with CAP_IPC_LOCK. */
static bool has_headroom(const struct tt_rail *rail)
{
    struct tt_pool trial = {0};
    tutti_status status =
        tt_pool_open(&trial, rail->pd, tt_max_int(rail->size.receives, rail->size.send_buffers),
                     TT_SEGMENT_BYTES, 0);
    tt_pool_close(&trial);
    return status == TUTTI_OK;
}

tutti_status tt_rail_open(struct tt_rail *rail, bool is_spare)
{
    /* The second size suits the limit of 8 MiB that systemd gives a process by default. */
    struct tt_rail_size sizes[] = {full_rail, full_rail};
    sizes[1].receives = 511;
    sizes[1].completions = 4096;
    for (size_t i = 0; i < TT_LENGTH(sizes) && !is_spare; i++) {
        if (open_with(rail, sizes[i]) == TUTTI_OK && has_headroom(rail))
            return TUTTI_OK;
        tt_rail_close(rail);
    }
    tutti_status status = open_with(rail, small_rail);
    if (status != TUTTI_OK)
        tt_rail_close(rail);
    return status;
}

void tt_rail_close(struct tt_rail *rail)
{
    tt_loopback_close(rail);
    tt_dc_close(rail);
    tt_queue_close(&rail->hello);
    if (rail->srq)
        tt_ibv.destroy_srq(rail->srq);
    if (rail->cq)
        tt_ibv.destroy_cq(rail->cq);
    if (rail->channel)
        tt_ibv.destroy_comp_channel(rail->channel);
    tt_pool_close(&rail->receives);
    tt_pool_close(&rail->sends);
    tt_pool_close(&rail->datagrams);
    if (rail->queue_pd != rail->pd)
        tt_ibv.dealloc_pd(rail->queue_pd);
    if (rail->thread_domain)
        ibv_dealloc_td(rail->thread_domain);
    if (rail->pd)
        tt_ibv.dealloc_pd(rail->pd);
    if (rail->device)
        tt_ibv.close_device(rail->device);
    *rail = (struct tt_rail){rail->verbs,  rail->settings, rail->nic,   rail->port,
                             rail->secret, rail->index,    rail->peers, .failed = rail->failed};
}

void tt_rail_list_features(const struct tt_rail *rail, char *text, size_t room)
{
    for (enum tt_feature feature = 0; feature < TT_FEATURES; feature++)
        if (tt_rail_has(rail, feature))
            tt_append(text, room, " %s", tt_feature_names[feature]);
    if (tt_rail_uses_cm(rail))
        tt_append(text, room, " rdmacm");
}
