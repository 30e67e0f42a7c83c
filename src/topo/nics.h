/* Which of a node's RDMA ports a rank uses. It knows ports only by description, so it works alike
 * on this host and on a saved one. */
#ifndef TT_TOPO_NICS_H
#define TT_TOPO_NICS_H

#include <hwloc.h>

#include "base/error.h"
#include "base/settings.h"
#include "mem/arena.h"

enum {
    TT_MAX_NICS = 64,
    /* A device that hwloc does not list, such as Soft-RoCE, is usable but comes last. */
    TT_DISTANCE_UNKNOWN = UINT16_MAX,
};

struct tt_nic {
    char device[TT_NIC_NAME_MAX];
    uint8_t number;
    const char *unusable; /* why, or NULL */
    bool is_infiniband;
    int gigabits;      /* the port's speed, or 0 if it is unknown */
    uint16_t distance; /* from the rank's cores; it only compares */
};

struct tt_nics {
    int count;
    struct tt_nic nics[TT_MAX_NICS];
};

struct tt_nic_choice {
    int count;
    int near; /* the first so many are as good as any; the rest are for peers those cannot reach */
    int indexes[TT_MAX_RAILS];
    uint64_t equals; /* the same for ranks that choose among the same ports */
};

/* Loads the topology of this host, or of a file from lstopo. */
tutti_status tt_topology_load(const char *file, bool with_devices, hwloc_topology_t *topology);
/* Lists the ports that hwloc recorded. */
void tt_nics_of_topology(hwloc_topology_t topology, const struct tt_nic_filter *filter,
                         struct tt_nics *nics);

/* Sets the ports' distances from `cores`, and lowers their speeds to those of their PCIe links. */
void tt_nics_measure(struct tt_nics *nics, hwloc_topology_t topology, hwloc_const_cpuset_t cores);
/* Measures from the GPU with this PCI bus id instead. Returns false if hwloc does not know it. */
bool tt_nics_measure_from_gpu(struct tt_nics *nics, hwloc_topology_t topology, const char *gpu);
/* Measures on this host: from `gpu` if that is not NULL, else from where this thread is bound.
 * Ranks that pass one `arena`, which may be NULL, load the topology once between them. */
void tt_nics_measure_here(struct tt_nics *nics, struct tt_arena *arena, const char *gpu);

/* Rules out Ethernet beside InfiniBand, and takes the nearest, then the fastest. `turn` counts the
 * node's earlier ranks with the same `equals`, so that each starts at another. If no port is
 * usable, it fails with each one's reason. */
tutti_status tt_nics_choose(struct tt_nics *nics, int turn, int most, struct tt_nic_choice *choice);

/* Returns the reason why a port was chosen, or was not. */
const char *tt_nic_reason(const struct tt_nics *nics, const struct tt_nic_choice *choice,
                          int index);

#endif
