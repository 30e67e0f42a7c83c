/* This takes the place of the folders nic and verbs in a build without rdma-core's headers. */
#include "net/verbs/verbs.h"

tutti_status tt_verbs_open(const struct tt_transport_context *context,
                           struct tt_transport **transport)
{
    (void)context;
    return tt_verbs_prove(*transport);
}

void tt_verbs_post(struct tt_boot *boot, struct tt_transport *transport)
{
    (void)boot;
    (void)transport;
}

tutti_status tt_verbs_prove(struct tt_transport *transport)
{
    (void)transport;
    return TT_FAIL(TUTTI_ERR_TRANSPORT, TT_BUILT_WITHOUT_VERBS);
}
