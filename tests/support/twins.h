/* A test's buffer in GPU memory, beside the one on the host that the test fills and checks. */
#ifndef TESTS_TWINS_H
#define TESTS_TWINS_H

#include "../../bench/cuda.h"
#include "expect.h"

struct twin {
    char *host;
    char *gpu; /* NULL if the buffer is the host's alone */
    size_t bytes;
};

/* ON_GPU is the percentage of buffers that have a twin, and MANAGED that of those in managed
 * memory. `draw` is a random number. */
static inline struct twin twin_of(void *host, size_t bytes, uint64_t draw)
{
    const char *on_gpu = getenv("ON_GPU");
    const char *managed = getenv("MANAGED");
    struct twin twin = {host, NULL, bytes};
    if (!on_gpu || bytes == 0 || (long)(draw % 100) >= strtol(on_gpu, NULL, 10))
        return twin;
    twin.gpu =
        cuda_allocate(bytes, managed && (long)(draw / 100 % 100) < strtol(managed, NULL, 10));
    EXPECT(twin.gpu, "no %zu bytes on the GPU", bytes);
    return twin;
}

/* With ON_GPU=0 the driver is not even loaded. */
static inline void open_gpu_if_wanted(int turn)
{
    const char *on_gpu = getenv("ON_GPU");
    const char *obstacle = on_gpu && strtol(on_gpu, NULL, 10) > 0 ? cuda_open(turn) : NULL;
    EXPECT(!obstacle, "%s", obstacle);
}

/* The address to give for one in the host's buffer. */
static inline void *twin_address(const struct twin *twin, const void *address)
{
    size_t offset = (uintptr_t)address - (uintptr_t)twin->host;
    return twin->gpu && offset < twin->bytes ? twin->gpu + offset : (void *)address;
}

/* It does not wait for the bytes to land, as programs do not. */
static inline void twin_upload(const struct twin *twin)
{
    EXPECT(!twin->gpu || cuda_copy(twin->gpu, twin->host, twin->bytes), "an upload");
}

static inline void twin_download(const struct twin *twin)
{
    EXPECT(!twin->gpu || cuda_copy(twin->host, twin->gpu, twin->bytes), "a download");
}

static inline void twin_free(const struct twin *twin)
{
    if (twin->gpu)
        cuda_free(twin->gpu);
}

#endif
