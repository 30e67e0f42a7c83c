/* The 16-bit floats, in portable C. Narrowing rounds to nearest, ties to even, and both directions
 * give the bits that x86's F16C instructions give, NaNs included. */
#ifndef TT_REDUCE_HALF_H
#define TT_REDUCE_HALF_H

#include <stdint.h>

union tt_f32_bits {
    float value;
    uint32_t bits;
};

#define TT_F32_INFINITY 0x7f800000U
#define TT_F32_MAGNITUDE 0x7fffffffU
/* The difference between the exponent biases of f32 and f16, in the place of f32's exponent. */
#define TT_F16_REBIAS ((127U - 15U) << 23)

static inline float tt_bf16_to_f32(uint16_t half)
{
    return (union tt_f32_bits){.bits = (uint32_t)half << 16}.value;
}

static inline uint16_t tt_f32_to_bf16(float value)
{
    uint32_t bits = (union tt_f32_bits){.value = value}.bits;
    uint32_t rounded = bits + 0x7fffU + (bits >> 16 & 1);
    uint32_t quiet_nan = bits | 0x400000U;
    return (uint16_t)(((bits & TT_F32_MAGNITUDE) > TT_F32_INFINITY ? quiet_nan : rounded) >> 16);
}

static inline float tt_f16_to_f32(uint16_t half)
{
    uint32_t magnitude = half & 0x7fffU;
    union tt_f32_bits wide = {.bits = (magnitude << 13) + TT_F16_REBIAS};
    if (magnitude < 0x400U)
        wide.value = (float)magnitude * 0x1p-24F;
    else if (magnitude >= 0x7c00U)
        wide.bits = magnitude << 13 | TT_F32_INFINITY | (magnitude > 0x7c00U ? 0x400000U : 0);
    wide.bits |= (half & 0x8000U) << 16;
    return wide.value;
}

static inline uint16_t tt_f32_to_f16(float value)
{
    uint32_t bits = (union tt_f32_bits){.value = value}.bits;
    union tt_f32_bits magnitude = {.bits = bits & TT_F32_MAGNITUDE};
    uint32_t half = 0;
    if (magnitude.bits > TT_F32_INFINITY) {
        half = 0x7e00U | (magnitude.bits >> 13 & 0x3ffU);
    } else if (magnitude.value >= 0x1p16F) {
        half = 0x7c00U;
    } else if (magnitude.value >= 0x1p-14F) {
        half = (magnitude.bits - TT_F16_REBIAS + 0xfffU + (magnitude.bits >> 13 & 1)) >> 13;
    } else {
        /* Floats just above a half are 2^-24 apart, as subnormal f16s are: the FPU rounds. */
        magnitude.value += 0.5F;
        half = magnitude.bits & 0x7ffU;
    }
    return (uint16_t)(half | (bits >> 16 & 0x8000U));
}

#endif
