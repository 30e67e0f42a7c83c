/* A program that is built against the first release's header, which lies beside it, and runs on
 * today's library. It passes that header's structs, constants and callbacks. */
#include "tutti.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define CHECK(condition) check(condition, #condition)

static void check(int holds, const char *what)
{
    if (holds)
        return;
    fprintf(stderr, "not so: %s; %s\n", what, tutti_last_error());
    exit(1);
}

static void keep_right(void *out, const void *a, const void *b, size_t count, void *context)
{
    (void)a;
    (void)context;
    memcpy(out, b, count * sizeof(int));
}

static int allgather(const void *mine, void *all, size_t bytes, void *comm)
{
    return tutti_allgather(mine, all, bytes, TUTTI_U8, comm) != TUTTI_OK;
}

static void reduce_in_each_form(tutti_comm *comm)
{
    int rank = tutti_rank(comm);
    int size = tutti_size(comm);
    double half = rank + 0.5;
    double sum = 0;
    int result = 0;
    tutti_request *request = NULL;
    tutti_op op = 0;
    CHECK(!tutti_allreduce(&half, &sum, 1, TUTTI_F64, TUTTI_SUM, comm) && sum == size * size / 2.0);
    CHECK(!tutti_op_create(keep_right, NULL, 0, &op));
    CHECK(!tutti_iallreduce(&rank, &result, 1, TUTTI_I32, op, comm, &request));
    CHECK(!tutti_wait(&request) && result == size - 1);
    CHECK(!tutti_scan_init(&rank, &result, 1, TUTTI_I32, TUTTI_MAX, comm, &request));
    CHECK(!tutti_start(request) && !tutti_wait(&request) && result == rank);
    CHECK(!tutti_request_free(&request));
    CHECK(tutti_bcast(&result, 1, TUTTI_I32, size, comm) == TUTTI_ERR_ARGUMENT);
}

static void count_in_a_window(tutti_comm *comm)
{
    tutti_window *window = NULL;
    uint64_t count = 0;
    CHECK(!tutti_window_create(sizeof count, TUTTI_IN_NIC_MEMORY, comm, &window));
    CHECK(!tutti_fetch_add(1, NULL, 0, 0, window) && !tutti_flush(window) && !tutti_barrier(comm));
    CHECK(!tutti_get(&count, sizeof count, 0, 0, window) && !tutti_flush(window));
    CHECK(count == (uint64_t)tutti_size(comm) && !tutti_window_free(window));
}

int main(void)
{
    tutti_comm *world = NULL;
    tutti_comm *made = NULL;
    tutti_options options = {sizeof options, .flags = TUTTI_WITH_PROGRESS_THREAD};
    CHECK(!tutti_init(&options, &world));
    tutti_group group = {sizeof group, tutti_rank(world), tutti_size(world), allgather, world};
    CHECK(!tutti_comm_create(world, &group, &made));
    reduce_in_each_form(made);
    count_in_a_window(made);
    CHECK(!tutti_send(NULL, 0, TUTTI_U8, TUTTI_NOBODY, 0, made));
    CHECK(!tutti_comm_free(made) && !tutti_finalize(world));
    return 0;
}
