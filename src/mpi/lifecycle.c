/* Starts and ends Tutti with the host MPI, and keeps a twin for each communicator. */
#include <stdio.h>

#include "mpi/interposer.h"

tutti_comm *tt_mpi_world;

static MPI_Comm world_handle;
static MPI_Comm quiet_comm; /* nothing is ever sent on it */
static int twin_key = MPI_KEYVAL_INVALID;
static char left_to_host; /* its address stands in for a twin */

static int allgather(const void *mine, void *all, size_t bytes, void *comm)
{
    return PMPI_Allgather(mine, (int)bytes, MPI_BYTE, all, (int)bytes, MPI_BYTE, *(MPI_Comm *)comm);
}

static tutti_group group_of(MPI_Comm *comm)
{
    tutti_group group = {sizeof group, .allgather = allgather, .context = comm};
    PMPI_Comm_rank(*comm, &group.rank);
    PMPI_Comm_size(*comm, &group.size);
    return group;
}

/* A peer may be unable to reach the collective until this rank's MPI has moved a message. A probe
 * that finds nothing is the portable way to let it. */
static void progress_host(void *unused)
{
    (void)unused;
    int found = 0;
    PMPI_Iprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, quiet_comm, &found, MPI_STATUS_IGNORE);
}

static int free_twin(MPI_Comm comm, int key, void *twin, void *unused)
{
    (void)comm;
    (void)key;
    (void)unused;
    if (tt_mpi_world && twin != &left_to_host)
        tutti_comm_free(twin);
    return MPI_SUCCESS;
}

static void start_tutti(void)
{
    world_handle = MPI_COMM_WORLD;
    PMPI_Comm_dup(MPI_COMM_SELF, &quiet_comm);
    PMPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, free_twin, &twin_key, NULL);
    tutti_group group = group_of(&world_handle);
    tutti_options options = {sizeof options, .group = &group, .idle = progress_host};
    if (tutti_init(&options, &tt_mpi_world) != TUTTI_OK && group.rank == 0)
        fprintf(stderr, "tutti: leaving all calls to the host MPI: %s\n", tutti_last_error());
}

TT_EXPORT int MPI_Init(int *argc, char ***argv)
{
    int result = PMPI_Init(argc, argv);
    if (result == MPI_SUCCESS)
        start_tutti();
    return result;
}

TT_EXPORT int MPI_Init_thread(int *argc, char ***argv, int required, int *provided)
{
    int result = PMPI_Init_thread(argc, argv, required, provided);
    if (result == MPI_SUCCESS)
        start_tutti();
    return result;
}

TT_EXPORT int MPI_Finalize(void)
{
    tutti_comm *world = tt_mpi_world;
    tt_mpi_world = NULL;
    if (world && tutti_finalize(world) != TUTTI_OK)
        fprintf(stderr, "tutti: %s\n", tutti_last_error());
    if (twin_key != MPI_KEYVAL_INVALID) {
        PMPI_Comm_free_keyval(&twin_key);
        PMPI_Comm_free(&quiet_comm);
    }
    return PMPI_Finalize();
}

/* Not so for an intercommunicator, or for one that has spawned or connected processes in it. */
static bool lies_within_world(MPI_Comm comm)
{
    int is_inter = 0;
    PMPI_Comm_test_inter(comm, &is_inter);
    if (is_inter)
        return false;
    MPI_Group members;
    MPI_Group world;
    MPI_Group strangers;
    int count = 0;
    PMPI_Comm_group(comm, &members);
    PMPI_Comm_group(MPI_COMM_WORLD, &world);
    PMPI_Group_difference(members, world, &strangers);
    PMPI_Group_size(strangers, &count);
    PMPI_Group_free(&members);
    PMPI_Group_free(&world);
    if (strangers != MPI_GROUP_EMPTY)
        PMPI_Group_free(&strangers);
    return count == 0;
}

static void *make_twin(MPI_Comm comm)
{
    if (!lies_within_world(comm))
        return &left_to_host;
    tutti_group group = group_of(&comm);
    tutti_comm *twin = NULL;
    if (tutti_comm_create(tt_mpi_world, &group, &twin) == TUTTI_OK)
        return twin;
    if (group.rank == 0)
        fprintf(stderr, "tutti: leaving a communicator to the host MPI: %s\n", tutti_last_error());
    return &left_to_host;
}

tutti_comm *tt_mpi_twin(MPI_Comm comm)
{
    if (comm == MPI_COMM_WORLD || !tt_mpi_world)
        return tt_mpi_world;
    void *twin = NULL;
    int found = 0;
    if (comm == MPI_COMM_NULL || PMPI_Comm_get_attr(comm, twin_key, &twin, &found) != MPI_SUCCESS)
        return NULL;
    if (!found) {
        twin = make_twin(comm);
        PMPI_Comm_set_attr(comm, twin_key, twin);
    }
    return twin == &left_to_host ? NULL : twin;
}

int tt_mpi_result(tutti_status status, MPI_Comm comm)
{
    if (status == TUTTI_OK)
        return MPI_SUCCESS;
    int code = status == TUTTI_ERR_ARGUMENT ? MPI_ERR_ARG : MPI_ERR_OTHER;
    fprintf(stderr, "tutti: %s\n", tutti_last_error());
    PMPI_Comm_call_errhandler(comm, code);
    return code;
}
