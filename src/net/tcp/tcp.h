/* Streams over TCP, for where there is no RDMA device. */
#ifndef TT_NET_TCP_TCP_H
#define TT_NET_TCP_TCP_H

#include "net/transport.h"

tutti_status tt_tcp_open(const struct tt_transport_context *context,
                         struct tt_transport **transport);
/* Posts the rank's address for the next round. `transport` is NULL if it is not open. */
void tt_tcp_post(struct tt_boot *boot, struct tt_transport *transport);
/* Once all ranks have posted, this checks that a few on other nodes can be reached. */
tutti_status tt_tcp_prove(struct tt_transport *transport);

#endif
