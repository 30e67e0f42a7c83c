/* Further jobs in one process: how they start, move each other's requests, and are dropped. They
 * need 2 ranks or more. */
#include "../support/holdings.h"
#include "job.h"

enum {
    LONG_COUNT = 2000000
};

static int gather_over(const void *mine, void *all, size_t bytes, void *world)
{
    return tutti_allgather(mine, all, bytes, TUTTI_U8, world) != TUTTI_OK;
}

static tutti_status try_job_over(tutti_comm *world, tutti_options options, tutti_comm **job)
{
    tutti_group group = {sizeof group, tutti_rank(world), tutti_size(world), gather_over, world};
    options.struct_size = sizeof options;
    options.group = &group;
    return tutti_init(&options, job);
}

tutti_comm *start_job_over(tutti_comm *world, tutti_options options)
{
    tutti_comm *job = NULL;
    EXPECT_OK(try_job_over(world, options, &job));
    return job;
}

/* Rank 0 waits in one job for a rank that first waits for it in the other. */
void jobs_move_each_other(tutti_comm *world)
{
    tutti_comm *other = start_job_over(world, (tutti_options){0});
    int *values = allocate(LONG_COUNT * sizeof *values);
    for (int is_polled = 0; is_polled < 2; is_polled++) {
        tutti_request *sum = NULL;
        tutti_request *barrier = NULL;
        values[LONG_COUNT - 1] = 1;
        EXPECT_OK(tutti_iallreduce(values, values, LONG_COUNT, TUTTI_I32, TUTTI_SUM, other, &sum));
        if (tutti_rank(world) != 0)
            EXPECT_OK(tutti_wait(&sum));
        EXPECT_OK(tutti_ibarrier(world, &barrier));
        for (int finished = !is_polled; !finished;)
            EXPECT_OK(tutti_test(&barrier, &finished));
        EXPECT_OK(tutti_wait(&barrier));
        EXPECT_OK(tutti_wait(&sum));
        EXPECT(values[LONG_COUNT - 1] == tutti_size(world), "got %d", values[LONG_COUNT - 1]);
    }
    free(values);
    EXPECT_OK(tutti_finalize(other));
}

static void keep_status(tutti_status status, void *place)
{
    *(tutti_status *)place = status;
}

/* The last rank makes no call of the job until rank 0 has dropped that, with calls in flight. */
static void drop_while_one_is_stuck(tutti_comm *world, int *values)
{
    tutti_comm *job = start_job_over(world, (tutti_options){0});
    int last = tutti_size(world) - 1;
    if (tutti_rank(world) == 0) {
        tutti_request *requests[3] = {NULL};
        tutti_status called_back = TUTTI_OK;
        EXPECT_OK(tutti_ibarrier(job, &requests[0]));
        EXPECT_OK(tutti_isend(values, LONG_COUNT, TUTTI_I32, last, 0, job, &requests[1]));
        EXPECT_OK(tutti_irecv_any(NULL, 0, TUTTI_U8, NULL, 0, job, NULL, &requests[2]));
        EXPECT_OK(tutti_when_finished(&requests[2], keep_status, &called_back));
        EXPECT_OK(tutti_drop(job));
        EXPECT(called_back == TUTTI_ERR_ABORTED, "the callback got %d", called_back);
        EXPECT_OK(tutti_send(NULL, 0, TUTTI_U8, last, 0, world));
        return;
    }
    if (tutti_rank(world) == last)
        EXPECT_OK(tutti_recv(NULL, 0, TUTTI_U8, 0, 0, world, NULL));
    tutti_status status = tutti_recv_any(NULL, 0, TUTTI_U8, NULL, 1, job, NULL);
    EXPECT(status == TUTTI_ERR_ABORTED || status == TUTTI_ERR_LOST, "%s", tutti_last_error());
    EXPECT_OK(tutti_drop(job));
}

void dropped_jobs(tutti_comm *world)
{
    int *values = allocate(LONG_COUNT * sizeof *values);
    drop_while_one_is_stuck(world, values);
    int mappings = count_shared_mappings();
    drop_while_one_is_stuck(world, values);
    EXPECT(count_shared_mappings() == mappings, "a dropped job has left memory behind");
    free(values);
    tutti_comm *job = start_job_over(world, (tutti_options){0});
    EXPECT_OK(tutti_barrier(job));
    EXPECT_OK(tutti_barrier(world));
    if (tutti_rank(world) == 0)
        EXPECT_OK(tutti_drop(job));
    else
        EXPECT_ERROR(tutti_finalize(job), TUTTI_ERR_LOST, "rank 0");
}

/* This stands for a key-value store, and counts the records that this rank reads from it. */
struct store {
    tutti_comm *world;
    char *records;
    int64_t reads;
};

static int store_record(const void *mine, void *all, size_t bytes, void *context)
{
    struct store *store = context;
    EXPECT(!all, "there is room for all records");
    free(store->records);
    store->records = allocate((size_t)tutti_size(store->world) * bytes);
    return gather_over(mine, store->records, bytes, store->world);
}

static int read_records(int first, int count, void *records, size_t bytes, void *context)
{
    struct store *store = context;
    memcpy(records, store->records + (size_t)first * bytes, (size_t)count * bytes);
    store->reads += count;
    return 0;
}

/* For one node. One rank reads each of the three rounds, and every rank two records of the first.
 */
void group_that_fetches(tutti_comm *world)
{
    int size = tutti_size(world);
    struct store store = {world};
    tutti_group group = {sizeof group, tutti_rank(world), size, store_record, &store, read_records};
    tutti_comm *job = NULL;
    EXPECT_OK(tutti_init(&(tutti_options){sizeof(tutti_options), &group}, &job));
    EXPECT_OK(tutti_allreduce(&store.reads, &store.reads, 1, TUTTI_I64, TUTTI_SUM, job));
    EXPECT(store.reads == 3 * size + 2 * size, "%d ranks read %d records", size, (int)store.reads);
    EXPECT_OK(tutti_finalize(job));
    free(store.records);
}

static void keep_lines(const char *line, void *text)
{
    strncat(text, line, 100);
}

void settings_in_options(tutti_comm *world)
{
    tutti_comm *job = NULL;
    const char *misspelt[] = {"TUTTI_TIMEOUTT=3", NULL};
    const char *bare[] = {"TUTTI_REPORT", NULL};
    const char *wrong[] = {"radix=1", NULL};
    EXPECT_ERROR(try_job_over(world, (tutti_options){.settings = misspelt}, &job),
                 TUTTI_ERR_SETTING, "did you mean TUTTI_TIMEOUT?");
    EXPECT_ERROR(try_job_over(world, (tutti_options){.settings = bare}, &job), TUTTI_ERR_SETTING,
                 "not NAME=VALUE");
    EXPECT_ERROR(try_job_over(world, (tutti_options){.settings = wrong}, &job), TUTTI_ERR_SETTING,
                 "TUTTI_RADIX is \"1\"");

    static char lines[4096];
    const char *settings[] = {" transports = tcp ", "TUTTI_REPORT=1", NULL};
    job = start_job_over(world, (tutti_options){.settings = settings});
    EXPECT(strcmp(tutti_transport_to(job, !tutti_rank(job)), "tcp") == 0, "not by TCP");
    tutti_set_log(keep_lines, lines);
    EXPECT_OK(tutti_finalize(job));
    tutti_set_log(NULL, NULL);
    EXPECT((strncmp(lines, "version ", 8) == 0) == (tutti_rank(world) == 0), "the log has: %s",
           lines);
}

/* The ranks' numbers are the world's backwards. The second job takes the port of the first. */
void jobs_at_an_address(tutti_comm *world)
{
    int size = tutti_size(world);
    tutti_options options = {sizeof options, .rank = size - 1 - tutti_rank(world), .size = size};
    tutti_comm *job = NULL;
    EXPECT_REFUSED(tutti_init(&options, &job), "HOST:PORT");
    options.address = "localhost:http";
    EXPECT_REFUSED(tutti_init(&options, &job), "HOST:PORT");
    const char *addresses[] = {"localhost:29511", " 127.0.0.1:29511 "};
    for (size_t i = 0; i < LENGTH(addresses); i++) {
        options.address = addresses[i];
        EXPECT_OK(tutti_init(&options, &job));
        int first = tutti_rank(world);
        EXPECT_OK(tutti_bcast(&first, 1, TUTTI_I32, 0, job));
        EXPECT(first == size - 1, "world rank %d is its rank 0", first);
        EXPECT_OK(tutti_finalize(job));
    }
    options.rank = size;
    EXPECT_REFUSED(tutti_init(&options, &job), "has no rank");
}
