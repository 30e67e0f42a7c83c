/* A job whose report must say who was late. */
#include "job.h"

enum {
    CALLS = 10,
    LATE_MICROSECONDS = 50000,
};

static void be_late_if(bool is_late)
{
    if (is_late)
        usleep(LATE_MICROSECONDS);
}

/* Rank 2 is late for the small allreduce, and rank 1 for the gatherv and the large request. */
void late_ranks(tutti_comm *world)
{
    static int32_t data[1 << 15];
    size_t counts[] = {1, 1, 1};
    int rank = tutti_rank(world);
    for (int i = 0; i < CALLS; i++) {
        be_late_if(rank == 2);
        EXPECT_OK(tutti_allreduce(data, data, 1, TUTTI_I32, TUTTI_SUM, world));
        be_late_if(rank == 1);
        tutti_request *request = NULL;
        EXPECT_OK(
            tutti_iallreduce(data, data, LENGTH(data), TUTTI_I32, TUTTI_SUM, world, &request));
        EXPECT_OK(tutti_wait(&request));
        be_late_if(rank == 1);
        EXPECT_OK(tutti_gatherv(data, 1, data + 8, counts, NULL, TUTTI_I32, 0, world));
        EXPECT_OK(tutti_barrier(world));
    }
}
