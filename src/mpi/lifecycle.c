/* Starts Tutti in MPI_Init, and ends it in MPI_Finalize. */
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "mpi/interposer.h"

enum {
    MEETING_TAG = 30071
};

static struct tt_mpi_job job = {.model = TT_WORLD_MODEL};

static int stop(MPI_Comm comm, int key, void *value, void *unused)
{
    (void)comm;
    (void)key;
    (void)value;
    (void)unused;
    if (job.world)
        tt_model_close(TT_WORLD_MODEL);
    tt_job_end(&job);
    tt_interposer.world.comm = NULL;
    tt_host.Comm_free(&tt_interposer.all);
    tt_interposer.all = 0;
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

static void meet(void *unused)
{
    (void)unused;
    MPI_Group everyone;
    tt_host.Comm_group(tt_host.world, &everyone);
    tt_host.Comm_create_group(tt_host.world, everyone, MEETING_TAG, &tt_interposer.all);
    tt_host.Group_free(&everyone);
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
    if (!tt_job_start(&job, tt_interposer.all))
        return fall_back(world->rank == 0, tt_tutti.last_error());
    MPI_Comm self;
    tt_host.Comm_dup(MPI_COMM_SELF, &self);
    tt_model_open(TT_WORLD_MODEL, self);
    world->job = &job;
    world->comm = job.world;
    return tt_adopt(MPI_COMM_SELF, tt_host.world);
}

static int start(void)
{
    struct tt_shadow *world = &tt_interposer.world;
    tt_interposer.has_started_world = true;
    tt_interposer.process = getpid();
    world->original = tt_host.world;
    tt_host.Comm_rank(tt_host.world, &world->rank);
    tt_host.Comm_size(tt_host.world, &world->size);
    warn_if_alone(world->size);
    tt_meet(meet, NULL, "MPI_Init", tt_host.world);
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
    return result == MPI_SUCCESS && !tt_interposer.has_started_world ? start() : result;
}

/* A host may implement either MPI_Init by the other, and Tutti must still start only once. */
static int init_thread(int *argc, char ***argv, int required, int *provided)
{
    int result = TT_HOSTS(Init_thread)(argc, argv, required, provided);
    return result == MPI_SUCCESS && !tt_interposer.has_started_world ? start() : result;
}

void tt_handle_starts(void)
{
    tt_handle(TT_MPI_Init, init);
    tt_handle(TT_MPI_Init_thread, init_thread);
}
