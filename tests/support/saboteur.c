/* Preloaded, it makes broadcasts do nothing, which the benchmark must notice. With DIE_AT_FENCE=N,
 * it also kills the process just before its N-th exchange with the launcher, or for 0 before main.
 */
#include <dlfcn.h>
#include <signal.h>
#include <stdlib.h>
#include <tutti.h>

tutti_status tutti_bcast(void *buffer, size_t count, tutti_type type, int root, tutti_comm *comm)
{
    (void)buffer;
    (void)count;
    (void)type;
    (void)root;
    return tutti_barrier(comm);
}

__attribute__((constructor)) static void count_exchange(void)
{
    static long exchanges;
    const char *fatal = getenv("DIE_AT_FENCE");
    if (fatal && strtol(fatal, NULL, 10) == exchanges++)
        raise(SIGKILL);
}

__attribute__((visibility("default"))) int PMIx_Commit(void);
int PMIx_Commit(void)
{
    int (*commit)(void) = dlsym(RTLD_NEXT, "PMIx_Commit");
    count_exchange();
    return commit();
}
