/* Multicast groups, and as much of librdmacm as it takes to join one. Any address binds to the
 * first device. */
#include <rdma/rdma_cma.h>
#include <string.h>
#include <sys/eventfd.h>

#include "model.h"

struct local_channel {
    struct rdma_event_channel channel;
    struct rdma_cm_event *events[MAX_GROUPS]; /* NULL in a free place */
};

static int change_groups(struct ibv_qp *qp, union ibv_gid from, union ibv_gid to)
{
    union ibv_gid *groups = local_qp(qp)->shared->groups;
    int at = 0;
    model_enter();
    while (at < MAX_GROUPS && memcmp(&groups[at], &from, sizeof from) != 0)
        at++;
    if (at < MAX_GROUPS)
        groups[at] = to;
    model_leave();
    return at < MAX_GROUPS ? 0 : refuse(EINVAL, "a queue pair has no such group, or too many");
}

EXPORT int ibv_attach_mcast(struct ibv_qp *qp, const union ibv_gid *gid, uint16_t lid)
{
    MAY_FAIL(EIO);
    (void)lid;
    return change_groups(qp, (union ibv_gid){0}, *gid);
}

EXPORT int ibv_detach_mcast(struct ibv_qp *qp, const union ibv_gid *gid, uint16_t lid)
{
    (void)lid;
    return change_groups(qp, *gid, (union ibv_gid){0});
}

EXPORT struct rdma_event_channel *rdma_create_event_channel(void)
{
    MAY_FAIL(NULL);
    struct local_channel *channel = allocate(sizeof *channel);
    channel->channel.fd = eventfd(0, EFD_CLOEXEC);
    return &channel->channel;
}

EXPORT void rdma_destroy_event_channel(struct rdma_event_channel *channel)
{
    close(channel->fd);
    free(channel);
}

EXPORT int rdma_create_id(struct rdma_event_channel *channel, struct rdma_cm_id **id, void *context,
                          enum rdma_port_space space)
{
    MAY_FAIL(-1);
    if (space != RDMA_PS_UDP) {
        refuse(EOPNOTSUPP, "the model makes no connections by librdmacm");
        return -1;
    }
    *id = allocate(sizeof **id);
    **id = (struct rdma_cm_id){.channel = channel, .context = context, .ps = space};
    return 0;
}

static struct rdma_cm_event **find_event(struct rdma_event_channel *given,
                                         bool (*fits)(const struct rdma_cm_event *, const void *),
                                         const void *argument)
{
    struct local_channel *channel = OUTER(given, struct local_channel, channel);
    for (size_t i = 0; i < LENGTH(channel->events); i++)
        if (fits(channel->events[i], argument))
            return &channel->events[i];
    return NULL;
}

static bool is_of(const struct rdma_cm_event *event, const void *id)
{
    return (event ? event->id : NULL) == id;
}

static bool is_not_of(const struct rdma_cm_event *event, const void *id)
{
    return !is_of(event, id);
}

EXPORT int rdma_destroy_id(struct rdma_cm_id *id)
{
    struct rdma_cm_event **unread = find_event(id->channel, is_of, id);
    if (unread) {
        free(*unread);
        *unread = NULL;
    }
    if (id->verbs)
        ibv_close_device(id->verbs);
    free(id);
    return 0;
}

EXPORT int rdma_bind_addr(struct rdma_cm_id *id, struct sockaddr *address)
{
    (void)address;
    id->verbs = ibv_open_device(&model.devices[0].device);
    id->port_num = 1;
    return id->verbs ? 0 : -1;
}

EXPORT int rdma_join_multicast(struct rdma_cm_id *id, struct sockaddr *address, void *context)
{
    MAY_FAIL(-1);
    struct rdma_cm_event **place = find_event(id->channel, is_of, NULL);
    EXPECT(place && id->verbs && address->sa_family == AF_INET, "a bad join");
    struct rdma_ud_param group = {context, .ah_attr = {.is_global = 1, .port_num = 1},
                                  .qp_num = MULTICAST_QP, .qkey = RDMA_UDP_QKEY};
    group.ah_attr.grh.dgid.raw[0] = 0xff;
    memcpy(group.ah_attr.grh.dgid.raw + 12, &((struct sockaddr_in *)(void *)address)->sin_addr, 4);
    *place = allocate(sizeof **place);
    **place = (struct rdma_cm_event){id, .event = RDMA_CM_EVENT_MULTICAST_JOIN, .param.ud = group};
    return 0;
}

EXPORT int rdma_get_cm_event(struct rdma_event_channel *channel, struct rdma_cm_event **event)
{
    struct rdma_cm_event **place = find_event(channel, is_not_of, NULL);
    errno = EAGAIN;
    if (!place)
        return -1;
    *event = *place;
    *place = NULL;
    return 0;
}

EXPORT int rdma_ack_cm_event(struct rdma_cm_event *event)
{
    free(event);
    return 0;
}

/* The library must have these too, but no identifier that they take can be made. */
static void never_called(void)
{
    EXPECT(false, "the model makes no connections by librdmacm");
}

#define ABSENT(name)                                                                               \
    EXPORT void absent_##name(void) __asm__("rdma_" #name) __attribute__((alias("never_called")));
ABSENT(listen)
ABSENT(resolve_addr)
ABSENT(resolve_route)
ABSENT(set_option)
ABSENT(init_qp_attr)
ABSENT(connect)
ABSENT(accept)
ABSENT(reject)
ABSENT(establish)
ABSENT(event_str)
ABSENT(set_local_ece)
ABSENT(get_remote_ece)
