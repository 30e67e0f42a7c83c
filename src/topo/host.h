/* Where a process runs, in a form that ranks can compare. */
#ifndef TT_TOPO_HOST_H
#define TT_TOPO_HOST_H

#include "base/util.h"

enum {
    TT_HOST_NAME_MAX = 65
};

struct tt_host {
    uint64_t kernel;    /* equal for processes that compete for one machine's cores */
    uint64_t cgroup;    /* equal for those that share `quota` */
    uint64_t loopback;  /* equal for those that share a kernel and a network namespace */
    uint64_t node;      /* equal for those that also share a host name: they may share memory */
    uint64_t affinity;  /* equal for those that may run on the same set of cores */
    int32_t cores;      /* in that set */
    int32_t quota;      /* whole cores' worth of time that the cgroup allows */
    uint16_t first_cpu; /* of that set */
    uint16_t last_cpu;
    char name[TT_HOST_NAME_MAX];
};

void tt_host_describe(struct tt_host *host);

/* Whether `hosts[rank]` has less than a core to itself, so that spinning would hold up a peer. */
bool tt_host_is_oversubscribed(const struct tt_host *hosts, int size, int rank);

/* No more than so many cores run the ranks on the node of `hosts[rank]`. They all find the same. */
int tt_host_count_cores(const struct tt_host *hosts, int size, int rank);

/* Of the last cache that this core has, or a guess. */
size_t tt_host_cache_bytes(void);

#endif
