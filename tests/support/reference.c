#include "reference.h"

#include <complex.h>
#include <math.h>
#include <string.h>

#include "affine.h"

static bool is_integer(tutti_type type)
{
    return type <= TUTTI_U64 || type == TUTTI_BOOL;
}

static bool is_complex(tutti_type type)
{
    return type == TUTTI_COMPLEX_F32 || type == TUTTI_COMPLEX_F64;
}

static bool is_pair(tutti_type type)
{
    return type >= TUTTI_I16_INT && type <= TUTTI_F64_INT;
}

static bool is_signed(tutti_type type)
{
    return type == TUTTI_I8 || type == TUTTI_I16 || type == TUTTI_I32 || type == TUTTI_I64;
}

size_t reference_size(tutti_type type)
{
    static const size_t sizes[] = {0, 1, 1, 2,  2, 4, 4,  8, 8,  2, 2,
                                   4, 8, 8, 16, 8, 8, 16, 8, 16, 1, sizeof(struct affine)};
    return sizes[type];
}

bool reference_fits(tutti_type type, tutti_op op)
{
    if (type == AFFINE || op >= COMPOSE)
        return type == AFFINE && op >= COMPOSE;
    if (is_pair(type) || op >= TUTTI_MINLOC)
        return is_pair(type) && op >= TUTTI_MINLOC;
    if (type == TUTTI_BOOL)
        return op != TUTTI_AVG;
    if (is_complex(type))
        return op == TUTTI_SUM || op == TUTTI_PROD || op == TUTTI_AVG;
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
    uint64_t state = inputs->seed * 1000003 + (uint64_t)rank * 0x10000000000 + index;
    return next_random(&state);
}

/* The value that `bits` has once C has converted it to `type`. */
static __int128 wrap(tutti_type type, __int128 bits)
{
    if (type == TUTTI_BOOL)
        return bits != 0;
    size_t unused = 64 - 8 * reference_size(type);
    uint64_t at_the_top = (uint64_t)bits << unused;
    if (is_signed(type))
        return (int64_t)at_the_top >> unused;
    return at_the_top >> unused;
}

static __int128 integer_input(const struct inputs *inputs, int rank, size_t index)
{
    uint64_t noise = noise_of(inputs, rank, index);
    tutti_op op = inputs->op;
    bool is_logical = op == TUTTI_LAND || op == TUTTI_LOR || op == TUTTI_LXOR;
    /* Or else most results would be the same, whatever went wrong. */
    if (inputs->type == TUTTI_BOOL)
        return (noise % 5 == 0) !=
               (op == TUTTI_PROD || op == TUTTI_MIN || op == TUTTI_LAND || op == TUTTI_BAND);
    if (is_logical && (noise % 5 == 0) == (op == TUTTI_LAND))
        return 0;
    return wrap(inputs->type, op == TUTTI_PROD ? noise | 1 : noise);
}

static double real_input(const struct inputs *inputs, int rank, size_t index)
{
    static const double factors[] = {1, -1, 2, -2, 0.5, -0.5};
    uint64_t noise = noise_of(inputs, rank, index);
    double fraction = (double)(noise >> 11) * 0x1p-53;
    if (inputs->is_wild)
        return inputs->op == TUTTI_PROD ? 0.75 + fraction / 2
                                        : ldexp(fraction - 0.5, (int)(noise % 10));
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
    for (size_t i = 0; i < reference_size(type); i++)
        ((uint8_t *)element)[i] = (uint8_t)((uint64_t)value >> 8 * i); /* little-endian */
}

/* Towards zero. A division in 128 bits is slow, and no magnitude needs it. */
static __int128 divided(__int128 value, int divisor)
{
    __int128 magnitude = (uint64_t)(value < 0 ? -value : value) / (unsigned)divisor;
    return value < 0 ? -magnitude : magnitude;
}

static double rounded(tutti_type type, double value)
{
    char element[sizeof value];
    reference_store(type, element, value);
    return reference_load(type, element);
}

/* Each of these gives the reduction over the ranks [first, end). */

static double real_result(const struct inputs *inputs, int first, int end, size_t index)
{
    if (end - first == 1)
        return inputs->is_wild ? rounded(inputs->type, real_input(inputs, first, index))
                               : real_input(inputs, first, index);
    int middle = end - 1;
    for (int half = 1; inputs->is_wild && first + half < end; half *= 2)
        middle = first + half;
    double result = combine_reals(inputs->op, real_result(inputs, first, middle, index),
                                  real_result(inputs, middle, end, index));
    return inputs->is_wild ? rounded(inputs->type, result) : result;
}

static __int128 integer_result(const struct inputs *inputs, int first, int end, size_t index)
{
    __int128 result = integer_input(inputs, first, index);
    for (int rank = first + 1; rank < end; rank++)
        result = wrap(inputs->type,
                      combine_integers(inputs->op, result, integer_input(inputs, rank, index)));
    return result;
}

static double complex complex_result(const struct inputs *inputs, int first, int end, size_t index)
{
    /* No product of these has a part that is zero, whose sign would depend on the order. */
    static const double complex factors[] = {2 + I, -2 - I, -1 + 2 * I, 1 + 0.5 * I};
    double complex result = inputs->op == TUTTI_PROD;
    for (int rank = first; rank < end; rank++) {
        uint64_t noise = noise_of(inputs, rank, index);
        if (inputs->op == TUTTI_PROD)
            result *= factors[noise % 4];
        else
            result += (double)(noise % 33) - 16 + (double)(noise % 31) * I;
    }
    return result;
}

static void store_best_pair(const struct inputs *inputs, int first, int end, size_t index,
                            char *element)
{
    static const tutti_type value_types[] = {TUTTI_I16, TUTTI_I32, TUTTI_I64, TUTTI_F32, TUTTI_F64};
    int sign = inputs->op == TUTTI_MAXLOC ? -1 : 1;
    int best = 0;
    int place = 0;
    for (int rank = first; rank < end; rank++) {
        uint64_t noise = noise_of(inputs, rank, index);
        int value = (int)(noise % 5) - 2;
        int where = (int)(noise % 1001) - 500;
        if (rank == first || sign * value < sign * best || (value == best && where < place)) {
            best = value;
            place = where;
        }
    }
    tutti_type type = value_types[inputs->type - TUTTI_I16_INT];
    memset(element, 0, reference_size(inputs->type));
    if (is_integer(type))
        store_integer(type, element, best);
    else
        reference_store(type, element, best);
    memcpy(element + reference_size(inputs->type) / 2, &place, sizeof place);
}

static void store_affine(const struct inputs *inputs, int first, int end, size_t index,
                         char *element)
{
    set_affine(element, 1, 0, 0);
    for (int rank = first; rank < end; rank++) {
        char operands[2][sizeof(struct affine)];
        uint64_t noise = noise_of(inputs, rank, index);
        memcpy(operands[0], element, sizeof *operands);
        set_affine(operands[1], (unsigned)noise | 1, (unsigned)(noise >> 32), 1);
        combine_affines(inputs->op, element, operands[0], operands[1], 1);
    }
}

static void store_result(const struct inputs *inputs, int first, int end, size_t index,
                         char *element)
{
    tutti_type type = inputs->type;
    int divisor = inputs->op == TUTTI_AVG ? end - first : 1;
    if (type == AFFINE) {
        store_affine(inputs, first, end, index, element);
    } else if (is_pair(type)) {
        store_best_pair(inputs, first, end, index, element);
    } else if (is_complex(type)) {
        tutti_type part = type == TUTTI_COMPLEX_F32 ? TUTTI_F32 : TUTTI_F64;
        double complex result = complex_result(inputs, first, end, index);
        reference_store(part, element, creal(result) / divisor);
        reference_store(part, element + reference_size(part), cimag(result) / divisor);
    } else if (is_integer(type)) {
        store_integer(type, element, divided(integer_result(inputs, first, end, index), divisor));
    } else {
        reference_store(type, element, real_result(inputs, first, end, index) / divisor);
    }
}

void reference_input(const struct inputs *inputs, int rank, size_t index, void *element)
{
    store_result(inputs, rank, rank + 1, index, element);
}

void reference_result(const struct inputs *inputs, int ranks, size_t index, void *element)
{
    store_result(inputs, 0, ranks, index, element);
}
