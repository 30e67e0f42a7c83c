#include "net/tcp/address.h"

#include <errno.h>
#include <ifaddrs.h>
#include <net/if.h>
#include <string.h>
#include <unistd.h>

static struct in6_addr loopback(void)
{
    return tt_ip_from_v4((struct in_addr){htonl(INADDR_LOOPBACK)});
}

socklen_t tt_socket_address(const struct in6_addr *ip, uint16_t port, union tt_socket_address *out)
{
    if (IN6_IS_ADDR_V4MAPPED(ip)) {
        out->v4 = (struct sockaddr_in){AF_INET, htons(port), .sin_addr = {ip->s6_addr32[3]}};
        return sizeof out->v4;
    }
    out->v6 = (struct sockaddr_in6){AF_INET6, htons(port), .sin6_addr = *ip};
    return sizeof out->v6;
}

static void add_addresses(const struct ifaddrs *interfaces, int family,
                          struct tt_tcp_endpoint *endpoint)
{
    for (const struct ifaddrs *at = interfaces; at; at = at->ifa_next) {
        const union tt_socket_address *address = (const void *)at->ifa_addr;
        if (!address || address->any.sa_family != family || !(at->ifa_flags & IFF_UP) ||
            (at->ifa_flags & IFF_LOOPBACK))
            continue;
        struct in6_addr ip =
            family == AF_INET ? tt_ip_from_v4(address->v4.sin_addr) : address->v6.sin6_addr;
        if (!IN6_IS_ADDR_LINKLOCAL(&ip) && endpoint->count < TT_TCP_MAX_ADDRESSES)
            endpoint->addresses[endpoint->count++] = ip;
    }
}

static bool listen_on(struct in6_addr ip, int *fd, uint16_t *port)
{
    union tt_socket_address address;
    socklen_t length = tt_socket_address(&ip, 0, &address);
    *fd = socket(address.any.sa_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (*fd < 0)
        return false;
    if (address.any.sa_family == AF_INET6)
        setsockopt(*fd, IPPROTO_IPV6, IPV6_V6ONLY, &(int){0}, sizeof(int));
    if (bind(*fd, &address.any, length) != 0 || listen(*fd, SOMAXCONN) != 0 ||
        getsockname(*fd, &address.any, &length) != 0) {
        int cause = errno;
        close(*fd);
        *fd = -1;
        errno = cause;
        return false;
    }
    *port = ntohs(address.v4.sin_port); /* at the same place in both families */
    return true;
}

tutti_status tt_tcp_listen(bool loopback_only, int *fd, struct tt_tcp_endpoint *endpoint)
{
    memset(endpoint, 0, sizeof *endpoint);
    struct in6_addr any_v4 = tt_ip_from_v4((struct in_addr){htonl(INADDR_ANY)});
    bool listening = loopback_only ? listen_on(loopback(), fd, &endpoint->port)
                                   : listen_on(in6addr_any, fd, &endpoint->port) ||
                                         listen_on(any_v4, fd, &endpoint->port);
    if (!listening)
        return TT_FAIL(TUTTI_ERR_TRANSPORT, "cannot listen%s: %s",
                       loopback_only ? " on loopback" : "", tt_errno_text(errno));
    if (loopback_only)
        return TUTTI_OK;

    struct ifaddrs *interfaces = NULL;
    if (getifaddrs(&interfaces) != 0)
        return TT_FAIL(TUTTI_ERR_TRANSPORT, "getifaddrs: %s", tt_errno_text(errno));
    add_addresses(interfaces, AF_INET, endpoint);
    add_addresses(interfaces, AF_INET6, endpoint);
    freeifaddrs(interfaces);
    if (endpoint->count == 0)
        return TT_FAIL(TUTTI_ERR_TRANSPORT, "no interface but loopback is up and has an address");
    return TUTTI_OK;
}

/* A shared subnet shows as a long common prefix. -1 for an address that is also this host's, as a
 * container bridge's often is: it would lead back here. */
static int likelihood(const struct tt_tcp_endpoint *mine, const struct in6_addr *theirs)
{
    int best = 0;
    for (int i = 0; i < mine->count; i++)
        best = tt_max_int(best, tt_ip_common_bits(&mine->addresses[i], theirs));
    return best == 128 ? -1 : best;
}

void tt_tcp_order_addresses(const struct tt_tcp_endpoint *mine, bool shares_loopback,
                            struct tt_tcp_endpoint *theirs)
{
    struct tt_tcp_endpoint ordered = {.port = theirs->port};
    if (shares_loopback) {
        ordered.addresses[ordered.count++] = loopback();
        *theirs = ordered;
        return;
    }
    for (int i = 0; i < tt_min_int(theirs->count, TT_TCP_MAX_ADDRESSES); i++) {
        int score = likelihood(mine, &theirs->addresses[i]);
        if (score < 0)
            continue;
        int at = ordered.count++;
        for (; at > 0 && likelihood(mine, &ordered.addresses[at - 1]) < score; at--)
            ordered.addresses[at] = ordered.addresses[at - 1];
        ordered.addresses[at] = theirs->addresses[i];
    }
    *theirs = ordered;
}

bool tt_tcp_stays_in_host(int fd)
{
    union tt_socket_address here = {0};
    union tt_socket_address there = {0};
    if (getsockname(fd, &here.any, &(socklen_t){sizeof here}) != 0 ||
        getpeername(fd, &there.any, &(socklen_t){sizeof there}) != 0)
        return false;
    return here.any.sa_family == AF_INET
               ? here.v4.sin_addr.s_addr == there.v4.sin_addr.s_addr
               : IN6_ARE_ADDR_EQUAL(&here.v6.sin6_addr, &there.v6.sin6_addr);
}
