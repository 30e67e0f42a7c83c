/* The element-wise loops, one set for each vector width. All sets give the same bits. */
#ifndef TT_REDUCE_KERNELS_H
#define TT_REDUCE_KERNELS_H

#include "base/names.h"

/* out[i] = a[i] op b[i], at any alignment. `out` may be `a` or `b`, but not overlap them partly. */
typedef void tt_combine_fn(void *out, const void *a, const void *b, size_t count, void *context);
typedef void tt_divide_fn(void *values, size_t count, int divisor);
typedef void tt_scale_fn(void *out, const void *in, size_t count, double factor);
typedef void tt_convert_fn(void *out, const void *in, size_t count);

struct tt_kernels {
    tt_combine_fn *combine[TT_TYPES][TT_OPS];
    /* Which of two NaNs a sum keeps depends on the instruction. These give one and the same. */
    tt_combine_fn *with_one_nan[TT_TYPES][TT_OPS];
    tt_divide_fn *divide[TT_TYPES];
    tt_scale_fn *scale[TT_TYPES]; /* only for f32 and f64 */
    /* To and from f32, for the types that have no arithmetic of their own. */
    tt_convert_fn *widen[TT_TYPES];
    tt_convert_fn *narrow[TT_TYPES];
};

extern const struct tt_kernels tt_kernels_portable;
extern const struct tt_kernels tt_kernels_avx2;
extern const struct tt_kernels tt_kernels_avx512;

#endif
