/* The ways to wait, and to stop waiting. They need 2 ranks or more. */
#include <math.h>
#include <semaphore.h>
#include <stdatomic.h>

#include "job.h"

enum {
    LONG_COUNT = 100000
};

/* Lets the last rank go on only when rank 0 says so. */
static void hold_last_rank(tutti_comm *world)
{
    if (tutti_rank(world) == tutti_size(world) - 1)
        EXPECT_OK(tutti_recv(NULL, 0, TUTTI_U8, 0, 99, world, NULL));
}

static void release_last_rank(tutti_comm *world)
{
    if (tutti_rank(world) == 0)
        EXPECT_OK(tutti_send(NULL, 0, TUTTI_U8, tutti_size(world) - 1, 99, world));
}

static void wait_for_late_collective(tutti_comm *world)
{
    int value = 1;
    tutti_request *request = NULL;
    hold_last_rank(world);
    EXPECT_OK(tutti_iallreduce(&value, &value, 1, TUTTI_I32, TUTTI_SUM, world, &request));
    if (tutti_rank(world) == 0) {
        EXPECT_REFUSED(tutti_wait_for(&request, -1), "0 or more");
        EXPECT_REFUSED(tutti_wait_for(&request, NAN), "0 or more");
        EXPECT_REFUSED(tutti_cancel(request), "only a receive");
        EXPECT_ERROR(tutti_wait_for(&request, 0), TUTTI_ERR_PENDING, "allreduce of 1 i32");
        EXPECT_ERROR(tutti_wait_for(&request, 0.05), TUTTI_ERR_PENDING, "waits for rank");
    }
    release_last_rank(world);
    EXPECT_OK(tutti_wait_for(&request, INFINITY));
    EXPECT(!request && value == tutti_size(world), "got %d", value);
}

/* The sender answers each receive only once rank 0 has ended the one before. */
static void wait_for_any_in_turn(tutti_comm *world)
{
    static const int order[] = {2, 0, 3};
    int values[4] = {0};
    tutti_request *requests[4] = {NULL};
    size_t index = 0;
    for (size_t i = 0; i < LENGTH(order) && tutti_rank(world) == 1; i++) {
        EXPECT_OK(tutti_recv(NULL, 0, TUTTI_U8, 0, 9, world, NULL));
        EXPECT_OK(tutti_send(&(int){10 + order[i]}, 1, TUTTI_I32, 0, order[i], world));
    }
    if (tutti_rank(world) != 0)
        return;
    for (size_t i = 0; i < LENGTH(order); i++)
        EXPECT_OK(tutti_irecv(&values[order[i]], 1, TUTTI_I32, 1, order[i], world, NULL,
                              &requests[order[i]]));
    EXPECT_ERROR(tutti_waitany(4, requests, 0.02, &index), TUTTI_ERR_PENDING, "tag 0 from rank 1");
    EXPECT(index == 4, "the index is %zu", index);
    for (size_t i = 0; i < LENGTH(order); i++) {
        EXPECT_OK(tutti_send(NULL, 0, TUTTI_U8, 1, 9, world));
        EXPECT_OK(tutti_waitany(4, requests, INFINITY, &index));
        EXPECT((int)index == order[i] && values[index] == 10 + order[i] && !requests[index],
               "turn %zu gave %zu", i, index);
    }
    EXPECT_OK(tutti_waitany(4, requests, INFINITY, &index));
    EXPECT(index == 4, "the index is %zu", index);
}

void timed_waits(tutti_comm *world)
{
    wait_for_late_collective(world);
    wait_for_any_in_turn(world);
}

void own_timeout(tutti_comm *world)
{
    tutti_comm *hasty = NULL;
    EXPECT_OK(tutti_comm_dup(world, &hasty));
    EXPECT_REFUSED(tutti_comm_set_timeout(hasty, -1), "0 or more");
    EXPECT_OK(tutti_comm_set_timeout(hasty, 0.1));
    if (tutti_rank(world) == 0) {
        EXPECT_ERROR(tutti_recv(NULL, 0, TUTTI_U8, 1, 0, hasty, NULL), TUTTI_ERR_TIMEOUT,
                     "0.1 s; giving up, as the communicator's timeout asks");
        EXPECT_ERROR(tutti_recv_any(NULL, 0, TUTTI_U8, NULL, 0, hasty, NULL), TUTTI_ERR_TIMEOUT,
                     "from any rank");
        EXPECT_ERROR(tutti_barrier(hasty), TUTTI_ERR_TIMEOUT, "the communicator's timeout");
    }
    /* The others have waited on the world for longer than that timeout. */
    EXPECT_OK(tutti_barrier(world));
}

struct outcome {
    sem_t is_there;
    tutti_status status;
    char text[512];
    tutti_comm *answer_on; /* if set, the callback sends rank 1 a message */
};

static void note_outcome(tutti_status status, void *context)
{
    struct outcome *outcome = context;
    outcome->status = status;
    snprintf(outcome->text, sizeof outcome->text, "%s", tutti_last_error());
    if (outcome->answer_on)
        EXPECT_OK(tutti_send(NULL, 0, TUTTI_U8, 1, 2, outcome->answer_on));
    sem_post(&outcome->is_there);
}

static void detach(tutti_request **request, struct outcome *outcome)
{
    sem_init(&outcome->is_there, 0, 0);
    EXPECT_OK(tutti_when_finished(request, note_outcome, outcome));
}

/* No rank is in Tutti while these finish, and there is no progress thread. */
static void collectives_call_back(tutti_comm *world)
{
    int *values = allocate(LONG_COUNT * sizeof *values);
    for (size_t count = 1; count <= LONG_COUNT; count *= LONG_COUNT) {
        struct outcome outcome = {0};
        tutti_request *request = NULL;
        for (size_t i = 0; i < count; i++)
            values[i] = (int)i + 1;
        EXPECT_OK(tutti_iallreduce(values, values, count, TUTTI_I32, TUTTI_SUM, world, &request));
        detach(&request, &outcome);
        EXPECT(!request, "the request is Tutti's now");
        sem_wait(&outcome.is_there);
        EXPECT(outcome.status == TUTTI_OK && values[count - 1] == (int)count * tutti_size(world),
               "%s", outcome.text);
    }
    free(values);
    tutti_request *persistent = NULL;
    EXPECT_OK(tutti_barrier_init(world, &persistent));
    EXPECT_REFUSED(tutti_when_finished(&persistent, note_outcome, NULL), "has not been started");
    for (int i = 0; i < 2; i++) {
        struct outcome outcome = {0};
        EXPECT_OK(tutti_start(persistent));
        detach(&persistent, &outcome);
        sem_wait(&outcome.is_there);
        EXPECT(outcome.status == TUTTI_OK, "%s", outcome.text);
    }
    EXPECT_OK(tutti_request_free(&persistent));
}

/* Rank 0 waits in a barrier, which rank 1 enters only when the callback has answered it. */
static void callback_runs_beside_a_wait(tutti_comm *world)
{
    tutti_comm *side = NULL;
    EXPECT_OK(tutti_comm_dup(world, &side));
    struct outcome outcome = {.answer_on = side};
    tutti_request *request = NULL;
    if (tutti_rank(world) == 0) {
        EXPECT_OK(tutti_irecv(&(int){0}, 1, TUTTI_I32, 1, 1, side, NULL, &request));
        detach(&request, &outcome);
    } else if (tutti_rank(world) == 1) {
        usleep(20000);
        EXPECT_OK(tutti_send(NULL, 0, TUTTI_U8, 0, 1, side));
        EXPECT_OK(tutti_recv(NULL, 0, TUTTI_U8, 0, 2, side, NULL));
    }
    EXPECT_OK(tutti_barrier(world));
    if (tutti_rank(world) != 0)
        return;
    sem_wait(&outcome.is_there);
    EXPECT(outcome.status == TUTTI_ERR_MISMATCH && strstr(outcome.text, "the message has 0 bytes"),
           "%s", outcome.text);
}

static void finalize_calls_back(tutti_comm *world)
{
    tutti_comm *other = start_job_over(world, (tutti_options){0});
    struct outcome outcomes[2] = {0};
    tutti_request *request = NULL;
    int *values = allocate(LONG_COUNT * sizeof *values);
    values[LONG_COUNT - 1] = 1;
    EXPECT_OK(tutti_irecv_any(NULL, 0, TUTTI_U8, NULL, 0, other, NULL, &request));
    detach(&request, &outcomes[0]);
    EXPECT_OK(tutti_iallreduce(values, values, LONG_COUNT, TUTTI_I32, TUTTI_SUM, other, &request));
    detach(&request, &outcomes[1]);
    EXPECT_OK(tutti_finalize(other));
    EXPECT(sem_trywait(&outcomes[0].is_there) == 0 && outcomes[0].status != TUTTI_OK, "no error");
    EXPECT(sem_trywait(&outcomes[1].is_there) == 0 && outcomes[1].status == TUTTI_OK &&
               values[LONG_COUNT - 1] == tutti_size(world),
           "%s", outcomes[1].text);
    free(values);
}

void callbacks(tutti_comm *world)
{
    collectives_call_back(world);
    callback_runs_beside_a_wait(world);
    finalize_calls_back(world);
}

static int count_down(void *context)
{
    atomic_int *calls_left = context;
    return *calls_left > 0 && --*calls_left == 0;
}

void interrupts(tutti_comm *world)
{
    atomic_int calls_left = 0;
    tutti_comm *job = start_job_over(
        world, (tutti_options){.interrupt = count_down, .interrupt_context = &calls_left});
    int value = 1;
    tutti_request *request = NULL;
    hold_last_rank(world);
    EXPECT_OK(tutti_iallreduce(&value, &value, 1, TUTTI_I32, TUTTI_SUM, job, &request));
    if (tutti_rank(job) == 0) {
        calls_left = 2;
        EXPECT_ERROR(tutti_wait(&request), TUTTI_ERR_PENDING, "interrupted");
        calls_left = 2;
        EXPECT_ERROR(tutti_wait_for(&request, INFINITY), TUTTI_ERR_PENDING, "interrupted");
        calls_left = 2;
        EXPECT_ERROR(tutti_waitall(1, &request), TUTTI_ERR_PENDING, "interrupted");
    }
    release_last_rank(world);
    EXPECT_OK(tutti_wait(&request));
    EXPECT(value == tutti_size(job), "got %d", value);
    EXPECT_OK(tutti_barrier(world));

    /* The last rank never makes this call, and learns of its end from its next. */
    hold_last_rank(world);
    calls_left = tutti_rank(job) == 0 ? 2 : 0;
    if (tutti_rank(job) == tutti_size(job) - 1)
        EXPECT_ERROR(tutti_recv(NULL, 0, TUTTI_U8, 0, 0, job, NULL), TUTTI_ERR_ABORTED, "rank 0");
    else
        EXPECT_ERROR(tutti_barrier(job), TUTTI_ERR_ABORTED, "it was interrupted");
    release_last_rank(world);
    EXPECT_OK(tutti_finalize(job));
}
