/* Writing PTX. Each result gets a register of its own, and the driver's compiler packs them. */
#ifndef TT_GPU_CUDA_PTX_H
#define TT_GPU_CUDA_PTX_H

#include <stdio.h>

#include "gpu/cuda/kernel.h"

struct tt_ptx {
    FILE *text;
    int registers;
    const struct tt_kernel_shape *shape;
};

/* A register, a constant or an address. */
struct tt_term {
    char text[32];
};

/* A thread's part of an operand, in 32-bit registers. */
struct tt_words {
    struct tt_term word[TT_KERNEL_VECTOR / 4];
};

struct tt_term tt_term(const char *format, ...) TT_PRINTF(1, 2);

/* `type` is one of PTX's, such as "pred" or "f32". */
struct tt_term tt_ptx_register(struct tt_ptx *ptx, const char *type);

/* Writes "OPCODE.TYPE result, operands;" and returns the result. */
#define TT_PTX(ptx, opcode, type, ...)                                                             \
    tt_ptx_compute(ptx, opcode, type, (struct tt_term[5]){__VA_ARGS__})
struct tt_term tt_ptx_compute(struct tt_ptx *ptx, const char *opcode, const char *type,
                              const struct tt_term *operands);

/* These take a number of 1, 2, 4 or 8 bytes out of the words at an offset, and put one in. Numbers
 * must be put in by ascending offset. */
struct tt_term tt_ptx_take_out(struct tt_ptx *ptx, const struct tt_words *words, int offset,
                               int bytes, bool is_signed);
void tt_ptx_put_in(struct tt_ptx *ptx, struct tt_words *words, int offset, int bytes,
                   struct tt_term number);

/* arithmetic.c. Reduces the element at `offset` of all sources into `result`. */
void tt_ptx_reduce_element(struct tt_ptx *ptx, const struct tt_words *sources, int offset,
                           struct tt_words *result);

#endif
