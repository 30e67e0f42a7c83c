#include "net/nic/port.h"

#include <endian.h>
#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "base/text.h"

static bool is_infiniband(const struct tt_port *port)
{
    return port->attributes.link_layer != IBV_LINK_LAYER_ETHERNET;
}

static void read_gids(struct ibv_context *device, uint8_t number, struct tt_port *port)
{
    /* An address names its GID with 8 bits. A RoCE table has holes, so a failure is not the end. */
    int length = is_infiniband(port) ? 1 : tt_min_int(port->attributes.gid_tbl_len, UINT8_MAX + 1);
    for (int index = 0; index < length; index++) {
        struct ibv_gid_entry entry;
        if (tt_ibv.query_gid(device, number, (uint32_t)index, &entry, 0, sizeof entry) != 0)
            continue;
        struct tt_gid gid = {.index = (uint8_t)index, .type = (uint8_t)entry.gid_type};
        memcpy(&gid.address, entry.gid.raw, sizeof gid.address);
        tt_gid_consider(&port->gids, &gid);
    }
}

static bool find_pkey(struct ibv_context *device, uint8_t number, int wanted, struct tt_port *port)
{
    for (; port->pkey_index < port->attributes.pkey_tbl_len; port->pkey_index++) {
        __be16 pkey = 0;
        if (tt_ibv.query_pkey(device, number, port->pkey_index, &pkey) == 0 &&
            (be16toh(pkey) & 0x7fff) == wanted)
            return true;
    }
    return false;
}

/* Both fields have one bit set, which stands for a number of lanes or a lane's rate. */
static int gigabits_of(const struct ibv_port_attr *port)
{
    static const int lanes[] = {1, 4, 8, 12, 2, 0, 0, 0};
    static const double rates[] = {2.5, 5, 10, 10, 14, 25, 50, 100};
    if (port->active_width == 0 || port->active_speed == 0)
        return 0;
    return (int)(lanes[__builtin_ctz(port->active_width)] *
                 rates[__builtin_ctz(port->active_speed)]);
}

/* Returns why the port is unusable, or NULL. */
static const char *examine(struct ibv_context *device, const struct tt_settings *settings,
                           struct tt_nic *nic, struct tt_port *port)
{
    if (!tt_nic_filter_allows(&settings->nics, nic->device, nic->number))
        return "ruled out by TUTTI_NICS";
    if (!device)
        return "not to be opened";
    port->is_iwarp = device->device->transport_type == IBV_TRANSPORT_IWARP;
    if (device->device->transport_type != IBV_TRANSPORT_IB && !port->is_iwarp)
        return "neither InfiniBand, RoCE nor iWARP";
    /* The exported call fills only the older fields, while the driver's own fills them all. */
    struct verbs_context *driver = verbs_get_ctx_op(device, query_port);
    if (driver ? driver->query_port(device, nic->number, &port->attributes, sizeof port->attributes)
               : tt_ibv.query_port(device, nic->number, (void *)&port->attributes))
        return "not to be queried";
    nic->is_infiniband = is_infiniband(port);
    nic->gigabits = gigabits_of(&port->attributes);
    if (port->attributes.state != IBV_PORT_ACTIVE)
        return "not active";
    if (nic->is_infiniband && port->attributes.lid == 0)
        return "without a LID";
    if (settings->verbs.pkey && !find_pkey(device, nic->number, settings->verbs.pkey, port))
        return "not in the partition of TUTTI_PKEY";
    read_gids(device, nic->number, port);
    return port->gids.count == 0 && !port->is_iwarp ? "without a GID" : NULL;
}

static void list_ports_of(struct ibv_device *found, const struct tt_settings *settings,
                          struct tt_ports *list)
{
    struct ibv_context *device = tt_ibv.open_device(found);
    struct ibv_device_attr attributes = {.phys_port_cnt = 1};
    if (device)
        tt_ibv.query_device(device, &attributes);
    for (int i = 0; i < attributes.phys_port_cnt && list->nics.count < TT_MAX_NICS; i++) {
        struct tt_port *port = memset(&list->ports[list->nics.count], 0, sizeof *port);
        struct tt_nic *nic = &list->nics.nics[list->nics.count++];
        *nic = (struct tt_nic){.number = (uint8_t)(i + 1)};
        snprintf(nic->device, sizeof nic->device, "%s", found->name);
        nic->unusable = examine(device, settings, nic, port);
    }
    if (device)
        tt_ibv.close_device(device);
}

tutti_status tt_ports_list(const struct tt_settings *settings, struct tt_ports *list)
{
    list->nics.count = 0;
    TT_TRY(tt_ibv_load());
    struct ibv_device **devices = tt_ibv.get_device_list(NULL);
    if (!devices)
        return TUTTI_OK;
    for (struct ibv_device **device = devices; *device; device++)
        list_ports_of(*device, settings, list);
    tt_ibv.free_device_list(devices);
    return TUTTI_OK;
}

tutti_status tt_device_open(const char *name, struct ibv_context **device)
{
    struct ibv_device **devices = tt_ibv.get_device_list(NULL);
    if (!devices)
        return tt_ibv_fail("ibv_get_device_list", errno);
    errno = ENODEV;
    for (struct ibv_device **found = devices; *found; found++)
        if (strcmp((*found)->name, name) == 0)
            *device = tt_ibv.open_device(*found);
    int cause = errno;
    tt_ibv.free_device_list(devices);
    return *device ? TUTTI_OK : tt_ibv_fail("ibv_open_device", cause);
}
