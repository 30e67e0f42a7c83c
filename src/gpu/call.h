/* A collective that has GPU memory on this rank, or may have on another.
 *
 * It first waits for the program's CUDA streams. Within a node, the ranks then see whether all can
 * work in each other's device memory, by CUDA IPC. If not, each has the executor run the very
 * schedule that a rank with host memory runs: on the GPU if the NIC reaches that, and else on
 * staging buffers in pinned memory. */
#ifndef TT_GPU_CALL_H
#define TT_GPU_CALL_H

#include "exec/execution.h"
#include "gpu/ipc.h"
#include "gpu/staging.h"

/* A rank's state. The engine's lock guards it. */
struct tt_gpus {
    bool may_exist;     /* some rank has loaded the CUDA driver, or has a GPU to load it for */
    struct tt_link all; /* of struct tt_gpu */
    struct tt_link spare_calls;
};

/* A communicator's state. */
struct tt_gpu_comm {
    atomic_bool has_events;
    size_t ipc_from; /* a call of fewer bytes never tries CUDA IPC */
    struct tt_gpus *gpus;
    struct tt_link events; /* in CUDA streams, for the next call to wait for */
    bool has_failed_to_map;
};

struct tt_gpu_call {
    struct tt_link link; /* in the spares, while it has no execution */
    struct tt_gpu_comm *comm;
    struct tt_execution *execution;
    enum {
        TT_AWAITING_STREAMS,
        TT_TRYING_IPC,
        TT_RUNNING_AS_GIVEN,
        TT_STAGING,
    } phase;
    struct tt_link events; /* what it waits for in CUDA streams */
    struct tt_gpu *gpu;    /* NULL if this rank's buffers are on the host */
    bool is_all_on_gpu;    /* and they are not managed memory, and each lies in one allocation */
    struct tt_side in;
    struct tt_side out;
    struct tt_staging staging;
    struct tt_ipc ipc;
};

void tt_gpus_init(struct tt_gpus *gpus);
void tt_gpus_destroy(struct tt_gpus *gpus);
void tt_gpu_comm_init(struct tt_gpu_comm *comm, struct tt_gpus *gpus);
/* Decides whether calls may try CUDA IPC, once the context has its layout. */
void tt_gpu_comm_equip(struct tt_gpu_comm *comm, const struct tt_context *context);

/* The answer is the same on all ranks. */
static inline bool tt_may_use_ipc(const struct tt_gpu_comm *comm, const struct tt_call *call)
{
    return call->problem.bytes >= comm->ipc_from && call->signature.op < TT_OPS;
}

static inline bool tt_is_surely_for_host(const struct tt_gpu_comm *comm, const struct tt_call *call)
{
    return tt_is_surely_host(call->in) && tt_is_surely_host(call->out) &&
           !tt_may_use_ipc(comm, call);
}

/* Whether the NIC may read and write so many bytes of that GPU's memory where they lie. */
static inline bool tt_nic_may_reach(const struct tt_engine *engine, const struct tt_gpu *gpu,
                                    size_t bytes)
{
    const struct tt_gpu_settings *settings = &engine->settings->gpu;
    return settings->uses_rdma && bytes >= settings->direct_from && gpu->suits_nic &&
           engine->model.network == TT_TRANSPORT_VERBS;
}

/* These two take the engine's lock, and the others need it. The first leaves `*made` alone if the
 * call needs nothing from this layer. If it sets that, it needs ending even after a failure. The
 * second is memmove for a buffer that may be on a GPU. */
tutti_status tt_gpu_call_begin(struct tt_gpu_comm *comm, struct tt_execution *execution,
                               struct tt_gpu_call **made);
tutti_status tt_gpu_memmove(struct tt_gpus *gpus, struct tt_engine *engine, char *to,
                            const char *from, size_t bytes);

/* It stands in for tt_execution_advance. */
tutti_status tt_gpu_call_advance(struct tt_gpu_call *device, bool *is_over);
/* Afterwards this rank's GPU work on the buffers is over, whether the call is or not. */
void tt_gpu_call_end(struct tt_gpu_call *device, bool has_failed);

#endif
