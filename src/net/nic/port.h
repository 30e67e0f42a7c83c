/* Finds the RDMA ports of this host. */
#ifndef TT_NET_NIC_PORT_H
#define TT_NET_NIC_PORT_H

#include "net/nic/gid.h"
#include "net/nic/library.h"
#include "topo/nics.h"

struct tt_port {
    struct ibv_port_attr attributes;
    struct tt_gid_list gids;
    uint16_t pkey_index;
    uint8_t traffic_class;
    bool is_iwarp;
};

struct tt_ports {
    struct tt_nics nics;
    struct tt_port ports[TT_MAX_NICS]; /* in the same order */
};

tutti_status tt_ports_list(const struct tt_settings *settings, struct tt_ports *list);
tutti_status tt_device_open(const char *name, struct ibv_context **device);

#endif
