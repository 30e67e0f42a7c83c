/* Lists of CUDA events, which are waited for by polling. */
#ifndef TT_GPU_CUDA_EVENTS_H
#define TT_GPU_CUDA_EVENTS_H

#include "gpu/cuda/gpu.h"

#define TT_EARLIER_WORK "the earlier work in a CUDA stream"

/* Records an event behind the work that is in `stream` now. `tag` is the caller's. */
tutti_status tt_events_add(struct tt_link *events, tt_cuda_context context, tt_cuda_stream stream,
                           size_t tag);
/* Records an event in the context's default stream, unless that stream is idle. */
tutti_status tt_events_add_default(struct tt_link *events, tt_cuda_context context);

/* Removes events from the front for as long as they are complete. `tag`, if it is not NULL, gets
 * that of the last. */
tutti_status tt_events_poll(struct tt_link *events, size_t *tag);
void tt_events_clear(struct tt_link *events);
/* Moves all events to the list `to`, which need not have been initialised. */
void tt_events_move(struct tt_link *to, struct tt_link *from);

#endif
