#include "net/verbs/port.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "base/text.h"
#include "topo/distance.h"

static bool is_infiniband(const struct tt_port *port)
{
    return port->attributes.link_layer != IBV_LINK_LAYER_ETHERNET;
}

static void read_gids(struct ibv_context *device, struct tt_port *port)
{
    /* An address names its GID with 8 bits. A RoCE table has holes, so a failure is not the end. */
    int length = is_infiniband(port) ? 1 : tt_min_int(port->attributes.gid_tbl_len, UINT8_MAX + 1);
    for (int index = 0; index < length; index++) {
        struct ibv_gid_entry entry;
        if (tt_ibv.query_gid(device, port->number, (uint32_t)index, &entry, 0, sizeof entry) != 0)
            continue;
        struct tt_gid gid = {.index = (uint8_t)index, .type = (uint8_t)entry.gid_type};
        memcpy(&gid.address, entry.gid.raw, sizeof gid.address);
        tt_gid_consider(&port->gids, &gid);
    }
}

/* Returns why the port is unusable, or NULL. */
static const char *examine(struct ibv_context *device, const struct tt_nic_filter *filter,
                           struct tt_port *port)
{
    if (!tt_nic_filter_allows(filter, port->device, port->number))
        return "ruled out by TUTTI_NICS";
    if (!device)
        return "cannot be opened";
    if (device->device->transport_type != IBV_TRANSPORT_IB)
        return "neither InfiniBand nor RoCE";
    if (tt_ibv.query_port(device, port->number, (void *)&port->attributes) != 0)
        return "cannot be queried";
    if (port->attributes.state != IBV_PORT_ACTIVE)
        return "not active";
    if (is_infiniband(port) && port->attributes.lid == 0)
        return "without a LID";
    read_gids(device, port);
    return port->gids.count == 0 ? "without a GID" : NULL;
}

static void list_ports_of(struct ibv_device *found, const struct tt_nic_filter *filter,
                          struct tt_port_list *list)
{
    struct ibv_context *device = tt_ibv.open_device(found);
    struct ibv_device_attr attributes = {.phys_port_cnt = 1};
    if (device)
        tt_ibv.query_device(device, &attributes);
    for (int i = 0; i < attributes.phys_port_cnt && list->count < TT_MAX_PORTS; i++) {
        struct tt_port *port = &list->ports[list->count++];
        *port = (struct tt_port){.number = (uint8_t)(i + 1)};
        snprintf(port->device, sizeof port->device, "%s", found->name);
        port->unusable = examine(device, filter, port);
    }
    if (device)
        tt_ibv.close_device(device);
}

/* hwloc takes milliseconds to load, so it is asked only if there is a choice. */
static void measure_distances(struct tt_port_list *list)
{
    const char *devices[TT_MAX_PORTS];
    int distances[TT_MAX_PORTS];
    size_t usable = 0;
    for (size_t i = 0; i < list->count; i++) {
        devices[i] = list->ports[i].device;
        usable += !list->ports[i].unusable;
    }
    if (usable < 2)
        return;
    tt_device_distances(devices, distances, list->count);
    for (size_t i = 0; i < list->count; i++)
        list->ports[i].distance = distances[i];
}

tutti_status tt_ports_list(const struct tt_nic_filter *filter, struct tt_port_list *list)
{
    list->count = 0;
    TT_TRY(tt_ibv_load());
    struct ibv_device **devices = tt_ibv.get_device_list(NULL);
    if (!devices)
        return TUTTI_OK;
    for (struct ibv_device **device = devices; *device; device++)
        list_ports_of(*device, filter, list);
    tt_ibv.free_device_list(devices);
    measure_distances(list);
    return TUTTI_OK;
}

static bool is_better(const struct tt_port *port, const struct tt_port *than)
{
    if (port->distance != than->distance)
        return port->distance < than->distance;
    return is_infiniband(port) && !is_infiniband(than);
}

tutti_status tt_ports_choose(const struct tt_port_list *list, struct tt_port *port)
{
    const struct tt_port *best = NULL;
    char reasons[TT_ERROR_MAX] = "";
    for (const struct tt_port *at = list->ports; at < list->ports + list->count; at++) {
        if (at->unusable)
            tt_append(reasons, sizeof reasons, "%s %s:%d is %s", *reasons ? "," : "", at->device,
                      at->number, at->unusable);
        else if (!best || is_better(at, best))
            best = at;
    }
    if (list->count == 0)
        return TT_FAIL(TUTTI_ERR_TRANSPORT, "no RDMA device found");
    if (!best)
        return TT_FAIL(TUTTI_ERR_TRANSPORT, "no usable RDMA port:%s", reasons);
    *port = *best;
    return TUTTI_OK;
}

tutti_status tt_port_open(const struct tt_port *port, struct ibv_context **device)
{
    struct ibv_device **devices = tt_ibv.get_device_list(NULL);
    if (!devices)
        return tt_ibv_fail("ibv_get_device_list", errno);
    errno = ENODEV;
    for (struct ibv_device **found = devices; *found; found++)
        if (strcmp((*found)->name, port->device) == 0)
            *device = tt_ibv.open_device(*found);
    int cause = errno;
    tt_ibv.free_device_list(devices);
    return *device ? TUTTI_OK : tt_ibv_fail("ibv_open_device", cause);
}
