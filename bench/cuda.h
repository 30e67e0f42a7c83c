/* A program's own use of CUDA, for the benchmarks and the tests. Any thread may call these. */
#ifndef BENCH_CUDA_H
#define BENCH_CUDA_H

#include "gpu/cuda/driver.h"

bool cuda_load(void);
/* Loads the driver, and makes a context current on the GPU whose `turn` it is. Returns NULL, or why
 * it cannot. */
const char *cuda_open(int turn);

/* Any other call of the driver's, or NULL. */
typedef void cuda_call(void);
cuda_call *cuda_find(const char *symbol);

/* NULL if there is no room. */
void *cuda_allocate(size_t bytes, bool is_managed);
void cuda_free(void *memory);
/* As cudaMemcpy, it may return before the bytes have landed on a GPU. */
bool cuda_copy(void *to, const void *from, size_t bytes);
bool cuda_finish(void);

#endif
