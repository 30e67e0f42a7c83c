#include "net/verbs/library.h"

#include <dlfcn.h>
#include <errno.h>
#include <pthread.h>
#include <string.h>
#include <sys/resource.h>

struct tt_ibv tt_ibv;
static struct tt_failure load_failure;

static tutti_status load_symbols(void)
{
#define TT_IBV_ENTRY(field, symbol) {#symbol, &tt_ibv.field},
    static const struct {
        const char *name;
        void *field;
    } symbols[] = {TT_IBV_CALLS(TT_IBV_ENTRY)};

    /* Never closed: its drivers register themselves with it for the life of the process. */
    void *library = dlopen("libibverbs.so.1", RTLD_NOW | RTLD_LOCAL);
    if (!library)
        return TT_FAIL(TUTTI_ERR_TRANSPORT, "cannot load libibverbs: %s", dlerror());
    for (size_t i = 0; i < TT_LENGTH(symbols); i++) {
        void *function = dlsym(library, symbols[i].name);
        if (!function)
            return TT_FAIL(TUTTI_ERR_TRANSPORT, "libibverbs lacks %s; rdma-core 32 or later has it",
                           symbols[i].name);
        memcpy(symbols[i].field, &function, sizeof function);
    }
    return TUTTI_OK;
}

static void load_once(void)
{
    tt_failure_keep(&load_failure, load_symbols());
}

tutti_status tt_ibv_load(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load_once);
    return load_failure.status == TUTTI_OK ? TUTTI_OK : tt_failure_raise(&load_failure);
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
