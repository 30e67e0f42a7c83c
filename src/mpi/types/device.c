/* Packs and unpacks GPU memory, which the host MPI may not be able to touch, by way of a copy on
 * the host. Only the type's own bytes are written back, as its gaps are the program's. */
#include <stdlib.h>
#include <string.h>

#include "gpu/cuda/driver.h"
#include "mpi/types/buffers.h"

/* A span covers all bytes from the elements' first to their last, gaps included. */
struct span {
    char *on_gpu;
    char *on_host;
    size_t bytes;
    void *elements; /* in the copy on the host */
};

static struct span span_of(const struct tt_mpi_type *type, const void *elements, size_t count)
{
    size_t others = (count - 1) * (size_t)labs(type->extent);
    uintptr_t start = (uintptr_t)elements + (size_t)type->lowest - (type->extent < 0 ? others : 0);
    return (struct span){tt_pointer(start),
                         .bytes = (size_t)(type->highest - type->lowest) + others};
}

bool tt_elements_are_on_gpu(const struct tt_mpi_type *type, const void *elements, size_t count)
{
    return tt_cuda_is_loaded() && tt_is_on_gpu(span_of(type, elements, count).on_gpu);
}

static size_t run_length(const char *mask, size_t at, size_t end, bool is_data)
{
    size_t length = 0;
    while (at + length < end && (mask[at + length] != 0) == is_data)
        length++;
    return length;
}

/* Runs of one length at one distance, as in a column or a face, take a single copy. */
static int upload_runs(const struct span *span, const char *mask)
{
    int result = 0;
    size_t end = span->bytes;
    for (size_t at = run_length(mask, 0, end, false); at < end && result == 0;) {
        size_t width = run_length(mask, at, end, true);
        size_t pitch = width + run_length(mask, at + width, end, false);
        struct tt_cuda_copy_2d copy = {
            {.memory_type = TT_CUDA_UNIFIED_MEMORY, .address = span->on_host + at, .pitch = pitch},
            {.memory_type = TT_CUDA_UNIFIED_MEMORY, .address = span->on_gpu + at, .pitch = pitch},
            .width = width};
        size_t step = pitch;
        for (; step == pitch && run_length(mask, at, end, true) == width; copy.height++) {
            step = width + run_length(mask, at + width, end, false);
            at += step;
        }
        result = copy.height == 1
                     ? tt_cuda.cuMemcpy((void *)copy.to.address, copy.from.address, width)
                     : tt_cuda.cuMemcpy2DUnaligned(&copy);
    }
    return result ? result : tt_cuda.cuStreamSynchronize(NULL);
}

static const char *unpack(const struct tt_mpi_type *type, const struct span *span, char *packed,
                          size_t count, size_t pitch)
{
    char *ones = malloc(count * pitch);
    char *mask = calloc(span->bytes, 1);
    const char *cause = ones && mask ? NULL : "out of memory";
    if (!cause) {
        uintptr_t lead = (uintptr_t)span->elements - (uintptr_t)span->on_host;
        tt_unpack(type, tt_pointer((uintptr_t)mask + lead), memset(ones, 1, count * pitch), count,
                  pitch);
        tt_unpack(type, span->elements, packed, count, pitch);
        int result = upload_runs(span, mask);
        cause = result ? tt_cuda_error_text(result) : NULL;
    }
    free(ones);
    free(mask);
    return cause;
}

static const char *pack(const struct tt_mpi_type *type, const struct span *span, char *packed,
                        size_t count, size_t pitch)
{
    int result = tt_cuda.cuMemcpy(span->on_host, span->on_gpu, span->bytes);
    if (result != 0)
        return tt_cuda_error_text(result);
    tt_pack(type, span->elements, packed, count, pitch);
    return NULL;
}

const char *tt_convert_on_gpu(const struct tt_mpi_type *type, void *elements, char *packed,
                              size_t count, size_t pitch, bool packs)
{
    struct span span = span_of(type, elements, count);
    int result = tt_cuda.cuCtxPushCurrent(tt_allocation_at(span.on_gpu).context);
    if (result != 0)
        return tt_cuda_error_text(result);
    span.on_host = malloc(span.bytes);
    span.elements =
        tt_pointer((uintptr_t)span.on_host + ((uintptr_t)elements - (uintptr_t)span.on_gpu));
    const char *cause =
        span.on_host ? (packs ? pack : unpack)(type, &span, packed, count, pitch) : "out of memory";
    free(span.on_host);
    tt_cuda.cuCtxPopCurrent(&(tt_cuda_context){NULL});
    return cause;
}
