/* DC, through mlx5dv: one target, and a few initiators that name their peer in each request. */
#include <errno.h>

#include "net/nic/rail.h"

enum {
    LOG_MOST_STREAMS = 4
};

/* A DC queue pair is told its own end alone. */
static struct ibv_ah_attr own_end(const struct tt_rail *rail)
{
    struct ibv_ah_attr route = tt_rail_own_route(rail);
    route.grh.dgid = (union ibv_gid){0};
    route.dlid = 0;
    return route;
}

static tutti_status open_target(struct tt_rail *rail)
{
    struct ibv_qp_init_attr_ex wanted = {.send_cq = rail->cq,
                                         .recv_cq = rail->cq,
                                         .srq = rail->srq,
                                         .qp_type = IBV_QPT_DRIVER,
                                         .comp_mask = IBV_QP_INIT_ATTR_PD,
                                         .pd = rail->pd};
    struct mlx5dv_qp_init_attr dc = {
        .comp_mask = MLX5DV_QP_INIT_ATTR_MASK_DC,
        .dc_init_attr = {MLX5DV_DCTYPE_DCT, .dct_access_key = rail->secret}};
    struct ibv_qp *target = rail->dc_target = tt_mlx5.create_qp(rail->device, &wanted, &dc);
    if (!target)
        return tt_ibv_fail("mlx5dv_create_qp", errno);
    struct ibv_qp_attr initial = {.qp_state = IBV_QPS_INIT,
                                  .qp_access_flags = tt_rail_remote_access(rail),
                                  .pkey_index = rail->port.pkey_index,
                                  .port_num = rail->nic.number};
    int mask = IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS;
    /* Some devices have both DC and atomics, but not together. DC matters more. */
    bool is_refused = tt_qp_modify(target, initial, mask) != TUTTI_OK;
    initial.qp_access_flags = IBV_ACCESS_REMOTE_WRITE;
    if (is_refused) {
        TT_TRY(tt_qp_modify(target, initial, mask));
        tt_rail_drop(rail, TT_FEATURE_ATOMICS);
    }
    struct ibv_qp_attr receiving = {.qp_state = IBV_QPS_RTR,
                                    .path_mtu = rail->address.mtu,
                                    .ah_attr = own_end(rail),
                                    .min_rnr_timer = TT_RNR_DELAY};
    return tt_qp_modify(target, receiving, IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_MIN_RNR_TIMER);
}

tutti_status tt_dc_start_initiator(struct tt_queue *initiator)
{
    const struct tt_rail *rail = initiator->rail;
    struct ibv_qp_attr initial = {.qp_state = IBV_QPS_INIT,
                                  .pkey_index = rail->port.pkey_index,
                                  .port_num = rail->nic.number};
    struct ibv_qp_attr receiving = {
        .qp_state = IBV_QPS_RTR, .path_mtu = rail->address.mtu, .ah_attr = own_end(rail)};
    if (initiator->qp->state != IBV_QPS_RESET)
        TT_TRY(tt_qp_modify(initiator->qp, (struct ibv_qp_attr){.qp_state = IBV_QPS_RESET}, 0));
    TT_TRY(tt_qp_modify(initiator->qp, initial, IBV_QP_PKEY_INDEX | IBV_QP_PORT));
    TT_TRY(tt_qp_modify(initiator->qp, receiving, IBV_QP_PATH_MTU | IBV_QP_AV));
    return tt_queue_start_sending(initiator, 0, rail->address.reads);
}

static tutti_status open_all(struct tt_rail *rail)
{
    enum {
        PAGED = IBV_ODP_SUPPORT_SEND | IBV_ODP_SUPPORT_WRITE
    };
    struct mlx5dv_context limits = {.comp_mask = MLX5DV_CONTEXT_MASK_DCI_STREAMS |
                                                 MLX5DV_CONTEXT_MASK_DC_ODP_CAPS};
    if (tt_mlx5.query_device(rail->device, &limits) != 0)
        limits.comp_mask = 0;
    bool has_streams = tt_rail_has(rail, TT_FEATURE_STREAMS) &&
                       (limits.comp_mask & MLX5DV_CONTEXT_MASK_DCI_STREAMS);
    rail->streams = has_streams ? 1U << tt_min_int(limits.dci_streams_caps.max_log_num_concurent,
                                                   LOG_MOST_STREAMS)
                                : 1;
    TT_TRY(open_target(rail));
    for (int i = 0; i < rail->size.initiators; i++) {
        TT_TRY(tt_queue_open(&rail->initiators[i], rail, IBV_QPT_DRIVER, 0));
        TT_TRY(tt_dc_start_initiator(&rail->initiators[i]));
    }
    if (!(limits.comp_mask & MLX5DV_CONTEXT_MASK_DC_ODP_CAPS) || (~limits.dc_odp_caps & PAGED))
        tt_rail_drop(rail, TT_FEATURE_ODP);
    rail->address.dc_target = rail->dc_target->qp_num;
    return TUTTI_OK;
}

void tt_dc_open(struct tt_rail *rail)
{
    bool may_have_it = tt_rail_has(rail, TT_FEATURE_DC) && tt_rail_has(rail, TT_FEATURE_EXTENDED) &&
                       rail->srq && !tt_rail_uses_cm(rail) && tt_mlx5_load() == TUTTI_OK &&
                       tt_mlx5.is_supported(rail->device->device);
    if (!may_have_it || open_all(rail) != TUTTI_OK) {
        tt_dc_close(rail);
        tt_rail_drop(rail, TT_FEATURE_DC);
        rail->streams = 1;
    }
    if (rail->streams == 1)
        tt_rail_drop(rail, TT_FEATURE_STREAMS);
}

void tt_dc_close(struct tt_rail *rail)
{
    for (int i = 0; i < TT_MAX_INITIATORS; i++)
        tt_queue_close(&rail->initiators[i]);
    if (rail->dc_target)
        tt_ibv.destroy_qp(rail->dc_target);
    rail->dc_target = NULL;
}
