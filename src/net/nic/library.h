/* rdma-core, loaded at run time so that one build serves machines with and without it. The calls
 * of the data path are inline in its header, and go straight to the driver. */
#ifndef TT_NET_NIC_LIBRARY_H
#define TT_NET_NIC_LIBRARY_H

#include <infiniband/mlx5dv.h>
#include <infiniband/verbs.h>
#include <rdma/rdma_cma.h>

#include "base/error.h"

/* Each entry names a field of the table of calls, and the symbol that fills it. */
#define TT_IBV_CALLS(X) TT_DEVICE_CALLS(X) TT_QUEUE_CALLS(X)

#define TT_DEVICE_CALLS(X)                                                                         \
    X(get_device_list, ibv_get_device_list)                                                        \
    X(free_device_list, ibv_free_device_list)                                                      \
    X(open_device, ibv_open_device)                                                                \
    X(close_device, ibv_close_device)                                                              \
    X(query_device, ibv_query_device)                                                              \
    X(query_port, ibv_query_port)                                                                  \
    X(query_gid, _ibv_query_gid_ex)                                                                \
    X(query_pkey, ibv_query_pkey)                                                                  \
    X(alloc_pd, ibv_alloc_pd)                                                                      \
    X(dealloc_pd, ibv_dealloc_pd)                                                                  \
    X(reg_mr, ibv_reg_mr)                                                                          \
    X(dereg_mr, ibv_dereg_mr)                                                                      \
    X(get_async_event, ibv_get_async_event)                                                        \
    X(ack_async_event, ibv_ack_async_event)                                                        \
    X(event_type_str, ibv_event_type_str)

#define TT_QUEUE_CALLS(X)                                                                          \
    X(create_comp_channel, ibv_create_comp_channel)                                                \
    X(destroy_comp_channel, ibv_destroy_comp_channel)                                              \
    X(create_cq, ibv_create_cq)                                                                    \
    X(destroy_cq, ibv_destroy_cq)                                                                  \
    X(get_cq_event, ibv_get_cq_event)                                                              \
    X(ack_cq_events, ibv_ack_cq_events)                                                            \
    X(create_srq, ibv_create_srq)                                                                  \
    X(destroy_srq, ibv_destroy_srq)                                                                \
    X(create_qp, ibv_create_qp)                                                                    \
    X(qp_to_qp_ex, ibv_qp_to_qp_ex)                                                                \
    X(modify_qp, ibv_modify_qp)                                                                    \
    X(destroy_qp, ibv_destroy_qp)                                                                  \
    X(create_ah, ibv_create_ah)                                                                    \
    X(destroy_ah, ibv_destroy_ah)                                                                  \
    X(attach_mcast, ibv_attach_mcast)                                                              \
    X(detach_mcast, ibv_detach_mcast)                                                              \
    X(wc_status_str, ibv_wc_status_str)

/* Each of these is NULL if the library is too old to have it. */
#define TT_NEWER_IBV_CALLS(X)                                                                      \
    X(is_fork_initialized, ibv_is_fork_initialized)                                                \
    X(reg_dmabuf_mr, ibv_reg_dmabuf_mr)                                                            \
    X(query_ece, ibv_query_ece)                                                                    \
    X(set_ece, ibv_set_ece)

#define TT_MLX5_CALLS(X)                                                                           \
    X(is_supported, mlx5dv_is_supported)                                                           \
    X(query_device, mlx5dv_query_device)                                                           \
    X(create_qp, mlx5dv_create_qp)                                                                 \
    X(qp_ex_from_ibv_qp_ex, mlx5dv_qp_ex_from_ibv_qp_ex)

#define TT_CM_CALLS(X)                                                                             \
    X(create_event_channel, rdma_create_event_channel)                                             \
    X(destroy_event_channel, rdma_destroy_event_channel)                                           \
    X(create_id, rdma_create_id)                                                                   \
    X(destroy_id, rdma_destroy_id)                                                                 \
    X(bind_addr, rdma_bind_addr)                                                                   \
    X(listen, rdma_listen)                                                                         \
    X(resolve_addr, rdma_resolve_addr)                                                             \
    X(resolve_route, rdma_resolve_route)                                                           \
    X(set_option, rdma_set_option)                                                                 \
    X(init_qp_attr, rdma_init_qp_attr)                                                             \
    X(connect, rdma_connect)                                                                       \
    X(accept, rdma_accept)                                                                         \
    X(reject, rdma_reject)                                                                         \
    X(establish, rdma_establish)                                                                   \
    X(get_cm_event, rdma_get_cm_event)                                                             \
    X(ack_cm_event, rdma_ack_cm_event)                                                             \
    X(join_multicast, rdma_join_multicast)                                                         \
    X(event_str, rdma_event_str)                                                                   \
    X(set_local_ece, rdma_set_local_ece)                                                           \
    X(get_remote_ece, rdma_get_remote_ece)

#define TT_CALL_FIELD(field, symbol) __typeof__(symbol) *(field);

extern struct tt_ibv {
    TT_IBV_CALLS(TT_CALL_FIELD)
    TT_NEWER_IBV_CALLS(TT_CALL_FIELD)
} tt_ibv;

extern struct tt_mlx5 {
    TT_MLX5_CALLS(TT_CALL_FIELD)
} tt_mlx5;

extern struct tt_cm {
    TT_CM_CALLS(TT_CALL_FIELD)
} tt_cm;

tutti_status tt_ibv_load(void);
tutti_status tt_mlx5_load(void);
tutti_status tt_cm_load(void);

/* Fails with the name of a verb that has just set errno, and advice where there is some. */
tutti_status tt_ibv_fail(const char *call, int cause);

#endif
