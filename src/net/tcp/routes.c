/* Ranks the routes to a peer, and connects by them. */
#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#include "net/tcp/address.h"

enum {
    /* Link-local addresses of this many interfaces on each side are tried in all pairs. */
    PAIRED_FREELY = 4,
    DISCARD_PORT = 9,
};

socklen_t tt_socket_address(const struct tt_route *route, uint16_t port,
                            union tt_socket_address *out)
{
    const struct in6_addr *ip = &route->to.ip;
    if (IN6_IS_ADDR_V4MAPPED(ip)) {
        out->v4 = (struct sockaddr_in){AF_INET, htons(port), .sin_addr = {ip->s6_addr32[3]}};
        return sizeof out->v4;
    }
    out->v6 = (struct sockaddr_in6){AF_INET6, htons(port), .sin6_addr = *ip,
                                    .sin6_scope_id = route->scope};
    return sizeof out->v6;
}

static int connect_by(const struct tt_route *route, uint16_t port, int type)
{
    union tt_socket_address to;
    socklen_t length = tt_socket_address(route, port, &to);
    int fd = socket(to.any.sa_family, type | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (fd < 0 || connect(fd, &to.any, length) == 0 || errno == EINPROGRESS)
        return fd;
    int cause = errno;
    close(fd);
    errno = cause;
    return -1;
}

int tt_route_call(const struct tt_route *route, uint16_t port)
{
    return connect_by(route, port, SOCK_STREAM);
}

static const struct tt_own_address *find_own(const struct tt_address_book *book,
                                             const struct in6_addr *ip)
{
    for (int i = 0; i < book->own_count; i++)
        if (IN6_ARE_ADDR_EQUAL(&book->own[i].address.ip, ip))
            return &book->own[i];
    return NULL;
}

/* Returns the kernel's source address for a route, or NULL. Connecting by UDP sends nothing. */
static const struct tt_own_address *find_source(const struct tt_address_book *book,
                                                const struct tt_route *route)
{
    union tt_socket_address from = {0};
    int fd = connect_by(route, DISCARD_PORT, SOCK_DGRAM);
    if (fd < 0)
        return NULL;
    getsockname(fd, &from.any, &(socklen_t){sizeof from});
    close(fd);
    struct in6_addr ip = tt_ip_of(&from);
    return find_own(book, &ip);
}

/* Addresses on one network have many leading bits in common, unless they are link-local. */
static int likeness(const struct tt_route *proven, const struct tt_route *route)
{
    if (proven->scope == 0 && route->scope == 0)
        return tt_ip_common_bits(&proven->to.ip, &route->to.ip);
    return proven->scope == route->scope && proven->to.name == route->to.name;
}

static struct tt_route weigh(const struct tt_address_book *book, struct tt_route route,
                             const struct tt_own_address *from)
{
    route.to.megabits = from ? (uint32_t)tt_min(route.to.megabits, from->address.megabits) : 0;
    route.to.mtu = from ? (uint16_t)tt_min(route.to.mtu, from->address.mtu) : 0;
    route.interface = from ? from->interface : 0;
    route.likeness = book->has_proven ? likeness(&book->proven, &route) : 0;
    for (int i = 0; i < book->own_count && route.scope == 0; i++)
        route.common_bits = tt_max_int(route.common_bits,
                                       tt_ip_common_bits(&book->own[i].address.ip, &route.to.ip));
    return route;
}

/* A link-local address does not say which link it is on. Hosts mostly name their interfaces alike,
 * and failing that, the fastest of each are the likeliest. `place` counts the peer's such
 * addresses. */
static void add_link_local(const struct tt_address_book *book, const struct tt_address *to,
                           int place, struct tt_routes *routes)
{
    int own_place = 0;
    bool has_same_name = false;
    for (const struct tt_own_address *own = book->own; own < book->own + book->own_count; own++) {
        if (!IN6_IS_ADDR_LINKLOCAL(&own->address.ip))
            continue;
        bool is_same_name = !has_same_name && own->address.name == to->name;
        if (is_same_name || (place < PAIRED_FREELY && own_place < PAIRED_FREELY))
            routes->list[routes->count++] = weigh(
                book, (struct tt_route){*to, own->interface, .common_bits = is_same_name}, own);
        has_same_name |= is_same_name;
        own_place++;
    }
}

static int best_first(const void *left, const void *right)
{
    const struct tt_route *a = left;
    const struct tt_route *b = right;
    if (a->likeness != b->likeness)
        return b->likeness - a->likeness;
    if (a->to.megabits != b->to.megabits)
        return a->to.megabits > b->to.megabits ? -1 : 1;
    if (a->to.mtu != b->to.mtu)
        return b->to.mtu - a->to.mtu;
    return b->common_bits - a->common_bits;
}

tutti_status tt_routes_rank(const struct tt_address_book *book, const struct tt_address *theirs,
                            int count, struct tt_routes *routes)
{
    routes->count = 0;
    routes->list = calloc((size_t)count + PAIRED_FREELY * PAIRED_FREELY, sizeof *routes->list);
    if (!routes->list)
        return TT_NO_MEMORY("a peer's addresses");
    int link_local = 0;
    for (const struct tt_address *to = theirs; to < theirs + count && to->mtu > 0; to++) {
        struct tt_route route = {.to = *to};
        /* An address that this host has too, as a container bridge's often is, leads back here. */
        if (find_own(book, &to->ip))
            continue;
        if (IN6_IS_ADDR_LINKLOCAL(&to->ip))
            add_link_local(book, to, link_local++, routes);
        else
            routes->list[routes->count++] = weigh(book, route, find_source(book, &route));
    }
    qsort(routes->list, (size_t)routes->count, sizeof *routes->list, best_first);
    return TUTTI_OK;
}

static tutti_status find_to_other_host(const struct tt_address_book *book, int rank,
                                       struct tt_routes *routes)
{
    const struct tt_address *theirs = tt_boot_read(book->directory->boot, book->field, rank);
    tutti_status status = tt_routes_rank(book, theirs, book->per_rank, routes);
    if (status == TUTTI_OK && routes->count == 0)
        return TT_FAIL(TUTTI_ERR_TRANSPORT, "each of its addresses is also this host's, or is "
                                            "link-local while this host has no such link");
    return status;
}

tutti_status tt_routes_find(const struct tt_address_book *book, int rank, struct tt_routes *routes)
{
    *routes = (struct tt_routes){0, NULL};
    if (!tt_shares_loopback(book->directory, rank))
        return find_to_other_host(book, rank, routes);
    routes->list = malloc(sizeof *routes->list);
    if (!routes->list)
        return TT_NO_MEMORY("a peer's addresses");
    routes->list[routes->count++] = tt_loopback_route();
    return TUTTI_OK;
}

bool tt_tcp_stays_in_host(int fd)
{
    union tt_socket_address here = {0};
    union tt_socket_address there = {0};
    if (getsockname(fd, &here.any, &(socklen_t){sizeof here}) != 0 ||
        getpeername(fd, &there.any, &(socklen_t){sizeof there}) != 0)
        return false;
    struct in6_addr ends[] = {tt_ip_of(&here), tt_ip_of(&there)};
    return IN6_ARE_ADDR_EQUAL(&ends[0], &ends[1]);
}
