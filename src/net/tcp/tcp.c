/* Moves bytes over open connections. */
#include <errno.h>
#include <linux/sockios.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/text.h"
#include "net/tcp/stripes.h"

/* At the start, a rank that TCP does not reach within so many seconds counts as unreachable. */
#define LONGEST_FIRST_CALL 10.0

/* Below this, reading the next frames with the same call saves more than the copy costs. */
#define DIRECT_READ_FROM (16 * TT_KIB)

enum {
    POLLS_BETWEEN_EPOLLS = 32
};

static struct tt_tcp *from_base(struct tt_transport *transport)
{
    return TT_CONTAINER(transport, struct tt_tcp, base);
}

/* Turns a system call's result into the bytes moved, and ends the link if it failed. */
static size_t bytes_moved(struct tt_tcp *tcp, struct tt_socket *sock, ssize_t result)
{
    if (result > 0)
        return (size_t)result;
    if (result < 0 && (errno == EAGAIN || errno == EINTR))
        return 0;
    tt_set_error("tcp: %s", result == 0 ? "it closed the connection" : tt_errno_text(errno));
    tt_tcp_close_socket(tcp, sock->first ? sock->first : sock);
    tt_stream_lost(tcp->base.net, sock->peer);
    return 0;
}

/* The kernel cannot read a view, so a piece of it is packed first. What the socket does not take is
 * packed again later, and so nothing is packed for a socket that is full. */
static size_t send_packed(struct tt_tcp *tcp, struct tt_socket *sock, const struct iovec parts[2])
{
    if (sock->is_full && poll(&(struct pollfd){sock->fd, POLLOUT, 0}, 1, 0) == 0)
        return 0;
    size_t bytes = tt_copy_parts(tcp->packed, sizeof tcp->packed, parts);
    ssize_t sent = send(sock->fd, tcp->packed, bytes, MSG_NOSIGNAL);
    sock->is_full = sent != (ssize_t)bytes;
    return bytes_moved(tcp, sock, sent);
}

static size_t send_stripe(struct tt_tcp *tcp, struct tt_stripe stripe, const struct iovec parts[2])
{
    struct iovec taken[2] = {{parts[0].iov_base, tt_min(parts[0].iov_len, stripe.bytes)}, parts[1]};
    taken[1].iov_len = tt_min(parts[1].iov_len, stripe.bytes - taken[0].iov_len);
    if (tt_is_view(parts[1].iov_base))
        return send_packed(tcp, stripe.socket, taken);
    struct msghdr message = {.msg_iov = taken, .msg_iovlen = 2};
    return bytes_moved(tcp, stripe.socket, sendmsg(stripe.socket->fd, &message, MSG_NOSIGNAL));
}

static size_t send_bytes(struct tt_transport *self, int peer, const struct iovec parts[2])
{
    struct tt_tcp *tcp = from_base(self);
    struct tt_socket *link = tcp->links[peer];
    if (!link)
        tt_tcp_dial(tcp, peer);
    if (!link || link->state != TT_SOCKET_OPEN)
        return 0;
    struct tt_stripe stripe = tt_stripe_to_send(tcp, link, parts[1].iov_len);
    size_t bytes = stripe.socket ? send_stripe(tcp, stripe, parts) : 0;
    link->sent += bytes;
    return bytes;
}

static bool receive_bytes(struct tt_tcp *tcp, struct tt_socket *link)
{
    struct tt_net *net = tcp->base.net;
    /* A peer that has left closes its link, and its last bytes may yet wait in a new lane. */
    if (link->striping)
        tt_stripes_hear(tcp, link);
    struct tt_stripe stripe = tt_stripe_to_receive(link);
    if (!stripe.socket)
        return false;
    struct iovec window = tt_stream_window(net, link->peer);
    bool direct = window.iov_len >= DIRECT_READ_FROM;
    if (!direct)
        window = (struct iovec){tcp->buffer, sizeof tcp->buffer};
    size_t room = tt_min(window.iov_len, stripe.bytes);
    size_t bytes =
        bytes_moved(tcp, stripe.socket, recv(stripe.socket->fd, window.iov_base, room, 0));
    if (bytes == 0)
        return false;
    tt_stripes_advance(tcp, link, bytes);
    if (direct)
        tt_stream_filled(net, link->peer, bytes);
    else
        tt_stream_deliver(net, link->peer, tcp->buffer, bytes);
    return true;
}

static bool poll_sockets(struct tt_transport *self)
{
    struct tt_tcp *tcp = from_base(self);
    /* With one peer, reading is as cheap as asking whether there is anything to read. */
    if (tcp->open.next == tcp->open.previous && !tt_list_is_empty(&tcp->open) &&
        tt_list_is_empty(&tcp->unsettled) && ++tcp->polls % POLLS_BETWEEN_EPOLLS != 0)
        return receive_bytes(tcp, TT_CONTAINER(tcp->open.next, struct tt_socket, link));
    struct epoll_event events[64];
    int count = epoll_wait(tcp->epoll, events, TT_LENGTH(events), 0);
    bool moved = false;
    for (int i = 0; i < count; i++) {
        struct tt_socket *sock = events[i].data.ptr;
        /* Callers do not count as progress: a stranger must not hide a stall. */
        moved |= sock && sock->peer >= 0;
        if (!sock)
            tt_tcp_accept(tcp);
        else if (sock->state == TT_SOCKET_OPEN)
            receive_bytes(tcp, sock->first ? sock->first : sock);
        else
            tt_tcp_handshake(tcp, sock);
    }
    /* With events left over, a deadline may have passed only because they are not yet seen. */
    if (count < (int)TT_LENGTH(events))
        tt_tcp_settle(tcp);
    return moved;
}

static bool is_drained(struct tt_transport *self)
{
    TT_FOR_EACH (at, &from_base(self)->open) {
        int unacknowledged = 0;
        ioctl(TT_CONTAINER(at, struct tt_socket, link)->fd, SIOCOUTQ, &unacknowledged);
        if (unacknowledged > 0)
            return false;
    }
    return true;
}

static int arm(struct tt_transport *self)
{
    return from_base(self)->epoll;
}

static void describe(struct tt_transport *self, int peer, char *text, size_t room)
{
    const struct tt_socket *sock = peer >= 0 ? from_base(self)->links[peer] : NULL;
    char ip[INET6_ADDRSTRLEN];
    if (sock && sock->state != TT_SOCKET_OPEN)
        tt_append(text, room, ", no answer yet from port %u at %s", sock->port,
                  tt_ip_text(&sock->routes.list->to.ip, ip));
}

static const char *outage(struct tt_transport *self, int peer)
{
    const struct tt_socket *sock = from_base(self)->links[peer];
    return sock && sock->state != TT_SOCKET_OPEN && sock->round > 0 ? "tcp: no call gets through"
                                                                    : NULL;
}

static void give_up(struct tt_transport *self, int peer)
{
    struct tt_tcp *tcp = from_base(self);
    if (tcp->links[peer])
        tt_tcp_close_socket(tcp, tcp->links[peer]);
}

static void close_tcp(struct tt_transport *self)
{
    struct tt_tcp *tcp = from_base(self);
    struct tt_link *lists[] = {&tcp->open, &tcp->unsettled};
    for (size_t i = 0; i < TT_LENGTH(lists); i++) {
        TT_FOR_EACH (at, lists[i]) {
            struct tt_socket *sock = TT_CONTAINER(at, struct tt_socket, link);
            if (sock->fd >= 0)
                close(sock->fd);
            tt_tcp_free_socket(sock);
        }
    }
    tt_listener_close(&tcp->listener);
    if (tcp->epoll >= 0)
        close(tcp->epoll);
    free(tcp->links);
    free(tcp);
}

static tutti_status create(const struct tt_transport_context *context, struct tt_tcp **made)
{
    static const struct tt_transport_ops ops = {
        .id = TT_TRANSPORT_TCP,
        .eager_limit = 64 * TT_KIB,
        .send = send_bytes,
        .poll = poll_sockets,
        .is_drained = is_drained,
        .describe = describe,
        .close = close_tcp,
        .arm = arm,
        .outage = outage,
        .give_up = give_up,
    };
    struct tt_tcp *tcp = *made = calloc(1, sizeof *tcp);
    if (!tcp)
        return TT_NO_MEMORY("the tcp transport");
    tcp->base = (struct tt_transport){.ops = &ops, .net = context->net};
    tcp->context = *context;
    tcp->listener.fd = -1;
    tcp->epoll = -1;
    tt_list_init(&tcp->open);
    tt_list_init(&tcp->unsettled);
    tcp->links = calloc((size_t)context->boot->size, sizeof(struct tt_socket *));
    if (!tcp->links)
        return TT_NO_MEMORY("the table of connections");
    tcp->epoll = epoll_create1(EPOLL_CLOEXEC);
    if (tcp->epoll < 0)
        return TT_FAIL(TUTTI_ERR_RESOURCE, "epoll: %s", tt_errno_text(errno));
    return TUTTI_OK;
}

static tutti_status start_listening(struct tt_tcp *tcp)
{
    TT_TRY(tt_listener_open(&tcp->listener, tcp->context.addresses));
    struct epoll_event callers = {.events = EPOLLIN, .data.ptr = NULL};
    if (epoll_ctl(tcp->epoll, EPOLL_CTL_ADD, tcp->listener.fd, &callers) != 0)
        return TT_FAIL(TUTTI_ERR_RESOURCE, "epoll: %s", tt_errno_text(errno));
    return TUTTI_OK;
}

tutti_status tt_tcp_open(const struct tt_transport_context *context,
                         struct tt_transport **transport)
{
    struct tt_tcp *tcp = NULL;
    tutti_status status = create(context, &tcp);
    if (!tcp)
        return status;
    if (status == TUTTI_OK)
        status = start_listening(tcp);
    if (status == TUTTI_OK)
        *transport = &tcp->base;
    else
        close_tcp(&tcp->base);
    return status;
}

void tt_tcp_post(struct tt_boot *boot, struct tt_transport *transport)
{
    struct tt_listener none = {.fd = -1};
    tt_listener_post(boot, transport ? &from_base(transport)->listener : &none);
}

tutti_status tt_tcp_prove(struct tt_transport *transport)
{
    const struct tt_tcp *tcp = from_base(transport);
    double timeout = tcp->context.settings->timeout;
    double seconds = timeout > 0 && timeout < LONGEST_FIRST_CALL ? timeout : LONGEST_FIRST_CALL;
    return tt_check_reach(&tcp->listener, (int64_t)(seconds * TT_SECOND));
}
