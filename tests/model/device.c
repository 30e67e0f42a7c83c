/* Devices, what they say of themselves, and their domains and addresses. */
#include <string.h>
#include <sys/eventfd.h>

#include "model.h"

EXPORT struct ibv_device **ibv_get_device_list(int *count)
{
    MAY_FAIL(NULL);
    model_start();
    struct ibv_device **list = allocate((MODEL_DEVICES + 1) * sizeof(struct ibv_device *));
    for (int i = 0; i < model.device_count; i++)
        list[i] = &model.devices[i].device;
    if (count)
        *count = model.device_count;
    return list;
}

EXPORT void ibv_free_device_list(struct ibv_device **list)
{
    free(list);
}

EXPORT const char *ibv_get_device_name(struct ibv_device *device)
{
    return device->name;
}

EXPORT int ibv_query_device(struct ibv_context *context, struct ibv_device_attr *attributes)
{
    MAY_FAIL(EIO);
    unsigned features = port_of(context)->features;
    *attributes = (struct ibv_device_attr){
        .vendor_id = port_of(context)->is_efa ? 0x1d0f : 0x2c9,
        .device_cap_flags = features & HAS_WINDOWS ? IBV_DEVICE_MEM_WINDOW : 0,
        .max_mcast_grp = features & HAS_MULTICAST ? MAX_GROUPS : 0,
        .vendor_part_id = 4123, /* ConnectX-6, for programs that go by it */
        .max_mr_size = UINT64_MAX,
        .max_qp = MAX_QPS,
        .max_qp_wr = MAX_DEPTH,
        .max_sge = MAX_SGE,
        .max_cqe = MAX_COMPLETIONS,
        .max_qp_rd_atom = MAX_READS,
        .max_qp_init_rd_atom = MAX_READS,
        .atomic_cap = features & HAS_ATOMICS ? IBV_ATOMIC_HCA : IBV_ATOMIC_NONE,
        .max_srq = features & HAS_SRQ ? 64 : 0,
        .max_srq_wr = features & HAS_SRQ ? MAX_DEPTH : 0,
        .max_srq_sge = 1,
        .max_ah = INT32_MAX,
        .max_pkeys = PKEYS,
        .phys_port_cnt = 1,
    };
    return 0;
}

static uint32_t on_demand_operations(const struct port *port)
{
    return port->features & HAS_ODP ? IBV_ODP_SUPPORT_SEND | IBV_ODP_SUPPORT_RECV |
                                          IBV_ODP_SUPPORT_WRITE | IBV_ODP_SUPPORT_READ
                                    : 0;
}

static int query_device_ex(struct ibv_context *context,
                           const struct ibv_query_device_ex_input *input,
                           struct ibv_device_attr_ex *attributes, size_t bytes)
{
    MAY_FAIL(EIO);
    (void)input;
    const struct port *port = port_of(context);
    struct ibv_device_attr_ex all = {.max_dm_size = port->memory_size};
    if (ibv_query_device(context, &all.orig_attr) != 0)
        return errno;
    all.odp_caps.general_caps = port->features & HAS_ODP ? IBV_ODP_SUPPORT : 0;
    all.odp_caps.per_transport_caps.rc_odp_caps = on_demand_operations(port);
    memcpy(attributes, &all, bytes < sizeof all ? bytes : sizeof all);
    return 0;
}

static int query_port(struct ibv_context *context, uint8_t number, struct ibv_port_attr *attributes,
                      size_t bytes)
{
    MAY_FAIL(EIO);
    const struct port *port = port_of(context);
    struct ibv_port_attr all = {
        .state = port->is_down ? IBV_PORT_DOWN : IBV_PORT_ACTIVE,
        .max_mtu = IBV_MTU_4096,
        .active_mtu = port->mtu,
        .gid_tbl_len = GIDS,
        .max_msg_sz = MAX_MESSAGE,
        .pkey_tbl_len = PKEYS,
        .lid = port->is_roce ? 0 : (uint16_t)(device_of(context)->port + 1),
        .active_width = 2,
        .active_speed = (uint8_t)port->speed,
        .link_layer = port->is_roce ? IBV_LINK_LAYER_ETHERNET : IBV_LINK_LAYER_INFINIBAND,
    };
    memcpy(attributes, &all, bytes < sizeof all ? bytes : sizeof all);
    return number == 1 ? 0 : refuse(EINVAL, "there is no such port");
}

EXPORT int ibv_query_port(struct ibv_context *context, uint8_t number,
                          struct _compat_ibv_port_attr *attributes)
{
    return query_port(context, number, (void *)attributes,
                      offsetof(struct ibv_port_attr, port_cap_flags2));
}

static bool has_gid(const struct port *port, uint32_t index)
{
    return index < GIDS && (port->gids[index].gid.global.subnet_prefix ||
                            port->gids[index].gid.global.interface_id);
}

EXPORT int _ibv_query_gid_ex(struct ibv_context *context, uint32_t port, uint32_t index,
                             struct ibv_gid_entry *entry, uint32_t flags, size_t bytes)
{
    MAY_FAIL(EIO);
    if (port != 1 || flags || bytes < sizeof *entry || !has_gid(port_of(context), index))
        return index < GIDS ? ENODATA : EINVAL;
    *entry = port_of(context)->gids[index];
    entry->gid_index = index;
    entry->port_num = port;
    return 0;
}

EXPORT int ibv_query_gid(struct ibv_context *context, uint8_t port, int index, union ibv_gid *gid)
{
    if (port != 1 || index < 0 || index >= GIDS)
        return -1;
    *gid = port_of(context)->gids[index].gid;
    return 0;
}

EXPORT int ibv_query_pkey(struct ibv_context *context, uint8_t port, int index, __be16 *pkey)
{
    MAY_FAIL(EIO);
    if (port != 1 || index < 0 || index >= PKEYS)
        return -1;
    *pkey = htobe16(port_of(context)->pkeys[index]);
    return 0;
}

EXPORT enum ibv_fork_status ibv_is_fork_initialized(void)
{
    return IBV_FORK_UNNEEDED;
}

EXPORT struct ibv_pd *ibv_alloc_pd(struct ibv_context *context)
{
    MAY_FAIL(NULL);
    struct local_pd *pd = allocate(sizeof *pd);
    model_enter();
    pd->pd = (struct ibv_pd){context, ++model.fabric->serials};
    model_leave();
    return &pd->pd;
}

EXPORT int ibv_dealloc_pd(struct ibv_pd *pd)
{
    EXPECT(OUTER(pd, struct local_pd, pd)->users == 0, "a protection domain is freed while in use");
    free(pd);
    return 0;
}

static struct ibv_td *alloc_td(struct ibv_context *context, struct ibv_td_init_attr *attributes)
{
    MAY_FAIL(NULL);
    (void)attributes;
    struct ibv_td *td = allocate(sizeof *td);
    td->context = context;
    return td;
}

static int dealloc_td(struct ibv_td *td)
{
    free(td);
    return 0;
}

static struct ibv_pd *alloc_parent_domain(struct ibv_context *context,
                                          struct ibv_parent_domain_init_attr *attributes)
{
    MAY_FAIL(NULL);
    struct local_pd *pd = allocate(sizeof *pd);
    pd->pd = (struct ibv_pd){context, attributes->pd->handle};
    return &pd->pd;
}

int check_path(const struct ibv_context *context, const struct ibv_ah_attr *path)
{
    if (path->port_num != 1 || path->sl > 15 || path->grh.flow_label >> 20)
        return refuse(EINVAL, "a path has a bad port, service level or flow label");
    if (path->is_global ? !has_gid(port_of(context), path->grh.sgid_index)
                        : port_of(context)->is_roce)
        return refuse(EINVAL, "a path has no source GID");
    model.counters.flow_labels |= INT64_C(1) << path->grh.flow_label % 63;
    model.counters.service_level = path->sl;
    model.counters.traffic_class = path->grh.traffic_class;
    return 0;
}

EXPORT struct ibv_ah *ibv_create_ah(struct ibv_pd *pd, struct ibv_ah_attr *attributes)
{
    MAY_FAIL(NULL);
    model_enter();
    int cause = check_path(pd->context, attributes);
    model_leave();
    if (cause != 0 || !resolve_by_arp(pd->context, attributes))
        return NULL;
    struct local_ah *ah = allocate(sizeof *ah);
    *ah = (struct local_ah){{pd->context, pd}, *attributes};
    model_enter();
    OUTER(pd, struct local_pd, pd)->users++;
    model.counters.address_handles++;
    model_leave();
    return &ah->ah;
}

EXPORT int ibv_destroy_ah(struct ibv_ah *ah)
{
    model_enter();
    EXPECT(OUTER(ah, struct local_ah, ah)->users == 0,
           "an address is destroyed while a request uses it");
    OUTER(ah->pd, struct local_pd, pd)->users--;
    model_leave();
    free(ah);
    return 0;
}

EXPORT struct ibv_context *ibv_open_device(struct ibv_device *device)
{
    MAY_FAIL(NULL);
    struct verbs_context *context = allocate(sizeof *context);
    context->sz = sizeof *context;
    context->context = (struct ibv_context){
        device, .cmd_fd = -1, .async_fd = eventfd(0, EFD_CLOEXEC), .num_comp_vectors = 1};
    context->context.abi_compat = __VERBS_ABI_IS_EXTENDED; // NOLINT(performance-no-int-to-ptr)
    context->query_port = query_port;
    context->query_device_ex = query_device_ex;
    if (port_of(&context->context)->features & HAS_EXTENDED) {
        context->alloc_td = alloc_td;
        context->dealloc_td = dealloc_td;
        context->alloc_parent_domain = alloc_parent_domain;
    }
    memory_operations(context);
    window_operations(context);
    completion_operations(context);
    queue_pair_operations(context);
    posting_operations(context);
    return &context->context;
}

EXPORT int ibv_close_device(struct ibv_context *context)
{
    close(context->async_fd);
    free(OUTER(context, struct verbs_context, context));
    return 0;
}

/* The one event that it has. It never blocks. */
EXPORT int ibv_get_async_event(struct ibv_context *context, struct ibv_async_event *event)
{
    struct local_device *device = device_of(context);
    model_enter();
    bool is_news = port_of(context)->is_down && !device->has_told_of_down;
    device->has_told_of_down |= is_news;
    model_leave();
    *event = (struct ibv_async_event){{.port_num = 1}, IBV_EVENT_PORT_ERR};
    errno = EAGAIN;
    return is_news ? 0 : -1;
}

EXPORT void ibv_ack_async_event(struct ibv_async_event *event)
{
    (void)event;
}

EXPORT const char *ibv_event_type_str(enum ibv_event_type type)
{
    return type == IBV_EVENT_PORT_ERR ? "the port is down" : "unknown";
}

EXPORT bool mlx5dv_is_supported(struct ibv_device *device)
{
    return strncmp(device->name, "mlx5", 4) == 0;
}

EXPORT int mlx5dv_query_device(struct ibv_context *context, struct mlx5dv_context *attributes)
{
    MAY_FAIL(EIO);
    const struct port *port = port_of(context);
    attributes->comp_mask &= MLX5DV_CONTEXT_MASK_DC_ODP_CAPS | MLX5DV_CONTEXT_MASK_DCI_STREAMS;
    attributes->dc_odp_caps = on_demand_operations(port);
    attributes->dci_streams_caps.max_log_num_concurent =
        port->features & HAS_STREAMS ? LOG_STREAMS : 0;
    return 0;
}

EXPORT const char *ibv_wc_status_str(enum ibv_wc_status status)
{
    static const char *const names[] = {
        [IBV_WC_SUCCESS] = "success",
        [IBV_WC_LOC_LEN_ERR] = "too long for the local buffer",
        [IBV_WC_LOC_PROT_ERR] = "a bad local key",
        [IBV_WC_WR_FLUSH_ERR] = "flushed",
        [IBV_WC_REM_INV_REQ_ERR] = "the target found the request invalid",
        [IBV_WC_REM_ACCESS_ERR] = "the target denied access",
        [IBV_WC_REM_OP_ERR] = "the target failed",
        [IBV_WC_RETRY_EXC_ERR] = "no answer after all retries",
        [IBV_WC_RNR_RETRY_EXC_ERR] = "the target posted no receive",
    };
    return status < LENGTH(names) && names[status] ? names[status] : "unknown";
}
