#include "reduce/reduce.h"

#include <string.h>

#include "base/rounding.h"
#include "mem/copy.h"

#ifdef __x86_64__
#include <cpuid.h>
#endif

/* Partial results live in tiles, small enough that a tree's worth stays in L1. */
enum {
    TILE_BYTES = TT_WIDEST_ELEMENT
};

/* One tile's worth of a reduction. */
struct slice {
    const struct tt_reduction *reduction;
    const struct tt_operands *operands;
    size_t offset;
    size_t elements;
    size_t tile_bytes;
};

#ifdef __x86_64__
static bool has_f16c(void)
{
    unsigned unused = 0;
    unsigned features = 0;
    return __get_cpuid(1, &unused, &unused, &features, &unused) && (features & bit_F16C);
}

enum tt_simd tt_simd_available(enum tt_simd widest)
{
    if (widest == TT_SIMD_PORTABLE || !__builtin_cpu_supports("avx2") || !has_f16c())
        return TT_SIMD_PORTABLE;
    bool avx512 = __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
                  __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl");
    return avx512 ? widest : TT_SIMD_AVX2;
}

const struct tt_kernels *tt_kernels_for(enum tt_simd level)
{
    static const struct tt_kernels *const tables[TT_SIMD_LEVELS] = {
        &tt_kernels_portable, &tt_kernels_avx2, &tt_kernels_avx512};
    return tables[level];
}
#else
enum tt_simd tt_simd_available(enum tt_simd widest)
{
    (void)widest;
    return TT_SIMD_PORTABLE;
}

const struct tt_kernels *tt_kernels_for(enum tt_simd level)
{
    (void)level;
    return &tt_kernels_portable;
}
#endif

void tt_reduction_make_reproducible(struct tt_reduction *reduction,
                                    const struct tt_kernels *kernels, tutti_type type, tutti_op op)
{
    tt_combine_fn *combine = kernels->with_one_nan[reduction->widen ? TUTTI_F32 : type][op];
    if (combine)
        reduction->combine = combine;
    reduction->rounds_each_pair = reduction->narrow != NULL;
}

const char *tt_operand(const struct tt_operands *operands, int index)
{
    if (index == operands->own)
        return operands->own_data;
    if (operands->packed && index > operands->own)
        index--;
    const char *place =
        operands->first +
        (size_t)(operands->positions ? operands->positions[index] : index) * operands->stride;
    if (!operands->base)
        return place;
    return tt_pointer((uintptr_t)operands->base + *(const uint64_t *)(const void *)place);
}

/* Reduces operands [first, first + count) and returns where the result is: in `result`, or in a
 * lone operand itself. `result` is written last, so it may be an operand. Each level of the tree
 * takes two of the `tiles`. */
static const void *reduce_subtree(const struct slice *slice, int first, int count, void *result,
                                  char *tiles)
{
    const struct tt_reduction *reduction = slice->reduction;
    if (count == 1) {
        const char *data = tt_operand(slice->operands, first) + slice->offset;
        if (tt_is_view(data))
            tt_view_copy(result, data, slice->elements * reduction->unit);
        else if (reduction->widen)
            reduction->widen(result, data, slice->elements);
        else
            return data;
        return result;
    }
    char *deeper = tiles + 2 * slice->tile_bytes;
    int split = tt_left_subtree(count);
    const void *left = reduce_subtree(slice, first, split, tiles, deeper);
    const void *right =
        reduce_subtree(slice, first + split, count - split, tiles + slice->tile_bytes, deeper);
    reduction->combine(result, left, right, slice->elements, reduction->context);
    if (reduction->rounds_each_pair && count < slice->operands->count) {
        reduction->narrow(tiles, result, slice->elements);
        reduction->widen(result, tiles, slice->elements);
    }
    return result;
}

/* A user's op may not write over an operand, nor into a view. Only among two operands is it worth
 * finding out that it would not. */
static bool can_reduce_into(const struct slice *slice, const char *out)
{
    const struct tt_operands *operands = slice->operands;
    if (!slice->reduction->needs_own_output)
        return !slice->reduction->narrow;
    return operands->count == 2 && !tt_is_view(out) &&
           out != tt_operand(operands, 0) + slice->offset &&
           out != tt_operand(operands, 1) + slice->offset;
}

static void reduce_slice(const struct slice *slice, void *out, int divisor)
{
    const struct tt_reduction *reduction = slice->reduction;
    char *tiles = reduction->scratch->tiles;
    void *result = can_reduce_into(slice, out) ? out : tiles;
    const void *reduced =
        reduce_subtree(slice, 0, slice->operands->count, result, tiles + slice->tile_bytes);
    if (reduced != result)
        memcpy(result, reduced, slice->elements * reduction->unit);
    if (divisor > 1)
        reduction->divide(result, slice->elements, divisor);
    if (reduction->narrow)
        reduction->narrow(out, result, slice->elements);
    else if (result != out)
        tt_plain_copy(out, result, slice->elements * reduction->unit);
}

/* Tiles are no longer than the vector, so that a small call touches few pages. */
static size_t choose_tile_bytes(int operands, size_t vector_bytes)
{
    size_t levels =
        operands > 1 ? (size_t)__builtin_ctz((unsigned)tt_left_subtree(operands)) + 1 : 0;
    size_t bytes = TILE_BYTES;
    while (bytes * (2 * levels + 1) > TT_TILES_BYTES)
        bytes /= 2;
    return tt_min(bytes, tt_round_up(vector_bytes, TT_CACHE_LINE));
}

static void reduce_in_tiles(const struct tt_reduction *reduction, char *out,
                            const struct tt_operands *operands, size_t elements, int divisor)
{
    size_t unit = reduction->widen ? sizeof(float) : reduction->unit;
    size_t tile_bytes = choose_tile_bytes(operands->count, elements * unit);
    size_t per_tile = tile_bytes / unit;
    for (size_t done = 0; done < elements; done += per_tile) {
        struct slice slice = {reduction, operands, done * reduction->unit,
                              tt_min(per_tile, elements - done), tile_bytes};
        reduce_slice(&slice, out + slice.offset, divisor);
    }
}

TT_FOLDED void reduce_as_rounded(const struct tt_reduction *reduction, void *out,
                                 const struct tt_operands *operands, size_t elements, int divisor)
{
    if (operands->count == 2 && divisor == 1 && !reduction->widen && !reduction->needs_own_output)
        reduction->combine(out, tt_operand(operands, 0), tt_operand(operands, 1), elements,
                           reduction->context);
    else if (operands->count > 1 || divisor > 1)
        reduce_in_tiles(reduction, out, operands, elements, divisor);
    else if (out != tt_operand(operands, 0))
        tt_plain_copy(out, tt_operand(operands, 0), elements * reduction->unit);
}

void tt_reduce(const struct tt_reduction *reduction, void *out, const struct tt_operands *operands,
               size_t elements, int divisor)
{
    if (elements == 0)
        return;
    if (!reduction->divide)
        divisor = 1;
    if (!reduction->resets_rounding) {
        reduce_as_rounded(reduction, out, operands, elements, divisor);
        return;
    }
    femode_t programs = tt_rounding_reset();
    reduce_as_rounded(reduction, out, operands, elements, divisor);
    tt_rounding_restore(programs);
}
