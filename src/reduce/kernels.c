/* Compiled once for each vector width, with TT_KERNELS naming the table. The loops are plain C
 * for the compiler to vectorise, so no width can wrap, round or compare unlike another. */
#include "reduce/kernels.h"

#include <math.h>
#include <string.h>

#include "reduce/half.h"

#ifdef __F16C__
#include <immintrin.h>
#endif

#ifndef TT_KERNELS
#define TT_KERNELS tt_kernels_portable
#endif

/* Users' buffers may lie at any address and have any declared type. */
#define LOOSE __attribute__((aligned(1), may_alias))
typedef int8_t LOOSE i8;
typedef uint8_t LOOSE u8;
typedef int16_t LOOSE i16;
typedef uint16_t LOOSE u16;
typedef int32_t LOOSE i32;
typedef uint32_t LOOSE u32;
typedef int64_t LOOSE i64;
typedef uint64_t LOOSE u64;
typedef float LOOSE f32;
typedef double LOOSE f64;

#define EACH_ELEMENT _Pragma("omp simd") for (size_t i = 0; i < count; i++)

#define COMBINE(op, type, expression)                                                              \
    static void op##_##type(void *out, const void *left, const void *right, size_t count,          \
                            void *context)                                                         \
    {                                                                                              \
        (void)context;                                                                             \
        EACH_ELEMENT                                                                               \
        {                                                                                          \
            type a = ((const type *)left)[i];                                                      \
            type b = ((const type *)right)[i];                                                     \
            ((type *)out)[i] = (type)(expression);                                                 \
        }                                                                                          \
    }

#define DIVIDE(type, wide)                                                                         \
    static void divide_##type(void *values, size_t count, int divisor)                             \
    {                                                                                              \
        EACH_ELEMENT((type *)values)[i] = (type)((wide)((type *)values)[i] / (wide)divisor);       \
    }

#define SCALE(type)                                                                                \
    static void scale_##type(void *out, const void *in, size_t count, double factor)               \
    {                                                                                              \
        EACH_ELEMENT((type *)out)[i] = ((const type *)in)[i] * (type)factor;                       \
    }

/* Signed types share the unsigned arithmetic: it wraps, and gives the same bits. The 1U keeps the
 * product of two promoted u16s unsigned. */
#define INTEGERS(signed_type, type)                                                                \
    COMBINE(sum, type, a + b)                                                                      \
    COMBINE(prod, type, 1U * a * b)                                                                \
    COMBINE(land, type, (a != 0) & (b != 0))                                                       \
    COMBINE(lor, type, (a != 0) | (b != 0))                                                        \
    COMBINE(lxor, type, (a != 0) ^ (b != 0))                                                       \
    COMBINE(band, type, (a & b))                                                                   \
    COMBINE(bor, type, a | b)                                                                      \
    COMBINE(bxor, type, a ^ b)                                                                     \
    COMBINE(min, type, a < b ? a : b)                                                              \
    COMBINE(max, type, a > b ? a : b)                                                              \
    COMBINE(min, signed_type, a < b ? a : b)                                                       \
    COMBINE(max, signed_type, a > b ? a : b)                                                       \
    DIVIDE(type, uint64_t)                                                                         \
    DIVIDE(signed_type, int64_t)

#define REALS(type)                                                                                \
    COMBINE(sum, type, a + b)                                                                      \
    COMBINE(prod, type, (a * b))                                                                   \
    COMBINE(plain_sum, type, plain_##type(a + b))                                                  \
    COMBINE(plain_prod, type, plain_##type((a * b)))                                               \
    COMBINE(min, type, ((a < b) | (a != a)) ? a : b)                                               \
    COMBINE(max, type, ((a > b) | (a != a)) ? a : b)                                               \
    SCALE(type)                                                                                    \
    DIVIDE(type, type)

/* Where the parts are independent, a complex number is two reals. */
#define AS_REALS(op, type)                                                                         \
    static void op##_complex_##type(void *out, const void *left, const void *right, size_t count,  \
                                    void *context)                                                 \
    {                                                                                              \
        op##_##type(out, left, right, 2 * count, context);                                         \
    }

/* The products are stored before they are added, or else GCC fuses them despite -ffp-contract. */
#define COMPLEX_PRODUCT(op, type, finish)                                                          \
    static void op##_complex_##type(void *out, const void *left, const void *right, size_t count,  \
                                    void *context)                                                 \
    {                                                                                              \
        (void)context;                                                                             \
        for (size_t i = 0; i < 2 * count; i += 2) {                                                \
            const type *a = (const type *)left + i;                                                \
            const type *b = (const type *)right + i;                                               \
            volatile type products[] = {a[0] * b[0], a[1] * b[1], a[0] * b[1], a[1] * b[0]};       \
            ((type *)out)[i] = finish(products[0] - products[1]);                                  \
            ((type *)out)[i + 1] = finish(products[2] + products[3]);                              \
        }                                                                                          \
    }

#define COMPLEX(type)                                                                              \
    AS_REALS(sum, type)                                                                            \
    AS_REALS(plain_sum, type)                                                                      \
    COMPLEX_PRODUCT(prod, type, (type))                                                            \
    COMPLEX_PRODUCT(plain_prod, type, plain_##type)                                                \
    static void divide_complex_##type(void *values, size_t count, int divisor)                     \
    {                                                                                              \
        divide_##type(values, 2 * count, divisor);                                                 \
    }

/* The winner is copied whole, so that even its padding is the same on all ranks. */
#define LOCATE(op, type, beats)                                                                    \
    static void op##_##type(void *out, const void *left, const void *right, size_t count,          \
                            void *context)                                                         \
    {                                                                                              \
        (void)context;                                                                             \
        struct type##_int a;                                                                       \
        struct type##_int b;                                                                       \
        for (size_t at = 0; at < count * sizeof a; at += sizeof a) {                               \
            memcpy(&a, (const char *)left + at, sizeof a);                                         \
            memcpy(&b, (const char *)right + at, sizeof b);                                        \
            bool a_wins =                                                                          \
                (a.value beats b.value) || (isnan((double)a.value) && !isnan((double)b.value));    \
            bool b_wins =                                                                          \
                (b.value beats a.value) || (isnan((double)b.value) && !isnan((double)a.value));    \
            const char *winner = a_wins || (!b_wins && a.index <= b.index) ? left : right;         \
            memmove((char *)out + at, winner + at, sizeof a);                                      \
        }                                                                                          \
    }

#define PAIRS(type, c_type)                                                                        \
    struct type##_int {                                                                            \
        c_type value;                                                                              \
        int index;                                                                                 \
    };                                                                                             \
    LOCATE(minloc, type, <)                                                                        \
    LOCATE(maxloc, type, >)

static inline float plain_f32(float value)
{
    return value == value ? value : NAN; // NOLINT(misc-redundant-expression)
}

static inline double plain_f64(double value)
{
    return value == value ? value : (double)NAN; // NOLINT(misc-redundant-expression)
}

INTEGERS(i8, u8)
INTEGERS(i16, u16)
INTEGERS(i32, u32)
INTEGERS(i64, u64)
REALS(f32)
REALS(f64)
COMPLEX(f32)
COMPLEX(f64)
PAIRS(i16, int16_t)
PAIRS(i32, int32_t)
PAIRS(i64, int64_t)
PAIRS(f32, float)
PAIRS(f64, double)

static void widen_bf16(void *out, const void *in, size_t count)
{
    EACH_ELEMENT((f32 *)out)[i] = tt_bf16_to_f32(((const u16 *)in)[i]);
}

static void narrow_bf16(void *out, const void *in, size_t count)
{
    EACH_ELEMENT((u16 *)out)[i] = tt_f32_to_bf16(((const f32 *)in)[i]);
}

static void widen_f16(void *out, const void *in, size_t count)
{
    f32 *wide = out;
    const u16 *half = in;
    size_t i = 0;
#ifdef __F16C__
    for (; i + 8 <= count; i += 8)
        _mm256_storeu_ps((void *)&wide[i],
                         _mm256_cvtph_ps(_mm_loadu_si128((const void *)&half[i])));
    for (; i < count; i++)
        wide[i] = _cvtsh_ss(half[i]);
#else
    for (; i < count; i++)
        wide[i] = tt_f16_to_f32(half[i]);
#endif
}

static void narrow_f16(void *out, const void *in, size_t count)
{
    u16 *half = out;
    const f32 *wide = in;
    size_t i = 0;
#ifdef __F16C__
    for (; i + 8 <= count; i += 8) {
        __m256 values = _mm256_loadu_ps((const void *)&wide[i]);
        _mm_storeu_si128((void *)&half[i], _mm256_cvtps_ph(values, _MM_FROUND_TO_NEAREST_INT));
    }
    for (; i < count; i++)
        half[i] = _cvtss_sh(wide[i], _MM_FROUND_TO_NEAREST_INT);
#else
    for (; i < count; i++)
        half[i] = tt_f32_to_f16(wide[i]);
#endif
}

#define ARITHMETIC(type, bits)                                                                     \
    [TUTTI_SUM] = sum_##bits, [TUTTI_AVG] = sum_##bits, [TUTTI_PROD] = prod_##bits,                \
    [TUTTI_MIN] = min_##type, [TUTTI_MAX] = max_##type

#define LOGIC(bits)                                                                                \
    [TUTTI_LAND] = land_##bits, [TUTTI_LOR] = lor_##bits, [TUTTI_LXOR] = lxor_##bits,              \
    [TUTTI_BAND] = band_##bits, [TUTTI_BOR] = bor_##bits, [TUTTI_BXOR] = bxor_##bits

#define FIELD(prefix, type)                                                                        \
    [TUTTI_SUM] = prefix##sum_##type, [TUTTI_AVG] = prefix##sum_##type,                            \
    [TUTTI_PROD] = prefix##prod_##type

#define LOCATION(type) [TUTTI_MINLOC] = minloc_##type, [TUTTI_MAXLOC] = maxloc_##type

const struct tt_kernels TT_KERNELS = {
    .combine[TUTTI_I8] = {ARITHMETIC(i8, u8), LOGIC(u8)},
    .combine[TUTTI_U8] = {ARITHMETIC(u8, u8), LOGIC(u8)},
    .combine[TUTTI_I16] = {ARITHMETIC(i16, u16), LOGIC(u16)},
    .combine[TUTTI_U16] = {ARITHMETIC(u16, u16), LOGIC(u16)},
    .combine[TUTTI_I32] = {ARITHMETIC(i32, u32), LOGIC(u32)},
    .combine[TUTTI_U32] = {ARITHMETIC(u32, u32), LOGIC(u32)},
    .combine[TUTTI_I64] = {ARITHMETIC(i64, u64), LOGIC(u64)},
    .combine[TUTTI_U64] = {ARITHMETIC(u64, u64), LOGIC(u64)},
    .combine[TUTTI_F32] = {ARITHMETIC(f32, f32)},
    .combine[TUTTI_F64] = {ARITHMETIC(f64, f64)},
    .combine[TUTTI_COMPLEX_F32] = {FIELD(, complex_f32)},
    .combine[TUTTI_COMPLEX_F64] = {FIELD(, complex_f64)},
    .combine[TUTTI_I16_INT] = {LOCATION(i16)},
    .combine[TUTTI_I32_INT] = {LOCATION(i32)},
    .combine[TUTTI_I64_INT] = {LOCATION(i64)},
    .combine[TUTTI_F32_INT] = {LOCATION(f32)},
    .combine[TUTTI_F64_INT] = {LOCATION(f64)},
    .combine[TUTTI_BOOL] = {[TUTTI_SUM] = lor_u8,
                            [TUTTI_PROD] = land_u8,
                            [TUTTI_MIN] = land_u8,
                            [TUTTI_MAX] = lor_u8,
                            LOGIC(u8)},
    .with_one_nan[TUTTI_F32] = {FIELD(plain_, f32)},
    .with_one_nan[TUTTI_F64] = {FIELD(plain_, f64)},
    .with_one_nan[TUTTI_COMPLEX_F32] = {FIELD(plain_, complex_f32)},
    .with_one_nan[TUTTI_COMPLEX_F64] = {FIELD(plain_, complex_f64)},
    .divide = {[TUTTI_I8] = divide_i8,
               [TUTTI_U8] = divide_u8,
               [TUTTI_I16] = divide_i16,
               [TUTTI_U16] = divide_u16,
               [TUTTI_I32] = divide_i32,
               [TUTTI_U32] = divide_u32,
               [TUTTI_I64] = divide_i64,
               [TUTTI_U64] = divide_u64,
               [TUTTI_F32] = divide_f32,
               [TUTTI_F64] = divide_f64,
               [TUTTI_COMPLEX_F32] = divide_complex_f32,
               [TUTTI_COMPLEX_F64] = divide_complex_f64},
    .scale = {[TUTTI_F32] = scale_f32, [TUTTI_F64] = scale_f64},
    .widen = {[TUTTI_F16] = widen_f16, [TUTTI_BF16] = widen_bf16},
    .narrow = {[TUTTI_F16] = narrow_f16, [TUTTI_BF16] = narrow_bf16},
};
