/* Points in CUDA streams, to be waited for by polling. */
#ifndef TT_GPU_MARKS_H
#define TT_GPU_MARKS_H

#include "gpu/gpu.h"

#define TT_EARLIER_WORK "the earlier work in a CUDA stream"

/* Adds a mark behind the work that is in `stream` now. `tag` is the caller's. */
tutti_status tt_marks_add(struct tt_link *marks, tt_cuda_context context, tt_cuda_stream stream,
                          size_t tag);
/* The same in the context's default stream, unless that is idle. */
tutti_status tt_marks_add_default(struct tt_link *marks, tt_cuda_context context);

/* Removes the first so many that have been passed. `tag`, if not NULL, gets that of the last. */
tutti_status tt_marks_poll(struct tt_link *marks, size_t *tag);
void tt_marks_clear(struct tt_link *marks);
/* `to` need not have been initialised. */
void tt_marks_move(struct tt_link *to, struct tt_link *from);

#endif
