/* Many small broadcasts, which may go by multicast. */
#include "job.h"

enum {
    LONGEST = 896
};

static void broadcast(tutti_comm *comm, uint64_t *random)
{
    unsigned char expected[LONGEST];
    unsigned char data[LONGEST + 1] = {0};
    size_t bytes = (size_t)random_below(random, LONGEST + 1) >> random_below(random, 8);
    int root = random_below(random, 3) ? 0 : random_below(random, tutti_size(comm));
    for (size_t i = 0; i < bytes; i++)
        expected[i] = (unsigned char)next_random(random);
    if (tutti_rank(comm) == root)
        memcpy(data, expected, bytes);
    tutti_request *request = NULL;
    if (random_below(random, 4))
        EXPECT_OK(tutti_bcast(data, bytes, TUTTI_U8, root, comm));
    else
        EXPECT_OK(tutti_ibcast(data, bytes, TUTTI_U8, root, comm, &request));
    EXPECT_OK(tutti_wait(&request));
    EXPECT(memcmp(data, expected, bytes) == 0 && data[bytes] == 0, "%zu bytes from %d", bytes,
           root);
}

/* More communicators are open than a rank joins groups for. One is freed after each round, while a
 * late rank may still need its parent's copies. */
void small_broadcasts(tutti_comm *world)
{
    uint64_t random = 1;
    tutti_comm *comms[6];
    for (size_t i = 0; i < LENGTH(comms); i++)
        EXPECT_OK(tutti_comm_dup(world, &comms[i]));
    for (size_t first = 0; first < LENGTH(comms); first++) {
        for (int call = 0; call < 60; call++) {
            if (call == 50 && tutti_rank(world) == tutti_size(world) - 1)
                usleep(first == 3 ? 300000 : 3000);
            for (size_t i = first; i < LENGTH(comms); i++)
                broadcast(comms[i], &random);
        }
        EXPECT_OK(tutti_comm_free(comms[first]));
    }
}

void broadcast_of_other_size(tutti_comm *world)
{
    char data[16] = {0};
    for (int call = 0; call < 200; call++)
        EXPECT_OK(tutti_bcast(data, 8, TUTTI_U8, 0, world));
    EXPECT_OK(tutti_barrier(world));
    data[0] = (char)(tutti_rank(world) == 0);
    tutti_status status = tutti_bcast(data, tutti_rank(world) == 1 ? 16 : 8, TUTTI_U8, 0, world);
    if (tutti_rank(world) != 1)
        return;
    EXPECT_ERROR(status, TUTTI_ERR_MISMATCH, "bcast of 8 bytes");
    EXPECT(data[0] == 0, "the failed call has written to its buffer");
}

/* STEPS broadcasts from rank 0, and nothing else, for a count of packets. */
void broadcasts_alone(tutti_comm *world)
{
    const char *steps = getenv("STEPS");
    unsigned char data[LONGEST] = {0};
    for (long call = 0; call < strtol(steps ? steps : "0", NULL, 10); call++) {
        data[LONGEST - 1] = (unsigned char)(tutti_rank(world) == 0 ? call : call - 1);
        EXPECT_OK(tutti_bcast(data, sizeof data, TUTTI_U8, 0, world));
        EXPECT(data[LONGEST - 1] == (unsigned char)call, "broadcast %ld is wrong", call);
    }
}
