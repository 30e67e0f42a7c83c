/* The one device and its one context. */
#include <pthread.h>

#include "stand_in.h"

char the_context;
bool is_initialized;
int live_objects;

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static _Thread_local int depth;

int lock(void)
{
    return pthread_mutex_lock(&mutex);
}

void unlock(const int *unused)
{
    (void)unused;
    pthread_mutex_unlock(&mutex);
}

bool has_context(void)
{
    return depth > 0;
}

bool lacks(const char *feature)
{
    const char *lacking = getenv("CUDA_STAND_IN");
    return lacking && strstr(lacking, feature);
}

bool is_due_to_fail(void)
{
    static long calls;
    const char *due = getenv("CUDA_STAND_IN_FAILS");
    return due && ++calls == strtol(due, NULL, 10);
}

static __attribute__((destructor)) void expect_nothing_left(void)
{
    EXPECT(live_objects == 0, "%d streams, events, modules or mappings are left", live_objects);
    EXPECT(depth <= 1, "a context was pushed and never popped");
}

CALL(cuInit, unsigned flags)
{
    LOCK;
    is_initialized = flags == 0 && !lacks("gpu");
    return is_initialized ? SUCCESS : NO_DEVICE;
}

CALL(cuGetErrorString, enum result result, const char **text)
{
    *text = result == OUT_OF_MEMORY             ? "out of memory"
            : result == NO_DEVICE               ? "no CUDA-capable device is detected"
            : result == PEER_ACCESS_UNSUPPORTED ? "peer access is not supported"
                                                : "the stand-in refuses";
    return SUCCESS;
}

CALL(cuDeviceGetCount, int *count)
{
    *count = 1;
    return is_initialized ? SUCCESS : NOT_INITIALIZED;
}

/* It has RDMA, and NIC writes need a flush, which the host can ask for. */
CALL(cuDeviceGetAttribute, int *value, int attribute, int device)
{
    *value = (attribute == 116 && !lacks("rdma")) || attribute == 117;
    return device == 0 && attribute >= 116 && attribute <= 118 ? SUCCESS : INVALID_VALUE;
}

CALL(cuDeviceGetPCIBusId, char *text, int room, int device)
{
    const char *bus = getenv("CUDA_STAND_IN_BUS");
    snprintf(text, (size_t)room, "%s", bus ? bus : "0000:FF:00.0");
    return device == 0 ? SUCCESS : INVALID_VALUE;
}

CALL(cuDevicePrimaryCtxRetain, void **context, int device)
{
    *context = &the_context;
    return !is_initialized ? NOT_INITIALIZED : device == 0 ? SUCCESS : INVALID_VALUE;
}

CALL(cuDevicePrimaryCtxReset_v2, int device)
{
    LOCK;
    finish_all_streams();
    free_all_memory();
    live_objects = 0;
    return device == 0 ? SUCCESS : INVALID_VALUE;
}

CALL(cuCtxPushCurrent_v2, const void *context)
{
    depth += context == &the_context;
    return context == &the_context ? SUCCESS : INVALID_CONTEXT;
}

CALL(cuCtxPopCurrent_v2, void **context)
{
    EXPECT(depth-- > 0, "there is no context to pop");
    *context = &the_context;
    return SUCCESS;
}

CALL(cuCtxGetDevice, int *device)
{
    NEEDS_CONTEXT;
    *device = 0;
    return SUCCESS;
}

CALL(cuThreadExchangeStreamCaptureMode, int *mode)
{
    *mode = 0;
    return SUCCESS;
}
