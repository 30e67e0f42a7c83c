/* Runs a schedule on a call's data.
 *
 * The data is cut into chunks, and each goes through the whole schedule in a lane of its own.
 * While one lane waits for the network, another reduces or works within the node. */
#ifndef TT_ENGINE_RUN_H
#define TT_ENGINE_RUN_H

#include "engine/engine.h"
#include "engine/lane.h"

struct tt_run {
    struct tt_link link; /* in the engine's spares, while it has no call */
    const struct tt_schedule *schedule;
    bool is_counted; /* its transfers are adds to arrival counters */
    size_t chunks;
    size_t chunks_done;
    size_t lane_count;
    struct tt_lane *lanes;
    struct tt_lane *lane_in_node;
    size_t node_steps_done[2]; /* chunks past the schedule's first and second node step */
    void *memory;              /* the lanes, their transfers and their scratch */
    size_t memory_bytes;
    struct tt_scratch *gpu_scratch;
};

tutti_status tt_run_begin(struct tt_request *request);
tutti_status tt_run_advance(struct tt_request *request, bool *is_over);
/* Cancels whatever is still under way. */
void tt_run_end(struct tt_request *request);
void tt_run_free_spares(struct tt_engine *engine);

/* Of the vector, or of each block, from its start on. */
size_t tt_run_bytes_done(const struct tt_run *run);

/* Clears `in_node` once the request's node operation is over. */
tutti_status tt_advance_node_op(struct tt_request *request);

#endif
