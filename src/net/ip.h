/* IP addresses in the one form that TCP and RoCE GIDs share: IPv6, with IPv4 as ::ffff:a.b.c.d. */
#ifndef TT_NET_IP_H
#define TT_NET_IP_H

#include <arpa/inet.h>

#include "base/util.h"

/* The number of leading bits that two addresses share. */
static inline int tt_ip_common_bits(const struct in6_addr *a, const struct in6_addr *b)
{
    for (int i = 0; i < 16; i++) {
        unsigned differing = a->s6_addr[i] ^ b->s6_addr[i];
        if (differing)
            return 8 * i + __builtin_clz(differing) - 24;
    }
    return 128;
}

static inline struct in6_addr tt_ip_from_v4(struct in_addr v4)
{
    struct in6_addr mapped = {.s6_addr = {[10] = 0xff, [11] = 0xff}};
    mapped.s6_addr32[3] = v4.s_addr;
    return mapped;
}

/* Returns `text`. */
static inline const char *tt_ip_text(const struct in6_addr *address, char text[INET6_ADDRSTRLEN])
{
    if (IN6_IS_ADDR_V4MAPPED(address))
        return inet_ntop(AF_INET, &address->s6_addr32[3], text, INET6_ADDRSTRLEN);
    return inet_ntop(AF_INET6, address, text, INET6_ADDRSTRLEN);
}

#endif
