/* Makes this host's devices from VERBS_MODEL_DEVICES. */
#include <arpa/inet.h>
#include <string.h>

#include "model.h"

/* The hosts are numbered from 1 as they come, by their first port. */
static int host_number(const char *host)
{
    int index = 0;
    while (index < model.fabric->port_count && strcmp(model.fabric->ports[index].host, host) != 0)
        index++;
    return index + 1;
}

/* "INDEX/TYPE/ADDRESS", where a % in the address stands for the host's number. */
static void add_gid(struct port *port, char *text)
{
    unsigned long index = strtoul(strsep(&text, "/"), NULL, 10);
    const char *type = strsep(&text, "/");
    const char *head = strsep(&text, "%");
    EXPECT(index < GIDS && head, "a GID is INDEX/v1/ADDRESS or INDEX/v2/ADDRESS");
    char address[128];
    snprintf(address, sizeof address, "%s%s%.0d%s", strchr(head, ':') ? "" : "::ffff:", head,
             text ? host_number(port->host) : 0, text ? text : "");
    struct ibv_gid_entry *gid = &port->gids[index];
    if (!port->is_roce)
        memset(port->gids, 0, sizeof port->gids);
    port->is_roce = true;
    gid->gid_type = strcmp(type, "v1") == 0 ? IBV_GID_TYPE_ROCE_V1 : IBV_GID_TYPE_ROCE_V2;
    EXPECT(inet_pton(AF_INET6, address, gid->gid.raw) == 1, "%s is no address", address);
}

static bool drop_feature(struct port *port, const char *word)
{
    static const char *const words[] = {"no-dc",         "no-streams", "no-atomics",
                                        "no-dc-atomics", "no-odp",     "no-srq",
                                        "no-extended",   "no-windows", "no-multicast"};
    for (size_t i = 0; i < LENGTH(words); i++) {
        if (strcmp(word, words[i]) == 0) {
            port->features &= ~(1U << i);
            return true;
        }
    }
    return false;
}

static unsigned defect_of(const char *word)
{
    static const char *const words[] = {
        "dc",  "streams",          "device-memory", "device-atomics",
        "odp", "relaxed-ordering", "multicast",     "large-writes"};
    size_t index = 0;
    while (index < LENGTH(words) && strcmp(word, words[index]) != 0)
        index++;
    EXPECT(index < LENGTH(words), "VERBS_MODEL_DEVICES: %s cannot be broken", word);
    return 1U << index;
}

static void apply(struct port *port, struct local_device *device, char *value)
{
    const char *word = strsep(&value, "=");
    long number = value ? strtol(value, NULL, 10) : 0;
    if (strcmp(word, "gid") == 0 && value)
        add_gid(port, value);
    else if (strcmp(word, "fabric") == 0)
        port->fabric = (int)number;
    else if (strcmp(word, "memory") == 0)
        port->memory_size = (size_t)number;
    else if (strcmp(word, "mtu") == 0)
        port->mtu = (enum ibv_mtu)(__builtin_ctzl((unsigned long)number) - 7);
    else if (strcmp(word, "speed") == 0)
        port->speed = (int)number;
    else if (strcmp(word, "fail-after") == 0)
        device->fail_after = number;
    else if (strcmp(word, "down-for") == 0)
        device->down_for = number;
    else if (strcmp(word, "down-after") == 0)
        device->down_after = number;
    else if (strcmp(word, "lost-arps") == 0)
        device->lost_arps = number;
    else if (strcmp(word, "inline") == 0)
        port->max_inline = (uint32_t)number;
    else if (strcmp(word, "first-pkey") == 0 && value)
        port->pkeys[0] = (uint16_t)strtol(value, NULL, 16);
    else if (strcmp(word, "broken") == 0 && value)
        port->defects |= defect_of(value);
    else if (strcmp(word, "sysfs") == 0 && value)
        snprintf(device->device.ibdev_path, sizeof device->device.ibdev_path, "%s", value);
    else if (strcmp(word, "efa") == 0)
        port->is_efa = true;
    else if (strcmp(word, "down") == 0)
        port->is_down = true;
    else
        EXPECT(drop_feature(port, word), "VERBS_MODEL_DEVICES: what is %s?", word);
}

/* The first process of a host to name a device makes it. */
static int find_or_add(const struct port *port)
{
    struct fabric *fabric = model.fabric;
    for (int i = 0; i < fabric->port_count; i++)
        if (strcmp(fabric->ports[i].host, port->host) == 0 &&
            strcmp(fabric->ports[i].name, port->name) == 0)
            return i;
    EXPECT(fabric->port_count < MAX_PORTS, "too many ports");
    fabric->ports[fabric->port_count] = *port;
    return fabric->port_count++;
}

static void add_device(char *words)
{
    EXPECT(model.device_count < MODEL_DEVICES, "too many devices");
    struct local_device *device = &model.devices[model.device_count];
    *device = (struct local_device){
        .device = {.node_type = IBV_NODE_CA, .transport_type = IBV_TRANSPORT_IB},
        .index = model.device_count++,
        .fail_after = -1,
        .down_after = -1};
    struct port port = {.features = ~0U,
                        .mtu = IBV_MTU_4096,
                        .speed = 32,
                        .memory_size = 128 * 1024,
                        .max_inline = MAX_INLINE,
                        .pkeys = {0xffff, SECOND_PKEY}};
    port.gids[0].gid.global.subnet_prefix = htobe64(UINT64_C(0xfe80) << 48);
    port.gids[0].gid.global.interface_id = htobe64((uint64_t)model.fabric->port_count + 1);
    gethostname(port.host, sizeof port.host - 1);
    snprintf(port.name, sizeof port.name, "%s", strsep(&words, ","));
    snprintf(device->device.name, sizeof device->device.name, "%s", port.name);
    for (char *word = NULL; (word = strsep(&words, ","));)
        apply(&port, device, word);
    if (port.is_efa)
        device->device.transport_type = IBV_TRANSPORT_UNSPECIFIED;
    device->port = find_or_add(&port);
}

void configure_devices(void)
{
    char text[2048];
    const char *wanted = getenv("VERBS_MODEL_DEVICES");
    const char *loss = getenv("VERBS_MODEL_LOSS");
    snprintf(text, sizeof text, "%s", wanted ? wanted : "mlx5_0");
    for (char *rest = text, *words = NULL; (words = strsep(&rest, " +"));)
        add_device(words);
    model.is_late = getenv("VERBS_MODEL_LATE") != NULL;
    model.datagram_loss = loss ? (int)strtol(loss, NULL, 10) : 0;
}
