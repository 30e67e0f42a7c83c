/* One rank of a node has hwloc discover the machine, which takes long and is serialised by the
 * kernel. The others read its findings as XML. */
#include <string.h>

#include "topo/nics.h"

struct shared_topology {
    uint64_t bytes;
    bool is_this_system;
    char xml[];
};

static void write_xml(struct tt_arena *arena, hwloc_topology_t topology)
{
    char *xml = NULL;
    int length = 0;
    if (hwloc_topology_export_xmlbuffer(topology, &xml, &length, 0) != 0)
        return;
    size_t bytes = sizeof(struct shared_topology) + (size_t)length;
    uint64_t offset = tt_arena_reserve(arena, bytes);
    struct tt_extent extent;
    if (tt_extent_map(arena, offset, bytes, &extent) == TUTTI_OK) {
        struct shared_topology *shared = (void *)extent.data;
        shared->bytes = (uint64_t)length;
        shared->is_this_system = hwloc_topology_is_thissystem(topology);
        memcpy(shared->xml, xml, (size_t)length);
        tt_extent_unmap(&extent, 0);
        arena->header->topology = offset;
        arena->header->topology_bytes = bytes;
    }
    hwloc_free_xmlbuffer(topology, xml);
}

static tutti_status read_xml(const struct shared_topology *shared, hwloc_topology_t *topology)
{
    if (hwloc_topology_init(topology) != 0)
        return TT_NO_MEMORY("a topology");
    hwloc_topology_set_io_types_filter(*topology, HWLOC_TYPE_FILTER_KEEP_IMPORTANT);
    hwloc_topology_set_flags(*topology,
                             HWLOC_TOPOLOGY_FLAG_INCLUDE_DISALLOWED |
                                 (shared->is_this_system ? HWLOC_TOPOLOGY_FLAG_IS_THISSYSTEM : 0));
    if (hwloc_topology_set_xmlbuffer(*topology, shared->xml, (int)shared->bytes) == 0 &&
        hwloc_topology_load(*topology) == 0)
        return TUTTI_OK;
    hwloc_topology_destroy(*topology);
    return TT_FAIL(TUTTI_ERR_RESOURCE, "hwloc cannot read the node's topology");
}

static tutti_status share_topology(struct tt_arena *arena, hwloc_topology_t *topology)
{
    if (!arena)
        return tt_topology_load(NULL, true, topology);
    tt_arena_lock(arena);
    bool is_first = arena->header->topology_bytes == 0;
    tutti_status status = is_first ? tt_topology_load(NULL, true, topology) : TUTTI_OK;
    if (is_first && status == TUTTI_OK)
        write_xml(arena, *topology);
    tt_arena_unlock(arena);
    if (is_first)
        return status;
    struct tt_extent extent;
    TT_TRY(tt_extent_map(arena, arena->header->topology, arena->header->topology_bytes, &extent));
    status = read_xml((const void *)extent.data, topology);
    tt_extent_unmap(&extent, 0);
    return status;
}

void tt_nics_measure_here(struct tt_nics *nics, struct tt_arena *arena, const char *gpu)
{
    hwloc_topology_t topology = NULL;
    if (share_topology(arena, &topology) != TUTTI_OK)
        return;
    hwloc_bitmap_t cores = hwloc_bitmap_alloc();
    bool is_measured = gpu && tt_nics_measure_from_gpu(nics, topology, gpu);
    if (!is_measured && cores && hwloc_get_cpubind(topology, cores, HWLOC_CPUBIND_THREAD) == 0)
        tt_nics_measure(nics, topology, cores);
    hwloc_bitmap_free(cores);
    hwloc_topology_destroy(topology);
}
