/* The names that the interposer exports, and where a call to each goes.
 *
 * A profiling tool defines MPI_Bcast and calls PMPI_Bcast. So Tutti serves PMPI_Bcast, beneath any
 * tool, and its own MPI_Bcast only leads to the tool's, or straight on if there is none. The hosts'
 * Fortran bindings call one of the two, and so need nothing of their own.
 *
 * Under an MPI of another ABI, all calls go on to that untouched. */
#include <stdatomic.h>

#include "mpi/interposer.h"

/* These are where each function's MPI name and PMPI name lead. They are NULL until the first
 * call. */
static void *_Atomic destinations[TT_MPI_FUNCTIONS][2];

static int fail(void)
{
    return MPI_ERR_OTHER;
}

static void choose_handlers(void)
{
    if (!tt_host_load()) {
        tt_handle_wrong_abi();
        return;
    }
    tt_handle_starts();
    tt_handle_collectives();
    tt_handle_sessions();
    tt_handle_requests();
    tt_handle_completions();
    tt_handle_messages();
    tt_handle_holds();
    tt_handle_communicators();
    tt_handle_errors();
    tt_handle_revocation();
}

static void bind_all(void)
{
#define PROFILING_NAME(prefix, name, count) "P" #prefix "_" #name,
    static const char *const names[TT_MPI_FUNCTIONS] = {TT_ALL_FUNCTIONS(PROFILING_NAME)};
    for (int i = 0; i < TT_MPI_FUNCTIONS; i++)
        tt_handlers[i] = tt_hosts_function[i] = tt_host_function(names[i]);
    choose_handlers();
    for (int i = 0; i < TT_MPI_FUNCTIONS; i++) {
        void *handler = tt_hosts_function[i] ? tt_handlers[i] : (void *)fail;
        void *tool = tt_tool_function(names[i] + 1, tt_hosts_function[i]);
        destinations[i][0] = tool ? tool : handler;
        destinations[i][1] = handler;
    }
}

/* The program may load its MPI at any time, so nothing is bound before the first call. */
static __attribute__((noinline)) void *bind(enum tt_mpi_function function, int name)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    if (!tt_host_find())
        return (void *)fail;
    pthread_once(&once, bind_all);
    return destinations[function][name];
}

static inline void *destination(enum tt_mpi_function function, int name)
{
    void *bound = atomic_load_explicit(&destinations[function][name], memory_order_acquire);
    return TT_UNLIKELY(!bound) ? bind(function, name) : bound;
}

/* The C names differ from the symbols, since mpi.h declares those with their real types. */
#define EXPORT_AS(symbol, function, name, count)                                                   \
    __attribute__((visibility("default"))) int export_##symbol(TT_WORDS(count, tt_word)) __asm__(  \
        #symbol);                                                                                  \
    int export_##symbol(TT_WORDS(count, tt_word))                                                  \
    {                                                                                              \
        return TT_CALL_WITH_WORDS(destination(function, name), count);                             \
    }

#define EXPORT(prefix, name, count)                                                                \
    EXPORT_AS(prefix##_##name, TT_##prefix##_##name, 0, count)                                     \
    EXPORT_AS(P##prefix##_##name, TT_##prefix##_##name, 1, count)

TT_ALL_FUNCTIONS(EXPORT)
