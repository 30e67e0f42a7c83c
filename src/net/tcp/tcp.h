/* Streams over TCP, for where there is no RDMA device. */
#ifndef TT_NET_TCP_TCP_H
#define TT_NET_TCP_TCP_H

#include "net/transport.h"

/* All ranks call this together, and it fails on all of them or on none. */
tutti_status tt_tcp_open(const struct tt_transport_context *context,
                         struct tt_transport **transport);

#endif
