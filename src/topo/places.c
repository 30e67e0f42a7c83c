#include "topo/places.h"

static uint32_t field_of(hwloc_topology_t topology, hwloc_obj_type_t type, unsigned first,
                         unsigned last)
{
    for (hwloc_obj_t at = NULL; (at = hwloc_get_next_obj_by_type(topology, type, at));)
        if (hwloc_bitmap_isset(at->cpuset, first) && hwloc_bitmap_isset(at->cpuset, last))
            return (at->logical_index + 1) % (1U << TT_PLACE_BITS);
    return 0;
}

uint32_t tt_place_of(hwloc_topology_t topology, unsigned first, unsigned last)
{
    static const hwloc_obj_type_t types[TT_PLACE_LEVELS] = {HWLOC_OBJ_PACKAGE, HWLOC_OBJ_NUMANODE,
                                                            HWLOC_OBJ_L3CACHE};
    uint32_t place = 0;
    for (int i = 0; i < TT_PLACE_LEVELS; i++)
        place = place << TT_PLACE_BITS | field_of(topology, types[i], first, last);
    return place;
}

void tt_list_numa_nodes(hwloc_topology_t topology, uint16_t nodes[1 << TT_PLACE_BITS])
{
    int count = hwloc_get_nbobjs_by_type(topology, HWLOC_OBJ_NUMANODE);
    for (int i = 0; count > 1 && i < count && i + 1 < 1 << TT_PLACE_BITS; i++) {
        hwloc_obj_t node = hwloc_get_obj_by_type(topology, HWLOC_OBJ_NUMANODE, (unsigned)i);
        nodes[i + 1] = (uint16_t)(node->os_index + 1);
    }
}
