#include "cuda.h"

#include <dlfcn.h>
#include <string.h>

static void *driver;
static tt_cuda_context context;

cuda_call *cuda_find(const char *symbol)
{
    void *found = dlsym(driver, symbol);
    cuda_call *call = NULL;
    memcpy(&call, &found, sizeof call);
    return call;
}

bool cuda_load(void)
{
    driver = dlopen("libcuda.so.1", RTLD_LAZY);
    return driver != NULL;
}

const char *cuda_open(int turn)
{
    if (!cuda_load())
        return dlerror();
    if (!tt_cuda_is_loaded())
        return "the driver is older than CUDA 11";
    int count = 0;
    int result = ((int (*)(unsigned))cuda_find("cuInit"))(0);
    if (result == 0)
        result = ((int (*)(int *))cuda_find("cuDeviceGetCount"))(&count);
    if (result == 0)
        result = tt_cuda.cuDevicePrimaryCtxRetain(&context, count > 0 ? turn % count : 0);
    if (result == 0 && tt_cuda.cuCtxGetDevice(&(int){0}) != 0)
        result = tt_cuda.cuCtxPushCurrent(context);
    return result == 0 ? NULL : tt_cuda_error_text(result);
}

static bool leave(int result)
{
    tt_cuda.cuCtxPopCurrent(&(tt_cuda_context){NULL});
    return result == 0;
}

void *cuda_allocate(size_t bytes, bool is_managed)
{
    typedef int allocate_managed(void **, size_t, unsigned);
    void *memory = NULL;
    tt_cuda.cuCtxPushCurrent(context);
    int result = is_managed
                     ? ((allocate_managed *)cuda_find("cuMemAllocManaged"))(&memory, bytes, 1)
                     : tt_cuda.cuMemAlloc(&memory, bytes);
    return leave(result) ? memory : NULL;
}

void cuda_free(void *memory)
{
    tt_cuda.cuCtxPushCurrent(context);
    leave(memory ? tt_cuda.cuMemFree(memory) : 0);
}

bool cuda_copy(void *to, const void *from, size_t bytes)
{
    tt_cuda.cuCtxPushCurrent(context);
    return leave(bytes > 0 ? tt_cuda.cuMemcpy(to, from, bytes) : 0);
}

bool cuda_finish(void)
{
    tt_cuda.cuCtxPushCurrent(context);
    return leave(tt_cuda.cuStreamSynchronize(NULL));
}
