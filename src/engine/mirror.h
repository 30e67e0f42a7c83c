/* Staging: a call runs on mirrors of its GPU buffers, in pinned memory.
 *
 * Data comes down and goes back in waves, each the same part of every block. That is also how a
 * schedule's chunks are cut, so copies in both directions overlap with the network. */
#ifndef TT_ENGINE_MIRROR_H
#define TT_ENGINE_MIRROR_H

#include "engine/call.h"
#include "gpu/scratch.h"

struct tt_request;

/* What a call reads, or what it writes, on this rank. */
struct tt_side {
    char *start;
    struct tt_blocks blocks;
    int count;                       /* of blocks; 0 if there is no byte */
    struct tt_allocation allocation; /* zeros if it is on the host */
};

struct tt_mirror {
    struct tt_call original;
    struct tt_scratch *memory;
    struct tt_side in;
    struct tt_side out;
    bool is_pipelined;
    bool has_run;
    /* All in bytes of each block. */
    size_t length;
    size_t wave;
    size_t downloaded;
    size_t uploaded;
};

/* Until the end, the request's call speaks of the mirrors. */
tutti_status tt_mirror_begin(struct tt_request *request);
tutti_status tt_mirror_advance(struct tt_request *request, bool *is_over);
void tt_mirror_end(struct tt_request *request);

#endif
