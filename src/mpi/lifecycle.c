/* Starts and ends Tutti with the host MPI. */
#include <stdio.h>
#include <stdlib.h>

#include "mpi/types.h"

struct tt_interposer tt_interposer;

/* Nothing is ever sent on it. It is of the world, as MPICH skips progress for a lone rank. */
static MPI_Comm quiet_comm;

/* A peer may be unable to reach the collective until this rank's MPI has moved a message. A probe
 * that finds nothing is the portable way to let it. */
static void progress_host(void *unused)
{
    (void)unused;
    int found = 0;
    tt_host.Iprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, quiet_comm, &found, MPI_STATUS_IGNORE);
}

static int stop(MPI_Comm comm, int key, void *value, void *unused)
{
    (void)comm;
    (void)key;
    (void)value;
    (void)unused;
    tutti_comm *world = tt_interposer.world.comm;
    tt_interposer.served = 0;
    tt_interposer.world.comm = NULL;
    if (world && tt_tutti.finalize(world) != TUTTI_OK)
        fprintf(stderr, "tutti: %s\n", tt_tutti.last_error());
    tt_twins_close();
    tt_host.Comm_free(&quiet_comm);
    tt_host.Comm_free(&tt_interposer.self);
    return MPI_SUCCESS;
}

/* MPI_Finalize begins by deleting the attributes of MPI_COMM_SELF, the first one last. So Tutti
 * ends after the callbacks of the program's libraries, which may still communicate. */
static void stop_with_host(void)
{
    int key = MPI_KEYVAL_INVALID;
    tt_host.Comm_create_keyval(tt_never_copy, stop, &key, NULL);
    tt_host.Comm_set_attr(MPI_COMM_SELF, key, NULL);
    tt_host.Comm_free_keyval(&key);
}

static bool all_can_load(const tutti_group *world)
{
    const char *problem = tt_library_load();
    int first_failed = problem ? world->rank : world->size;
    tt_host.Allreduce(MPI_IN_PLACE, &first_failed, 1, MPI_INT, MPI_MIN, tt_host.world);
    if (first_failed == world->rank)
        fprintf(stderr, "tutti: leaving all calls to the host MPI: rank %d: %s\n", world->rank,
                problem);
    return first_failed == world->size;
}

/* Without PMI, MPICH makes each task a job by itself. That is the host's to decide, but not to
 * hide. */
static void warn_if_alone(const tutti_group *world)
{
    const char *tasks = getenv("SLURM_STEP_NUM_TASKS");
    if (world->size == 1 && tasks && strtol(tasks, NULL, 10) > 1)
        fprintf(stderr,
                "tutti: srun started %.20s tasks, but MPI made this one a job by itself; "
                "use srun --mpi=pmix or srun --mpi=pmi2\n",
                tasks);
}

static void start(void)
{
    tutti_group group = tt_group_of(&tt_host.world);
    warn_if_alone(&group);
    if (!all_can_load(&group))
        return;
    tt_host.Comm_dup(tt_host.world, &quiet_comm);
    tt_host.Comm_dup(MPI_COMM_SELF, &tt_interposer.self);
    stop_with_host();
    tt_twins_open();
    tt_types_open();
    tutti_options options = {sizeof options, .group = &group, .idle = progress_host};
    tutti_comm *world = NULL;
    if (tt_tutti.init(&options, &world) != TUTTI_OK) {
        if (group.rank == 0)
            fprintf(stderr, "tutti: leaving all calls to the host MPI: %s\n",
                    tt_tutti.last_error());
        return;
    }
    tt_interposer.world = (struct tt_twin){world, tt_host.world, group.rank, group.size};
    for (unsigned i = 0; i < TT_COLLECTIVES; i++)
        if (!tt_tutti.is_left_to_host(world, tt_collective_names[i]))
            tt_interposer.served |= 1U << i;
}

TT_EXPORT int MPI_Init(int *argc, char ***argv)
{
    int result = tt_host_load() ? tt_host.Init(argc, argv) : MPI_ERR_OTHER;
    if (result == MPI_SUCCESS)
        start();
    return result;
}

TT_EXPORT int MPI_Init_thread(int *argc, char ***argv, int required, int *provided)
{
    int result =
        tt_host_load() ? tt_host.Init_thread(argc, argv, required, provided) : MPI_ERR_OTHER;
    if (result == MPI_SUCCESS)
        start();
    return result;
}
