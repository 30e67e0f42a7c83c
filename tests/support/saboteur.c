/* Preloaded, it makes broadcasts do nothing, which the benchmark must notice. With DIE_AT_FENCE=N,
 * it also kills the process just before its N-th exchange with the launcher, or for 0 before main.
 * With LOSE_QUERIES, no query to the launcher is ever answered. With COUNT_REQUESTS, the
 * process says at its end what it has asked of the launcher. */
#include <dlfcn.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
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

static long exchanges = -1;
static long records_read;

__attribute__((constructor)) static void count_exchange(void)
{
    const char *fatal = getenv("DIE_AT_FENCE");
    exchanges++;
    if (fatal && strtol(fatal, NULL, 10) == exchanges)
        raise(SIGKILL);
}

__attribute__((destructor)) static void say_counts(void)
{
    if (getenv("COUNT_REQUESTS"))
        fprintf(stderr, "fences %ld gets %ld\n", exchanges, records_read);
}

typedef int get_fn(void *owner, const char *key, void *options, size_t count, void *value);
__attribute__((visibility("default"))) get_fn PMIx_Get;

int PMIx_Get(void *owner, const char *key, void *options, size_t count, void *value)
{
    get_fn *get = dlsym(RTLD_NEXT, "PMIx_Get");
    records_read += key && strncmp(key, "tutti.", strlen("tutti.")) == 0;
    return get(owner, key, options, count, value);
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
