#include "pattern.h"

#include <string.h>

#include "base/names.h"
#include "reduce/half.h"

/* So many ranks add to an element, and the rest pass the op's identity: 2^6 still fits an i8. */
enum {
    ACTIVE_RANKS = 6
};

static uint64_t scramble(int rank, size_t index)
{
    uint64_t key = ((uint64_t)rank << 32) + index + 1;
    for (int round = 0; round < 2; round++)
        key = (key ^ key >> 29) * UINT64_C(0x9e3779b97f4a7c15);
    return key >> 32;
}

static int identity(tutti_op op)
{
    if (op == TUTTI_PROD || op == TUTTI_LAND)
        return 1;
    return op == TUTTI_MIN || op == TUTTI_BAND ? INT8_MAX : 0;
}

static int input(tutti_op op, int rank, int size, size_t index)
{
    if ((index + (size_t)rank) % tt_divide_up((size_t)size, ACTIVE_RANKS) != 0)
        return identity(op);
    int noise = (int)(scramble(rank, index) % 128);
    if (op == TUTTI_SUM || op == TUTTI_AVG)
        return noise % 20;
    if (op == TUTTI_PROD)
        return 1 + noise % 2;
    return op == TUTTI_LAND || op == TUTTI_LOR || op == TUTTI_LXOR ? noise % 2 : noise;
}

static int combine(tutti_op op, int a, int b)
{
    switch (op) {
    case TUTTI_PROD:
        return a * b;
    case TUTTI_MIN:
        return tt_min_int(a, b);
    case TUTTI_MAX:
        return tt_max_int(a, b);
    case TUTTI_LAND:
    case TUTTI_BAND:
        return a & b;
    case TUTTI_LOR:
    case TUTTI_BOR:
        return a | b;
    case TUTTI_LXOR:
    case TUTTI_BXOR:
        return a ^ b;
    default:
        return a + b;
    }
}

static void store(char *element, tutti_type type, double value)
{
    union {
        uint8_t u8;
        uint16_t u16;
        uint32_t u32;
        uint64_t u64;
        float f32;
        double f64;
    } as;
    size_t unit = tt_type_size(type);
    if (type == TUTTI_F64)
        as.f64 = value;
    else if (type == TUTTI_F32)
        as.f32 = (float)value;
    else if (type == TUTTI_F16)
        as.u16 = tt_f32_to_f16((float)value);
    else if (type == TUTTI_BF16)
        as.u16 = tt_f32_to_bf16((float)value);
    else if (unit == 1)
        as.u8 = (uint8_t)value;
    else if (unit == 2)
        as.u16 = (uint16_t)value;
    else if (unit == 4)
        as.u32 = (uint32_t)value;
    else
        as.u64 = (uint64_t)value;
    memcpy(element, &as, unit);
}

bool pattern_can_reduce(tutti_type type, tutti_op op)
{
    return type <= TUTTI_U64 || op <= TUTTI_AVG;
}

void pattern_of_noise(struct pattern *pattern, tutti_type type)
{
    pattern->unit = tt_type_size(type);
    for (size_t i = 0; i < sizeof pattern->elements; i++)
        pattern->elements[i] = (char)scramble(0, i);
}

void pattern_of_ranks(struct pattern *pattern, tutti_type type, tutti_op op,
                      struct rank_range ranks)
{
    pattern->unit = tt_type_size(type);
    for (size_t i = 0; i < PATTERN_PERIOD; i++) {
        int result = identity(op);
        for (int rank = ranks.first; rank < ranks.end; rank++)
            result = combine(op, result, input(op, rank, ranks.size, i));
        store(pattern->elements + i * pattern->unit, type,
              op == TUTTI_AVG ? (double)result / ranks.divisor : result);
    }
}

void pattern_fill(const struct pattern *pattern, void *buffer, size_t count, size_t phase)
{
    size_t unit = pattern->unit;
    for (size_t done = 0, run = 0; done < count; done += run) {
        size_t start = (phase + done) % PATTERN_PERIOD;
        run = tt_min(PATTERN_PERIOD - start, count - done);
        memcpy((char *)buffer + done * unit, pattern->elements + start * unit, run * unit);
    }
}

bool pattern_matches(const struct pattern *pattern, const void *buffer, size_t count, size_t phase)
{
    size_t unit = pattern->unit;
    for (size_t done = 0, run = 0; done < count; done += run) {
        size_t start = (phase + done) % PATTERN_PERIOD;
        run = tt_min(PATTERN_PERIOD - start, count - done);
        if (memcmp((const char *)buffer + done * unit, pattern->elements + start * unit,
                   run * unit) != 0)
            return false;
    }
    return true;
}
