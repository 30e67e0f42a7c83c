/* Keeps Tutti in step with a host that has User-Level Failure Mitigation.
 *
 * A program recovers through the host: it revokes a communicator, and shrinks it. So a revocation
 * must also end Tutti's calls on that communicator, a death that only the host can prove must end
 * those that wait for the dead rank, and the host must know of a death before the program does. */
#include <stdatomic.h>

#include "base/clock.h"
#include "mpi/requests/table.h"

/* Open MPI 4's mpi.h, which serves for Open MPI 5 too, lacks these, and so does the standard. */
#ifdef OPEN_MPI
#define PROC_FAILED 75
#define REVOKED 77
#elif defined TT_STANDARD_ABI
#define PROC_FAILED MPI_ERR_PROC_ABORTED
#define REVOKED MPI_ERR_OTHER
#else
#define PROC_FAILED MPIX_ERR_PROC_FAILED
#define REVOKED MPIX_ERR_REVOKED
#endif

#define POLL_INTERVAL (20 * TT_MILLISECOND)
/* The host gets this long to learn of a death that Tutti has learned of first. */
#define NEWS_LIMIT (2 * TT_SECOND)

/* The first of these is NULL unless the host has both. */
static int (*is_revoked)(MPI_Comm comm, int *flag);
static int (*get_failed)(MPI_Comm comm, MPI_Group *failed);

static bool has_been_revoked(MPI_Comm comm)
{
    int flag = 0;
    return is_revoked(comm, &flag) == MPI_SUCCESS && flag;
}

static void end_calls_if_revoked(const struct tt_shadow *shadow)
{
    if (has_been_revoked(shadow->original))
        tt_tutti.comm_abort(shadow->comm, "it has been revoked");
}

static void declare_dead(MPI_Group failed, int first, int end)
{
    MPI_Group world;
    tt_host.Comm_group(tt_host.world, &world);
    for (int index = first; index < end; index++) {
        int rank = MPI_UNDEFINED;
        tt_host.Group_translate_ranks(failed, 1, &index, world, &rank);
        tt_tutti.declare_dead(tt_interposer.world.comm, rank,
                              "its process has ended, as the host MPI found");
    }
    tt_host.Group_free(&world);
}

/* Returns how many of its ranks the host knows to be dead. The host lists them in the order in
 * which it learned of them, and those from `first_new` on are declared to Tutti. */
static int count_deaths(MPI_Comm comm, int first_new)
{
    MPI_Group failed;
    int count = 0;
    if (get_failed(comm, &failed) != MPI_SUCCESS)
        return 0;
    tt_host.Group_size(failed, &count);
    if (count > first_new)
        declare_dead(failed, first_new, count);
    if (count > 0)
        tt_host.Group_free(&failed);
    return count;
}

void tt_ulfm_poll(void)
{
    static _Atomic int64_t next_poll;
    static atomic_int declared;
    if (!is_revoked || !tt_interposer.world.comm || tt_now() < next_poll)
        return;
    next_poll = tt_now() + POLL_INTERVAL;
    declared = count_deaths(tt_interposer.all, declared);
    end_calls_if_revoked(&tt_interposer.world);
    tt_shadows_visit(end_calls_if_revoked);
    tt_requests_visit(end_calls_if_revoked);
}

bool tt_ulfm_knows_of_death(void)
{
    return is_revoked && tt_interposer.all && count_deaths(tt_interposer.all, INT32_MAX) > 0;
}

int tt_ulfm_class(MPI_Comm comm, tutti_status status)
{
    if (!tt_hosts_function[TT_MPIX_Comm_revoke])
        return MPI_ERR_OTHER;
    for (int64_t end = tt_now() + NEWS_LIMIT; is_revoked && tt_now() < end; tt_progress_host()) {
        if (has_been_revoked(comm))
            return REVOKED;
        if (status == TUTTI_ERR_LOST && count_deaths(comm, INT32_MAX) > 0)
            break;
    }
    return status == TUTTI_ERR_LOST ? PROC_FAILED : MPI_ERR_OTHER;
}

static int revoke_comm(MPI_Comm comm)
{
    int result = ((int (*)(MPI_Comm))tt_hosts_function[TT_MPIX_Comm_revoke])(comm);
    const struct tt_shadow *shadow = tt_shadow_of(comm);
    if (result == MPI_SUCCESS && shadow && is_revoked)
        end_calls_if_revoked(shadow);
    return result;
}

void tt_handle_revocation(void)
{
    get_failed = tt_host_function("PMPIX_Comm_get_failed");
    is_revoked = get_failed ? tt_host_function("PMPIX_Comm_is_revoked") : NULL;
    tt_handle(TT_MPIX_Comm_revoke, revoke_comm);
}
