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

/* It takes a spare run, unless the request has one. That needs ending even after a failure. */
tutti_status tt_run_begin(struct tt_request *request);
/* Moves a run of one chunk, which has just begun, to where a routine has brought its memory. */
void tt_run_catch_up(struct tt_request *request, const struct tt_headway *headway);
tutti_status tt_run_advance(struct tt_request *request, bool *is_over);
/* Cancels whatever is still under way. */
void tt_run_end(struct tt_request *request);
void tt_run_free_spares(struct tt_engine *engine);

/* Of the vector, or of each block, from its start on. */
size_t tt_run_bytes_done(const struct tt_run *run);

/* Clears `in_node` once the request's node operation is over. */
tutti_status tt_advance_node_op(struct tt_request *request);

/* Its peer and its data must be set. */
TT_FOLDED void tt_start_transfer(const struct tt_context *context, struct tt_transfer *transfer,
                                 const struct tt_signature *signature, size_t chunk, bool is_send)
{
    transfer->is_for_nic = true;
    transfer->envelope = (struct tt_envelope){
        context->id, (uint64_t)signature->call << 32 | (uint32_t)chunk, *signature};
    transfer->strict = !is_send;
    if (is_send)
        tt_net_send(context->engine->net, transfer);
    else
        tt_net_receive(context->engine->net, transfer);
}

#endif
