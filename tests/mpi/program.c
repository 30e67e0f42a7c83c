/* usage: program CASE...
 * What the standard asks of an MPI, and the random program cannot show. */
#include <limits.h>
#include <mpi.h>
#include <pthread.h>
#include <string.h>

#include "../support/holdings.h"
#include "cases.h"

/* Some MPIs get these two wrong. */
static void extremes(void)
{
    unsigned long largest = rank == 0 ? ULONG_MAX : 0;
    MPI_Allreduce(MPI_IN_PLACE, &largest, 1, MPI_UNSIGNED_LONG, MPI_MAX, MPI_COMM_WORLD);
    EXPECT(largest == ULONG_MAX, "got %lu", largest);
    short sums[8] = {16384, 16384, 16384, 16384, 16384, 16384, 16384, 16384};
    MPI_Allreduce(MPI_IN_PLACE, sums, 8, MPI_SHORT, MPI_SUM, MPI_COMM_WORLD);
    for (int i = 0; i < 8; i++)
        EXPECT(sums[i] == (short)(16384 * size), "got %d", sums[i]);
}

static void padding(void)
{
    struct {
        double value;
        int index;
        int own;
    } pair = {-rank, rank, 100 + rank};
    MPI_Allreduce(MPI_IN_PLACE, &pair, 1, MPI_DOUBLE_INT, MPI_MINLOC, MPI_COMM_WORLD);
    EXPECT(pair.index == size - 1 && pair.own == 100 + rank, "got %d, %d", pair.index, pair.own);
}

/* The root sends from the start of the array that it gathers into. */
static void one_array(void)
{
    int data[65] = {rank};
    int counts[64];
    int places[64];
    for (int i = 0; i < size; i++) {
        counts[i] = 1;
        places[i] = i + 1;
    }
    data[0] += 10;
    MPI_Gatherv(data, 1, MPI_INT, data, counts, places, MPI_INT, 0, MPI_COMM_WORLD);
    for (int i = 0; i < size && rank == 0; i++)
        EXPECT(data[i + 1] == i + 10, "got %d from rank %d", data[i + 1], i);
}

/* Rank 1 reaches the barrier only if rank 0's MPI moves while rank 0 is in it. */
static void send_across(void)
{
    static char large[1 << 22];
    MPI_Request request = MPI_REQUEST_NULL;
    if (rank == 0)
        MPI_Irecv(large, sizeof large, MPI_CHAR, 1, 0, MPI_COMM_WORLD, &request);
    if (rank == 1) {
        usleep(50000);
        MPI_Ssend(memset(large, 7, sizeof large), sizeof large, MPI_CHAR, 0, 0, MPI_COMM_WORLD);
    }
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    EXPECT(rank > 1 || large[sizeof large - 1] == 7, "the message is wrong");
}

static void access_across(void)
{
    static int sum;
    MPI_Win window;
    MPI_Win_create(&sum, sizeof sum, sizeof sum, MPI_INFO_NULL, MPI_COMM_WORLD, &window);
    if (rank > 0) {
        usleep(50000);
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, window);
        MPI_Accumulate(&rank, 1, MPI_INT, 0, 0, 1, MPI_INT, MPI_SUM, window);
        MPI_Win_unlock(0, window);
    }
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Win_free(&window);
    EXPECT(rank > 0 || sum == size * (size - 1) / 2, "got %d", sum);
}

static void intercommunicator(void)
{
    MPI_Comm half;
    MPI_Comm between;
    MPI_Comm merged;
    int others = 0;
    MPI_Comm_split(MPI_COMM_WORLD, rank % 2, rank, &half);
    MPI_Intercomm_create(half, 0, MPI_COMM_WORLD, 1 - rank % 2, 0, &between);
    MPI_Allreduce(&(int){1}, &others, 1, MPI_INT, MPI_SUM, between);
    EXPECT(others == (size + rank % 2) / 2, "got %d", others);
    MPI_Intercomm_merge(between, rank % 2, &merged);
    MPI_Allreduce(&(int){1}, &others, 1, MPI_INT, MPI_SUM, merged);
    EXPECT(others == size, "got %d", others);
    MPI_Comm_free(&merged);
    MPI_Comm_free(&between);
    MPI_Comm_free(&half);
}

static void *sum_often(void *argument)
{
    MPI_Comm comm = *(MPI_Comm *)argument;
    for (int i = 0; i < 200; i++) {
        long double sum = i + rank;
        MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_LONG_DOUBLE, MPI_SUM, comm);
        EXPECT(2 * sum == size * (2 * i + size - 1), "got %Lg", sum);
        int value = i + rank;
        MPI_Bcast(&value, 1, MPI_INT, i % size, comm);
        EXPECT(value == i + i % size, "got %d", value);
    }
    return NULL;
}

static void threads(void)
{
    pthread_t workers[3];
    MPI_Comm comms[LENGTH(workers)];
    for (size_t i = 0; i < LENGTH(workers); i++)
        MPI_Comm_dup(MPI_COMM_WORLD, &comms[i]);
    for (size_t i = 0; i < LENGTH(workers); i++)
        pthread_create(&workers[i], NULL, sum_often, &comms[i]);
    for (size_t i = 0; i < LENGTH(workers); i++) {
        pthread_join(workers[i], NULL);
        MPI_Comm_free(&comms[i]);
    }
}

/* If a freed shadow's memory were not used again, these would take several new mappings. */
static void shadows_come_and_go(void)
{
    int before = count_shared_mappings();
    for (int i = 0; i < 400; i++) {
        MPI_Comm comm;
        MPI_Comm_dup(MPI_COMM_WORLD, &comm);
        MPI_Barrier(comm);
        MPI_Comm_free(&comm);
    }
    EXPECT(count_shared_mappings() == before, "%d more", count_shared_mappings() - before);
}

static int handled;

static void note_error(MPI_Comm *comm, int *code, ...)
{
    (void)comm;
    handled = *code;
}

static int class_of(int code)
{
    EXPECT(code == handled, "the handler got %d, and the call returned %d", handled, code);
    MPI_Error_class(code, &code);
    return code;
}

static MPI_Comm with_handler(void)
{
    MPI_Comm comm;
    MPI_Errhandler handler;
    MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    MPI_Comm_create_errhandler(note_error, &handler);
    MPI_Comm_set_errhandler(comm, handler);
    MPI_Errhandler_free(&handler);
    return comm;
}

static void bad_arguments(void)
{
    MPI_Comm comm = with_handler();
    float data[2] = {0};
    EXPECT(class_of(MPI_Bcast(data, 1, MPI_FLOAT, size, comm)) == MPI_ERR_ROOT, "a bad root");
    EXPECT(class_of(MPI_Bcast(data, -1, MPI_FLOAT, 0, comm)) == MPI_ERR_COUNT, "a bad count");
    EXPECT(class_of(MPI_Allreduce(data, data + 1, 1, MPI_FLOAT, MPI_BOR, comm)) == MPI_ERR_OP,
           "a bad op");
    EXPECT(MPI_Barrier(comm) == MPI_SUCCESS, "it still works");
    MPI_Comm_free(&comm);
}

static void mismatch(void)
{
    MPI_Comm comm = with_handler();
    float data[100] = {0};
    int code = MPI_Allreduce(MPI_IN_PLACE, data, 100 - (rank == 1), MPI_FLOAT, MPI_SUM, comm);
    char text[MPI_MAX_ERROR_STRING];
    MPI_Error_string(code, text, &(int){0});
    EXPECT(class_of(code) == MPI_ERR_TRUNCATE && strstr(text, "allreduce of 99 f32"), "%s", text);
    MPI_Comm_free(&comm);
}

static int say_farewell(MPI_Comm comm, int key, void *value, void *unused)
{
    (void)comm;
    (void)key;
    (void)value;
    (void)unused;
    return MPI_Ssend(NULL, 0, MPI_INT, 1, 9, MPI_COMM_WORLD);
}

/* Last: rank 1 gets to MPI_Finalize only once rank 0 has sent from within its own. */
static void callback_in_finalize(void)
{
    int key = 0;
    MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, say_farewell, &key, NULL);
    if (rank == 0)
        MPI_Comm_set_attr(MPI_COMM_SELF, key, NULL);
    if (rank == 1)
        MPI_Recv(NULL, 0, MPI_INT, 0, 9, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}

/* One element of more than 2 GiB, as programs make to get round an int count. */
static void huge_element(void)
{
    size_t block = ((size_t)1 << 30) + 8;
    char *data = allocate(2 * block);
    MPI_Datatype type;
    MPI_Type_vector(2, (int)block, (int)block, MPI_CHAR, &type);
    MPI_Type_commit(&type);
    data[0] = data[2 * block - 1] = (char)(rank + 1);
    MPI_Bcast(data, 1, type, 0, MPI_COMM_WORLD);
    EXPECT(data[0] == 1 && data[2 * block - 1] == 1, "both ends arrive");
    MPI_Type_free(&type);
    free(data);
}

int main(int argc, char **argv)
{
    static const struct named_case cases[] = {
        CASE(extremes),
        CASE(padding),
        CASE(one_array),
        CASE(send_across),
        CASE(access_across),
        CASE(intercommunicator),
        CASE(threads),
        CASE(shadows_come_and_go),
        CASE(bad_arguments),
        CASE(mismatch),
        CASE(callback_in_finalize),
        CASE(huge_element),
    };
    return run_cases(argc, argv, cases, LENGTH(cases));
}
