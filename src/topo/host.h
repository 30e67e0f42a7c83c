/* Where a process runs, in a form that ranks can compare. */
#ifndef TT_TOPO_HOST_H
#define TT_TOPO_HOST_H

#include "base/util.h"

enum {
    TT_HOST_NAME_MAX = 65,
    TT_NAME_BITS = 24, /* of a node's number; the rest are its loopback's */
};

struct tt_host {
    uint64_t kernel;      /* equal for processes that compete for one machine's cores */
    uint64_t cgroup;      /* equal for those that share `quota` */
    uint64_t loopback;    /* equal for those that share a kernel and a network namespace */
    uint64_t node;        /* equal for those that also share a host name: they may share memory */
    uint64_t leaf_switch; /* equal for those that hang on one; 0 if it is not known */
    uint64_t affinity;    /* equal for those that may run on the same set of cores */
    int32_t cores;        /* in that set */
    int32_t quota;        /* whole cores' worth of time that the cgroup allows */
    uint16_t first_cpu;   /* of that set */
    uint16_t last_cpu;
    char name[TT_HOST_NAME_MAX];
};

void tt_host_describe(struct tt_host *host);

static inline bool tt_nodes_share_loopback(uint64_t one, uint64_t other)
{
    return (one ^ other) >> TT_NAME_BITS == 0;
}

/* Returns whether `hosts[rank]` has less than a core to itself, so spinning would hold up a
 * peer. */
bool tt_host_is_oversubscribed(const struct tt_host *hosts, int size, int rank);

/* Returns an upper bound on the cores that run the ranks of a node. All its ranks find the same. */
int tt_host_count_cores(const struct tt_host *hosts, int size, int rank);

/* Returns the size of this core's last-level cache, or a guess. */
size_t tt_host_cache_bytes(void);

#endif
