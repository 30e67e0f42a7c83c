/* A collective that has GPU memory on this rank, or may have on another.
 *
 * It first waits for the program's CUDA streams. Within a node, the ranks then see whether all can
 * work in each other's device memory. If not, each runs the very schedule that a rank with host
 * memory runs: on the GPU if the NIC reaches that, and else on mirrors in pinned memory. */
#ifndef TT_ENGINE_DEVICE_H
#define TT_ENGINE_DEVICE_H

#include "engine/engine.h"
#include "engine/ipc.h"
#include "engine/mirror.h"

struct tt_device_call {
    struct tt_link link; /* in the engine's spares, while it has no request */
    enum {
        TT_AWAITING_STREAMS,
        TT_TRYING_IPC,
        TT_RUNNING_AS_GIVEN,
        TT_RUNNING_ON_MIRRORS,
    } phase;
    struct tt_link marks; /* what it waits for in CUDA streams */
    struct tt_gpu *gpu;   /* NULL if this rank's buffers are on the host */
    bool is_all_on_gpu;   /* and unmanaged, each within one allocation */
    bool runs_on_gpu;     /* its schedule does */
    struct tt_side in;
    struct tt_side out;
    struct tt_mirror mirror;
    struct tt_ipc ipc;
};

/* The same on all ranks. */
static inline bool tt_may_use_ipc(const struct tt_context *context, const struct tt_call *call)
{
    return call->problem.bytes >= context->ipc_from && call->signature.op < TT_OPS;
}

static inline bool tt_is_surely_for_host(const struct tt_context *context,
                                         const struct tt_call *call)
{
    return tt_is_surely_host(call->in) && tt_is_surely_host(call->out) &&
           !tt_may_use_ipc(context, call);
}

/* These two take the lock. The first sets `request->device` if the call needs one, and a failure
 * is the context's. The second is memmove for a buffer that may be on a GPU. */
void tt_device_begin(struct tt_request *request);
tutti_status tt_device_move(struct tt_engine *engine, char *to, const char *from, size_t bytes);

tutti_status tt_device_advance(struct tt_request *request, bool *is_over);
/* Afterwards this rank's GPU work on the buffers is over, whether the call is or not. */
void tt_device_end(struct tt_request *request);
void tt_device_free_spares(struct tt_engine *engine);

/* What the request waits for on its own GPU, in words; or NULL. */
const char *tt_device_awaited(const struct tt_request *request);

/* The kernel for a call's op, which must be built in. */
struct tt_kernel_task tt_device_task(const struct tt_call *call, int sources, int divisor);

#endif
