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
    struct tt_link link; /* in the engine's spares, while it has no call */
    struct tt_cached_schedule *cached;
    bool uses_counters; /* its sends are adds to barrier counters */
    bool has_plain_op;  /* its kernel alone reduces two operands, on the host */
    size_t chunk_elements;
    size_t chunks;
    size_t chunks_done;
    size_t fragment_count;
    struct tt_fragment *fragments;
    struct tt_fragment *fragment_in_node;
    size_t past_node_move[2]; /* how many chunks are past their first and their second */
    struct tt_scratch *gpu_scratch;
    bool is_kept;          /* by a warm call, which runs it again */
    struct tt_frame frame; /* for the call's sends */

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

/* Readies a kept pipeline of one chunk for the same call again, under a new signature. */
static inline void tt_pipeline_rewind(struct tt_pipeline *pipeline,
                                      const struct tt_compiled *compiled,
                                      const struct tt_signature *signature)
{
    struct tt_fragment *fragment = pipeline->fragments;
    pipeline->frame.envelope.signature = *signature;
    pipeline->chunks_done = 0;
    pipeline->past_node_move[0] = 0;
    pipeline->past_node_move[1] = 0;
    fragment->chunk = 0;
    fragment->move = compiled->moves;
    fragment->end = compiled->moves + compiled->length;
    fragment->node_moves_made = 0;
}

/* How much of the vector, or of each block, is done from its start on. */
size_t tt_pipeline_bytes_done(const struct tt_execution *execution);

/* moves.c. Makes the fragment's moves until one has to wait, or none is left. */
tutti_status tt_fragment_advance(struct tt_execution *execution, struct tt_fragment *fragment);

#endif
