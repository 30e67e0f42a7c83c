/* A scaled sum is a plain sum of inputs that each rank has multiplied by its own factor. */
#ifndef TT_REDUCE_SCALING_H
#define TT_REDUCE_SCALING_H

#include "reduce/kernels.h"

struct tt_scaling {
    const struct tt_kernels *kernels; /* NULL if the call scales nothing */
    const char *from;
    char *to; /* it may be `from` */
    size_t count;
    tutti_type type;
    double factor;
    bool resets_rounding;
};

static inline bool tt_can_scale(tutti_type type)
{
    return type >= TUTTI_F16 && type <= TUTTI_COMPLEX_F64;
}

void tt_scale(const struct tt_scaling *scaling);

#endif
