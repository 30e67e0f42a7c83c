/* Ranks that disagree unnoticed, leave, lag, abort or die. */
#include <pthread.h>
#include <signal.h>
#include <time.h>

#include "base/clock.h"
#include "job.h"

void freeze(int milliseconds)
{
    timer_t timer;
    struct sigevent wake = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGCONT};
    struct itimerspec when = {{0, 100000000},
                              {milliseconds / 1000, milliseconds % 1000 * 1000000L}};
    EXPECT(timer_create(CLOCK_MONOTONIC, &wake, &timer) == 0 &&
               timer_settime(timer, 0, &when, NULL) == 0,
           "no timer");
    raise(SIGSTOP);
    timer_delete(timer);
}

/* For 2 ranks. Each only sends, and returns. */
void two_roots(tutti_comm *world)
{
    int value = 0;
    EXPECT_OK(tutti_bcast(&value, 1, TUTTI_I32, tutti_rank(world), world));
    EXPECT_ERROR(tutti_barrier(world), TUTTI_ERR_MISMATCH, "call 1 on world: rank ");
    EXPECT_MESSAGE("called bcast of 4 bytes at root 0");
    EXPECT_MESSAGE("called bcast of 4 bytes at root 1");
}

void two_roots_at_the_end(tutti_comm *world)
{
    EXPECT_OK(tutti_bcast(&(int){0}, 1, TUTTI_I32, tutti_rank(world), world));
    finalize_must_return = TUTTI_ERR_MISMATCH;
    finalize_must_say = "disagreed on a call on world";
}

/* For 3 ranks. The one that is wrong has returned, and stays out of Tutti until the root knows. */
void mismatch_while_computing(tutti_comm *world)
{
    char path[4096];
    int value = 0;
    snprintf(path, sizeof path, "%s/knows-%d", getenv("TMPDIR"), getpid());
    EXPECT_OK(tutti_bcast(path, sizeof path, TUTTI_U8, 0, world));
    int root = tutti_rank(world) == 1 ? 2 : 0;
    tutti_status status = tutti_gather(&value, (int[3]){0}, 1, TUTTI_I32, root, world);
    if (tutti_rank(world) == 0) {
        EXPECT_ERROR(status, TUTTI_ERR_MISMATCH, "called gather of 4 bytes at root 2");
        fclose(fopen(path, "w"));
    }
    while (tutti_rank(world) == 1 && unlink(path) != 0)
        usleep(1000);
    EXPECT_ERROR(tutti_barrier(world), TUTTI_ERR_MISMATCH, "rank 1 (");
}

void freed_too_early(tutti_comm *world)
{
    tutti_comm *copy = NULL;
    EXPECT_OK(tutti_comm_dup(world, &copy));
    if (tutti_rank(world) != 1)
        EXPECT_ERROR(tutti_barrier(copy), TUTTI_ERR_PEER, ") has freed the communicator");
    if (tutti_rank(world) == 1)
        EXPECT_OK(tutti_comm_free(copy));
    EXPECT_OK(tutti_barrier(world));
}

static void *abort_soon(void *comm)
{
    usleep(100000);
    EXPECT_OK(tutti_comm_abort(comm, "enough"));
    return NULL;
}

/* The last rank never enters the call. */
void abort_from_thread(tutti_comm *world)
{
    tutti_comm *copy = NULL;
    pthread_t thread;
    int rank = tutti_rank(world);
    EXPECT_OK(tutti_comm_dup(world, &copy));
    EXPECT(rank > 0 || pthread_create(&thread, NULL, abort_soon, copy) == 0, "no thread");
    if (rank + 1 < tutti_size(world))
        EXPECT_ERROR(tutti_barrier(copy), TUTTI_ERR_ABORTED, ": enough");
    EXPECT_OK(tutti_barrier(world));
    if (rank == 0)
        pthread_join(thread, NULL);
    EXPECT_ERROR(tutti_barrier(copy), TUTTI_ERR_ABORTED, "rank 0 (");

    tutti_comm *again = NULL;
    unsigned char is_gone[64] = {1};
    EXPECT_OK(tutti_comm_shrink(copy, is_gone, &again));
    EXPECT(tutti_size(again) == tutti_size(world) && !is_gone[0], "nobody is gone");
    EXPECT_OK(tutti_barrier(again));
    EXPECT_REFUSED(tutti_comm_shrink(copy, NULL, &again), "has been shrunk");
}

/* For 7 ranks and TUTTI_LATE_AFTER=1. Rank 0 is stopped, 3 computes, and 5 waits for 3 elsewhere.
 */
void stragglers(tutti_comm *world)
{
    tutti_comm *pair = NULL;
    int rank = tutti_rank(world);
    EXPECT_OK(tutti_comm_split(world, rank == 3 || rank == 5 ? 0 : TUTTI_NOBODY, 0, &pair));
    EXPECT_OK(tutti_barrier(world));
    usleep(rank == 5 ? 600000 : rank == 0 ? 200000 : 0);
    if (rank == 0)
        freeze(6000);
    if (rank == 3)
        sleep(6);
    if (pair)
        EXPECT_OK(tutti_barrier(pair));
    EXPECT_OK(tutti_allreduce(&rank, &rank, 1, TUTTI_I32, TUTTI_MAX, world));
    EXPECT(rank == 6, "got %d", rank);
}

static tutti_status sum_ones(tutti_comm *comm)
{
    static int32_t data[1 << 17];
    for (size_t i = 0; i < LENGTH(data); i++)
        data[i] = (int32_t)i;
    tutti_status status = tutti_allreduce(data, data, LENGTH(data), TUTTI_I32, TUTTI_SUM, comm);
    for (size_t i = 0; status == TUTTI_OK && i < LENGTH(data); i++)
        EXPECT(data[i] == (int32_t)i * tutti_size(comm), "at %zu", i);
    return status;
}

/* The last rank starts the shell command in FAULT, if any, and does not wait for it. */
static void cause_fault(tutti_comm *world)
{
    const char *command = getenv("FAULT");
    EXPECT_OK(sum_ones(world));
    EXPECT_OK(tutti_barrier(world));
    if (tutti_rank(world) + 1 < tutti_size(world) || !command)
        return;
    if (strcmp(command, "exit") == 0)
        _exit(0);
    if (fork() == 0) {
        execlp("sh", "sh", "-c", command, (char *)NULL);
        _exit(1);
    }
}

void outlive(tutti_comm *world)
{
    cause_fault(world);
    tutti_status status = TUTTI_OK;
    int64_t began = 0;
    while (status == TUTTI_OK) {
        began = tt_now();
        status = sum_ones(world);
    }
    EXPECT(status == TUTTI_ERR_LOST, "%s", tutti_last_error());
    printf("rank %d, after %.2f s: %s\n", tutti_rank(world), (double)(tt_now() - began) / TT_SECOND,
           tutti_last_error());
    fflush(stdout);
    /* If it is alive, it is the one that is cut off. */
    if (tutti_rank(world) + 1 == tutti_size(world))
        _exit(0);
    tutti_comm *survivors = NULL;
    EXPECT_OK(tutti_comm_shrink(world, NULL, &survivors));
    EXPECT_OK(sum_ones(survivors));
    printf("rank %d goes on among %d\n", tutti_rank(world), tutti_size(survivors));
    fflush(stdout);
}

/* Until the file in FAULT_IS_OVER exists, and a little longer. */
void carry_on(tutti_comm *world)
{
    const char *path = getenv("FAULT_IS_OVER");
    cause_fault(world);
    for (int rounds_after = 0; rounds_after < 3;) {
        int is_over = !path || access(path, F_OK) == 0;
        EXPECT_OK(sum_ones(world));
        EXPECT_OK(tutti_allreduce(&is_over, &is_over, 1, TUTTI_I32, TUTTI_MAX, world));
        rounds_after += is_over;
    }
}
