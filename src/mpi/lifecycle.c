/* Starts and ends Tutti with the host MPI. */
#include <semaphore.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/thread.h"
#include "mpi/types.h"

#define DEFAULT_LATE_AFTER 60.0 /* seconds */
/* Each rank reports this much later than the one before, so a large job gets few lines at first. */
#define SECONDS_PER_RANK 0.1

enum {
    MEETING_TAG = 30071
};

static void idle(void *unused)
{
    (void)unused;
    tt_progress_host();
    tt_ulfm_poll();
}

static int stop(MPI_Comm comm, int key, void *value, void *unused)
{
    (void)comm;
    (void)key;
    (void)value;
    (void)unused;
    tutti_comm *world = tt_interposer.world.comm;
    tt_interposer.served = 0;
    tt_shadows_forget();
    tutti_status status = world ? tt_tutti.finalize(world) : TUTTI_OK;
    tt_interposer.world.comm = NULL;
    if (status != TUTTI_OK && !(status == TUTTI_ERR_LOST && tt_ulfm_knows_of_death()))
        tt_say("%s", tt_tutti.last_error());
    tt_host.Comm_free(&tt_interposer.all);
    tt_host.Comm_free(&tt_interposer.self);
    return MPI_SUCCESS;
}

static int never_copy(MPI_Comm comm, int key, void *extra, void *value, void *copy, int *copies)
{
    (void)comm;
    (void)key;
    (void)extra;
    (void)value;
    (void)copy;
    *copies = 0;
    return MPI_SUCCESS;
}

/* MPI_Finalize begins by deleting the attributes of MPI_COMM_SELF, the first one last. So Tutti
 * ends after the callbacks of the program's libraries, which may still communicate. */
static void stop_with_host(void)
{
    int key = MPI_KEYVAL_INVALID;
    tt_host.Comm_create_keyval(never_copy, stop, &key, NULL);
    tt_host.Comm_set_attr(MPI_COMM_SELF, key, NULL);
    tt_host.Comm_free_keyval(&key);
}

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

static void *watch_meeting(void *is_over)
{
    int rank = tt_interposer.world.rank;
    int64_t start = tt_now();
    double late_after = tt_setting_seconds("TUTTI_LATE_AFTER", DEFAULT_LATE_AFTER);
    double timeout = tt_setting_seconds("TUTTI_TIMEOUT", 0);
    double report_at = late_after > 0 ? late_after + SECONDS_PER_RANK * rank : 0;
    char message[256];
    snprintf(message, sizeof message,
             "rank %d waits in MPI_Init for ranks that have not started Tutti; start every rank "
             "through tutti-run, or pass LD_PRELOAD to all nodes",
             rank);
    if ((timeout == 0 || report_at < timeout) && outlasts(is_over, start, report_at))
        tt_say("%s", message);
    if (outlasts(is_over, start, timeout))
        tt_mpi_fail(tt_host.world, MPI_ERR_OTHER, message);
    return NULL;
}

/* On a rank that runs without Tutti, the program's first collective on the world would match any
 * that the interposer made there. MPI_Comm_create_group matches no collective, but it has no
 * timeout either, so a thread says why it does not return. */
static void meet(void)
{
    sem_t is_over;
    pthread_t watcher;
    MPI_Group everyone;
    sem_init(&is_over, 0, 0);
    bool is_watched = tt_thread_start(&watcher, watch_meeting, &is_over, "tutti-start") == 0;
    tt_host.Comm_group(tt_host.world, &everyone);
    tt_host.Comm_create_group(tt_host.world, everyone, MEETING_TAG, &tt_interposer.all);
    tt_host.Group_free(&everyone);
    sem_post(&is_over);
    if (is_watched)
        pthread_join(watcher, NULL);
    sem_destroy(&is_over);
    tt_host.Comm_set_errhandler(tt_interposer.all, tt_host.errors_return);
}

static int fall_back(bool is_first_rank, const char *reason)
{
    if (tt_say_unserved(is_first_rank, reason))
        return tt_mpi_fail(tt_host.world, MPI_ERR_OTHER, NULL);
    return MPI_SUCCESS;
}

/* Without PMI, MPICH makes each task a job by itself. That is the host's to decide, but not to
 * hide. */
static void warn_if_alone(int size)
{
    const char *tasks = getenv("SLURM_STEP_NUM_TASKS");
    if (size == 1 && tasks && strtol(tasks, NULL, 10) > 1)
        tt_say("srun started %.20s tasks, but MPI made this one a job by itself; "
               "use srun --mpi=pmix or srun --mpi=pmi2",
               tasks);
}

static int start_library(void)
{
    struct tt_shadow *world = &tt_interposer.world;
    tutti_group group = tt_group_of(&tt_interposer.all);
    tutti_options options = {sizeof options, .group = &group, .idle = idle,
                             .flags = TUTTI_OUTWAITS_SILENCE};
    if (tt_tutti.init(&options, &world->comm) != TUTTI_OK)
        return fall_back(world->rank == 0, tt_tutti.last_error());
    tt_types_open();
    for (unsigned i = 0; i < TT_COLLECTIVES; i++)
        if (!tt_tutti.is_left_to_host(world->comm, tt_collective_names[i]))
            tt_interposer.served |= 1U << i;
    return tt_adopt(MPI_COMM_SELF, tt_host.world);
}

static int start(void)
{
    struct tt_shadow *world = &tt_interposer.world;
    tt_interposer.process = getpid();
    world->original = tt_host.world;
    tt_host.Comm_rank(tt_host.world, &world->rank);
    tt_host.Comm_size(tt_host.world, &world->size);
    warn_if_alone(world->size);
    meet();
    tt_host.Comm_dup(MPI_COMM_SELF, &tt_interposer.self);
    stop_with_host();

    const char *problem = tt_library_load();
    int least[] = {problem ? world->rank : world->size, !tt_has_limits()};
    tt_host.Allreduce(MPI_IN_PLACE, least, TT_LENGTH(least), tt_host.integer, MPI_MIN,
                      tt_interposer.all);
    int first_failed = least[0];
    world->is_limited = !least[1];
    if (first_failed == world->size)
        return start_library();
    char reason[512];
    snprintf(reason, sizeof reason, "rank %d: %s", first_failed,
             first_failed == world->rank ? problem : "it cannot load libtutti");
    return fall_back(first_failed == world->rank, reason);
}

static int init(int *argc, char ***argv)
{
    int result = TT_HOSTS(Init)(argc, argv);
    return result == MPI_SUCCESS && tt_interposer.process == 0 ? start() : result;
}

/* A host may implement either MPI_Init by the other, and Tutti must still start only once. */
static int init_thread(int *argc, char ***argv, int required, int *provided)
{
    int result = TT_HOSTS(Init_thread)(argc, argv, required, provided);
    return result == MPI_SUCCESS && tt_interposer.process == 0 ? start() : result;
}

void tt_handle_starts(void)
{
    tt_handle(TT_MPI_Init, init);
    tt_handle(TT_MPI_Init_thread, init_thread);
}
