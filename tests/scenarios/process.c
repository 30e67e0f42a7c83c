/* What a program may do to its own process: fork, close descriptors, round differently, run on a
 * small stack, and dwell in a signal handler. */
#include <fenv.h>
#include <float.h>
#include <signal.h>
#include <sys/wait.h>
#include <time.h>
#ifdef __x86_64__
#include <pmmintrin.h>
#endif

#include "../support/small_stack.h"
#include "call.h"

static void count_ranks(tutti_comm *comm)
{
    int ranks = 1;
    EXPECT_OK(tutti_allreduce(&ranks, &ranks, 1, TUTTI_I32, TUTTI_SUM, comm));
    EXPECT(ranks == tutti_size(comm), "got %d", ranks);
}

struct inheritance {
    tutti_comm *copy;
    tutti_request *request;
    tutti_window *window;
    int *memory;
};

#define EXPECT_NOT_IN_CHILD(call) EXPECT_REFUSED(call, "forked child of rank")

static void try_everything(tutti_comm *world, struct inheritance *kept)
{
    static int large[1 << 16];
    int value = 1000;
    tutti_comm *other = NULL;
    EXPECT_NOT_IN_CHILD(tutti_allreduce(&value, &value, 1, TUTTI_I32, TUTTI_SUM, world));
    EXPECT_NOT_IN_CHILD(tutti_bcast(large, LENGTH(large), TUTTI_I32, 0, world));
    EXPECT_NOT_IN_CHILD(tutti_ibarrier(world, &(tutti_request *){NULL}));
    EXPECT_NOT_IN_CHILD(tutti_send(&value, 1, TUTTI_I32, 0, 0, world));
    EXPECT_NOT_IN_CHILD(
        tutti_irecv(&value, 1, TUTTI_I32, 0, 0, world, NULL, &(tutti_request *){NULL}));
    EXPECT_NOT_IN_CHILD(tutti_start(kept->request));
    EXPECT_NOT_IN_CHILD(tutti_request_free(&kept->request));
    EXPECT_NOT_IN_CHILD(tutti_put(&value, sizeof value, 0, 0, kept->window));
    EXPECT_NOT_IN_CHILD(tutti_flush(kept->window));
    EXPECT_NOT_IN_CHILD(tutti_window_free(kept->window));
    EXPECT_NOT_IN_CHILD(tutti_comm_dup(world, &other));
    EXPECT_NOT_IN_CHILD(tutti_comm_shrink(world, NULL, &other));
    EXPECT_NOT_IN_CHILD(tutti_comm_abort(world, NULL));
    EXPECT_NOT_IN_CHILD(tutti_comm_free(kept->copy));
    EXPECT_NOT_IN_CHILD(tutti_alloc(8, world, &(void *){NULL}));
    EXPECT_NOT_IN_CHILD(tutti_free(kept->memory, world));
    EXPECT_NOT_IN_CHILD(tutti_finalize(world));
    if (getenv("PMIX_RANK"))
        EXPECT_ERROR(tutti_init(NULL, &other), TUTTI_ERR_LAUNCHER, "forked child");
    EXPECT(*kept->memory == 7, "a child reads %d", *kept->memory);
    *kept->memory = 8;
    EXPECT(*kept->memory == 8, "a child keeps what it writes");
}

void forked_child(tutti_comm *world)
{
    struct inheritance kept;
    EXPECT_OK(tutti_comm_dup(world, &kept.copy));
    EXPECT_OK(tutti_barrier_init(world, &kept.request));
    EXPECT_OK(tutti_window_create(8, 0, world, &kept.window));
    EXPECT_OK(tutti_alloc(sizeof *kept.memory, world, (void **)&kept.memory));
    *kept.memory = 7;
    count_ranks(world);
    pid_t child = fork();
    if (child == 0) {
        try_everything(world, &kept);
        _exit(0);
    }
    int status = -1;
    EXPECT(waitpid(child, &status, 0) == child && status == 0, "the child ended with %#x", status);
    EXPECT(*kept.memory == 7, "the child has written %d", *kept.memory);
    count_ranks(world);
    count_ranks(kept.copy);
    EXPECT_OK(tutti_request_free(&kept.request));
    EXPECT_OK(tutti_window_free(kept.window));
}

/* The others wait long enough to ask whether the last rank still lives. */
void closed_duplicates(tutti_comm *world)
{
    if (tutti_rank(world) + 1 == tutti_size(world)) {
        for (int fd = 3; fd < 256; fd++) {
            int duplicate = dup(fd);
            if (duplicate >= 0)
                close(duplicate);
        }
        usleep(800000);
    }
    count_ranks(world);
}

static void round_oddly(int rank)
{
    static const int modes[] = {FE_UPWARD, FE_TOWARDZERO, FE_DOWNWARD};
    fesetround(modes[rank % 3]);
#ifdef __x86_64__
    _mm_setcsr(_mm_getcsr() | _MM_FLUSH_ZERO_ON | _MM_DENORMALS_ZERO_ON);
#endif
}

/* For TUTTI_REPRODUCIBLE. The expected results are worked out before the modes change. */
void other_rounding(tutti_comm *world)
{
    int rank = tutti_rank(world);
    for (size_t count = 5; count < 100000; count *= 50) {
        for (tutti_type type = TUTTI_F16; type <= TUTTI_F64; type++) {
            struct inputs inputs = {type, TUTTI_SUM, count, true};
            size_t unit = reference_size(type);
            char *data = allocate(count * unit);
            char *expected = allocate(count * unit);
            for (size_t i = 0; i < count; i++) {
                reference_input(&inputs, rank, i, data + i * unit);
                reference_result(&inputs, tutti_size(world), i, expected + i * unit);
            }
            float tiny = FLT_TRUE_MIN;
            round_oddly(rank);
            int mode = fegetround();
            EXPECT_OK(tutti_allreduce(data, data, count, type, TUTTI_SUM, world));
            EXPECT_OK(tutti_allreduce(&tiny, &tiny, 1, TUTTI_F32, TUTTI_SUM, world));
            EXPECT(fegetround() == mode, "the program's mode stays");
            fesetenv(FE_DFL_ENV);
            EXPECT(memcmp(data, expected, count * unit) == 0, "%zu of type %d", count, type);
            EXPECT(tiny == FLT_TRUE_MIN * (float)tutti_size(world), "got %a", (double)tiny);
            free(data);
            free(expected);
        }
    }
}

/* It ends in a mismatch, since making a message takes the most. */
static void *call_all_kinds(void *world)
{
    tutti_comm *copy = NULL;
    EXPECT_OK(tutti_comm_dup(world, &copy));
    size_t most = 400000 / (size_t)tutti_size(world) / (size_t)tutti_size(world);
    for (enum kind kind = 0; kind < KINDS; kind++)
        for (size_t count = 1; count <= most; count = count * 40 + 1)
            check_call(&(struct call){kind, {TUTTI_I64, TUTTI_SUM, count}, count}, copy);
    usleep(tutti_rank(world) == 1 ? 700000 : 0);
    EXPECT_OK(tutti_barrier(copy));
    int values[2] = {0};
    EXPECT(tutti_allreduce(values, values, tutti_rank(world) == 0 ? 2 : 1, TUTTI_I32, TUTTI_SUM,
                           copy) == TUTTI_ERR_MISMATCH,
           "%s", tutti_last_error());
    EXPECT_OK(tutti_comm_shrink(copy, NULL, &copy));
    return NULL;
}

void small_stack(tutti_comm *world)
{
    on_small_stack(call_all_kinds, world);
}

static void dwell(int number)
{
    (void)number;
    sleep(3);
}

/* For TUTTI_LOST_AFTER=1. Rank 0 is held up while it waits, and rank 1 then waits for it. */
void held_up_while_waiting(tutti_comm *world)
{
    count_ranks(world);
    if (tutti_rank(world) == 0) {
        sigevent_t event = {.sigev_notify = SIGEV_THREAD_ID, .sigev_signo = SIGALRM};
        timer_t timer;
        event._sigev_un._tid = gettid();
        signal(SIGALRM, dwell);
        EXPECT(timer_create(CLOCK_MONOTONIC, &event, &timer) == 0 &&
                   timer_settime(timer, 0, &(struct itimerspec){.it_value = {0, 100000000}},
                                 NULL) == 0,
               "no timer");
    } else {
        usleep(300000);
    }
    count_ranks(world);
    count_ranks(world);
}
