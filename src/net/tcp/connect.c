/* Makes one connection for each pair of ranks that talk. Both directions share it, so that
 * acknowledgements ride on the replies. If both dial at once, the lower rank's call wins. */
#include <errno.h>
#include <netinet/tcp.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/text.h"
#include "net/tcp/stripes.h"

/* In the first round, all routes but the best get little time, in case they swallow packets. The
 * best always gets long enough that one lost packet does not move the job to a slower network. */
#define FIRST_PATIENCE (TT_SECOND / 4)
#define PATIENCE (4 * TT_SECOND)
#define PAUSE_BETWEEN_ROUNDS (TT_SECOND / 10)

/* Callers that do not say who they are must not use up the process's descriptors. */
#define PATIENCE_WITH_STRANGERS (5 * TT_SECOND)
enum {
    MOST_STRANGERS = 64
};

static struct tt_socket *new_socket(struct tt_tcp *tcp, enum tt_socket_state state, int peer)
{
    struct tt_socket *made = calloc(1, sizeof *made);
    if (!made)
        return NULL;
    made->fd = -1;
    made->state = state;
    made->peer = peer;
    tt_list_append(&tcp->unsettled, &made->link);
    return made;
}

static void close_descriptor(struct tt_tcp *tcp, struct tt_socket *sock)
{
    if (sock->fd < 0)
        return;
    /* Closing alone would leave it in the set if a forked child still holds it. */
    epoll_ctl(tcp->epoll, EPOLL_CTL_DEL, sock->fd, NULL);
    close(sock->fd);
    sock->fd = -1;
}

void tt_tcp_close_socket(struct tt_tcp *tcp, struct tt_socket *sock)
{
    close_descriptor(tcp, sock);
    if (sock->peer >= 0 && tcp->links[sock->peer] == sock)
        tcp->links[sock->peer] = NULL;
    sock->state = TT_SOCKET_CLOSED;
    tt_stripes_forget(tcp, sock);
    tt_list_remove(&sock->link);
    tt_list_append(&tcp->unsettled, &sock->link);
}

void tt_tcp_free_socket(struct tt_socket *sock)
{
    free(sock->routes.list);
    free(sock->striping);
    free(sock);
}

bool tt_tcp_watch(struct tt_tcp *tcp, struct tt_socket *sock, int change, uint32_t events)
{
    struct epoll_event event = {.events = events, .data.ptr = sock};
    return epoll_ctl(tcp->epoll, change, sock->fd, &event) == 0;
}

static bool send_hello(struct tt_tcp *tcp, struct tt_socket *sock)
{
    struct tt_tcp_hello hello = {tcp->context.secret, tcp->context.boot->rank, sock->peer,
                                 sock->lane, 0};
    return send(sock->fd, &hello, sizeof hello, MSG_NOSIGNAL) == sizeof hello;
}

enum hello_state {
    HELLO_PARTIAL,
    HELLO_GOOD,
    HELLO_BAD
};

static enum hello_state read_hello(struct tt_tcp *tcp, struct tt_socket *sock)
{
    struct tt_tcp_hello *hello = &sock->hello;
    ssize_t got =
        recv(sock->fd, (char *)hello + sock->hello_bytes, sizeof *hello - sock->hello_bytes, 0);
    if (got <= 0)
        return got < 0 && (errno == EAGAIN || errno == EINTR) ? HELLO_PARTIAL : HELLO_BAD;
    sock->hello_bytes += (size_t)got;
    if (sock->hello_bytes < sizeof *hello)
        return HELLO_PARTIAL;
    const struct tt_boot *boot = tcp->context.boot;
    bool good = hello->secret == tcp->context.secret && hello->to == boot->rank &&
                hello->from >= 0 && hello->from < boot->size && hello->from != boot->rank;
    return good ? HELLO_GOOD : HELLO_BAD;
}

/* Within a host nothing can be congested, and the pacing of a default like BBR costs long messages
 * a tenth of their speed. Every kernel has Reno, and lets any user ask for it. */
static void set_options(int fd)
{
    static const char unpaced[] = "reno";
    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    /* The kernel would end the connection after a quarter of an hour's silence. */
    setsockopt(fd, IPPROTO_TCP, TCP_USER_TIMEOUT, &(int){INT32_MAX}, sizeof(int));
    if (tt_tcp_stays_in_host(fd))
        setsockopt(fd, IPPROTO_TCP, TCP_CONGESTION, unpaced, sizeof unpaced - 1);
}

static void establish(struct tt_tcp *tcp, struct tt_socket *sock)
{
    set_options(sock->fd);
    sock->state = TT_SOCKET_OPEN;
    if (!sock->first)
        tcp->links[sock->peer] = sock;
    /* Nothing that comes back on this rank's own lane is worth waking for. */
    if (sock->lane > 0)
        epoll_ctl(tcp->epoll, EPOLL_CTL_DEL, sock->fd, NULL);
    tt_list_remove(&sock->link);
    tt_list_append(&tcp->open, &sock->link);
}

static bool start_connecting(struct tt_tcp *tcp, struct tt_socket *sock)
{
    sock->deadline = tt_now() + (sock->route == 0 || sock->round > 0 ? PATIENCE : FIRST_PATIENCE);
    sock->fd = tt_route_call(&sock->routes.list[sock->route], sock->port);
    return sock->fd >= 0 && tt_tcp_watch(tcp, sock, EPOLL_CTL_ADD, EPOLLOUT);
}

static bool has_parked_caller(struct tt_tcp *tcp, int peer)
{
    // NOLINTNEXTLINE(clang-analyzer-unix.Malloc): a socket leaves the list before it is freed
    TT_FOR_EACH (at, &tcp->unsettled) {
        const struct tt_socket *sock = TT_CONTAINER(at, struct tt_socket, link);
        if (sock->state == TT_SOCKET_PARKED && sock->peer == peer)
            return true;
    }
    return false;
}

static void give_up(struct tt_tcp *tcp, struct tt_socket *sock)
{
    tt_tcp_close_socket(tcp, sock);
    if (has_parked_caller(tcp, sock->peer))
        return;
    char ip[INET6_ADDRSTRLEN];
    tt_set_error("tcp: cannot connect to port %u at %s: %s", sock->port,
                 tt_ip_text(&sock->routes.list->to.ip, ip), tt_errno_text(sock->best_errno));
    tt_stream_lost(tcp->base.net, sock->peer);
}

/* These errors mean that the network is down, or the peer tired of waiting. Neither need last. */
static bool may_pass(int cause)
{
    return cause == ETIMEDOUT || cause == EHOSTUNREACH || cause == ENETUNREACH ||
           cause == ENETDOWN || cause == EADDRNOTAVAIL || cause == ECONNRESET || cause == EPIPE;
}

/* Tries the next route. The rounds go on for as long as the best route is merely silent. */
static void dial_next_address(struct tt_tcp *tcp, struct tt_socket *sock, int cause)
{
    if (sock->first) {
        tt_tcp_close_socket(tcp, sock);
        return;
    }
    sock->state = TT_SOCKET_CONNECTING;
    sock->hello_bytes = 0;
    for (;; cause = errno) {
        close_descriptor(tcp, sock);
        if (sock->route == 0)
            sock->best_errno = cause;
        if (++sock->route == sock->routes.count)
            break;
        if (start_connecting(tcp, sock))
            return;
    }
    if (!may_pass(sock->best_errno) || has_parked_caller(tcp, sock->peer)) {
        give_up(tcp, sock);
        return;
    }
    sock->route = -1;
    sock->round++;
    sock->deadline = tt_now() + PAUSE_BETWEEN_ROUNDS;
}

void tt_tcp_dial(struct tt_tcp *tcp, int peer)
{
    if (has_parked_caller(tcp, peer))
        return;
    struct tt_socket *sock = new_socket(tcp, TT_SOCKET_CONNECTING, peer);
    if (!sock) {
        tt_set_error("out of memory for a connection");
        tt_stream_lost(tcp->base.net, peer);
        return;
    }
    if (tt_listener_find(&tcp->listener, peer, &sock->port, &sock->routes) != TUTTI_OK) {
        tt_tcp_close_socket(tcp, sock);
        tt_set_error("tcp: %s", tutti_last_error());
        tt_stream_lost(tcp->base.net, peer);
        return;
    }
    sock->route = -1;
    tcp->links[peer] = sock;
    dial_next_address(tcp, sock, 0);
}

struct tt_socket *tt_tcp_dial_lane(struct tt_tcp *tcp, struct tt_socket *link, int lane,
                                   const struct tt_route *route, uint16_t port)
{
    struct tt_socket *sock = new_socket(tcp, TT_SOCKET_CONNECTING, link->peer);
    if (!sock)
        return NULL;
    sock->first = link;
    sock->lane = lane;
    sock->deadline = tt_now() + PATIENCE;
    sock->fd = tt_route_call(route, port);
    if (sock->fd >= 0 && tt_tcp_watch(tcp, sock, EPOLL_CTL_ADD, EPOLLOUT))
        return sock;
    tt_tcp_close_socket(tcp, sock);
    return NULL;
}

static void turn_away_oldest(struct tt_tcp *tcp)
{
    struct tt_socket *oldest = NULL;
    int strangers = 0;
    TT_FOR_EACH (at, &tcp->unsettled) {
        struct tt_socket *sock = TT_CONTAINER(at, struct tt_socket, link);
        if (sock->state == TT_SOCKET_ACCEPTED && strangers++ == 0)
            oldest = sock;
    }
    if (strangers > MOST_STRANGERS)
        tt_tcp_handshake(tcp, oldest);
    if (strangers > MOST_STRANGERS && oldest->state == TT_SOCKET_ACCEPTED)
        tt_tcp_close_socket(tcp, oldest);
}

void tt_tcp_accept(struct tt_tcp *tcp)
{
    for (int taken = 0; taken < MOST_STRANGERS; taken++) {
        int fd = accept4(tcp->listener.fd, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
        if (fd < 0)
            return;
        struct tt_socket *sock = new_socket(tcp, TT_SOCKET_ACCEPTED, -1);
        if (!sock) {
            close(fd);
            continue;
        }
        sock->fd = fd;
        sock->deadline = tt_now() + PATIENCE_WITH_STRANGERS;
        if (!tt_tcp_watch(tcp, sock, EPOLL_CTL_ADD, EPOLLIN))
            tt_tcp_close_socket(tcp, sock);
        turn_away_oldest(tcp);
    }
}

static void answer_caller(struct tt_tcp *tcp, struct tt_socket *caller)
{
    struct tt_socket *own = tcp->links[caller->peer];
    bool is_connected = own && own->state == TT_SOCKET_OPEN;
    if (own && !is_connected && tcp->context.boot->rank < caller->peer) {
        caller->state = TT_SOCKET_PARKED;
    } else if (is_connected || !send_hello(tcp, caller)) {
        tt_tcp_close_socket(tcp, caller);
    } else {
        if (own)
            tt_tcp_close_socket(tcp, own);
        establish(tcp, caller);
    }
}

static void answer_lane(struct tt_tcp *tcp, struct tt_socket *caller)
{
    if (tt_stripes_adopt(tcp, caller) && send_hello(tcp, caller))
        establish(tcp, caller);
    else
        tt_tcp_close_socket(tcp, caller);
}

static void greet_once_connected(struct tt_tcp *tcp, struct tt_socket *sock)
{
    int cause = 0;
    getsockopt(sock->fd, SOL_SOCKET, SO_ERROR, &cause, &(socklen_t){sizeof cause});
    if (cause == 0 && send_hello(tcp, sock) && tt_tcp_watch(tcp, sock, EPOLL_CTL_MOD, EPOLLIN))
        sock->state = TT_SOCKET_GREETING;
    else
        dial_next_address(tcp, sock, cause ? cause : errno);
}

void tt_tcp_handshake(struct tt_tcp *tcp, struct tt_socket *sock)
{
    if (sock->state == TT_SOCKET_CONNECTING) {
        greet_once_connected(tcp, sock);
    } else if (sock->state == TT_SOCKET_GREETING) {
        enum hello_state hello = read_hello(tcp, sock);
        if (hello == HELLO_GOOD && sock->hello.from == sock->peer)
            establish(tcp, sock);
        else if (hello != HELLO_PARTIAL)
            dial_next_address(tcp, sock, ECONNRESET);
    } else if (sock->state == TT_SOCKET_ACCEPTED) {
        enum hello_state hello = read_hello(tcp, sock);
        if (hello == HELLO_GOOD) {
            sock->peer = sock->hello.from;
            (sock->hello.lane == 0 ? answer_caller : answer_lane)(tcp, sock);
        } else if (hello == HELLO_BAD) {
            tt_tcp_close_socket(tcp, sock);
        }
    } else if (sock->state == TT_SOCKET_PARKED) {
        tt_tcp_close_socket(tcp, sock); /* it can only have hung up */
    }
}

void tt_tcp_settle(struct tt_tcp *tcp)
{
    /* Handling one socket may move others, so each pass stops at the first that needs it. */
    TT_FOR_EACH (at, &tcp->unsettled) {
        struct tt_socket *sock = TT_CONTAINER(at, struct tt_socket, link);
        if (sock->state == TT_SOCKET_CLOSED) {
            tt_list_remove(at);
            tt_tcp_free_socket(sock);
        } else if (sock->state == TT_SOCKET_CONNECTING && tt_now() > sock->deadline) {
            dial_next_address(tcp, sock, ETIMEDOUT);
            return;
        } else if (sock->state == TT_SOCKET_ACCEPTED && tt_now() > sock->deadline) {
            tt_tcp_close_socket(tcp, sock);
            return;
        } else if (sock->state == TT_SOCKET_PARKED) {
            answer_caller(tcp, sock);
            if (sock->state != TT_SOCKET_PARKED)
                return;
        }
    }
}
