/* Where a rank listens, and which of a peer's addresses to try first. */
#ifndef TT_NET_TCP_ADDRESS_H
#define TT_NET_TCP_ADDRESS_H

#include "base/error.h"
#include "net/ip.h"

enum {
    TT_TCP_MAX_ADDRESSES = 12
};

struct tt_tcp_endpoint {
    uint16_t port;
    uint16_t count;
    struct in6_addr addresses[TT_TCP_MAX_ADDRESSES];
};

union tt_socket_address {
    struct sockaddr any;
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
};

/* Returns its length. */
socklen_t tt_socket_address(const struct in6_addr *ip, uint16_t port, union tt_socket_address *out);

/* Listens on loopback alone if that reaches all ranks, and else on every interface. */
tutti_status tt_tcp_listen(bool loopback_only, int *fd, struct tt_tcp_endpoint *endpoint);

/* Whether a connection has the same address at both ends. */
bool tt_tcp_stays_in_host(int fd);

/* Rewrites a peer's addresses as those worth trying from here, the likeliest first. */
void tt_tcp_order_addresses(const struct tt_tcp_endpoint *mine, bool shares_loopback,
                            struct tt_tcp_endpoint *theirs);

#endif
