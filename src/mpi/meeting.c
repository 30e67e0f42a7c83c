/* The ranks first meet in a call of the host's that matches none of the program's collectives,
 * since some may run without Tutti. Such a call has no timeout, so a thread says why it does not
 * return.
 */
#include <semaphore.h>
#include <stdio.h>

#include "base/clock.h"
#include "base/thread.h"
#include "mpi/interposer.h"

#define DEFAULT_LATE_AFTER 60.0 /* seconds */
/* Each rank reports this much later than the one before, so a large job gets few lines at first. */
#define SECONDS_PER_RANK 0.1

struct meeting {
    sem_t is_over;
    MPI_Comm comm;
    int rank;
    const char *function;
};

/* Returns whether the meeting still goes on `seconds` after its start. For 0 it returns false. */
static bool outlasts(sem_t *is_over, int64_t start, double seconds)
{
    if (seconds == 0 || seconds > INT32_MAX)
        return false;
    struct timespec until = tt_timespec(start + (int64_t)(seconds * TT_SECOND));
    if (sem_clockwait(is_over, CLOCK_MONOTONIC, &until) != 0)
        return true;
    sem_post(is_over);
    return false;
}

static void *watch(void *argument)
{
    struct meeting *meeting = argument;
    int64_t start = tt_now();
    double late_after = tt_setting_seconds("TUTTI_LATE_AFTER", DEFAULT_LATE_AFTER);
    double timeout = tt_setting_seconds("TUTTI_TIMEOUT", 0);
    double report_at = late_after > 0 ? late_after + SECONDS_PER_RANK * meeting->rank : 0;
    char message[256];
    snprintf(message, sizeof message,
             "rank %d waits in %s for ranks that have not started Tutti; start every rank "
             "through tutti-run, or pass LD_PRELOAD to all nodes",
             meeting->rank, meeting->function);
    if ((timeout == 0 || report_at < timeout) && outlasts(&meeting->is_over, start, report_at))
        tt_say("%s", message);
    if (outlasts(&meeting->is_over, start, timeout))
        tt_mpi_fail(meeting->comm, MPI_ERR_OTHER, message);
    return NULL;
}

void tt_meet(void (*meet)(void *argument), void *argument, const char *function, MPI_Comm comm)
{
    struct meeting meeting = {.comm = comm, .function = function};
    pthread_t watcher;
    tt_host.Comm_rank(comm, &meeting.rank);
    sem_init(&meeting.is_over, 0, 0);
    bool is_watched = tt_thread_start(&watcher, watch, &meeting, "tutti-start") == 0;
    meet(argument);
    sem_post(&meeting.is_over);
    if (is_watched)
        pthread_join(watcher, NULL);
    sem_destroy(&meeting.is_over);
}
