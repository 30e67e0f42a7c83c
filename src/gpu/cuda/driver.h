/* The CUDA driver, if the process has loaded it. Tutti never loads it, and builds without its
 * header. This file stands alone, so that the interposer and the benchmark can use it too. */
#ifndef TT_GPU_CUDA_DRIVER_H
#define TT_GPU_CUDA_DRIVER_H

#include <stdatomic.h>

#include "base/util.h"

typedef struct tt_cuda_context *tt_cuda_context;
typedef struct tt_cuda_stream *tt_cuda_stream;
typedef struct tt_cuda_event *tt_cuda_event;
typedef struct tt_cuda_module *tt_cuda_module;
typedef struct tt_cuda_function *tt_cuda_function;

struct tt_cuda_handle {
    char bytes[64];
};

/* Rows of bytes, on either side of cuMemcpy2DUnaligned. */
struct tt_cuda_rows {
    size_t x;
    size_t y;
    int memory_type;
    const void *host;
    const void *address;
    void *array;
    size_t pitch;
};

struct tt_cuda_copy_2d {
    struct tt_cuda_rows from;
    struct tt_cuda_rows to;
    size_t width;
    size_t height;
};

/* The driver's own numbers. */
enum {
    TT_CUDA_NOT_READY = 600,
    TT_CUDA_UNIFIED_MEMORY = 4,
    TT_CUDA_NON_BLOCKING = 1,
    TT_CUDA_NO_TIMING = 2,
    TT_CUDA_PORTABLE = 1,
    TT_CUDA_ENABLE_PEER_ACCESS = 1,
    TT_CUDA_RELAXED_CAPTURE = 2,
    TT_CUDA_SYNC_MEMOPS = 6,
    TT_CUDA_DMA_BUF = 1,
    TT_CUDA_HAS_RDMA = 116,
    TT_CUDA_FLUSH_OPTIONS = 117,
    TT_CUDA_FLUSH_BY_HOST = 1,
    TT_CUDA_WRITES_ORDERING = 118,
    TT_CUDA_FOR_OWNER = 100,
};

/* Each entry is a name, the suffix of its symbol, and its parameters. All return 0 for success. */
#define TT_CUDA_CALLS(X) TT_CUDA_CONTEXT_CALLS(X) TT_CUDA_MEMORY_CALLS(X) TT_CUDA_STREAM_CALLS(X)

#define TT_CUDA_CONTEXT_CALLS(X)                                                                   \
    X(cuGetErrorString, "", int, const char **)                                                    \
    X(cuDeviceGetAttribute, "", int *, int, int)                                                   \
    X(cuDeviceGetPCIBusId, "", char *, int, int)                                                   \
    X(cuDevicePrimaryCtxRetain, "", tt_cuda_context *, int)                                        \
    X(cuCtxGetDevice, "", int *)                                                                   \
    X(cuCtxPushCurrent, "_v2", tt_cuda_context)                                                    \
    X(cuCtxPopCurrent, "_v2", tt_cuda_context *)                                                   \
    X(cuThreadExchangeStreamCaptureMode, "", int *)                                                \
    X(cuModuleLoadData, "", tt_cuda_module *, const void *)                                        \
    X(cuModuleGetFunction, "", tt_cuda_function *, tt_cuda_module, const char *)                   \
    X(cuModuleUnload, "", tt_cuda_module)

#define TT_CUDA_MEMORY_CALLS(X)                                                                    \
    X(cuPointerGetAttributes, "", unsigned, const int *, void **, const void *)                    \
    X(cuPointerSetAttribute, "", const void *, int, const void *)                                  \
    X(cuMemAlloc, "_v2", void **, size_t)                                                          \
    X(cuMemFree, "_v2", void *)                                                                    \
    X(cuMemHostAlloc, "", void **, size_t, unsigned)                                               \
    X(cuMemFreeHost, "", void *)                                                                   \
    X(cuMemcpy, "", void *, const void *, size_t)                                                  \
    X(cuMemcpy2DUnaligned, "_v2", const struct tt_cuda_copy_2d *)                                  \
    X(cuIpcGetMemHandle, "", struct tt_cuda_handle *, void *)                                      \
    X(cuIpcOpenMemHandle, "_v2", void **, struct tt_cuda_handle, unsigned)                         \
    X(cuIpcCloseMemHandle, "", void *)

#define TT_CUDA_STREAM_CALLS(X)                                                                    \
    X(cuStreamCreate, "", tt_cuda_stream *, unsigned)                                              \
    X(cuStreamDestroy, "_v2", tt_cuda_stream)                                                      \
    X(cuStreamGetCtx, "", tt_cuda_stream, tt_cuda_context *)                                       \
    X(cuStreamIsCapturing, "", tt_cuda_stream, int *)                                              \
    X(cuStreamQuery, "", tt_cuda_stream)                                                           \
    X(cuStreamSynchronize, "", tt_cuda_stream)                                                     \
    X(cuEventCreate, "", tt_cuda_event *, unsigned)                                                \
    X(cuEventDestroy, "_v2", tt_cuda_event)                                                        \
    X(cuEventRecord, "", tt_cuda_event, tt_cuda_stream)                                            \
    X(cuEventQuery, "", tt_cuda_event)                                                             \
    X(cuMemcpyAsync, "", void *, const void *, size_t, tt_cuda_stream)                             \
    X(cuLaunchKernel, "", tt_cuda_function, unsigned, unsigned, unsigned, unsigned, unsigned,      \
      unsigned, unsigned, tt_cuda_stream, void **, void **)

/* Each of these is NULL if the driver is too old to have it. */
#define TT_NEWER_CUDA_CALLS(X)                                                                     \
    X(cuFlushGPUDirectRDMAWrites, "", int, int)                                                    \
    X(cuMemGetHandleForAddressRange, "", void *, void *, size_t, int, unsigned long long)

#define TT_CUDA_FIELD(name, suffix, ...) int (*(name))(__VA_ARGS__);

extern struct tt_cuda {
    TT_CUDA_CALLS(TT_CUDA_FIELD)
    TT_NEWER_CUDA_CALLS(TT_CUDA_FIELD)
} tt_cuda;

/* Returns whether the process has loaded the driver by now. If so, `tt_cuda` is filled. */
bool tt_cuda_is_loaded(void);

/* Returns the driver's own text for a result. */
const char *tt_cuda_error_text(int result);

/* An allocation that the driver knows. */
struct tt_allocation {
    uint64_t id; /* no later one gets it again, even at the same address; 0 if there is none */
    char *start;
    size_t bytes;
    tt_cuda_context context; /* the one to reach it in; NULL unless it `is_on_gpu` */
    bool is_on_gpu;          /* device or managed memory, and not pinned host memory */
    bool is_managed;
};

struct tt_allocation tt_allocation_at(const void *address);

/* Returns whether this machine has a GPU, for which the process may yet load the driver. */
bool tt_cuda_may_come(void);

/* Asking the loader costs a sixth of a small allreduce. So on a machine without a GPU, an address
 * that was given while there was no driver is trusted again. */
extern struct tt_cuda_lookout {
    atomic_bool has_seen_driver;
    _Atomic(const void *) host_addresses[256];
} tt_cuda_lookout;

static inline _Atomic(const void *) *tt_cuda_memo_of(const void *address)
{
    return &tt_cuda_lookout.host_addresses[(uintptr_t)address * UINT64_C(0x9e3779b97f4a7c15) >> 56];
}

static inline bool tt_has_seen_gpu_driver(void)
{
    return atomic_load_explicit(&tt_cuda_lookout.has_seen_driver, memory_order_relaxed);
}

/* If this returns false, tt_is_on_gpu has the answer. */
static inline bool tt_is_surely_host(const void *address)
{
    return !tt_has_seen_gpu_driver() &&
           (!address ||
            atomic_load_explicit(tt_cuda_memo_of(address), memory_order_relaxed) == address);
}

/* Returns the allocation that holds an address, or all zeros for host memory. */
struct tt_allocation tt_gpu_allocation_at(const void *address);
bool tt_is_on_gpu(const void *address);

#endif
