/* The one-sided calls. NIC_MEMORY=1 wishes for windows in the NIC. */
#include <time.h>

#include "job.h"

enum {
    TICKETS = 40,
    COUNTER = 0,
    LOCK = 8,
    GUARDED = 16,
};

static tutti_window *create(size_t bytes, tutti_comm *comm)
{
    tutti_window *window = NULL;
    EXPECT_OK(
        tutti_window_create(bytes, getenv("NIC_MEMORY") ? TUTTI_IN_NIC_MEMORY : 0, comm, &window));
    return window;
}

static void settle(tutti_window *window, tutti_comm *comm)
{
    EXPECT_OK(tutti_flush(window));
    EXPECT_OK(tutti_barrier(comm));
}

static unsigned char pattern(int from, int to, size_t at)
{
    return (unsigned char)((size_t)from * 31 + (size_t)to * 7 + at + (at >> 8));
}

static void put_and_get(tutti_comm *comm, size_t each)
{
    int rank = tutti_rank(comm);
    int size = tutti_size(comm);
    tutti_window *window = create(each * (size_t)size + 1, comm);
    unsigned char *data = allocate(each * (size_t)size + 1);
    for (int to = 0; to < size; to++) {
        for (size_t at = 0; at < each; at++)
            data[at] = pattern(rank, to, at);
        EXPECT_OK(tutti_put(data, each, to, (size_t)rank * each + 1, window));
    }
    settle(window, comm);
    int next = (rank + 1) % size;
    const unsigned char *own = tutti_window_base(window);
    EXPECT(own || getenv("NIC_MEMORY"), "a window in host memory has a base");
    EXPECT_OK(tutti_get(data, each * (size_t)size + 1, next, 0, window));
    EXPECT_OK(tutti_flush(window));
    EXPECT(data[0] == 0, "a window starts as zeros");
    for (size_t at = 0; at < each * (size_t)size; at++) {
        EXPECT(data[at + 1] == pattern((int)(at / each), next, at % each), "got byte %zu", at);
        EXPECT(!own || own[at + 1] == pattern((int)(at / each), rank, at % each), "byte %zu", at);
    }
    free(data);
    EXPECT_OK(tutti_window_free(window));
}

/* The owner, its neighbours and remote ranks all draw at once, and no ticket is drawn twice. */
static void draw_tickets(tutti_window *window, tutti_comm *comm)
{
    uint64_t tickets[TICKETS];
    size_t total = TICKETS * (size_t)tutti_size(comm);
    int32_t *drawn = allocate(total * sizeof *drawn);
    for (int i = 0; i < TICKETS; i++)
        EXPECT_OK(tutti_fetch_add(1, &tickets[i], 0, COUNTER, window));
    EXPECT_OK(tutti_flush(window));
    for (int i = 0; i < TICKETS; i++) {
        EXPECT(tickets[i] < total, "ticket %d", i);
        drawn[tickets[i]]++;
    }
    EXPECT_OK(tutti_allreduce(drawn, drawn, total, TUTTI_I32, TUTTI_SUM, comm));
    for (size_t i = 0; i < total; i++)
        EXPECT(drawn[i] == 1, "ticket %zu was drawn %d times", i, drawn[i]);
    free(drawn);
}

static uint64_t swap(uint64_t expected, uint64_t desired, int owner, tutti_window *window)
{
    uint64_t old = 0;
    EXPECT_OK(tutti_compare_swap(expected, desired, &old, owner, LOCK, window));
    EXPECT_OK(tutti_flush(window));
    return old;
}

static uint64_t read_guarded(int owner, tutti_window *window)
{
    uint64_t value = 0;
    EXPECT_OK(tutti_get(&value, sizeof value, owner, GUARDED, window));
    EXPECT_OK(tutti_flush(window));
    return value;
}

static void count_under_a_lock(tutti_window *window, tutti_comm *comm)
{
    int owner = tutti_size(comm) - 1;
    uint64_t me = (uint64_t)tutti_rank(comm) + 1;
    for (int turn = 0; turn < 3; turn++) {
        while (swap(0, me, owner, window) != 0)
            nanosleep(&(struct timespec){0, 100000}, NULL);
        uint64_t value = read_guarded(owner, window) + 1;
        EXPECT_OK(tutti_put(&value, sizeof value, owner, GUARDED, window));
        EXPECT_OK(tutti_flush(window));
        EXPECT(swap(me, 0, owner, window) == me, "another rank took the lock");
    }
    settle(window, comm);
    EXPECT(read_guarded(owner, window) == 3 * (uint64_t)tutti_size(comm), "an increment was lost");
}

static void refuse_bad_accesses(tutti_window *window, tutti_comm *comm)
{
    uint64_t word = 0;
    tutti_window *none = NULL;
    EXPECT_REFUSED(tutti_put(&word, 8, 0, 17, window), "8 bytes at offset 17 lie outside");
    EXPECT_REFUSED(tutti_get(&word, 8, 0, SIZE_MAX - 3, window), "outside the window of 24");
    EXPECT_REFUSED(tutti_get(NULL, 8, 0, 0, window), "null");
    EXPECT_REFUSED(tutti_fetch_add(1, NULL, 0, 4, window), "no multiple of 8");
    EXPECT_REFUSED(tutti_fetch_add(1, NULL, tutti_size(comm), 0, window), "target");
    EXPECT_REFUSED(tutti_flush(NULL), "null");
    EXPECT_REFUSED(tutti_window_create(SIZE_MAX, 0, comm, &none), "limit of 256 GiB");
    EXPECT_REFUSED(tutti_window_create(8, 2, comm, &none), "flags");
    if (tutti_size(comm) > 1)
        EXPECT_ERROR(tutti_window_create(tutti_rank(comm) == 1 ? 16 : 8, 0, comm, &none),
                     TUTTI_ERR_MISMATCH, "asks for 16 bytes");
}

void windows(tutti_comm *world)
{
    tutti_comm *comm = NULL;
    EXPECT_OK(tutti_comm_split(world, 0, -tutti_rank(world), &comm));
    tutti_window *window = create(24, comm);
    put_and_get(world, 0);
    put_and_get(world, 13);
    put_and_get(world, 200000 / (size_t)tutti_size(world));
    draw_tickets(window, comm);
    count_under_a_lock(window, comm);
    refuse_bad_accesses(window, comm);
    EXPECT_OK(tutti_comm_free(comm));
    EXPECT_OK(tutti_window_free(window));
    /* tutti_finalize frees what is left. */
    create(1, world);
}

/* With TUTTI_TIMEOUT under a second, on a transport where the owner has to answer. */
void absent_owner(tutti_comm *world)
{
    tutti_window *window = create(8, world);
    uint64_t old = 7;
    if (tutti_rank(world) == 0) {
        nanosleep(&(struct timespec){0, 200000000}, NULL);
        EXPECT_OK(tutti_fetch_add(1, &old, 1, 0, window));
        EXPECT_ERROR(tutti_flush(window), TUTTI_ERR_TIMEOUT, "s for rank 1 (");
    }
    if (tutti_rank(world) == 1)
        freeze(1300);
    EXPECT_OK(tutti_barrier(world));
    EXPECT_OK(tutti_barrier(world));
    EXPECT(old == 7, "a result came after its flush had failed");
}
