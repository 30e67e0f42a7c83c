/* libibverbs, loaded at run time so that one build serves machines with and without it. The calls
 * of the data path are inline in its header, and go straight to the driver. */
#ifndef TT_NET_VERBS_LIBRARY_H
#define TT_NET_VERBS_LIBRARY_H

#include <infiniband/verbs.h>

#include "base/error.h"

/* Each is a field, then the symbol that fills it. */
#define TT_IBV_CALLS(X)                                                                            \
    X(get_device_list, ibv_get_device_list)                                                        \
    X(free_device_list, ibv_free_device_list)                                                      \
    X(open_device, ibv_open_device)                                                                \
    X(close_device, ibv_close_device)                                                              \
    X(query_device, ibv_query_device)                                                              \
    X(query_port, ibv_query_port)                                                                  \
    X(query_gid, _ibv_query_gid_ex)                                                                \
    X(alloc_pd, ibv_alloc_pd)                                                                      \
    X(dealloc_pd, ibv_dealloc_pd)                                                                  \
    X(reg_mr, ibv_reg_mr)                                                                          \
    X(dereg_mr, ibv_dereg_mr)                                                                      \
    X(create_comp_channel, ibv_create_comp_channel)                                                \
    X(destroy_comp_channel, ibv_destroy_comp_channel)                                              \
    X(create_cq, ibv_create_cq)                                                                    \
    X(destroy_cq, ibv_destroy_cq)                                                                  \
    X(get_cq_event, ibv_get_cq_event)                                                              \
    X(ack_cq_events, ibv_ack_cq_events)                                                            \
    X(create_srq, ibv_create_srq)                                                                  \
    X(destroy_srq, ibv_destroy_srq)                                                                \
    X(create_qp, ibv_create_qp)                                                                    \
    X(modify_qp, ibv_modify_qp)                                                                    \
    X(destroy_qp, ibv_destroy_qp)                                                                  \
    X(create_ah, ibv_create_ah)                                                                    \
    X(destroy_ah, ibv_destroy_ah)                                                                  \
    X(wc_status_str, ibv_wc_status_str)

#define TT_IBV_FIELD(field, symbol) __typeof__(symbol) *(field);

extern struct tt_ibv {
    TT_IBV_CALLS(TT_IBV_FIELD)
} tt_ibv;

tutti_status tt_ibv_load(void);

/* Fails with the name of a verb that has just set errno, and advice where there is some. */
tutti_status tt_ibv_fail(const char *call, int cause);

#endif
