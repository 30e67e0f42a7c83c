/* What a runtime that holds Tutti relies on: communicators that are made without a word, deaths
 * that it declares, ops that stay on their thread, and buffers that are its own again after a
 * failure. */
#include <pthread.h>
#include <sys/resource.h>

#include "../support/holdings.h"
#include "call.h"

/* Rank 0 has made, used and freed its communicator before the others have heard of it. */
void named_communicators(tutti_comm *world)
{
    int rank = tutti_rank(world);
    int size = tutti_size(world);
    int value = rank == 0 ? 42 : 0;
    int mappings = count_shared_mappings();
    tutti_comm *copy = NULL;
    if (rank > 0)
        EXPECT_OK(tutti_recv(NULL, 0, TUTTI_U8, 0, 0, world, NULL));
    EXPECT_OK(tutti_comm_create_named(world, 1, NULL, 0, &copy));
    EXPECT(count_shared_mappings() == mappings, "it maps nothing before its first call");
    EXPECT_OK(tutti_bcast(&value, 1, TUTTI_I32, 0, copy));
    EXPECT(value == 42, "got %d", value);
    EXPECT_OK(tutti_comm_free(copy));
    for (int other = 1; other < size && rank == 0; other++)
        EXPECT_OK(tutti_send(NULL, 0, TUTTI_U8, other, 0, world));

    /* The last rank is asked about a communicator that it has yet to make. */
    int backwards[64];
    for (int i = 0; i < size; i++)
        backwards[i] = size - 1 - i;
    usleep(rank == size - 1 ? 600000 : 0);
    EXPECT_OK(tutti_comm_create_named(world, 2, backwards, size, &copy));
    EXPECT(tutti_rank(copy) == size - 1 - rank, "it is rank %d", tutti_rank(copy));
    for (enum kind kind = 0; kind < KINDS; kind++)
        check_call(&(struct call){kind, {TUTTI_I32, TUTTI_SUM, kind}, 3000}, copy);

    EXPECT_REFUSED(tutti_comm_create_named(world, UINT64_MAX, NULL, 0, &copy), "62 bits");
    EXPECT_REFUSED(tutti_comm_create_named(world, 3, &size, 1, &copy), "is not one of the ranks");
    EXPECT_REFUSED(tutti_comm_create_named(world, 3, backwards, 0, &copy), "0 times");
}

/* For 2 ranks. Each declares the other dead, and neither is. Rank 0 comes first, so rank 1 may have
 * lost the link already, and then keeps that reason. */
void declared_dead(tutti_comm *world)
{
    int rank = tutti_rank(world);
    EXPECT_REFUSED(tutti_declare_dead(world, rank, "itself"), "no other rank");
    EXPECT_OK(tutti_barrier(world));
    usleep(rank == 0 ? 100000 : 600000);
    EXPECT_OK(tutti_declare_dead(world, !rank, "the runtime saw it die"));
    EXPECT_ERROR(tutti_recv(NULL, 0, TUTTI_U8, !rank, 0, world, NULL), TUTTI_ERR_LOST,
                 rank == 0 ? "the runtime saw it die" : "lost rank 0");
    tutti_comm *alone = NULL;
    EXPECT_OK(tutti_comm_shrink(world, NULL, &alone));
    EXPECT(tutti_size(alone) == 1, "%d ranks are left", tutti_size(alone));
}

static _Thread_local const void *own_comm;

static void add_on_own_thread(void *out, const void *a, const void *b, size_t count, void *comm)
{
    EXPECT(own_comm == comm, "an op runs on another thread");
    for (size_t i = 0; i < count; i++)
        ((int *)out)[i] = ((const int *)a)[i] + ((const int *)b)[i];
}

static void *reduce_slowly(void *comm)
{
    tutti_op op = 0;
    own_comm = comm;
    EXPECT_OK(tutti_op_create(add_on_own_thread, comm, 1, &op));
    for (int i = 0; i < 150; i++) {
        int ranks = 1;
        usleep(tutti_rank(comm) == 1 ? 500 : 0);
        EXPECT_OK(tutti_allreduce(&ranks, &ranks, 1, TUTTI_I32, op, comm));
        EXPECT(ranks == tutti_size(comm), "got %d", ranks);
    }
    EXPECT_OK(tutti_op_free(op));
    return NULL;
}

void ops_stay_on_their_threads(tutti_comm *world)
{
    tutti_comm *copy = NULL;
    pthread_t other;
    EXPECT_OK(tutti_comm_dup(world, &copy));
    EXPECT(pthread_create(&other, NULL, reduce_slowly, copy) == 0, "no thread");
    reduce_slowly(world);
    pthread_join(other, NULL);
}

struct rendezvous {
    tutti_comm *comm;
    atomic_bool is_in_op;
    atomic_bool other_has_finished;
};

static void add_once_other_has_finished(void *out, const void *a, const void *b, size_t count,
                                        void *context)
{
    struct rendezvous *meeting = context;
    meeting->is_in_op = true;
    for (int waited = 0; !meeting->other_has_finished; waited++) {
        EXPECT(waited < 30000, "an op holds up the calls of another communicator");
        usleep(1000);
    }
    for (size_t i = 0; i < count; i++)
        ((int *)out)[i] = ((const int *)a)[i] + ((const int *)b)[i];
}

static void *call_during_op(void *argument)
{
    struct rendezvous *meeting = argument;
    tutti_request *request = NULL;
    int one = 1;
    int sum = 0;
    while (!meeting->is_in_op)
        usleep(100);
    EXPECT_OK(tutti_iallreduce(&one, &sum, 1, TUTTI_I32, TUTTI_SUM, meeting->comm, &request));
    EXPECT_OK(tutti_wait(&request));
    EXPECT(sum == tutti_size(meeting->comm), "the sum is %d", sum);
    meeting->other_has_finished = true;
    return NULL;
}

/* For 2 ranks, which both run the op. It returns only once another thread has finished a call. */
void op_holds_no_lock(tutti_comm *world)
{
    struct rendezvous meeting = {0};
    tutti_request *request = NULL;
    pthread_t other;
    tutti_op op = 0;
    int one = 1;
    int sum = 0;
    EXPECT_OK(tutti_comm_dup(world, &meeting.comm));
    EXPECT_OK(tutti_op_create(add_once_other_has_finished, &meeting, true, &op));
    EXPECT(pthread_create(&other, NULL, call_during_op, &meeting) == 0, "no thread");
    EXPECT_OK(tutti_iallreduce(&one, &sum, 1, TUTTI_I32, op, world, &request));
    EXPECT_OK(tutti_wait(&request));
    EXPECT(sum == 2, "the sum is %d", sum);
    pthread_join(other, NULL);
    EXPECT_OK(tutti_op_free(op));
}

/* For 2 ranks on one node. Rank 0 starts a call on memory from tutti_alloc, gives it up and reuses
 * its buffers. Only then does rank 1 make the call, which finds rank 0's buffers still lent. */
static void give_up_early(tutti_comm *world, bool is_allreduce)
{
    enum {
        COUNT = 1 << 16
    };
    int *data = NULL;
    tutti_comm *copy = NULL;
    tutti_request *request = NULL;
    int rank = tutti_rank(world);
    char path[4096];
    snprintf(path, sizeof path, "%s/given-up-%d", getenv("TMPDIR"), getpid());
    EXPECT_OK(tutti_bcast(path, sizeof path, TUTTI_U8, 0, world));
    EXPECT_OK(tutti_alloc(COUNT * sizeof *data, world, (void **)&data));
    EXPECT_OK(tutti_comm_dup(world, &copy));
    memset(data, 1, COUNT * sizeof *data);
    while (rank == 1 && unlink(path) != 0)
        usleep(100);
    if (is_allreduce)
        EXPECT_OK(tutti_iallreduce(data, data, COUNT, TUTTI_I32, TUTTI_SUM, copy, &request));
    else
        EXPECT_OK(tutti_ibcast(data, COUNT, TUTTI_I32, 0, copy, &request));
    if (rank == 0) {
        EXPECT_OK(tutti_comm_abort(copy, "enough"));
        memset(data, 2, COUNT * sizeof *data);
        fclose(fopen(path, "w"));
    }
    EXPECT_ERROR(tutti_wait(&request), TUTTI_ERR_ABORTED, "enough");
    EXPECT_OK(tutti_barrier(world));
    for (int i = 0; i < COUNT && rank == 0; i++)
        EXPECT(data[i] == 0x02020202, "another rank has written element %d", i);
}

void buffers_come_back(tutti_comm *world)
{
    give_up_early(world, true);
    give_up_early(world, false);
}

/* For 2 ranks. The receiver is busy while the sender has 400 MB to send. */
void flood(tutti_comm *world)
{
    static int message[4096];
    int rank = tutti_rank(world);
    struct rusage before;
    struct rusage after;
    getrusage(RUSAGE_SELF, &before);
    /* A receive of something else keeps it reading all that comes. */
    tutti_request *other = NULL;
    EXPECT_OK(tutti_irecv(NULL, 0, TUTTI_U8, !rank, 1, world, NULL, &other));
    for (int i = 0, is_over = 0; rank == 1 && i < 5000; i++, usleep(100))
        EXPECT_OK(tutti_test(&other, &is_over));
    for (int i = 0; i < 25000; i++) {
        message[0] = rank == 0 ? i : -1;
        EXPECT_OK(rank == 0 ? tutti_send(message, LENGTH(message), TUTTI_I32, 1, 0, world)
                            : tutti_recv(message, LENGTH(message), TUTTI_I32, 0, 0, world, NULL));
        EXPECT(message[0] == i, "got message %d for %d", message[0], i);
    }
    EXPECT_OK(tutti_send(NULL, 0, TUTTI_U8, !rank, 1, world));
    EXPECT_OK(tutti_wait(&other));
    getrusage(RUSAGE_SELF, &after);
    long grown = after.ru_maxrss - before.ru_maxrss;
    EXPECT(grown < 64 << 10, "it has grown by %ld KiB", grown);
}
