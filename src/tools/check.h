/* tutti-info --check: looks at every node of a job, and says what to fix. */
#ifndef TT_TOOLS_CHECK_H
#define TT_TOOLS_CHECK_H

#include "base/error.h"
#include "base/settings.h"
#include "topo/host.h"

enum {
    TT_CHECKED_PORTS = 16
};

struct tt_port_record {
    char name[TT_NIC_NAME_MAX + 8]; /* as TUTTI_NICS takes it; "tcp" on a node without RDMA */
    char trouble[256];              /* why it cannot be used, or reached nobody */
    bool is_usable;
    bool is_short_of_memory;
    int mtu;
    int gigabits;
    char firmware[64];
    double gigabytes_a_second; /* 0 if it reached nobody */
    double microseconds;
};

struct tt_node_record {
    char host[TT_HOST_NAME_MAX];
    char kernel[128];
    uint64_t descriptors;
    int port_count;
    struct tt_port_record ports[TT_CHECKED_PORTS];
};

/* All ranks call this together. It fails on rank 0 if there is something to fix. */
tutti_status tt_check(const struct tt_settings *settings, bool is_deep);

/* paths.c. All ranks call this together, and rank 0 adds the paths that fail to `fixes`. */
tutti_status tt_check_paths(tutti_comm *world, bool has_rdma, int *fixes);

/* One rank of each node calls this. It tries each port against the nodes on either side. */
tutti_status tt_measure_ports(tutti_comm *leaders, struct tt_node_record *own);

#endif
