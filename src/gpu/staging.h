/* Staging: a call runs on copies of its GPU buffers in pinned host memory.
 *
 * Data comes down and goes back up in waves, each of which is the same part of every block. That is
 * also how the executor cuts its chunks, so the copies in both directions overlap with the network.
 */
#ifndef TT_GPU_STAGING_H
#define TT_GPU_STAGING_H

#include "exec/call.h"
#include "gpu/cuda/scratch.h"

struct tt_gpu_call;

/* What a call reads, or what it writes, on this rank. */
struct tt_side {
    char *start;
    struct tt_blocks blocks;
    int count;                       /* of blocks; 0 if there is no byte */
    struct tt_allocation allocation; /* zeros if it is on the host */
};

struct tt_staging {
    struct tt_call original;
    struct tt_scratch *memory;
    struct tt_side in;
    struct tt_side out;
    bool is_pipelined;
    bool has_run;
    /* These count bytes of each block. */
    size_t length;
    size_t wave;
    size_t uploaded;
};

/* From the beginning to the end, the execution's call points to the staging buffers. */
tutti_status tt_staging_begin(struct tt_gpu_call *device);
tutti_status tt_staging_advance(struct tt_gpu_call *device, bool *is_over);
void tt_staging_end(struct tt_gpu_call *device);

#endif
