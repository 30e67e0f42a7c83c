/* Collectives by CUDA IPC, within a node whose buffers are all device memory. The ranks map each
 * other's buffers, and each does its part with one kernel or a few copies, so that no byte touches
 * the host.
 *
 * No rank knows where the others' buffers are. So they vote on that, exchange handles, vote on
 * having mapped them, work, and meet again. Each of those is a small collective of its own.
 *
 * A rank whose call fails returns at once, and its buffers are then the program's again. So no rank
 * writes into another's, and the last meeting shows that none had left while the others still read.
 */
#ifndef TT_GPU_IPC_H
#define TT_GPU_IPC_H

#include "exec/call.h"
#include "gpu/cuda/kernel.h"
#include "gpu/cuda/mapping.h"

struct tt_gpu_call;

enum {
    TT_IPC_RANKS = TT_KERNEL_OPERANDS
};

struct tt_ipc_record {
    struct tt_export in;
    struct tt_export out;
};

struct tt_ipc {
    enum {
        TT_IPC_VOTING,
        TT_IPC_SWAPPING,
        TT_IPC_MAPPING,
        TT_IPC_WORKING,
        TT_IPC_MEETING,
        TT_IPC_FINISHING,
        TT_IPC_PARTING,
        TT_IPC_CONFIRMING,
        TT_IPC_DONE,
        TT_IPC_DECLINED, /* no buffer has been touched */
    } phase;
    struct tt_call meeting;
    uint8_t vote;
    struct tt_ipc_record own;
    struct tt_ipc_record records[TT_IPC_RANKS];
    int mapping_count;
    struct tt_mapping *mappings[2 * TT_IPC_RANKS];
    char *ins[TT_IPC_RANKS]; /* each rank's buffers, as they lie here */
    char *outs[TT_IPC_RANKS];
    struct tt_scratch *result; /* of a scan in place, until no rank reads its input any more */
};

void tt_ipc_begin(struct tt_gpu_call *device);
tutti_status tt_ipc_advance(struct tt_gpu_call *device);
void tt_ipc_end(struct tt_gpu_call *device);

/* ipc_work.c. These start this rank's part of the call, and what is left of it once all ranks have
 * done theirs. */
tutti_status tt_ipc_start_work(struct tt_gpu_call *device);
tutti_status tt_ipc_finish_work(struct tt_gpu_call *device);

#endif
