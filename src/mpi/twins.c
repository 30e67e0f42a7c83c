/* Each MPI communicator's twin is an attribute of it: made on first use, and freed with it. */
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>

#include "mpi/interposer.h"

static int twin_key = MPI_KEYVAL_INVALID;
static struct tt_twin left_to_host;

/* Asking the host for an attribute takes a lock and a search. MPI reuses the handles of freed
 * communicators, so a thread's memory of its latest answer holds only until any is freed. */
static atomic_ulong epoch = 1;
static _Thread_local struct {
    unsigned long epoch;
    MPI_Comm comm;
    const struct tt_twin *twin;
} latest __attribute__((tls_model("initial-exec")));

static int allgather(const void *mine, void *all, size_t bytes, void *comm)
{
    MPI_Datatype byte = tt_host.packed;
    return tt_host.Allgather(mine, (int)bytes, byte, all, (int)bytes, byte, *(MPI_Comm *)comm);
}

tutti_group tt_group_of(MPI_Comm *comm)
{
    tutti_group group = {sizeof group, .allgather = allgather, .context = comm};
    tt_host.Comm_rank(*comm, &group.rank);
    tt_host.Comm_size(*comm, &group.size);
    return group;
}

int tt_never_copy(MPI_Comm comm, int key, void *extra, void *value, void *copy, int *copies)
{
    (void)comm;
    (void)key;
    (void)extra;
    (void)value;
    (void)copy;
    *copies = 0;
    return MPI_SUCCESS;
}

static int free_twin(MPI_Comm comm, int key, void *value, void *unused)
{
    (void)comm;
    (void)key;
    (void)unused;
    struct tt_twin *twin = value;
    epoch++;
    if (twin == &left_to_host)
        return MPI_SUCCESS;
    if (tt_interposer.world.comm)
        tt_tutti.comm_free(twin->comm);
    free(twin);
    return MPI_SUCCESS;
}

void tt_twins_open(void)
{
    tt_host.Comm_create_keyval(tt_never_copy, free_twin, &twin_key, NULL);
}

void tt_twins_close(void)
{
    tt_host.Comm_free_keyval(&twin_key);
}

/* Not so for an intercommunicator, or for one that has spawned or connected processes in it. */
static bool lies_within_world(MPI_Comm comm)
{
    int is_inter = 0;
    tt_host.Comm_test_inter(comm, &is_inter);
    if (is_inter)
        return false;
    MPI_Group members;
    MPI_Group world;
    MPI_Group strangers;
    int count = 0;
    tt_host.Comm_group(comm, &members);
    tt_host.Comm_group(tt_host.world, &world);
    tt_host.Group_difference(members, world, &strangers);
    tt_host.Group_size(strangers, &count);
    tt_host.Group_free(&members);
    tt_host.Group_free(&world);
    if (count > 0)
        tt_host.Group_free(&strangers);
    return count == 0;
}

static struct tt_twin *make_twin(MPI_Comm comm)
{
    static atomic_flag has_complained = ATOMIC_FLAG_INIT;
    if (!lies_within_world(comm))
        return &left_to_host;
    tutti_group group = tt_group_of(&comm);
    tutti_comm *made = NULL;
    if (tt_tutti.comm_create(tt_interposer.world.comm, &group, &made) != TUTTI_OK) {
        if (group.rank == 0 && !atomic_flag_test_and_set(&has_complained))
            fprintf(stderr, "tutti: leaving a communicator to the host MPI: %s\n",
                    tt_tutti.last_error());
        return &left_to_host;
    }
    struct tt_twin local = {made, comm, group.rank, group.size};
    struct tt_twin *twin = malloc(sizeof *twin);
    if (!twin) {
        tt_mpi_abandon(&local, MPI_ERR_NO_MEM, "out of memory for a communicator");
        return &left_to_host;
    }
    *twin = local;
    return twin;
}

const struct tt_twin *tt_twin_look_up(MPI_Comm comm)
{
    unsigned long now = atomic_load_explicit(&epoch, memory_order_acquire);
    if (latest.epoch == now && latest.comm == comm)
        return latest.twin;
    struct tt_twin *twin = NULL;
    int found = 0;
    if (comm == tt_host.null_comm ||
        tt_host.Comm_get_attr(comm, twin_key, &twin, &found) != MPI_SUCCESS)
        return NULL;
    if (!found) {
        twin = make_twin(comm);
        tt_host.Comm_set_attr(comm, twin_key, twin);
    }
    latest.epoch = now;
    latest.comm = comm;
    latest.twin = twin == &left_to_host ? NULL : twin;
    return latest.twin;
}
