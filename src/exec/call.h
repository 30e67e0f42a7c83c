/* A collective call whose arguments have been checked. */
#ifndef TT_EXEC_CALL_H
#define TT_EXEC_CALL_H

#include "base/blocks.h"
#include "base/signature.h"
#include "gpu/cuda/kernel.h"
#include "plan/plan.h"
#include "reduce/reduce.h"

/* A call that only moves data counts in bytes, whatever its type. If it is in place, the buffer
 * that holds only this rank's block points to that block within the other buffer. */
struct tt_call {
    struct tt_signature signature;
    struct tt_problem problem;
    const char *in;
    char *out;
    bool in_place;              /* each block of `out` lies on that of `in` */
    struct tt_blocks blocks;    /* one for a vector, else one for each rank */
    struct tt_blocks in_blocks; /* the same, unless the counts are private; unset for a vector */
    struct tt_reduction reduction;
};

/* Describes the GPU kernel for the call's op, which must be built in. */
static inline struct tt_kernel_task tt_kernel_task_for(const struct tt_call *call, int sources,
                                                       int divisor)
{
    return (struct tt_kernel_task){call->signature.type, call->signature.op, sources,
                                   .divisor = call->reduction.divide ? divisor : 1,
                                   .rounds_each_pair = call->reduction.rounds_each_pair};
}

#endif
