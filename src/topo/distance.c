#include "topo/distance.h"

#include <string.h>

static hwloc_obj_t find_device(hwloc_topology_t topology, const char *name)
{
    for (hwloc_obj_t device = NULL; (device = hwloc_get_next_osdev(topology, device));)
        if (device->attr->osdev.type == HWLOC_OBJ_OSDEV_OPENFABRICS && device->name &&
            strcmp(device->name, name) == 0)
            return device;
    return NULL;
}

int tt_device_distance(hwloc_topology_t topology, hwloc_const_cpuset_t cores, const char *device)
{
    hwloc_obj_t found = find_device(topology, device);
    if (!found)
        return TT_DISTANCE_UNKNOWN;
    hwloc_obj_t part = hwloc_get_non_io_ancestor_obj(topology, found);
    while (part->parent && !hwloc_bitmap_isincluded(cores, part->complete_cpuset))
        part = part->parent;
    return hwloc_bitmap_weight(part->complete_cpuset);
}

void tt_device_distances(const char *const *devices, int *distances, size_t count)
{
    for (size_t i = 0; i < count; i++)
        distances[i] = TT_DISTANCE_UNKNOWN;
    hwloc_topology_t topology = NULL;
    if (hwloc_topology_init(&topology) != 0)
        return;
    hwloc_topology_set_io_types_filter(topology, HWLOC_TYPE_FILTER_KEEP_IMPORTANT);
    hwloc_bitmap_t cores = hwloc_bitmap_alloc();
    if (cores && hwloc_topology_load(topology) == 0 &&
        hwloc_get_cpubind(topology, cores, HWLOC_CPUBIND_THREAD) == 0)
        for (size_t i = 0; i < count; i++)
            distances[i] = tt_device_distance(topology, cores, devices[i]);
    hwloc_bitmap_free(cores);
    hwloc_topology_destroy(topology);
}
