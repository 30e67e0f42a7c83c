#include "net/nic/library.h"

#include <dlfcn.h>
#include <errno.h>
#include <pthread.h>
#include <string.h>
#include <sys/resource.h>

struct tt_ibv tt_ibv;
struct tt_mlx5 tt_mlx5;
struct tt_cm tt_cm;

struct symbol {
    const char *name;
    void *field;
    bool is_optional;
};

struct library {
    const char *file;
    const struct symbol *symbols;
    size_t count;
    bool is_tried;
    struct tt_failure failure;
};

static tutti_status load_symbols(const struct library *library)
{
    /* The library is never closed, since drivers register themselves for the life of the
     * process. */
    void *handle = dlopen(library->file, RTLD_NOW | RTLD_LOCAL);
    if (!handle)
        return TT_FAIL(TUTTI_ERR_TRANSPORT, "cannot load %s: %s", library->file, dlerror());
    for (const struct symbol *symbol = library->symbols; symbol < library->symbols + library->count;
         symbol++) {
        void *function = dlsym(handle, symbol->name);
        if (!function && !symbol->is_optional)
            return TT_FAIL(TUTTI_ERR_TRANSPORT, "%s lacks %s; rdma-core 32 or later has it",
                           library->file, symbol->name);
        memcpy(symbol->field, &function, sizeof function);
    }
    return TUTTI_OK;
}

static tutti_status load(struct library *library)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    pthread_mutex_lock(&lock);
    if (!library->is_tried)
        tt_failure_keep(&library->failure, load_symbols(library));
    library->is_tried = true;
    pthread_mutex_unlock(&lock);
    return library->failure.status == TUTTI_OK ? TUTTI_OK : tt_failure_raise(&library->failure);
}

#define IBV(field, symbol) {#symbol, &tt_ibv.field, false},
#define NEWER_IBV(field, symbol) {#symbol, &tt_ibv.field, true},
#define MLX5(field, symbol) {#symbol, &tt_mlx5.field, false},
#define CM(field, symbol) {#symbol, &tt_cm.field, false},

tutti_status tt_ibv_load(void)
{
    static const struct symbol symbols[] = {TT_IBV_CALLS(IBV) TT_NEWER_IBV_CALLS(NEWER_IBV)};
    static struct library library = {"libibverbs.so.1", symbols, .count = TT_LENGTH(symbols)};
    return load(&library);
}

tutti_status tt_mlx5_load(void)
{
    static const struct symbol symbols[] = {TT_MLX5_CALLS(MLX5)};
    static struct library library = {"libmlx5.so.1", symbols, .count = TT_LENGTH(symbols)};
    return load(&library);
}

tutti_status tt_cm_load(void)
{
    static const struct symbol symbols[] = {TT_CM_CALLS(CM)};
    static struct library library = {"librdmacm.so.1", symbols, .count = TT_LENGTH(symbols)};
    return load(&library);
}

tutti_status tt_ibv_fail(const char *call, int cause)
{
    struct rlimit locked;
    if ((cause == ENOMEM || cause == EPERM) && getrlimit(RLIMIT_MEMLOCK, &locked) == 0 &&
        locked.rlim_cur != RLIM_INFINITY)
        return TT_FAIL(TUTTI_ERR_TRANSPORT,
                       "%s: %s; locked memory is limited to %llu KiB, so try ulimit -l unlimited",
                       call, tt_errno_text(cause), (unsigned long long)locked.rlim_cur / TT_KIB);
    return TT_FAIL(TUTTI_ERR_TRANSPORT, "%s: %s", call, tt_errno_text(cause));
}
