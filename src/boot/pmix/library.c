#include "boot/pmix/library.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdlib.h>

struct tt_pmix tt_pmix;

static struct tt_failure outcome;

static void fail_to_load(void)
{
    tt_failure_keep(&outcome,
                    TT_FAIL(TUTTI_ERR_LAUNCHER,
                            "the launcher offers PMIx, but its library cannot be used: %s",
                            dlerror()));
}

static void *find(const char *name)
{
    void *function = dlsym(RTLD_DEFAULT, name);
    if (!function)
        fail_to_load();
    return function;
}

/* If the program's MPI has loaded a PMIx, this is that one, and the two share its connection. The
 * names are found as the linker would find them, so a profiler's wrappers come first. */
static void load(void)
{
    if (!dlopen("libpmix.so.2", RTLD_NOW | RTLD_GLOBAL)) {
        fail_to_load();
        return;
    }
#define FIND(name) tt_pmix.name = find(#name);
    TT_PMIX_FUNCTIONS(FIND)
    tt_pmix.destruct_value = dlsym(RTLD_DEFAULT, "PMIx_Value_destruct");
}

tutti_status tt_pmix_load(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load);
    return outcome.status == TUTTI_OK ? TUTTI_OK : tt_failure_raise(&outcome);
}

/* All values but one are numbers and byte objects. With an older PMIx, that one list of a rank's
 * devices stays allocated. */
void tt_pmix_release(pmix_value_t *value)
{
    if (value->type == PMIX_BYTE_OBJECT)
        free(value->data.bo.bytes);
    else if (tt_pmix.destruct_value)
        tt_pmix.destruct_value(value);
    free(value);
}
