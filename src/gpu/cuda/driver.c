#include "gpu/cuda/driver.h"

#include <dlfcn.h>
#include <limits.h>
#include <link.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

struct tt_cuda tt_cuda;
struct tt_cuda_lookout tt_cuda_lookout;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static int count_loads(struct dl_phdr_info *library, size_t size, void *loads)
{
    (void)size;
    *(uint64_t *)loads = library->dlpi_adds;
    return 1;
}

static int find_driver(struct dl_phdr_info *library, size_t size, void *path)
{
    static const char name[] = "libcuda.so";
    (void)size;
    if (strncmp(basename(library->dlpi_name), name, strlen(name)) != 0)
        return 0;
    snprintf(path, PATH_MAX, "%s", library->dlpi_name);
    return 1;
}

static bool resolve(void *driver, const char *symbol, void *field)
{
    void *function = dlsym(driver, symbol);
    memcpy(field, &function, sizeof function);
    return function != NULL;
}

/* The library is never closed, so that the table of calls stays valid. */
static void adopt(void *driver)
{
    struct tt_cuda table;
    bool is_whole = true;
#define NEEDED(name, suffix, ...) is_whole &= resolve(driver, #name suffix, &table.name);
#define WANTED(name, suffix, ...) resolve(driver, #name suffix, &table.name);
    TT_CUDA_CALLS(NEEDED)
    TT_NEWER_CUDA_CALLS(WANTED)
    pthread_mutex_lock(&lock);
    if (is_whole && !tt_cuda_lookout.has_seen_driver) {
        tt_cuda = table;
        tt_cuda_lookout.has_seen_driver = true;
    }
    pthread_mutex_unlock(&lock);
}

bool tt_cuda_is_loaded(void)
{
    static _Atomic uint64_t loads_seen;
    if (tt_cuda_lookout.has_seen_driver)
        return true;
    uint64_t loads = 0;
    dl_iterate_phdr(count_loads, &loads);
    if (loads != loads_seen) {
        char path[PATH_MAX];
        void *driver =
            dl_iterate_phdr(find_driver, path) ? dlopen(path, RTLD_LAZY | RTLD_NOLOAD) : NULL;
        if (driver)
            adopt(driver);
        loads_seen = loads;
    }
    return tt_cuda_lookout.has_seen_driver;
}

static bool has_device;

static void look_for_device(void)
{
    has_device = access("/dev/nvidiactl", F_OK) == 0;
}

bool tt_cuda_may_come(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, look_for_device);
    return has_device;
}

const char *tt_cuda_error_text(int result)
{
    const char *text = NULL;
    return tt_cuda.cuGetErrorString(result, &text) == 0 && text ? text : "an unknown error";
}

/* Memory from a pool or from cuMemMap belongs to no context, so it is reached in the one that the
 * CUDA runtime uses. */
static tt_cuda_context primary_context(int device)
{
    static tt_cuda_context retained[256];
    if ((size_t)device >= TT_LENGTH(retained))
        return NULL;
    pthread_mutex_lock(&lock);
    if (!retained[device])
        tt_cuda.cuDevicePrimaryCtxRetain(&retained[device], device);
    tt_cuda_context context = retained[device];
    pthread_mutex_unlock(&lock);
    return context;
}

struct tt_allocation tt_allocation_at(const void *address)
{
    enum {
        CONTEXT = 1,
        MEMORY_TYPE = 2,
        BUFFER_ID = 7,
        IS_MANAGED = 8,
        DEVICE = 9,
        START = 11,
        SIZE = 12,
        DEVICE_MEMORY = 2, /* a value of MEMORY_TYPE */
    };
    static const int questions[] = {CONTEXT, MEMORY_TYPE, BUFFER_ID, IS_MANAGED,
                                    DEVICE,  START,       SIZE};
    struct tt_allocation found = {0};
    unsigned type = 0;
    unsigned is_managed = 0;
    int device = 0;
    void *answers[] = {&found.context, &type,        &found.id,   &is_managed,
                       &device,        &found.start, &found.bytes};
    if (!address || !tt_cuda_is_loaded() ||
        tt_cuda.cuPointerGetAttributes(TT_LENGTH(questions), questions, answers, address) != 0 ||
        type == 0)
        return (struct tt_allocation){0};
    found.is_managed = is_managed;
    found.is_on_gpu = type == DEVICE_MEMORY || is_managed;
    if (!found.is_on_gpu)
        found.context = NULL;
    else if (!found.context)
        found.context = primary_context(device);
    return found;
}

struct tt_allocation tt_gpu_allocation_at(const void *address)
{
    static const struct tt_allocation none;
    if (tt_is_surely_host(address))
        return none;
    if (!tt_cuda_is_loaded()) {
        if (!tt_cuda_may_come())
            atomic_store_explicit(tt_cuda_memo_of(address), address, memory_order_relaxed);
        return none;
    }
    struct tt_allocation found = tt_allocation_at(address);
    return found.is_on_gpu ? found : none;
}

bool tt_is_on_gpu(const void *address)
{
    return tt_gpu_allocation_at(address).is_on_gpu;
}
