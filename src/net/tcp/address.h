/* The IP addresses of the job's hosts, and which of a peer's to call first.
 *
 * A host may have dozens, most of them on bridges that lead nowhere. Each rank publishes all of its
 * own. A caller makes a list of routes from the peer's: first those on the network that has been
 * proven to work at the start, and then the fastest. */
#ifndef TT_NET_TCP_ADDRESS_H
#define TT_NET_TCP_ADDRESS_H

#include "base/settings.h"
#include "boot/directory.h"
#include "net/ip.h"

enum {
    TT_MOST_ADDRESSES = 255, /* of a host */
};

struct tt_address {
    struct in6_addr ip;
    uint32_t megabits; /* the link's speed, or 0 if the driver does not say */
    uint16_t mtu;      /* 0 in the unused places of a rank's record */
    uint16_t name;     /* a hash of the interface's name */
};

struct tt_own_address {
    struct tt_address address;
    unsigned interface; /* its index */
};

/* A route is one way to connect to a peer. Its speed and MTU are those of the weaker end. */
struct tt_route {
    struct tt_address to;
    unsigned scope;     /* the interface that a link-local address is called through; else 0 */
    int likeness;       /* how like the proven route it is */
    int common_bits;    /* with the nearest of this host's addresses */
    unsigned interface; /* that it leaves by, or 0 if that is not known */
};

struct tt_routes {
    int count;
    struct tt_route *list; /* the best first; it needs freeing */
};

struct tt_address_book {
    const struct tt_directory *directory;
    const struct tt_tcp_settings *settings;
    struct tt_field field; /* the ranks' addresses */
    int per_rank;          /* places in it */
    int own_count;
    struct tt_own_address *own; /* the fastest first */
    bool has_proven;
    struct tt_route proven;
};

/* Returns how many addresses this host would publish. */
int tt_count_addresses(const struct tt_tcp_settings *settings);

/* Finds this host's addresses, if they are needed and not known yet. The book's directory and
 * settings must be set, and it must be closed even after a failure. */
tutti_status tt_address_book_open(struct tt_address_book *book);
/* Posts them for the next round. The book need not be open. */
void tt_address_book_post(struct tt_address_book *book);
void tt_address_book_close(struct tt_address_book *book);

/* Lists the routes to a rank, and fails if there is none. The caller frees the list even then. */
tutti_status tt_routes_find(const struct tt_address_book *book, int rank, struct tt_routes *routes);
/* Lists the routes to the addresses of a peer on another host. It may find none. */
tutti_status tt_routes_rank(const struct tt_address_book *book, const struct tt_address *theirs,
                            int count, struct tt_routes *routes);

union tt_socket_address {
    struct sockaddr any;
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
};

/* Fills in the socket address of a route's far end, and returns its length. */
socklen_t tt_socket_address(const struct tt_route *route, uint16_t port,
                            union tt_socket_address *out);

/* Starts to connect without blocking. Returns the socket, or -1 with errno set. */
int tt_route_call(const struct tt_route *route, uint16_t port);

/* Returns whether a connection has the same address at both ends. */
bool tt_tcp_stays_in_host(int fd);

static inline struct tt_route tt_loopback_route(void)
{
    return (struct tt_route){.to.ip = tt_ip_from_v4((struct in_addr){htonl(INADDR_LOOPBACK)})};
}

static inline struct in6_addr tt_ip_of(const union tt_socket_address *address)
{
    return address->any.sa_family == AF_INET ? tt_ip_from_v4(address->v4.sin_addr)
                                             : address->v6.sin6_addr;
}

#endif
