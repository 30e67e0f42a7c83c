/* Streams, direct writes and atomics over RDMA. */
#ifndef TT_NET_VERBS_VERBS_H
#define TT_NET_VERBS_VERBS_H

#include "net/transport.h"

/* All ranks call this together, and it fails on all of them or on none. */
tutti_status tt_verbs_open(const struct tt_transport_context *context,
                           struct tt_transport **transport);

#endif
