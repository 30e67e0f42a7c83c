/* usage: requests CASE...
 * What the standard asks of non-blocking and persistent collectives, and of large datatypes, that
 * the random program cannot show. */
#include <pthread.h>
#include <stdbool.h>
#include <sys/resource.h>

#include "cases.h"

enum {
    LONG_COUNT = 1 << 17, /* it takes many steps, and is too short to wake Tutti's thread at once */
};

static int *start_long_sum(MPI_Request *request)
{
    int *sums = allocate(LONG_COUNT * sizeof *sums);
    sums[LONG_COUNT - 1] = 1;
    /* The others start late, so that nothing gets done in rank 0's call. */
    usleep(rank == 0 ? 0 : 20000);
    MPI_Iallreduce(MPI_IN_PLACE, sums, LONG_COUNT, MPI_INT, MPI_SUM, MPI_COMM_WORLD, request);
    return sums;
}

static void end_long_sum(MPI_Request *request, int *sums)
{
    MPI_Wait(request, MPI_STATUS_IGNORE);
    EXPECT(sums[LONG_COUNT - 1] == size, "got %d", sums[LONG_COUNT - 1]);
    free(sums);
}

/* Rank 0 gets past a call that Tutti does not see only once the others have their sums. */
static void moves_in_other_calls(void)
{
    MPI_Request request;
    MPI_Message message;
    int *sums = start_long_sum(&request);
    if (rank == 0) {
        MPI_Mprobe(1, 0, MPI_COMM_WORLD, &message, MPI_STATUS_IGNORE);
        MPI_Mrecv(NULL, 0, MPI_INT, &message, MPI_STATUS_IGNORE);
    }
    end_long_sum(&request, sums);
    if (rank == 1)
        MPI_Send(NULL, 0, MPI_INT, 0, 0, MPI_COMM_WORLD);
}

/* The same while rank 0 makes no call at all. */
static void moves_while_computing(void)
{
    char path[4096];
    MPI_Request request;
    snprintf(path, sizeof path, "%s/has-its-sum", getenv("TMPDIR"));
    int *sums = start_long_sum(&request);
    while (rank == 0 && unlink(path) != 0)
        continue;
    end_long_sum(&request, sums);
    FILE *sign = rank == 1 ? fopen(path, "w") : NULL;
    EXPECT(rank != 1 || (sign && fclose(sign) == 0), "%s: %m", path);
}

static void add_pairs(void *in, void *inout, int *count, MPI_Datatype *type)
{
    int bytes = 0;
    MPI_Type_size(*type, &bytes);
    EXPECT(bytes == 2 * sizeof(int), "the op gets its type, which has %d bytes", bytes);
    for (int i = 0; i < 3 * *count; i += i % 3 ? 1 : 2)
        ((int *)inout)[i] += ((int *)in)[i];
}

static void subtract(void *in, void *inout, int *count, MPI_Datatype *type)
{
    (void)count;
    (void)type;
    *(int *)inout -= *(int *)in;
}

/* Others take the freed handles, where the host gives them out again. */
static void outlive_their_handles(void)
{
    int sums[] = {1, -1, 2};
    MPI_Comm comm;
    MPI_Datatype type;
    MPI_Op op;
    MPI_Request request;
    MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    MPI_Type_vector(2, 1, 2, MPI_INT, &type);
    MPI_Type_commit(&type);
    MPI_Op_create(add_pairs, 1, &op);
    MPI_Iallreduce(MPI_IN_PLACE, sums, 1, type, op, comm, &request);
    MPI_Type_free(&type);
    MPI_Op_free(&op);
    MPI_Comm_free(&comm);
    EXPECT(type == MPI_DATATYPE_NULL && op == MPI_OP_NULL, "the handles are null at once");
    MPI_Type_contiguous(5, MPI_INT, &type);
    MPI_Op_create(subtract, 0, &op);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    EXPECT(sums[0] == size && sums[1] == -1 && sums[2] == 2 * size, "got %d, %d, %d", sums[0],
           sums[1], sums[2]);
    MPI_Type_free(&type);
    MPI_Op_free(&op);
}

/* It still ends, and the next call on its communicator follows it. */
static void freed_while_running(void)
{
    static int value;
    MPI_Request request;
    value = rank == 0 ? 7 : 0;
    usleep(rank == 0 ? 20000 : 0);
    MPI_Ibcast(&value, 1, MPI_INT, 0, MPI_COMM_WORLD, &request);
    MPI_Request_free(&request);
    expect_ranks(MPI_COMM_WORLD, size);
    EXPECT(request == MPI_REQUEST_NULL && value == 7, "got %d", value);
}

static _Thread_local bool is_first_thread;

static void add_on_first_thread(void *in, void *inout, int *count, MPI_Datatype *type)
{
    (void)type;
    EXPECT(is_first_thread, "an op runs on a thread that did not call it");
    for (int i = 0; i < *count; i++)
        ((int *)inout)[i] += ((int *)in)[i];
}

static void *wait_for(void *request)
{
    MPI_Wait(request, MPI_STATUS_IGNORE);
    return NULL;
}

/* Other threads wait for a communicator's requests while the first goes on to use it. */
static void ended_by_other_threads(void)
{
    MPI_Op op;
    MPI_Op_create(add_on_first_thread, 1, &op);
    is_first_thread = true;
    for (int round = 0; round < 30; round++) {
        int sums[3][3000];
        MPI_Request requests[2];
        pthread_t threads[2];
        for (int i = 0; i < 3; i++)
            for (size_t at = 0; at < LENGTH(*sums); at++)
                sums[i][at] = i;
        for (int i = 0; i < 2; i++) {
            MPI_Iallreduce(MPI_IN_PLACE, sums[i], LENGTH(*sums), MPI_INT, MPI_SUM, MPI_COMM_WORLD,
                           &requests[i]);
            EXPECT(pthread_create(&threads[i], NULL, wait_for, &requests[i]) == 0, "no thread");
        }
        MPI_Allreduce(MPI_IN_PLACE, sums[2], LENGTH(*sums), MPI_INT, op, MPI_COMM_WORLD);
        for (int i = 0; i < 2; i++)
            pthread_join(threads[i], NULL);
        EXPECT(sums[1][2999] == size && sums[2][2999] == 2 * size, "got %d", sums[1][2999]);
    }
    MPI_Op_free(&op);
}

static void errors_in_statuses(void)
{
    int data[8] = {0};
    MPI_Comm comm;
    MPI_Request requests[2];
    MPI_Status statuses[2] = {{.MPI_ERROR = -1}, {.MPI_ERROR = -1}};
    MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN);
    MPI_Ibarrier(MPI_COMM_WORLD, &requests[0]);
    MPI_Iallreduce(MPI_IN_PLACE, data, 8 - (rank == 1), MPI_INT, MPI_SUM, comm, &requests[1]);
    EXPECT(MPI_Waitall(2, requests, statuses) == MPI_ERR_IN_STATUS, "the mismatch is found");
    EXPECT(statuses[0].MPI_ERROR == MPI_SUCCESS && statuses[1].MPI_ERROR == MPI_ERR_TRUNCATE,
           "got %d and %d", statuses[0].MPI_ERROR, statuses[1].MPI_ERROR);
    MPI_Comm_free(&comm);
}

/* These came with MPI 4.1, and end nothing. */
static void statuses_of_arrays(void)
{
#if MPI_VERSION > 4 || (MPI_VERSION == 4 && MPI_SUBVERSION > 0)
    MPI_Request requests[2] = {MPI_REQUEST_NULL};
    MPI_Status statuses[2];
    int indices[2];
    int *sums = start_long_sum(&requests[1]);
    for (int flag = 0; !flag;)
        MPI_Request_get_status_any(2, requests, indices, &flag, statuses);
    EXPECT(*indices == 1 && sums[LONG_COUNT - 1] == size, "got request %d", *indices);
    int count = 0;
    MPI_Request_get_status_some(2, requests, &count, indices, statuses);
    EXPECT(count == 1 && *indices == 1, "got %d requests", count);
    MPI_Request_get_status_all(2, requests, &count, statuses);
    EXPECT(count && requests[1] != MPI_REQUEST_NULL, "it is complete, and still there");
    end_long_sum(&requests[1], sums);
#endif
}

static long peak_kibibytes(void)
{
    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    return usage.ru_maxrss;
}

static void add_doubles(void *in, void *inout, int *count, MPI_Datatype *type)
{
    (void)type;
    for (long i = 0; i < *count; i++)
        ((double *)inout)[2 * i] += ((double *)in)[2 * i];
}

/* A packed copy of either buffer would take 64 MiB, or 32 in the reduction. */
static void gaps_take_no_memory(void)
{
    enum {
        ROWS = 2048,
        COLUMNS = 4096,
        ALL = ROWS * COLUMNS,
    };
    double *in = allocate(ALL * sizeof *in);
    double *out = allocate(ALL * sizeof *out);
    for (size_t i = 0; i < ALL; i++) {
        in[i] = rank + 1;
        out[i] = -1;
    }
    MPI_Datatype types[2];
    MPI_Datatype spaced;
    MPI_Op op;
    EXPECT(size == 2, "two ranks");
    for (int i = 0; i < 2; i++) {
        MPI_Type_create_subarray(2, (int[]){ROWS, COLUMNS}, (int[]){ROWS, COLUMNS / 2},
                                 (int[]){0, i * COLUMNS / 2}, MPI_ORDER_C, MPI_DOUBLE, &types[i]);
        MPI_Type_commit(&types[i]);
    }
    MPI_Type_create_resized(MPI_DOUBLE, 0, 2 * sizeof(double), &spaced);
    MPI_Type_commit(&spaced);
    MPI_Op_create(add_doubles, 1, &op);
    /* The scratch memory that any long reduction takes is not counted. */
    MPI_Allreduce(in, out, ALL / 2, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
    long before = peak_kibibytes();
    MPI_Alltoallw(in, (int[]){1, 1}, (int[]){0, 0}, types, out, (int[]){1, 1}, (int[]){0, 0}, types,
                  MPI_COMM_WORLD);
    EXPECT(out[0] == 1 && out[ALL - 1] == 2, "the transpose");
    MPI_Allreduce(in, out, ALL / 2, spaced, op, MPI_COMM_WORLD);
    EXPECT(out[ALL - 2] == 3 && out[ALL - 1] == 2, "the reduction");
    EXPECT(peak_kibibytes() - before < 16 << 10, "it took %ld KiB", peak_kibibytes() - before);
    MPI_Type_free(&types[0]);
    MPI_Type_free(&types[1]);
    MPI_Type_free(&spaced);
    MPI_Op_free(&op);
    free(in);
    free(out);
}

int main(int argc, char **argv)
{
    static const struct named_case cases[] = {
        CASE(moves_in_other_calls), CASE(moves_while_computing),  CASE(outlive_their_handles),
        CASE(freed_while_running),  CASE(ended_by_other_threads), CASE(errors_in_statuses),
        CASE(statuses_of_arrays),   CASE(gaps_take_no_memory),
    };
    return run_cases(argc, argv, cases, LENGTH(cases));
}
