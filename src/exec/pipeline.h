/* Runs a compiled schedule on a call's data.
 *
 * The data is cut into chunks, of which a few are under way at once. Each of those is in a
 * fragment, which is a position in the moves and the scratch memory that they use. While one
 * fragment waits for the network, another reduces or works within the node. */
#ifndef TT_EXEC_PIPELINE_H
#define TT_EXEC_PIPELINE_H

#include "exec/execution.h"
#include "exec/regions.h"

struct tt_fragment {
    size_t chunk; /* it is past the last once the fragment has no more to do */
    const struct tt_move *move;
    const struct tt_move *end;
    uintptr_t bases[TT_BUFFERS];
    int node_moves_made;

    /* Those from `finished` up to `started` are under way. */
    struct tt_transfer *transfers;
    int started;
    int finished;
};

struct tt_pipeline {
    struct tt_link link;               /* in the engine's spares, while it has no call */
    struct tt_cached_schedule *cached; /* NULL in a warm call, whose one chunk is compiled */
    bool uses_counters;                /* its sends are adds to barrier counters */
    size_t chunk_elements;
    size_t chunks;
    size_t chunks_done;
    size_t fragment_count;
    struct tt_fragment *fragments;
    struct tt_fragment *fragment_in_node;
    size_t past_node_move[2]; /* how many chunks are past their first and their second */
    struct tt_scratch *gpu_scratch;
    bool is_kept; /* by a warm call, which runs it again */

    /* These two outlive a call. Peers write into the scratch, so it is a block of its own. */
    struct iovec tables; /* the fragments and their transfers */
    struct iovec scratch;
    struct tt_regions regions;
};

/* If this fails after it has set the execution's `pipeline`, that still needs ending. */
tutti_status tt_pipeline_begin(struct tt_execution *execution);
/* The same for a pipeline that stays its caller's after it has ended, until tt_pipeline_free. */
tutti_status tt_pipeline_begin_kept(struct tt_execution *execution);
tutti_status tt_pipeline_advance(struct tt_execution *execution, bool *is_over);
/* Cancels whatever is still under way. */
void tt_pipeline_end(struct tt_execution *execution);
void tt_pipeline_free(struct tt_pipeline *pipeline);
void tt_pipelines_free_spares(struct tt_engine *engine);

static inline char *tt_pointer_to(const struct tt_fragment *fragment, struct tt_location location)
{
    return tt_pointer(fragment->bases[location.buffer] + location.offset);
}

/* No two transfers with one peer that may be open at once have the same tag. */
static inline uint32_t tt_tag_within_call(const struct tt_fragment *fragment,
                                          const struct tt_move *move)
{
    enum {
        CHUNK_SHIFT = 20
    };
    return ((uint32_t)fragment->chunk << CHUNK_SHIFT) + (uint32_t)move->width;
}

/* How much of the vector, or of each block, is done from its start on. */
size_t tt_pipeline_bytes_done(const struct tt_execution *execution);

/* moves.c. Makes the fragment's moves until one has to wait, or none is left. */
tutti_status tt_fragment_advance(struct tt_execution *execution, struct tt_fragment *fragment);

#endif
