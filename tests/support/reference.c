#include "reference.h"

#include <math.h>
#include <string.h>

static bool is_integer(tutti_type type)
{
    return type <= TUTTI_U64;
}

static bool is_signed(tutti_type type)
{
    return type == TUTTI_I8 || type == TUTTI_I16 || type == TUTTI_I32 || type == TUTTI_I64;
}

size_t reference_size(tutti_type type)
{
    static const size_t sizes[] = {0, 1, 1, 2, 2, 4, 4, 8, 8, 2, 2, 4, 8};
    return sizes[type];
}

bool reference_fits(tutti_type type, tutti_op op)
{
    return is_integer(type) || op <= TUTTI_AVG;
}

/* The two 16-bit floats, from the definition: sign, biased exponent, fraction. */
static int fraction_bits(tutti_type type)
{
    return type == TUTTI_F16 ? 10 : 7;
}

static double decode_half(uint16_t half, int bits)
{
    int top = (1 << (15 - bits)) - 1;
    int exponent = half >> bits & top;
    int fraction = half & ((1 << bits) - 1);
    double magnitude = exponent == 0 ? ldexp(fraction, 1 - top / 2 - bits)
                                     : ldexp(fraction + (1 << bits), exponent - top / 2 - bits);
    if (exponent == top)
        magnitude = fraction ? NAN : INFINITY;
    return half >> 15 ? -magnitude : magnitude;
}

static uint16_t encode_half(double value, int bits)
{
    int top = (1 << (15 - bits)) - 1;
    if (isnan(value))
        return 0x7fff;
    double exponent = fmin(fmax(logb(value) + (top >> 1), 1), top);
    double steps = nearbyint(ldexp(fabs(value), bits + top / 2 - (int)exponent));
    double magnitude = fmin(ldexp(exponent - 1, bits) + steps, top << bits);
    return (uint16_t)((signbit(value) ? 0x8000 : 0) | (int)magnitude);
}

double reference_load(tutti_type type, const void *element)
{
    union {
        uint16_t half;
        float f32;
        double f64;
    } as = {0};
    memcpy(&as, element, reference_size(type));
    if (reference_size(type) == 2)
        return decode_half(as.half, fraction_bits(type));
    return type == TUTTI_F32 ? as.f32 : as.f64;
}

void reference_store(tutti_type type, void *element, double value)
{
    if (type == TUTTI_F64)
        memcpy(element, &value, sizeof value);
    else if (type == TUTTI_F32)
        memcpy(element, &(float){(float)value}, sizeof(float));
    else
        memcpy(element, &(uint16_t){encode_half(value, fraction_bits(type))}, sizeof(uint16_t));
}

static uint64_t noise_of(const struct inputs *inputs, int rank, size_t index)
{
    uint64_t state = inputs->seed * 1000003 + ((uint64_t)rank << 40) + index;
    return next_random(&state);
}

/* The value that the low bits of `bits` have in `type`. */
static __int128 wrap(tutti_type type, __int128 bits)
{
    __int128 range = (__int128)1 << 8 * reference_size(type);
    __int128 value = bits & (range - 1);
    return is_signed(type) && value >= range / 2 ? value - range : value;
}

static __int128 integer_input(const struct inputs *inputs, int rank, size_t index)
{
    uint64_t noise = noise_of(inputs, rank, index);
    tutti_op op = inputs->op;
    bool is_logical = op == TUTTI_LAND || op == TUTTI_LOR || op == TUTTI_LXOR;
    /* Or else most results would be the same, whatever went wrong. */
    if (is_logical && (noise % 5 == 0) == (op == TUTTI_LAND))
        return 0;
    return wrap(inputs->type, op == TUTTI_PROD ? noise | 1 : noise);
}

static double real_input(const struct inputs *inputs, int rank, size_t index)
{
    static const double factors[] = {1, -1, 2, -2, 0.5, -0.5};
    uint64_t noise = noise_of(inputs, rank, index);
    return inputs->op == TUTTI_PROD ? factors[noise % 6] : (double)(noise % 33) - 16;
}

static __int128 combine_integers(tutti_op op, __int128 a, __int128 b)
{
    switch (op) {
    case TUTTI_PROD:
        return (uint64_t)a * (uint64_t)b; // NOLINT: it is meant to wrap
    case TUTTI_MIN:
        return b < a ? b : a;
    case TUTTI_MAX:
        return b > a ? b : a;
    case TUTTI_LAND:
        return a && b;
    case TUTTI_LOR:
        return a || b;
    case TUTTI_LXOR:
        return !a != !b;
    case TUTTI_BAND:
        return a & b;
    case TUTTI_BOR:
        return a | b;
    case TUTTI_BXOR:
        return a ^ b;
    default:
        return a + b;
    }
}

static double combine_reals(tutti_op op, double a, double b)
{
    if (op == TUTTI_MIN)
        return fmin(a, b);
    if (op == TUTTI_MAX)
        return fmax(a, b);
    return op == TUTTI_PROD ? a * b : a + b;
}

static void store_integer(tutti_type type, void *element, __int128 value)
{
    memcpy(element, &value, reference_size(type)); /* little-endian */
}

void reference_input(const struct inputs *inputs, int rank, size_t index, void *element)
{
    if (is_integer(inputs->type))
        store_integer(inputs->type, element, integer_input(inputs, rank, index));
    else
        reference_store(inputs->type, element, real_input(inputs, rank, index));
}

void reference_result(const struct inputs *inputs, int ranks, size_t index, void *element)
{
    tutti_type type = inputs->type;
    int divisor = inputs->op == TUTTI_AVG ? ranks : 1;
    if (is_integer(type)) {
        __int128 result = integer_input(inputs, 0, index);
        for (int rank = 1; rank < ranks; rank++)
            result = wrap(type,
                          combine_integers(inputs->op, result, integer_input(inputs, rank, index)));
        store_integer(type, element, result / divisor);
        return;
    }
    double result = real_input(inputs, 0, index);
    for (int rank = 1; rank < ranks; rank++)
        result = combine_reals(inputs->op, result, real_input(inputs, rank, index));
    reference_store(type, element, result / divisor);
}
