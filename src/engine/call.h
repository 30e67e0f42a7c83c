/* A collective call whose arguments have been checked. */
#ifndef TT_ENGINE_CALL_H
#define TT_ENGINE_CALL_H

#include "base/signature.h"
#include "reduce/reduce.h"

struct tt_call {
    struct tt_signature signature;
    const char *in;
    char *out;
    size_t count; /* of elements; a call that only moves data counts bytes */
    size_t unit;
    struct tt_reduction reduction;
};

#endif
