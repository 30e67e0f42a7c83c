/* Receives from any rank, and cancelled ones. They need 2 ranks or more. */
#include "../support/twins.h"
#include "job.h"

enum {
    ROUNDS = 6,
    LONGEST = 70000,
};

static size_t count_of(int rank, int round)
{
    return round % 2 ? LONGEST - (size_t)rank : 1 + (size_t)rank;
}

static void send_rounds(tutti_comm *comm, int *values)
{
    for (int round = 0; round < ROUNDS; round++) {
        for (size_t i = 0; i < LONGEST; i++)
            values[i] = 100 * tutti_rank(comm) + round + (int)i;
        EXPECT_OK(tutti_send(values, count_of(tutti_rank(comm), round), TUTTI_I32, 0, 5, comm));
    }
}

/* Some messages come before their receives and some after, and each sender's stay in order. */
static void receive_rounds(tutti_comm *comm, int *values)
{
    int *rounds = allocate((size_t)tutti_size(comm) * sizeof *rounds);
    struct twin twin = twin_of(values, LONGEST * sizeof *values, 1);
    for (int i = 0; i < ROUNDS * (tutti_size(comm) - 1); i++) {
        int from = -1;
        size_t count = 0;
        usleep(i % 3 == 0 ? 2000 : 0);
        EXPECT_OK(tutti_recv_any(twin_address(&twin, values), LONGEST, TUTTI_I32, &from, 5, comm,
                                 &count));
        twin_download(&twin);
        EXPECT(from > 0 && from < tutti_size(comm), "from rank %d", from);
        int round = rounds[from]++;
        EXPECT(count == count_of(from, round) &&
                   values[count - 1] == 100 * from + round + (int)count - 1,
               "round %d from rank %d", round, from);
    }
    twin_free(&twin);
    free(rounds);
}

/* Whether it names its sender or not, the receive that was posted first gets the first message. */
static void receives_keep_their_order(tutti_comm *comm)
{
    int values[4] = {0};
    tutti_request *requests[4] = {NULL};
    for (int i = 0; i < 4 && tutti_rank(comm) == 0; i++)
        EXPECT_OK(
            i == 0 || i == 3
                ? tutti_irecv(&values[i], 1, TUTTI_I32, 1, 7, comm, NULL, &requests[i])
                : tutti_irecv_any(&values[i], 1, TUTTI_I32, NULL, 7, comm, NULL, &requests[i]));
    EXPECT_OK(tutti_barrier(comm));
    for (int i = 0; i < 4 && tutti_rank(comm) == 1; i++)
        EXPECT_OK(tutti_send(&i, 1, TUTTI_I32, 0, 7, comm));
    EXPECT_OK(tutti_waitall(4, requests));
    for (int i = 0; i < 4 && tutti_rank(comm) == 0; i++)
        EXPECT(values[i] == i, "receive %d got message %d", i, values[i]);
}

static void cancel_receives(tutti_comm *comm)
{
    int values[3] = {0};
    tutti_request *requests[3] = {NULL};
    if (tutti_rank(comm) == 0) {
        EXPECT_OK(tutti_irecv(&values[0], 1, TUTTI_I32, 1, 8, comm, NULL, &requests[0]));
        EXPECT_OK(tutti_irecv_any(&values[1], 1, TUTTI_I32, NULL, 8, comm, NULL, &requests[1]));
        EXPECT_OK(tutti_irecv(&values[2], 1, TUTTI_I32, 1, 8, comm, NULL, &requests[2]));
        for (int i = 0; i < 2; i++) {
            EXPECT_OK(tutti_cancel(requests[i]));
            EXPECT_ERROR(tutti_wait(&requests[i]), TUTTI_ERR_CANCELLED, "tag 8");
        }
    }
    EXPECT_OK(tutti_barrier(comm));
    if (tutti_rank(comm) == 1) {
        EXPECT_OK(tutti_send(&(int){42}, 1, TUTTI_I32, 0, 8, comm));
        EXPECT_OK(tutti_send(NULL, 0, TUTTI_U8, 0, 9, comm));
    } else if (tutti_rank(comm) == 0) {
        /* By now the first message has matched, so the cancellation comes too late. */
        EXPECT_OK(tutti_recv(NULL, 0, TUTTI_U8, 1, 9, comm, NULL));
        EXPECT_OK(tutti_cancel(requests[2]));
        EXPECT_OK(tutti_wait(&requests[2]));
        EXPECT(values[0] == 0 && values[1] == 0 && values[2] == 42, "got %d", values[2]);
    }
}

/* The ranks of the communicator are those of the world backwards. */
void wildcards(tutti_comm *world)
{
    tutti_comm *comm = NULL;
    EXPECT_OK(tutti_comm_split(world, 0, -tutti_rank(world), &comm));
    int *values = allocate(LONGEST * sizeof *values);
    if (tutti_rank(comm) == 0)
        receive_rounds(comm, values);
    else
        send_rounds(comm, values);
    free(values);
    receives_keep_their_order(comm);
    cancel_receives(comm);
    if (tutti_rank(comm) == 0)
        EXPECT_ERROR(tutti_recv_any(NULL, 0, TUTTI_U8, NULL, 0, comm, NULL), TUTTI_ERR_PEER,
                     "all the others called tutti_finalize");
}
