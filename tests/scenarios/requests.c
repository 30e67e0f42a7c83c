/* Requests, messages and communicators. */
#include <fcntl.h>

#include "job.h"

void communicators(tutti_comm *world)
{
    int rank = tutti_rank(world);
    int size = tutti_size(world);
    tutti_comm *part = world;
    EXPECT_OK(tutti_comm_split(world, rank == 0 ? TUTTI_NOBODY : rank % 2, -rank, &part));
    EXPECT((part == NULL) == (rank == 0), "rank 0 alone stays out");
    if (part) {
        int32_t members[64];
        EXPECT_OK(tutti_allgather(&rank, members, 1, TUTTI_I32, part));
        int expected = size - 1 - (size - 1 - rank) % 2;
        for (int i = 0; i < tutti_size(part); i++, expected -= 2)
            EXPECT(members[i] == expected, "member %d is %d", i, members[i]);
        EXPECT(expected <= 0 && members[tutti_rank(part)] == rank, "it has %d members",
               tutti_size(part));
        EXPECT_OK(tutti_comm_free(part));
    }

    char hosts[64][65] = {""};
    gethostname(hosts[rank], sizeof *hosts);
    EXPECT_OK(tutti_allgather(hosts, hosts, sizeof *hosts, TUTTI_U8, world));
    int before = 0;
    int neighbours = 0;
    for (int i = 0; i < size; i++) {
        before += i < rank && strcmp(hosts[i], hosts[rank]) == 0;
        neighbours += strcmp(hosts[i], hosts[rank]) == 0;
    }
    EXPECT_OK(tutti_comm_split_node(world, &part));
    EXPECT(tutti_rank(part) == before && tutti_size(part) == neighbours, "the node has %d",
           tutti_size(part));
}

/* Each has a call in flight at once, and they end in the reverse order. */
void thousands_of_communicators(tutti_comm *world)
{
    enum {
        COUNT = 5000
    };
    static tutti_comm *comms[COUNT];
    static tutti_request *requests[COUNT];
    static int32_t sums[COUNT];
    for (int i = 0; i < COUNT; i++)
        EXPECT_OK(tutti_comm_dup(i % 2 ? comms[i - 1] : world, &comms[i]));
    for (int i = 0; i < COUNT; i++) {
        int at = tutti_rank(world) % 2 ? COUNT - 1 - i : i;
        sums[at] = at;
        EXPECT_OK(tutti_iallreduce(&sums[at], &sums[at], 1, TUTTI_I32, TUTTI_SUM, comms[at],
                                   &requests[i]));
    }
    EXPECT_OK(tutti_waitall(COUNT, requests));
    for (int i = 0; i < COUNT; i++) {
        EXPECT(sums[i] == i * tutti_size(world) && !requests[i], "at %d", i);
        EXPECT_OK(tutti_comm_free(comms[i]));
    }
}

/* Tags choose among messages; within one tag they keep their order, whatever their size. */
static void tags_and_order(tutti_comm *world, int to, int from)
{
    static const size_t counts[] = {3, 100000, 1, 0};
    static int32_t sent[4][100000];
    static int32_t got[100000];
    tutti_request *requests[4];
    for (int i = 0; i < 4; i++) {
        sent[i][counts[i] / 2] = i + 1;
        EXPECT_OK(
            tutti_isend(sent[i], counts[i], TUTTI_I32, to, i == 0 ? 7 : 5, world, &requests[i]));
    }
    for (int i = 1; i <= 4; i++) {
        size_t received = 99;
        EXPECT_OK(tutti_recv(got, LENGTH(got), TUTTI_I32, from, i == 4 ? 7 : 5, world, &received));
        EXPECT(received == counts[i % 4] && (received == 0 || got[received / 2] == i % 4 + 1),
               "message %d", i);
    }
    EXPECT_OK(tutti_waitall(4, requests));
}

/* A halo exchange, whose ends have no neighbour. */
static void persistent_halo(tutti_comm *world)
{
    int rank = tutti_rank(world);
    int32_t mine = 0;
    int32_t halo = -1;
    tutti_request *requests[2];
    EXPECT_OK(tutti_send_init(&mine, 1, TUTTI_I32,
                              rank + 1 < tutti_size(world) ? rank + 1 : TUTTI_NOBODY, 0, world,
                              &requests[0]));
    EXPECT_OK(tutti_recv_init(&halo, 1, TUTTI_I32, rank > 0 ? rank - 1 : TUTTI_NOBODY, 0, world,
                              NULL, &requests[1]));
    for (int round = 0; round < 5; round++) {
        mine = round * 100 + rank;
        EXPECT_OK(tutti_start(requests[0]));
        EXPECT_OK(tutti_start(requests[1]));
        EXPECT_REFUSED(tutti_start(requests[1]), "not yet ended");
        EXPECT_REFUSED(tutti_request_free(&requests[1]), "not yet ended");
        EXPECT_OK(tutti_waitall(2, requests));
        EXPECT(halo == (rank > 0 ? mine - 1 : -1), "got %d", halo);
    }
    EXPECT_OK(tutti_request_free(&requests[0]));
}

static void wrong_sizes(tutti_comm *world, int to, int from)
{
    int32_t data[4] = {1, 2, 3, 4};
    int32_t got[5] = {0};
    size_t received = 0;
    for (int i = 0; i < 3; i++)
        EXPECT_OK(tutti_send(data, 4, TUTTI_I32, to, 1, world));
    EXPECT_ERROR(tutti_recv(got, 3, TUTTI_I32, from, 1, world, &received), TUTTI_ERR_MISMATCH,
                 "of 12 bytes with tag 1");
    EXPECT_ERROR(tutti_recv(got, 5, TUTTI_I32, from, 1, world, NULL), TUTTI_ERR_MISMATCH,
                 "the message has 16 bytes");
    EXPECT(got[0] == 0, "a refused message was written");
    EXPECT_OK(tutti_recv(got, 4, TUTTI_I32, from, 1, world, NULL));
}

void messages(tutti_comm *world)
{
    int size = tutti_size(world);
    int to = (tutti_rank(world) + 1) % size;
    int from = (tutti_rank(world) + size - 1) % size;
    tags_and_order(world, to, from);
    persistent_halo(world);
    wrong_sizes(world, to, from);
    EXPECT_OK(tutti_barrier(world));
}

/* With a progress thread. Rank 0 stays out of Tutti until rank 1 has the result. */
void progress_in_background(tutti_comm *world)
{
    enum {
        COUNT = 1 << 20
    };
    static int32_t sums[COUNT];
    char signal_file[4096];
    snprintf(signal_file, sizeof signal_file, "%s/done-%d", getenv("TMPDIR"), getpid());
    EXPECT_OK(tutti_bcast(signal_file, sizeof signal_file, TUTTI_U8, 0, world));
    sums[COUNT - 1] = 1;
    if (tutti_rank(world) > 0)
        usleep(50000);
    tutti_request *request = NULL;
    EXPECT_OK(tutti_iallreduce(sums, sums, COUNT, TUTTI_I32, TUTTI_SUM, world, &request));
    while (tutti_rank(world) == 0 && unlink(signal_file) != 0)
        usleep(1000);
    EXPECT_OK(tutti_wait(&request));
    EXPECT(sums[COUNT - 1] == tutti_size(world), "got %d", sums[COUNT - 1]);
    if (tutti_rank(world) == 1)
        close(creat(signal_file, 0600));
}
