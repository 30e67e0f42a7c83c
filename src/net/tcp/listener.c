#include "net/tcp/listener.h"

#include <errno.h>
#include <unistd.h>

/* Returns the socket, or -1 with errno set. A port of 0 is replaced by the kernel's choice. */
static int listen_at(const struct tt_route *place, uint16_t *port)
{
    union tt_socket_address address;
    socklen_t length = tt_socket_address(place, *port, &address);
    int fd = socket(address.any.sa_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (fd < 0)
        return -1;
    if (address.any.sa_family == AF_INET6)
        setsockopt(fd, IPPROTO_IPV6, IPV6_V6ONLY, &(int){0}, sizeof(int));
    /* The connections of the last job may still linger on a port of a narrow range. */
    if (*port != 0)
        setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int));
    if (bind(fd, &address.any, length) != 0 || listen(fd, SOMAXCONN) != 0 ||
        getsockname(fd, &address.any, &length) != 0) {
        int cause = errno;
        close(fd);
        errno = cause;
        return -1;
    }
    *port = ntohs(address.v4.sin_port); /* at the same place in both families */
    return fd;
}

/* It listens on loopback alone if that reaches all ranks, and else on every interface. */
static int listen_on_port(const struct tt_directory *directory, uint16_t *port)
{
    struct tt_route loopback = tt_loopback_route();
    struct tt_route any = {.to.ip = in6addr_any};
    struct tt_route any_v4 = {.to.ip = tt_ip_from_v4((struct in_addr){htonl(INADDR_ANY)})};
    if (directory->has_one_loopback)
        return listen_at(&loopback, port);
    int fd = listen_at(&any, port);
    return fd < 0 && errno != EADDRINUSE ? listen_at(&any_v4, port) : fd;
}

/* Ranks start at different places in the range, so that those of a node seldom collide. */
static tutti_status start_listening(struct tt_listener *listener, uint16_t *port)
{
    const struct tt_directory *directory = listener->book->directory;
    const struct tt_tcp_settings *settings = listener->book->settings;
    int ports = settings->last_port - settings->first_port + 1;
    for (int64_t tried = 0; tried < ports; tried++) {
        *port = (uint16_t)(settings->first_port + (2L * directory->boot->rank + tried) % ports);
        listener->fd = listen_on_port(directory, port);
        if (listener->fd >= 0)
            return TUTTI_OK;
        if (errno != EADDRINUSE || settings->first_port == 0)
            return TT_FAIL(TUTTI_ERR_TRANSPORT, "cannot listen%s: %s",
                           directory->has_one_loopback ? " on loopback" : "", tt_errno_text(errno));
    }
    return TT_FAIL(
        TUTTI_ERR_TRANSPORT,
        "all the ports of TUTTI_TCP_PORTS=%d-%d are in use; a node needs two for each rank",
        settings->first_port, settings->last_port);
}

tutti_status tt_listener_open(struct tt_listener *listener, struct tt_address_book *book)
{
    *listener = (struct tt_listener){book, .fd = -1};
    TT_TRY(tt_address_book_open(book));
    return start_listening(listener, &listener->port);
}

void tt_listener_post(struct tt_boot *boot, struct tt_listener *listener)
{
    listener->ports = tt_boot_post(boot, &listener->port, sizeof listener->port);
}

void tt_listener_close(struct tt_listener *listener)
{
    if (listener->fd >= 0)
        close(listener->fd);
    listener->fd = -1;
}

tutti_status tt_listener_find(const struct tt_listener *listener, int rank, uint16_t *port,
                              struct tt_routes *routes)
{
    *port = *(const uint16_t *)tt_boot_read(listener->book->directory->boot, listener->ports, rank);
    return tt_routes_find(listener->book, rank, routes);
}
