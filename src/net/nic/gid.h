/* Chooses GIDs unaided. Each rank publishes its best few, and a pair of ranks then works out, each
 * by itself and with the same answer, which two to use. */
#ifndef TT_NET_NIC_GID_H
#define TT_NET_NIC_GID_H

#include "net/ip.h"

enum {
    TT_MAX_GIDS = 8
};

struct tt_gid {
    struct in6_addr address;
    uint8_t index; /* in its own host's table */
    uint8_t type;  /* enum ibv_gid_type */
    /* RoCE lists each address once for v2 and once for v1. The two share an entry here, or a port
     * with a few VLANs would have no room left for v1. */
    uint8_t has_v1_twin;
    uint8_t twin_index;
};

struct tt_gid_list {
    uint32_t count;
    struct tt_gid gids[TT_MAX_GIDS]; /* best first */
};

/* Keeps `gid` if it is among the best: RoCE v2 before v1, routable before link-local, IPv4 first.
 * A v1 GID must come after all v2 ones, so that it finds its twin. */
void tt_gid_consider(struct tt_gid_list *list, const struct tt_gid *gid);

/* Picks the best pair of one type and family, by subnet, and returns its score, or -1 if there is
 * no such pair. The two ends agree as long as both pass the same list first. */
int tt_gid_pair(const struct tt_gid_list *lower, const struct tt_gid_list *higher,
                struct tt_gid *of_lower, struct tt_gid *of_higher);

#endif
