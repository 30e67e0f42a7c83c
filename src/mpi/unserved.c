/* The ways in which Tutti is loaded and yet serves nothing. Each gets one line, since a user who
 * sees no difference would take that for all that Tutti can do. */
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "mpi/interposer.h"

static atomic_bool has_spoken;

bool tt_is_first_launched(void)
{
    static const char *const names[] = {"PMIX_RANK", "PMI_RANK", "PMI_ID", "SLURM_PROCID"};
    for (size_t i = 0; i < TT_LENGTH(names); i++) {
        const char *rank = getenv(names[i]);
        if (rank)
            return strcmp(rank, "0") == 0;
    }
    return true;
}

/* Where it is an error every rank says so, as the first to fail may end the others. */
bool tt_say_unserved(bool is_first_rank, const char *reason)
{
    bool is_required = tt_setting_is_on("TUTTI_REQUIRED");
    if (atomic_exchange(&has_spoken, true))
        return is_required;
    if (is_required)
        tt_say("TUTTI_REQUIRED is set, and no call can be served: %s", reason);
    else if (is_first_rank)
        tt_say("leaving all calls to the host MPI: %s", reason);
    return is_required;
}

static bool say_other_abi(void)
{
    static const char *const titles[] = {"Open MPI", "MPICH", "the standard ABI"};
    static const char *const options[] = {"openmpi", "mpich", "abi"};
    enum tt_abi abi = tt_host_abi();
    char reason[128];
    snprintf(reason, sizeof reason, "this interposer is for %s, and the program uses another MPI",
             titles[TT_OWN_ABI]);
    if (abi != TT_ABI_UNKNOWN)
        tt_append(reason, sizeof reason, "; try tutti-run --mpi=%s", options[abi]);
    return tt_say_unserved(tt_is_first_launched(), reason);
}

#define STARTS(X) X(Init, 2) X(Init_thread, 4) X(Session_init, 3)
#define START(name, count)                                                                         \
    static int start_by_##name(TT_WORDS(count, tt_word))                                           \
    {                                                                                              \
        if (say_other_abi())                                                                       \
            return MPI_ERR_OTHER;                                                                  \
        return TT_CALL_WITH_WORDS(tt_hosts_function[TT_MPI_##name], count);                        \
    }

STARTS(START)

void tt_handle_wrong_abi(void)
{
#define HANDLE(name, count) tt_handle(TT_MPI_##name, start_by_##name);
    STARTS(HANDLE)
}

/* Only the first rank reads its own file, and only if it has loaded no MPI. */
__attribute__((constructor)) static void look_for_static_mpi(void)
{
    if (tt_is_first_launched() && !tt_host_find() && tt_has_static_mpi("/proc/self/exe"))
        tt_say_unserved(true, TT_STATIC_MPI);
}

/* Only at the end can it be known that MPI_Init never came through the interposer. */
__attribute__((destructor)) static void look_for_missed_start(void)
{
    if (tt_interposer.has_started_world || has_spoken || !tt_is_first_launched())
        return;
    tt_host_find();
    int (*ask_if_started)(int *) = tt_host_variable("PMPI_Initialized");
    int has_started = 0;
    if (ask_if_started && ask_if_started(&has_started) == MPI_SUCCESS && has_started)
        tt_say_unserved(true, "MPI was started behind the interposer's back, by a library that "
                              "comes before it in LD_PRELOAD, or that looks up the host by itself");
}
