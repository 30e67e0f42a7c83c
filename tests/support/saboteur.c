/* Preloaded, it makes broadcasts do nothing, which the benchmark must notice. With DIE_AT_FENCE=N,
 * it also kills the process just before its N-th exchange with the launcher, or for 0 before main.
 * With LOSE_QUERIES, no query to the launcher is ever answered. */
#include <dlfcn.h>
#include <signal.h>
#include <stdlib.h>
#include <tutti.h>
#include <unistd.h>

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

typedef int query_fn(void *queries, size_t count, void *first, void *second);
__attribute__((visibility("default"))) query_fn PMIx_Query_info, PMIx_Query_info_nb;

int PMIx_Query_info(void *queries, size_t count, void *first, void *second)
{
    query_fn *query = dlsym(RTLD_NEXT, "PMIx_Query_info");
    while (getenv("LOSE_QUERIES"))
        pause();
    return query(queries, count, first, second);
}

int PMIx_Query_info_nb(void *queries, size_t count, void *first, void *second)
{
    query_fn *query = dlsym(RTLD_NEXT, "PMIx_Query_info_nb");
    return getenv("LOSE_QUERIES") ? 0 : query(queries, count, first, second);
}
