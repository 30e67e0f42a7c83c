/* A call's buffers as the transport registers them: each whole, and once for all its transfers. */
#ifndef TT_EXEC_REGIONS_H
#define TT_EXEC_REGIONS_H

#include "exec/context.h"

/* TT_WORK and TT_TEMP lie in one piece of scratch memory. */
struct tt_regions {
    unsigned described; /* as bits */
    struct tt_region of[TT_WORK + 1];
};

struct tt_region *tt_region_of(struct tt_regions *regions, enum tt_buffer buffer,
                               const struct tt_context *context, const struct tt_call *call,
                               struct iovec scratch);
/* For a call whose transfers have all ended. */
void tt_regions_release(struct tt_regions *regions, struct tt_net *net, bool has_failed);

#endif
