/* Warm calls: small blocking collectives between nodes that repeat an earlier one, buffers and all.
 *
 * Such a call needs no checks, no plan and no set-up. Its request is kept with its pipeline, and
 * only rewound. It then runs in the executor like any other, and goes into its communicator's queue
 * only if a peer is late. */
#ifndef TT_PROGRESS_WARM_H
#define TT_PROGRESS_WARM_H

#include "exec/pipeline.h"
#include "progress/request.h"

struct tt_warm_call {
    struct tt_request request;
    struct tt_pipeline *pipeline;
    /* The moves belong to the cache, and are there while these two still say the same. */
    unsigned cache_drops;
    const struct tt_compiled *compiled;
    struct tt_chunk_shape shape;
};

/* Makes a warm call of a request that has just ended well. Returns NULL if it does not qualify, or
 * there is no memory. */
struct tt_warm_call *tt_warm_call_make(const struct tt_request *model);
void tt_warm_call_free(struct tt_warm_call *warm);

static inline bool tt_warm_call_is_current(const struct tt_warm_call *warm)
{
    return warm->request.queue->context->cache.drops == warm->cache_drops &&
           warm->compiled->shape.elements == warm->shape.elements &&
           warm->compiled->shape.unit == warm->shape.unit;
}

/* Returns false, having done nothing, if the call must take the general path. */
bool tt_warm_call_run(struct tt_warm_call *warm, tutti_status *status);

#endif
