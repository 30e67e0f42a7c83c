/* Streams, direct writes and atomics over RDMA. */
#ifndef TT_NET_VERBS_VERBS_H
#define TT_NET_VERBS_VERBS_H

#include "net/transport.h"

#define TT_BUILT_WITHOUT_VERBS "this Tutti was built without rdma-core's headers"

tutti_status tt_verbs_open(const struct tt_transport_context *context,
                           struct tt_transport **transport);
/* Posts the rank's address for the next round. `transport` is NULL if it is not open. */
void tt_verbs_post(struct tt_boot *boot, struct tt_transport *transport);
/* Once all ranks have posted, this checks that a few on other nodes can be reached. */
tutti_status tt_verbs_prove(struct tt_transport *transport);

#endif
