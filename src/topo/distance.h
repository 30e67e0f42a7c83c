/* How far RDMA devices are from a rank's cores, by hwloc. */
#ifndef TT_TOPO_DISTANCE_H
#define TT_TOPO_DISTANCE_H

#include <hwloc.h>
#include <limits.h>

#include "base/util.h"

/* Of a device that hwloc does not list, such as Soft-RoCE: usable, but last. */
#define TT_DISTANCE_UNKNOWN INT_MAX

/* The number of CPUs in the smallest part of the machine that holds both `cores` and the device. */
int tt_device_distance(hwloc_topology_t topology, hwloc_const_cpuset_t cores, const char *device);

/* The same for each device, from where this process is bound. */
void tt_device_distances(const char *const *devices, int *distances, size_t count);

#endif
