/* What must stay small, whatever the size of the job. */
#include <dirent.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/stat.h>
#include <sys/time.h>

#include "../support/holdings.h"
#include "api/job.h"
#include "job.h"

static int gathers;

static int counted_allgather(const void *mine, void *all, size_t bytes, void *comm)
{
    gathers++;
    return tutti_allgather(mine, all, bytes, TUTTI_U8, comm) != TUTTI_OK;
}

static void expect_sum_of_ranks(tutti_comm *comm, tutti_status status, int sum)
{
    EXPECT_OK(status);
    EXPECT(sum == tutti_size(comm) * (tutti_size(comm) - 1) / 2, "the sum is %d", sum);
}

static tutti_status sum_ranks(tutti_comm *comm, int *sum)
{
    return tutti_allreduce(&(int){tutti_rank(comm)}, sum, 1, TUTTI_I32, TUTTI_SUM, comm);
}

void starts_in_three_rounds(tutti_comm *world)
{
    tutti_group group = {sizeof group, tutti_rank(world), tutti_size(world), counted_allgather,
                         world};
    tutti_comm *second = NULL;
    int sum = 0;
    EXPECT_OK(tutti_init(&(tutti_options){sizeof(tutti_options), &group}, &second));
    tutti_status status = sum_ranks(second, &sum);
    expect_sum_of_ranks(second, status, sum);
    EXPECT_OK(tutti_finalize(second));
    EXPECT(gathers == 3, "the group was called %d times", gathers);
}

/* Returns how often a thread has gone to sleep if it is Tutti's, and else -1. */
static long sleeps_of(int tasks, const char *task)
{
    static const char field[] = "\nvoluntary_ctxt_switches:";
    char path[300];
    char status[4096] = "";
    snprintf(path, sizeof path, "%s/status", task);
    int fd = openat(tasks, path, O_RDONLY);
    if (fd < 0)
        return -1;
    EXPECT(read(fd, status, sizeof status - 1) > 0, "%m");
    close(fd);
    const char *count = strstr(status, field);
    bool is_helper = strncmp(status, "Name:\ttutti\n", strlen("Name:\ttutti\n")) == 0;
    return is_helper && count ? strtol(count + strlen(field), NULL, 10) : -1;
}

static long sleeps_of_helper(void)
{
    DIR *tasks = opendir("/proc/self/task");
    long sleeps = -1;
    EXPECT(tasks, "%m");
    for (struct dirent *task; sleeps < 0 && (task = readdir(tasks));)
        sleeps = sleeps_of(dirfd(tasks), task->d_name);
    closedir(tasks);
    EXPECT(sleeps >= 0, "there is no helper thread");
    return sleeps;
}

/* The last rank is waited for, which wakes it. Afterwards every helper must go back to sleep. */
void idle_ranks_never_wake(tutti_comm *world)
{
    enum {
        SECONDS = 5
    };
    if (tutti_rank(world) + 1 == tutti_size(world))
        usleep(600000);
    EXPECT_OK(tutti_barrier(world));
    bool was_still = false;
    for (int half = 0; half < 2 * SECONDS; half++) {
        long before = sleeps_of_helper();
        usleep(500000);
        was_still |= sleeps_of_helper() == before;
    }
    EXPECT(was_still, "the helper never slept for half a second");
}

/* Over TCP, each peer that a rank talks to costs it a socket. */
void shrinks_with_few_peers(tutti_comm *world)
{
    tutti_comm *survivors = NULL;
    int sum = 0;
    int before = count_descriptors();
    EXPECT_OK(tutti_comm_shrink(world, NULL, &survivors));
    int opened = count_descriptors() - before;
    EXPECT(opened <= 24, "rank %d has opened %d sockets", tutti_rank(world), opened);
    EXPECT(tutti_size(survivors) == tutti_size(world), "%d are left", tutti_size(survivors));
    tutti_status status = sum_ranks(survivors, &sum);
    expect_sum_of_ranks(survivors, status, sum);
}

static void die(int unused)
{
    (void)unused;
    _exit(0);
}

/* The top of the tree and a third of the other ranks die, each at some time during the shrinks. */
void many_die_while_shrinking(tutti_comm *world)
{
    const char *seed = getenv("SEED");
    uint64_t random = seed ? strtoull(seed, NULL, 10) : 1;
    int living = 0;
    bool is_doomed = false;
    struct itimerval fuse = {{0, 0}, {0, 0}};
    for (int rank = 0; rank < tutti_size(world); rank++) {
        bool dies = random_below(&random, 3) == 0 || rank < 2;
        int microseconds = 1 + (random_below(&random, 900000) >> random_below(&random, 10));
        living += !dies;
        if (rank == tutti_rank(world) && dies) {
            is_doomed = true;
            fuse.it_value.tv_usec = microseconds;
        }
    }
    tutti_comm *comm = NULL;
    EXPECT_OK(tutti_comm_dup(world, &comm));
    EXPECT_OK(tutti_barrier(world));
    signal(SIGALRM, die);
    setitimer(ITIMER_REAL, &fuse, NULL);
    while (tutti_size(comm) > living) {
        tutti_comm *survivors = NULL;
        EXPECT_OK(tutti_comm_shrink(comm, NULL, &survivors));
        EXPECT_OK(tutti_comm_free(comm));
        comm = survivors;
    }
    EXPECT(!is_doomed && tutti_size(comm) == living, "%d are left", tutti_size(comm));
    int sum = 0;
    tutti_status status = sum_ranks(comm, &sum);
    expect_sum_of_ranks(comm, status, sum);
    printf("rank %d goes on among %d\n", tutti_rank(comm), living);
    fflush(stdout);
}

static long shared_bytes(tutti_comm *world)
{
    struct stat arena = {0};
    EXPECT_OK(tutti_barrier(world));
    fstat(world->job->arena.fd, &arena);
    EXPECT_OK(tutti_barrier(world));
    return arena.st_blocks * 512;
}

/* doc/scale.md allows a rank 4 MiB of bulk memory, and 12 KiB on each communicator. */
void communicators_share_bulk_memory(tutti_comm *world)
{
    enum {
        COMMUNICATORS = 20
    };
    static int32_t data[1 << 19];
    long before = shared_bytes(world);
    for (int i = 0; i < COMMUNICATORS; i++) {
        tutti_comm *comm = NULL;
        EXPECT_OK(tutti_comm_dup(world, &comm));
        EXPECT_OK(tutti_allreduce(data, data, LENGTH(data), TUTTI_I32, TUTTI_SUM, comm));
        EXPECT_OK(tutti_bcast(data, LENGTH(data), TUTTI_I32, i % tutti_size(world), comm));
    }
    long each = (shared_bytes(world) - before) / tutti_size(world);
    EXPECT(each <= (4096L + COMMUNICATORS * 13L) * 1024, "each rank holds %ld bytes", each);
}
