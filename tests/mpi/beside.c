/* A program that calls both MPI and Tutti: through the launcher that they share, and through an
 * allgather of its own. */
#include <mpi.h>
#include <tutti.h>

#include "../support/expect.h"

static int allgather(const void *mine, void *all, size_t bytes, void *unused)
{
    (void)unused;
    return MPI_Allgather(mine, (int)bytes, MPI_BYTE, all, (int)bytes, MPI_BYTE, MPI_COMM_WORLD);
}

static void count_ranks(const tutti_options *options, const tutti_group *group)
{
    tutti_comm *world = NULL;
    int ranks = 1;
    EXPECT(tutti_init(options, &world) == TUTTI_OK, "%s", tutti_last_error());
    /* From here on the launcher's socket is the MPI's alone, which may use it from any thread. */
    const char *shared = getenv("PMI_FD");
    int socket = shared ? (int)strtol(shared, NULL, 10) : -1;
    int kept = dup(socket);
    if (shared)
        dup2(STDIN_FILENO, socket);
    tutti_allreduce(&ranks, &ranks, 1, TUTTI_I32, TUTTI_SUM, world);
    EXPECT(ranks == group->size && tutti_rank(world) == group->rank, "%d ranks", ranks);
    EXPECT(tutti_finalize(world) == TUTTI_OK, "%s", tutti_last_error());
    if (shared) {
        dup2(kept, socket);
        close(kept);
    }
}

int main(int argc, char **argv)
{
    tutti_group group = {sizeof group, .allgather = allgather};
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &group.rank);
    MPI_Comm_size(MPI_COMM_WORLD, &group.size);
    count_ranks(NULL, &group);
    count_ranks(&(tutti_options){sizeof(tutti_options), &group}, &group);
    count_ranks(NULL, &group);
    return MPI_Finalize();
}
