#include "net/nic/port.h"

#include <endian.h>
#include <errno.h>
#include <glob.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/text.h"

static bool is_infiniband(const struct tt_port *port)
{
    return port->attributes.link_layer != IBV_LINK_LAYER_ETHERNET;
}

static void read_gids(struct ibv_context *device, uint8_t number, struct tt_port *port)
{
    struct tt_gid of_v1[UINT8_MAX + 1];
    int v1_count = 0;
    /* An address names its GID with 8 bits. A RoCE table has holes, so a failure is not the end. */
    int length = is_infiniband(port) ? 1 : tt_min_int(port->attributes.gid_tbl_len, UINT8_MAX + 1);
    for (int index = 0; index < length; index++) {
        struct ibv_gid_entry entry;
        if (tt_ibv.query_gid(device, number, (uint32_t)index, &entry, 0, sizeof entry) != 0)
            continue;
        struct tt_gid gid = {.index = (uint8_t)index, .type = (uint8_t)entry.gid_type};
        memcpy(&gid.address, entry.gid.raw, sizeof gid.address);
        if (gid.type == IBV_GID_TYPE_ROCE_V1)
            of_v1[v1_count++] = gid;
        else
            tt_gid_consider(&port->gids, &gid);
    }
    for (int i = 0; i < v1_count; i++)
        tt_gid_consider(&port->gids, &of_v1[i]);
}

/* For 0 it finds the first partition with full membership, since two limited members cannot talk.
 */
static bool find_pkey(struct ibv_context *device, uint8_t number, int wanted, struct tt_port *port)
{
    enum {
        FULL_MEMBER = 0x8000
    };
    for (uint16_t index = 0; index < port->attributes.pkey_tbl_len; index++) {
        __be16 entry = 0;
        if (tt_ibv.query_pkey(device, number, index, &entry) != 0)
            continue;
        int pkey = be16toh(entry);
        if (wanted ? (pkey & ~FULL_MEMBER) == wanted : pkey > FULL_MEMBER) {
            port->pkey_index = index;
            return true;
        }
    }
    return false;
}

/* An administrator puts RoCE in the fabric's lossless class by this file of NVIDIA's driver. */
static uint8_t read_traffic_class(const struct ibv_device *device, uint8_t number)
{
    static const char lead[] = "Global tclass=";
    char text[IBV_SYSFS_PATH_MAX + 32];
    snprintf(text, sizeof text, "%s/tc/%d/traffic_class", device->ibdev_path, number);
    FILE *file = fopen(text, "re");
    if (!file)
        return 0;
    bool is_set = fgets(text, sizeof text, file) && strncmp(text, lead, strlen(lead)) == 0;
    fclose(file);
    long class = is_set ? strtol(text + strlen(lead), NULL, 10) : 0;
    return class > 0 && class <= UINT8_MAX ? (uint8_t) class : 0;
}

static const char *name_foreign_device(struct ibv_context *device)
{
    enum {
        AMAZON = 0x1d0f
    };
    struct ibv_device_attr attributes = {0};
    tt_ibv.query_device(device, &attributes);
    return attributes.vendor_id == AMAZON ? "an AWS EFA, which has no reliable connections"
                                          : "neither InfiniBand, RoCE nor iWARP";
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
        return name_foreign_device(device);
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
    if (!find_pkey(device, nic->number, settings->verbs.pkey, port) && settings->verbs.pkey)
        return "not in the partition of TUTTI_PKEY";
    if (settings->verbs.has_traffic_class)
        port->traffic_class = (uint8_t)settings->verbs.traffic_class;
    else if (!nic->is_infiniband)
        port->traffic_class = read_traffic_class(device->device, nic->number);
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

/* Lists the kernel's devices of one class that libibverbs has not shown, so that the line which
 * announces TCP can name them. */
static void list_unseen(const char *pattern, const char *reason, struct tt_nics *nics)
{
    glob_t found;
    if (glob(pattern, 0, NULL, &found) != 0)
        return;
    for (size_t i = 0; i < found.gl_pathc && nics->count < TT_MAX_NICS; i++) {
        const char *name = strrchr(found.gl_pathv[i], '/') + 1;
        bool is_listed = false;
        for (int j = 0; j < nics->count; j++)
            is_listed |= strcmp(nics->nics[j].device, name) == 0;
        if (is_listed)
            continue;
        struct tt_nic *nic = &nics->nics[nics->count++];
        *nic = (struct tt_nic){.number = 1, .unusable = reason};
        snprintf(nic->device, sizeof nic->device, "%s", name);
    }
    globfree(&found);
}

tutti_status tt_ports_list(const struct tt_settings *settings, struct tt_ports *list)
{
    memset(list, 0, sizeof *list);
    tutti_status status = tt_ibv_load();
    struct ibv_device **devices = status == TUTTI_OK ? tt_ibv.get_device_list(NULL) : NULL;
    for (struct ibv_device **device = devices; device && *device; device++)
        list_ports_of(*device, settings, list);
    if (devices)
        tt_ibv.free_device_list(devices);
    list_unseen("/sys/class/cxi/cxi*", "an HPE Slingshot NIC, which has no verbs", &list->nics);
    list_unseen("/sys/class/infiniband/*",
                status == TUTTI_OK ? "without a provider in libibverbs, or without a device file"
                                   : "of no use without libibverbs",
                &list->nics);
    return list->nics.count > 0 ? TUTTI_OK : status;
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
