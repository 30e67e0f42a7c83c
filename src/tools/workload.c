#include "tools/workload.h"

#include <errno.h>
#include <sys/mman.h>

#include "base/clock.h"

/* A buffer holds this many numbers. */
#define COUNT TT_MIB

enum {
    /* Peers get connections after 32 messages, and a group multicasts after 48 broadcasts. */
    SMALL_CALLS = 200,
    TIMED_CALLS = 50,
    TRIPS = 4,
};

struct job {
    tutti_comm *world;
    uint32_t rank;
    uint32_t size;
    uint32_t *in;
    uint32_t *out;
    uint32_t salt; /* it differs from call to call, so that old data cannot pass for new */
};

/* It is linear in the rank, so a sum over all ranks is easy to work out. */
static uint32_t value(const struct job *job, uint32_t rank, size_t index)
{
    return (rank + 1) * ((uint32_t)index * UINT32_C(2654435761) + job->salt);
}

static void fill(struct job *job, size_t count)
{
    job->salt += UINT32_C(0x9e3779b9);
    for (size_t i = 0; i < count; i++)
        job->in[i] = value(job, job->rank, i);
}

/* Compares `count` numbers of the output, from `at` on, with a rank's from `first` on. */
static tutti_status compare(const struct job *job, const char *call, size_t at, uint32_t rank,
                            size_t first, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (job->out[at + i] != value(job, rank, first + i))
            return TT_FAIL(TUTTI_ERR_TRANSPORT,
                           "%s of %zu bytes has given a wrong result at byte %zu", call,
                           count * sizeof *job->out, (at + i) * sizeof *job->out);
    return TUTTI_OK;
}

static tutti_status check_allreduce(struct job *job, size_t count)
{
    uint32_t as_one_rank = (uint32_t)((uint64_t)job->size * (job->size + 1) / 2 - 1);
    fill(job, count);
    TT_TRY(tutti_allreduce(job->in, job->out, count, TUTTI_U32, TUTTI_SUM, job->world));
    return compare(job, "an allreduce", 0, as_one_rank, 0, count);
}

/* It goes into the middle of the buffer, which a memory window then narrows the key to. */
static tutti_status check_bcast(struct job *job, size_t count, uint32_t root)
{
    size_t at = (COUNT - count) / 2;
    fill(job, 0);
    for (size_t i = 0; i < count && job->rank == root; i++)
        job->out[at + i] = value(job, root, i);
    TT_TRY(tutti_bcast(job->out + at, count, TUTTI_U32, (int)root, job->world));
    return compare(job, "a bcast", at, root, 0, count);
}

static tutti_status check_alltoall(struct job *job, size_t count)
{
    count = tt_min(count, COUNT / job->size);
    fill(job, count * job->size);
    TT_TRY(tutti_alltoall(job->in, job->out, count, TUTTI_U32, job->world));
    for (uint32_t rank = 0; rank < job->size; rank++)
        TT_TRY(compare(job, "an alltoall", rank * count, rank, job->rank * count, count));
    return TUTTI_OK;
}

static tutti_status check_messages(struct job *job, size_t count)
{
    uint32_t from = (job->rank + job->size - job->size / 2) % job->size;
    tutti_request *requests[2] = {NULL, NULL};
    fill(job, count);
    TT_TRY(tutti_irecv(job->out, count, TUTTI_U32, (int)from, 0, job->world, NULL, &requests[0]));
    TT_TRY(tutti_isend(job->in, count, TUTTI_U32, (int)((job->rank + job->size / 2) % job->size), 0,
                       job->world, &requests[1]));
    TT_TRY(tutti_waitall(TT_LENGTH(requests), requests));
    return compare(job, "a message", 0, from, 0, count);
}

static tutti_status add_to_window(const struct job *job, tutti_window *window)
{
    uint64_t total = 0;
    TT_TRY(tutti_fetch_add(UINT64_C(0x1ff), NULL, 0, 0, window));
    TT_TRY(tutti_flush(window));
    TT_TRY(tutti_barrier(job->world));
    TT_TRY(tutti_get(&total, sizeof total, 0, 0, window));
    TT_TRY(tutti_flush(window));
    if (total == UINT64_C(0x1ff) * job->size)
        return TUTTI_OK;
    return TT_FAIL(TUTTI_ERR_TRANSPORT, "atomic adds to a window have given a wrong sum");
}

static tutti_status check_window(const struct job *job, unsigned flags)
{
    tutti_window *window = NULL;
    TT_TRY(tutti_window_create(sizeof(uint64_t), flags, job->world, &window));
    TT_TRY(add_to_window(job, window));
    return tutti_window_free(window);
}

static tutti_status check_all_calls(struct job *job)
{
    for (uint32_t i = 0; i < SMALL_CALLS; i++) {
        TT_TRY(check_allreduce(job, 2));
        TT_TRY(check_bcast(job, 1 + i, i % 3 * (job->size - 1) / 2));
    }
    for (size_t count = COUNT; count > 0; count /= 32) {
        TT_TRY(check_allreduce(job, count));
        TT_TRY(check_bcast(job, count - count / 4, job->size - 1));
        TT_TRY(check_alltoall(job, count));
        TT_TRY(check_messages(job, count));
    }
    TT_TRY(check_window(job, 0));
    return check_window(job, TUTTI_IN_NIC_MEMORY);
}

static tutti_status check_remapped(struct job *job)
{
    return check_allreduce(job, COUNT / 4);
}

/* A failed job may leave requests behind until it is finalized, so their buffers stay mapped. */
static tutti_status in_fresh_memory(struct job *job, int sharing,
                                    tutti_status (*run)(struct job *job))
{
    size_t bytes = 2 * COUNT * sizeof *job->in;
    void *memory = mmap(job->in, bytes, PROT_READ | PROT_WRITE, sharing | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED)
        return TT_FAIL(TUTTI_ERR_RESOURCE, "mmap: %s", tt_errno_text(errno));
    job->in = memory;
    job->out = job->in + COUNT;
    TT_TRY(run(job));
    munmap(memory, bytes);
    return TUTTI_OK;
}

static struct job job_on(tutti_comm *world)
{
    return (struct job){world, (uint32_t)tutti_rank(world), .size = (uint32_t)tutti_size(world)};
}

/* New pages at the same addresses show a stale registration. Shared ones are paged on demand. */
tutti_status tt_run_checked_calls(tutti_comm *world)
{
    struct job job = job_on(world);
    TT_TRY(in_fresh_memory(&job, MAP_PRIVATE, check_all_calls));
    TT_TRY(in_fresh_memory(&job, MAP_PRIVATE, check_remapped));
    return in_fresh_memory(&job, MAP_SHARED, check_remapped);
}

/* Returns by `speed` the best of a few round trips of a large message. */
static tutti_status time_trips(tutti_comm *leaders, struct tt_speed *speed)
{
    static char data[4 * TT_MIB];
    int rank = tutti_rank(leaders);
    int partner = rank ^ 1;
    for (int trip = 0; trip < TRIPS && partner < tutti_size(leaders); trip++) {
        int64_t start = tt_now();
        for (int leg = 0; leg < 2; leg++)
            TT_TRY(rank % 2 == leg
                       ? tutti_send(data, sizeof data, TUTTI_U8, partner, 0, leaders)
                       : tutti_recv(data, sizeof data, TUTTI_U8, partner, 0, leaders, NULL));
        double rate = 2.0 * sizeof data / (double)(tt_now() - start);
        if (rank % 2 == 0 && rate > speed->gigabytes_a_second)
            speed->gigabytes_a_second = rate;
    }
    return TUTTI_OK;
}

tutti_status tt_measure_speed(tutti_comm *world, struct tt_speed *speed)
{
    double number = 0;
    TT_TRY(tutti_barrier(world));
    int64_t start = tt_now();
    for (int i = 0; i < TIMED_CALLS; i++)
        TT_TRY(tutti_allreduce(&number, &number, 1, TUTTI_F64, TUTTI_SUM, world));
    speed->allreduce_microseconds = (double)(tt_now() - start) / TIMED_CALLS / TT_MICROSECOND;
    tutti_comm *node = NULL;
    tutti_comm *leaders = NULL;
    TT_TRY(tutti_comm_split_node(world, &node));
    bool leads = tutti_rank(node) == 0 || tutti_size(node) == tutti_size(world);
    TT_TRY(tutti_comm_split(world, leads ? 0 : TUTTI_NOBODY, 0, &leaders));
    return leaders ? time_trips(leaders, speed) : TUTTI_OK;
}
