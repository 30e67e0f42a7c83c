/* Where in a machine ranks run. */
#ifndef TT_TOPO_PLACES_H
#define TT_TOPO_PLACES_H

#include <hwloc.h>

#include "base/place.h"

/* Returns the place of a rank that may run on the CPUs from `first` to `last`, by the OS's
 * numbers. */
uint32_t tt_place_of(hwloc_topology_t topology, unsigned first, unsigned last);
/* Fills in the arena's table of NUMA nodes, unless the machine has only one. */
void tt_list_numa_nodes(hwloc_topology_t topology, uint16_t nodes[1 << TT_PLACE_BITS]);

#endif
