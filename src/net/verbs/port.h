/* Finds the RDMA ports of this host, and opens the best. */
#ifndef TT_NET_VERBS_PORT_H
#define TT_NET_VERBS_PORT_H

#include "base/settings.h"
#include "net/verbs/gid.h"
#include "net/verbs/library.h"

enum {
    TT_MAX_PORTS = 64
};

struct tt_port {
    char device[IBV_SYSFS_NAME_MAX];
    uint8_t number;
    const char *unusable; /* why, or NULL */
    int distance;
    struct ibv_port_attr attributes;
    struct tt_gid_list gids;
};

struct tt_port_list {
    size_t count;
    struct tt_port ports[TT_MAX_PORTS];
};

tutti_status tt_ports_list(const struct tt_nic_filter *filter, struct tt_port_list *list);

/* The nearest usable port; among equals InfiniBand, then the first. Fails with each one's reason.
 */
tutti_status tt_ports_choose(const struct tt_port_list *list, struct tt_port *port);

tutti_status tt_port_open(const struct tt_port *port, struct ibv_context **device);

#endif
