/* Unreliable datagrams to a group of ranks, which the fabric copies. They may be lost, repeated or
 * reordered. */
#ifndef TT_NET_MULTICAST_MULTICAST_H
#define TT_NET_MULTICAST_MULTICAST_H

#include "net/transport.h"

enum {
    /* A plain Ethernet's MTU of 1,500 bytes leaves RoCE 1,024, and the transport needs some. */
    TT_MULTICAST_BYTES = 1016
};

struct tt_multicast_ops {
    /* Starts to join the job's group of that name. Returns NULL if it cannot. */
    void *(*join)(struct tt_transport *self, uint64_t name);
    bool (*has_joined)(struct tt_transport *self, void *membership);
    /* Only for a group that has been joined. The data is copied. */
    void (*send)(struct tt_transport *self, void *membership, struct iovec data);
    void (*leave)(struct tt_transport *self, void *membership);
};

/* The transport reports each datagram of the job that comes, this rank's own too. */
void tt_multicast_arrived(struct tt_net *net, const void *data, size_t bytes);

#endif
