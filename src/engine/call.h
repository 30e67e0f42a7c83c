/* A collective call whose arguments have been checked. */
#ifndef TT_ENGINE_CALL_H
#define TT_ENGINE_CALL_H

#include "algo/plan.h"
#include "base/blocks.h"
#include "base/signature.h"
#include "reduce/reduce.h"

/* A call that only moves data counts in bytes. In place, a buffer that holds only this rank's block
 * points to that block in the other. */
struct tt_call {
    struct tt_signature signature;
    struct tt_problem problem;
    const char *in;
    char *out;
    bool in_place;              /* each block of `out` lies on that of `in` */
    struct tt_blocks blocks;    /* one for a vector, else one for each rank */
    struct tt_blocks in_blocks; /* the same, except in an alltoallv; unset for a vector */
    struct tt_reduction reduction;
};

#endif
