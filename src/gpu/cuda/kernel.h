/* Writes reduction kernels in PTX, which the driver compiles, so that nobody needs nvcc.
 *
 * There is one for each type, op and number of operands. So each is a straight line that loads all
 * its operands at once, and memory alone sets its pace. */
#ifndef TT_GPU_CUDA_KERNEL_H
#define TT_GPU_CUDA_KERNEL_H

#include "base/names.h"

#define TT_KERNEL_NAME "tutti_reduce"

enum {
    TT_KERNEL_OPERANDS = 64,
    TT_KERNEL_THREADS = 256, /* in a block */
    TT_KERNEL_VECTOR = 16,   /* bytes */
};

/* These two hold only ints, so they compare as bytes. */
struct tt_kernel_task {
    tutti_type type; /* both are built in, and fit each other */
    tutti_op op;
    int sources;
    int divisor;
    int rounds_each_pair;
};

struct tt_kernel_shape {
    struct tt_kernel_task task;
    int span;   /* bytes of each operand that a thread takes: an element or a vector */
    int access; /* bytes in a load or store: 1, 2, 4 or a vector */
};

/* Its one parameter is an array of 64-bit words: the number of threads, the sources, the target.
 * The caller frees the text. NULL if there is no memory. */
char *tt_kernel_write(const struct tt_kernel_shape *shape);

#endif
