/* Connects through librdmacm: the only way on iWARP, and the one that agrees on ECE options.
 *
 * The queue pairs are made here and not by librdmacm, which ECE requires, and which lets them share
 * the rail's domain and queues. If both ends call at once, the lower rank's call stands. */
#include <errno.h>
#include <fcntl.h>
#include <ifaddrs.h>
#include <string.h>

#include "net/verbs/state.h"

enum {
    RESOLVE_MILLISECONDS = 5000,
    REJECTED_BY_PEER = 28, /* InfiniBand's "consumer reject" */
    FOR_EVER = 7,
};

#define CHECK(call, ...)                                                                           \
    (tt_cm.call(__VA_ARGS__) == 0 ? TUTTI_OK : tt_ibv_fail("rdma_" #call, errno))

static bool serves_rail(const struct rdma_cm_id *id, const struct tt_rail *rail)
{
    return id->verbs && strcmp(id->verbs->device->name, rail->nic.device) == 0 &&
           id->port_num == rail->nic.number;
}

static struct rdma_cm_id *try_address(struct tt_rail *rail, struct rdma_event_channel *events,
                                      enum rdma_port_space space, struct sockaddr *address)
{
    struct rdma_cm_id *id = NULL;
    if (tt_cm.create_id(events, &id, rail, space) != 0)
        return NULL;
    if (tt_cm.bind_addr(id, address) == 0 && serves_rail(id, rail))
        return id;
    tt_cm.destroy_id(id);
    return NULL;
}

static bool is_routable(const struct sockaddr *address, sa_family_t family)
{
    return address && address->sa_family == family &&
           (family == AF_INET ||
            !IN6_IS_ADDR_LINKLOCAL(
                &((const struct sockaddr_in6 *)(const void *)address)->sin6_addr));
}

struct rdma_cm_id *tt_cm_bind(struct tt_rail *rail, struct rdma_event_channel *events,
                              enum rdma_port_space space, sa_family_t family)
{
    struct ifaddrs *interfaces = NULL;
    struct rdma_cm_id *id = NULL;
    if (getifaddrs(&interfaces) != 0)
        return NULL;
    for (struct ifaddrs *at = interfaces; at && !id; at = at->ifa_next)
        if (is_routable(at->ifa_addr, family))
            id = try_address(rail, events, space, at->ifa_addr);
    freeifaddrs(interfaces);
    return id;
}

tutti_status tt_cm_open_events(struct rdma_event_channel **events)
{
    TT_TRY(tt_cm_load());
    if (!*events)
        *events = tt_cm.create_event_channel();
    if (!*events || fcntl((*events)->fd, F_SETFL, O_NONBLOCK) != 0)
        return tt_ibv_fail("rdma_create_event_channel", errno);
    return TUTTI_OK;
}

tutti_status tt_cm_listen(struct tt_rail *rail)
{
    struct tt_verbs *verbs = rail->verbs;
    TT_TRY(tt_cm_open_events(&verbs->cm_events));
    struct rdma_cm_id *id = tt_cm_bind(rail, verbs->cm_events, RDMA_PS_TCP, AF_INET);
    if (!id)
        id = tt_cm_bind(rail, verbs->cm_events, RDMA_PS_TCP, AF_INET6);
    if (!id)
        return TT_FAIL(TUTTI_ERR_TRANSPORT,
                       "librdmacm needs an IP address on %s:%d, and it has none", rail->nic.device,
                       rail->nic.number);
    if (tt_cm.listen(id, SOMAXCONN) != 0) {
        tutti_status status = tt_ibv_fail("rdma_listen", errno);
        tt_cm.destroy_id(id);
        return status;
    }
    rail->listener = id;
    rail->address.listener = id->route.addr.src_sin6;
    return TUTTI_OK;
}

/* librdmacm cannot connect a queue pair to itself. On InfiniBand and RoCE, plain verbs can. */
static tutti_status connect_to_self(struct tt_path *path)
{
    const struct tt_rail *rail = path->rail;
    TT_TRY(tt_connection_prepare(
        path,
        (struct ibv_qp_attr){.pkey_index = rail->port.pkey_index, .port_num = rail->nic.number},
        IBV_QP_PKEY_INDEX | IBV_QP_PORT));
    TT_TRY(tt_connection_complete(path, &path->connection->hello));
    path->connection->can_send = true;
    return TUTTI_OK;
}

/* Kernels that lack an option keep their defaults. */
static void set_options(struct rdma_cm_id *id, const struct tt_rail *rail)
{
    uint8_t traffic_class = rail->port.traffic_class;
    uint8_t timeout = (uint8_t)rail->settings->ack_timeout;
    if (traffic_class != 0)
        tt_cm.set_option(id, RDMA_OPTION_ID, RDMA_OPTION_ID_TOS, &traffic_class,
                         sizeof traffic_class);
    tt_cm.set_option(id, RDMA_OPTION_ID, RDMA_OPTION_ID_ACK_TIMEOUT, &timeout, sizeof timeout);
}

tutti_status tt_cm_call(struct tt_path *path)
{
    struct tt_rail *rail = path->rail;
    if (path->remote->rank == rail->verbs->context.boot->rank && path->their_rail == rail->index)
        return connect_to_self(path);
    struct sockaddr_in6 from = rail->address.listener;
    struct sockaddr_in6 to = path->theirs->listener;
    from.sin6_port = 0; /* a sockaddr_in has its port at the same place */
    TT_TRY(CHECK(create_id, rail->verbs->cm_events, &path->connection->id, path, RDMA_PS_TCP));
    set_options(path->connection->id, rail);
    return CHECK(resolve_addr, path->connection->id, (struct sockaddr *)&from,
                 (struct sockaddr *)&to, RESOLVE_MILLISECONDS);
}

static tutti_status move_to(struct tt_path *path, enum ibv_qp_state state)
{
    struct ibv_qp_attr attributes = {.qp_state = state};
    int mask = 0;
    TT_TRY(CHECK(init_qp_attr, path->connection->id, &attributes, &mask));
    if (state == IBV_QPS_INIT)
        return tt_connection_prepare(path, attributes, mask);
    attributes.min_rnr_timer = TT_RNR_DELAY;
    return tt_qp_modify(path->connection->queue.qp, attributes, mask);
}

/* A device without ECE refuses these calls, and the connection is none the worse. */
static void offer_ece(const struct tt_connection *connection)
{
    struct ibv_ece options = {0};
    if (tt_ibv.query_ece && tt_ibv.query_ece(connection->queue.qp, &options) == 0)
        tt_cm.set_local_ece(connection->id, &options);
}

static tutti_status connect_queue_pair(struct tt_path *path)
{
    struct ibv_ece options = {0};
    if (tt_ibv.set_ece && tt_cm.get_remote_ece(path->connection->id, &options) == 0 &&
        options.vendor_id != 0)
        tt_ibv.set_ece(path->connection->queue.qp, &options);
    TT_TRY(move_to(path, IBV_QPS_RTR));
    return move_to(path, IBV_QPS_RTS);
}

static struct rdma_conn_param terms_of(const struct tt_path *path)
{
    uint8_t reads = (uint8_t)tt_min(path->rail->address.reads, path->theirs->reads);
    return (struct rdma_conn_param){
        .private_data = &path->connection->hello,
        .private_data_len = sizeof path->connection->hello,
        .responder_resources = reads,
        .initiator_depth = reads,
        .retry_count = (uint8_t)path->rail->settings->retries,
        .rnr_retry_count = FOR_EVER,
        .srq = path->rail->srq != NULL,
        .qp_num = path->connection->queue.qp->qp_num,
    };
}

static tutti_status propose(struct tt_path *path)
{
    TT_TRY(move_to(path, IBV_QPS_INIT));
    offer_ece(path->connection);
    struct rdma_conn_param terms = terms_of(path);
    return CHECK(connect, path->connection->id, &terms);
}

static tutti_status accept_call(struct tt_path *path, struct rdma_cm_id *id,
                                const struct tt_hello *theirs)
{
    tt_connection_close(path);
    tutti_status status = tt_connection_open(path);
    if (!path->connection) {
        tt_cm.destroy_id(id);
        return status;
    }
    path->connection->id = id;
    id->context = path;
    TT_TRY(status);
    set_options(id, path->rail);
    tt_connection_adopt_ring(path->connection, theirs);
    TT_TRY(move_to(path, IBV_QPS_INIT));
    TT_TRY(connect_queue_pair(path));
    path->connection->can_receive = true;
    path->is_closed = false;
    offer_ece(path->connection);
    struct rdma_conn_param terms = terms_of(path);
    return CHECK(accept, id, &terms);
}

static void answer_call(struct tt_rail *rail, struct rdma_cm_id *id, const struct tt_hello *hello)
{
    struct tt_path *path = tt_hello_path(rail, hello);
    bool own_call_stands =
        path && path->connection &&
        (path->connection->can_receive || (path->connection->id && hello->to < hello->from));
    if (!path || own_call_stands) {
        tt_cm.reject(id, NULL, 0);
        tt_cm.destroy_id(id);
    } else if (accept_call(path, id, hello) != TUTTI_OK) {
        tt_path_interrupt(path);
    }
}

static tutti_status take_answer(struct tt_path *path, enum rdma_cm_event_type type,
                                const struct tt_hello *theirs)
{
    struct tt_connection *connection = path->connection;
    if (!connection->can_receive && theirs->secret != path->rail->secret)
        return TT_FAIL(TUTTI_ERR_TRANSPORT, "another job answered");
    if (!connection->can_receive)
        tt_connection_adopt_ring(connection, theirs);
    /* The end that accepts may have been reset more often, and the next call must exceed that. */
    path->generation = (uint32_t)tt_max(path->generation, theirs->generation);
    /* On iWARP the kernel has done the rest, and says ESTABLISHED at once. */
    if (type == RDMA_CM_EVENT_CONNECT_RESPONSE) {
        TT_TRY(connect_queue_pair(path));
        TT_TRY(CHECK(establish, connection->id));
    }
    connection->can_receive = connection->can_send = true;
    return TUTTI_OK;
}

/* If a request crossed the peer's, or a busy peer left it unanswered, it is made again later. */
static tutti_status take_refusal(struct tt_path *path, const struct rdma_cm_event *event)
{
    tt_set_error("librdmacm: %s, status %d", tt_cm.event_str(event->event), event->status);
    if (path->connection->can_send)
        return TUTTI_ERR_TRANSPORT;
    bool has_crossed = event->event == RDMA_CM_EVENT_REJECTED &&
                       (event->status == REJECTED_BY_PEER || path->rail->port.is_iwarp);
    bool may_be_busy = event->event == RDMA_CM_EVENT_UNREACHABLE && path->remote->path_count == 1;
    path->is_closed = !has_crossed && !may_be_busy;
    tt_connection_close(path);
    return TUTTI_OK;
}

static tutti_status take_event(struct tt_path *path, const struct rdma_cm_event *event,
                               const struct tt_hello *hello)
{
    switch (event->event) {
    case RDMA_CM_EVENT_ADDR_RESOLVED:
        return CHECK(resolve_route, event->id, RESOLVE_MILLISECONDS);
    case RDMA_CM_EVENT_ROUTE_RESOLVED:
        return propose(path);
    case RDMA_CM_EVENT_CONNECT_RESPONSE:
    case RDMA_CM_EVENT_ESTABLISHED:
        return take_answer(path, event->event, hello);
    case RDMA_CM_EVENT_DISCONNECTED: /* the peer has finalized, or a request will soon fail */
    case RDMA_CM_EVENT_TIMEWAIT_EXIT:
    case RDMA_CM_EVENT_ADDR_CHANGE:
        return TUTTI_OK;
    default:
        return take_refusal(path, event);
    }
}

static bool is_listener(const struct tt_verbs *verbs, const struct rdma_cm_id *id)
{
    bool is_one = false;
    for (int i = 0; i < verbs->rail_count; i++)
        is_one |= verbs->rails[i].listener == id;
    return is_one;
}

bool tt_cm_poll(struct tt_verbs *verbs)
{
    struct rdma_cm_event *taken = NULL;
    if (tt_cm.get_cm_event(verbs->cm_events, &taken) != 0)
        return false;
    /* An id cannot be destroyed while an event of its is unacknowledged. */
    struct rdma_cm_event event = *taken;
    struct tt_hello hello = {0};
    if (event.param.conn.private_data && event.param.conn.private_data_len >= sizeof hello)
        memcpy(&hello, event.param.conn.private_data, sizeof hello);
    tt_cm.ack_cm_event(taken);
    if (event.event == RDMA_CM_EVENT_CONNECT_REQUEST) {
        answer_call(event.listen_id->context, event.id, &hello);
    } else if (!is_listener(verbs, event.id)) {
        struct tt_path *path = event.id->context;
        if (!path->remote->has_failed && !path->is_broken &&
            take_event(path, &event, &hello) != TUTTI_OK)
            tt_path_interrupt(path);
    }
    return true;
}
