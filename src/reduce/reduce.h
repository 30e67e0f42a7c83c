/* Reduces any number of vectors in one pass.
 *
 * Operands are always combined as a pairwise tree, ((0 1) (2 3)) ((4 5) 6), whatever the count and
 * the vector width. A tree of such trees over aligned groups is the same tree, which lets the node
 * and network levels split the work without changing a bit. */
#ifndef TT_REDUCE_REDUCE_H
#define TT_REDUCE_REDUCE_H

#include "reduce/kernels.h"

enum {
    /* This is enough for 128 operands of the widest elements. No step has more of those, and
     * narrower elements make do with shorter tiles. */
    TT_TILES_BYTES = 15 * TT_WIDEST_ELEMENT,
    TT_STAGING_BYTES = 2 * TT_WIDEST_ELEMENT,
};

/* Room for partial results. It is not on the stack, since a caller's thread may have a small one.
 */
struct tt_reduction_scratch {
    _Alignas(TT_CACHE_LINE) char staging[TT_STAGING_BYTES]; /* for tt_reduce's callers */
    char tiles[TT_TILES_BYTES];
};

struct tt_reduction {
    tt_combine_fn *combine;
    void *context;
    tt_divide_fn *divide; /* set for an average */
    tt_convert_fn *widen; /* set if `combine` and `divide` work on f32 in the type's stead */
    tt_convert_fn *narrow;
    size_t unit;           /* bytes in an element */
    bool rounds_each_pair; /* to the narrow type, as if each partial result had travelled */
    bool needs_own_output; /* `combine` may not write over an operand */
    bool resets_rounding;  /* it ignores the thread's floating-point modes */
    struct tt_reduction_scratch *scratch;
};

/* Whether `combine` by itself reduces two operands. */
static inline bool tt_is_plain(const struct tt_reduction *reduction)
{
    return !reduction->divide && !reduction->widen && !reduction->needs_own_output &&
           !reduction->resets_rounding;
}

/* `count` vectors. The one at index `own` is at `own_data`; the others are `stride` apart. */
struct tt_operands {
    int count;
    int own;
    const char *own_data;
    const char *first;
    size_t stride;
    bool packed;          /* the others close ranks, and leave no gap at index `own` */
    const int *positions; /* if set, the i-th of them is this many strides from the first */
    const char *base;     /* if set, what lies there is only its offset from here */
};

const char *tt_operand(const struct tt_operands *operands, int index);

/* Returns the operands in the left half of a tree of `count`: the largest power of two below it. */
static inline int tt_left_subtree(int count)
{
    return 1 << (31 - __builtin_clz((unsigned)count - 1));
}

/* Returns the best level that this CPU has, up to `widest`. */
enum tt_simd tt_simd_available(enum tt_simd widest);
const struct tt_kernels *tt_kernels_for(enum tt_simd level);

/* Sets all but the scratch, for a built-in type and op. Returns false if they do not fit. */
static inline bool tt_reduction_init(struct tt_reduction *reduction,
                                     const struct tt_kernels *kernels, tutti_type type, tutti_op op)
{
    tutti_type computed_as = kernels->widen[type] ? TUTTI_F32 : type;
    *reduction = (struct tt_reduction){
        .combine = kernels->combine[computed_as][op],
        .divide = op == TUTTI_AVG ? kernels->divide[computed_as] : NULL,
        .widen = kernels->widen[type],
        .narrow = kernels->narrow[type],
        .unit = tt_type_size(type),
    };
    return reduction->combine != NULL;
}

/* Makes the result depend only on the operands, however many steps the reduction is cut into. */
void tt_reduction_make_reproducible(struct tt_reduction *reduction,
                                    const struct tt_kernels *kernels, tutti_type type, tutti_op op);

/* Reduces `elements` from each operand into `out`, which may be one of them. An average is divided
 * by `divisor`; pass 1 while the sum is still partial. */
void tt_reduce(const struct tt_reduction *reduction, void *out, const struct tt_operands *operands,
               size_t elements, int divisor);

#endif
