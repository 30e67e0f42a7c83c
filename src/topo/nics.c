/* What hwloc knows of RDMA devices. */
#include "topo/nics.h"

#include <errno.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* These would start GPU drivers, open X displays, and bind this thread to each CPU in turn. Linux's
 * own component finds the caches and the PCI devices. */
static void leave_out_components(hwloc_topology_t topology)
{
    static const char *const names[] = {"cuda",   "gl",  "levelzero", "nvml",
                                        "opencl", "pci", "rsmi",      "x86"};
    for (size_t i = 0; i < TT_LENGTH(names); i++)
        hwloc_topology_set_components(topology, HWLOC_TOPOLOGY_COMPONENTS_FLAG_BLACKLIST, names[i]);
}

/* hwloc gives EINVAL for every file that it dislikes, so the file's head has to tell why. */
static tutti_status explain_refusal(const char *path)
{
    static const char root[] = "<topology";
    static const char version[] = "<topology version=\"";
    char head[512] = "";
    FILE *file = fopen(path, "re");
    size_t length = file ? fread(head, 1, sizeof head - 1, file) : 0;
    int cause = !file || ferror(file) ? errno : 0;
    if (file)
        fclose(file);
    if (cause != 0)
        return TT_FAIL(TUTTI_ERR_ARGUMENT, "%s", tt_errno_text(cause));
    if (length == 0)
        return TT_FAIL(TUTTI_ERR_ARGUMENT, "it is empty");
    if (!strstr(head, root))
        return TT_FAIL(TUTTI_ERR_ARGUMENT, "it is no XML from lstopo");
    const char *stated = strstr(head, version);
    long written_by = stated ? strtol(stated + strlen(version), NULL, 10) : 0;
    long own = hwloc_get_api_version() >> 16;
    if (written_by > own)
        return TT_FAIL(TUTTI_ERR_ARGUMENT,
                       "hwloc %ld wrote it, and this is hwloc %ld; export it again with "
                       "lstopo --export-xml-flags v%ld",
                       written_by, own, own);
    return TT_FAIL(TUTTI_ERR_ARGUMENT,
                   "its XML is cut short or damaged; HWLOC_XML_VERBOSE=1 shows where");
}

tutti_status tt_topology_load(const char *file, bool with_devices, hwloc_topology_t *topology)
{
    if (hwloc_topology_init(topology) != 0)
        return TT_NO_MEMORY("a topology");
    leave_out_components(*topology);
    /* One rank loads it for its neighbours, whose cgroups may allow other cores than its own. */
    if (!file)
        hwloc_topology_set_flags(*topology, HWLOC_TOPOLOGY_FLAG_INCLUDE_DISALLOWED);
    if (with_devices)
        hwloc_topology_set_io_types_filter(*topology, HWLOC_TYPE_FILTER_KEEP_IMPORTANT);
    if ((!file || hwloc_topology_set_xml(*topology, file) == 0) &&
        hwloc_topology_load(*topology) == 0)
        return TUTTI_OK;
    int cause = errno;
    hwloc_topology_destroy(*topology);
    if (!file)
        return TT_FAIL(TUTTI_ERR_ARGUMENT, "hwloc cannot load this host: %s", tt_errno_text(cause));
    tutti_status status = explain_refusal(file);
    return TT_FAIL(status, "hwloc cannot load %.300s: %s", file, tutti_last_error());
}

static hwloc_obj_t next_device(hwloc_topology_t topology, hwloc_obj_t device)
{
    do
        device = hwloc_get_next_osdev(topology, device);
    while (device && (device->attr->osdev.type != HWLOC_OBJ_OSDEV_OPENFABRICS || !device->name));
    return device;
}

/* Returns -1 if hwloc has not recorded that figure. */
static long port_figure(hwloc_obj_t device, int port, const char *name)
{
    char key[32];
    snprintf(key, sizeof key, "Port%d%s", port, name);
    const char *value = hwloc_obj_get_info_by_name(device, key);
    return value ? strtol(value, NULL, 0) : -1;
}

void tt_nics_of_topology(hwloc_topology_t topology, const struct tt_nic_filter *filter,
                         struct tt_nics *nics)
{
    enum {
        ACTIVE = 4
    };
    nics->count = 0;
    for (hwloc_obj_t device = NULL; (device = next_device(topology, device));) {
        for (int port = 1;
             nics->count < TT_MAX_NICS && (port == 1 || port_figure(device, port, "State") >= 0);
             port++) {
            struct tt_nic *nic = &nics->nics[nics->count++];
            long state = port_figure(device, port, "State");
            *nic = (struct tt_nic){.number = (uint8_t)port,
                                   .is_infiniband = port_figure(device, port, "LID") > 0};
            snprintf(nic->device, sizeof nic->device, "%s", device->name);
            if (!tt_nic_filter_allows(filter, nic->device, port))
                nic->unusable = "ruled out by TUTTI_NICS";
            else if (state >= 0 && state != ACTIVE)
                nic->unusable = "not active";
        }
    }
}

static hwloc_obj_t numa_node_of(hwloc_topology_t topology, hwloc_const_cpuset_t cpus)
{
    hwloc_obj_t node =
        hwloc_get_next_obj_covering_cpuset_by_type(topology, cpus, HWLOC_OBJ_NUMANODE, NULL);
    return node && hwloc_bitmap_isincluded(cpus, node->cpuset) ? node : NULL;
}

/* Returns the firmware's figure, or 0 if there is none or either set spans NUMA nodes. */
static int numa_latency(hwloc_topology_t topology, hwloc_const_cpuset_t from,
                        hwloc_const_cpuset_t to)
{
    hwloc_obj_t ends[] = {numa_node_of(topology, from), numa_node_of(topology, to)};
    struct hwloc_distances_s *matrix = NULL;
    unsigned count = 1;
    if (!ends[0] || !ends[1] ||
        hwloc_distances_get_by_type(topology, HWLOC_OBJ_NUMANODE, &count, &matrix,
                                    HWLOC_DISTANCES_KIND_MEANS_LATENCY, 0) != 0 ||
        count == 0)
        return 0;
    hwloc_uint64_t there = 0;
    hwloc_uint64_t back = 0;
    hwloc_distances_obj_pair_values(matrix, ends[0], ends[1], &there, &back);
    hwloc_distances_release(topology, matrix);
    return (int)tt_min(there, UINT8_MAX);
}

/* The distance goes first by the smallest part of the machine that holds both, then by latency. */
static uint16_t distance_to(hwloc_topology_t topology, hwloc_const_cpuset_t cores,
                            hwloc_obj_t device)
{
    hwloc_obj_t root = hwloc_get_non_io_ancestor_obj(topology, device);
    hwloc_obj_t part = root;
    while (part->parent && !hwloc_bitmap_isincluded(cores, part->complete_cpuset))
        part = part->parent;
    int breadth = (int)ceil(8 * log2(tt_max_int(hwloc_bitmap_weight(part->complete_cpuset), 1)));
    return (uint16_t)(breadth << 8 | numa_latency(topology, cores, root->complete_cpuset));
}

static hwloc_obj_t find_device(hwloc_topology_t topology, const struct tt_nic *nic)
{
    hwloc_obj_t device = next_device(topology, NULL);
    while (device && strcmp(device->name, nic->device) != 0)
        device = next_device(topology, device);
    return device;
}

void tt_nics_measure(struct tt_nics *nics, hwloc_topology_t topology, hwloc_const_cpuset_t cores)
{
    for (struct tt_nic *nic = nics->nics; nic < nics->nics + nics->count; nic++) {
        hwloc_obj_t device = find_device(topology, nic);
        nic->distance = device ? distance_to(topology, cores, device) : TT_DISTANCE_UNKNOWN;
        bool is_pci = device && device->parent->type == HWLOC_OBJ_PCI_DEVICE;
        int link = is_pci ? (int)(8 * device->parent->attr->pcidev.linkspeed) : 0;
        if (link > 0 && (nic->gigabits == 0 || link < nic->gigabits))
            nic->gigabits = link;
    }
}

/* Returns how many bridges above the GPU the two meet, or 0 if they are in different PCIe trees. */
static int bridges_between(hwloc_obj_t gpu, hwloc_obj_t device)
{
    int bridges = 1;
    for (hwloc_obj_t bridge = gpu->parent; !bridge->cpuset; bridge = bridge->parent, bridges++)
        for (hwloc_obj_t above = device; above; above = above->parent)
            if (above == bridge)
                return bridges;
    return 0;
}

/* Ports in the GPU's own PCIe tree come first, and the rest as seen from the cores at its root. */
bool tt_nics_measure_from_gpu(struct tt_nics *nics, hwloc_topology_t topology, const char *gpu)
{
    enum {
        PAST_ANY_TREE = 16
    };
    hwloc_obj_t card = hwloc_get_pcidev_by_busidstring(topology, gpu);
    if (!card)
        return false;
    tt_nics_measure(nics, topology, hwloc_get_non_io_ancestor_obj(topology, card)->complete_cpuset);
    for (struct tt_nic *nic = nics->nics; nic < nics->nics + nics->count; nic++) {
        int bridges = bridges_between(card, find_device(topology, nic));
        if (nic->distance != TT_DISTANCE_UNKNOWN)
            nic->distance = (uint16_t)(bridges > 0 ? bridges : nic->distance + PAST_ANY_TREE);
    }
    return true;
}
