/* usage: counts small|large|state|barrier|settings
 * What calls cost, counted on the verbs model. Rank 0 prints the figures. */
#include <inttypes.h>

#include "../scenarios/job.h"
#include "meter.h"

#define LARGE ((size_t)16 << 20)

static tutti_comm *world;

static void sum(const int64_t *in, int64_t *out, size_t bytes)
{
    EXPECT_OK(tutti_allreduce(in, out, bytes / sizeof *in, TUTTI_I64, TUTTI_SUM, world));
}

static int64_t wire_bytes(const struct reading *reading)
{
    int64_t bytes = 0;
    for (int i = 0; i < MODEL_DEVICES; i++)
        bytes += reading->model.wire_bytes[i];
    return bytes;
}

/* In one round, so that rank 0 can come last, and has no wait to sleep in. */
static void small(void)
{
    enum {
        CALLS = 100
    };
    int64_t value = 0;
    for (int i = 0; i < 300; i++) {
        /* A connection takes a few exchanges, so the peers get time to finish theirs. */
        usleep(i < 100 && i % tutti_size(world) == tutti_rank(world) ? 3000 : 0);
        sum(&value, &value, sizeof value);
    }
    int quiet = 0;
    bool can_count = true;
    struct reading before = meter_read();
    for (int i = 0; i < CALLS; i++) {
        usleep(tutti_rank(world) == 0 ? 5000 : 0);
        int64_t earlier = meter_read().system_calls;
        if (tutti_rank(world) == 0)
            can_count = meter_count_system_calls();
        sum(&value, &value, sizeof value);
        quiet += meter_read().system_calls == earlier;
    }
    struct reading after = meter_read();
    int64_t requests = after.model.work_requests - before.model.work_requests;
    EXPECT(requests == (int64_t)CALLS * (tutti_size(world) - 1), "%" PRId64, requests);
    EXPECT(after.model.registrations == before.model.registrations, "no registration");
    EXPECT(before.allocations > 0, "the meter sees allocations");
    EXPECT(after.allocations == before.allocations, "no allocation on rank %d", tutti_rank(world));
    /* On a busy machine a peer may still be the later one, and a long wait yields the core. */
    EXPECT(quiet > CALLS / 2, "%d calls made no system call", quiet);
    if (tutti_rank(world) != 0)
        return;
    printf("%d calls: %" PRId64 " work requests, %" PRId64 " signalled\n", CALLS, requests,
           after.model.signalled - before.model.signalled);
    if (!can_count) {
        printf("this kernel cannot count system calls\n");
        return;
    }
    printf("%d calls without a system call\n", quiet);
    pid_t parent = getppid();
    meter_count_system_calls();
    EXPECT(getppid() == parent, "a call that is counted is made all the same");
    EXPECT(meter_read().system_calls == after.system_calls + 1, "the meter sees a system call");
}

static void large(void)
{
    int64_t *in = allocate(LARGE);
    int64_t *out = allocate(LARGE);
    sum(in, out, 4096);
    EXPECT(meter_read().copied_bytes > 0, "the meter sees that a small message is copied");
    sum(in, out, LARGE);
    sum(in, out, LARGE);
    struct reading before = meter_read();
    sum(in, out, LARGE);
    struct reading after = meter_read();
    int size = tutti_size(world);
    double least = 2.0 * (double)LARGE * (size - 1) / size;
    double ratio = (double)(wire_bytes(&after) - wire_bytes(&before)) / least;
    int64_t copied = after.copied_bytes - before.copied_bytes;
    EXPECT(ratio > 0.98 && ratio <= 1.02, "%.4f times the least", ratio);
    EXPECT(copied == 0, "%" PRId64 " bytes were copied", copied);
    if (tutti_rank(world) == 0)
        printf("%s: %.4f times the least on the wire, %" PRId64 " bytes copied, %" PRId64
               " registrations\n",
               tutti_last_algorithm(world), ratio, copied,
               after.model.registrations - before.model.registrations);
    free(in);
    free(out);
}

static void state(void)
{
    int64_t *in = allocate((size_t)tutti_size(world) * sizeof *in);
    int64_t *out = allocate((size_t)tutti_size(world) * sizeof *out);
    /* A short schedule is kept with its communicator, and at these sizes would pass for growth. */
    int64_t tables = meter_read().held_bytes;
    tutti_comm *comm = NULL;
    EXPECT_OK(tutti_comm_dup(world, &comm));
    EXPECT_OK(tutti_alltoall(in, out, 1, TUTTI_I64, comm));
    EXPECT_OK(tutti_comm_free(comm));
    /* Idle peers are forgotten as later calls make progress. */
    for (int i = 0; i < 20; i++)
        EXPECT_OK(tutti_barrier(world));
    struct reading now = meter_read();
    if (tutti_rank(world) == 0)
        printf("%" PRId64 " %" PRId64 " %" PRId64 " %" PRId64 "\n", now.model.queue_pairs,
               now.model.registered_bytes, tables, now.held_bytes);
    free(in);
    free(out);
}

static void barrier(void)
{
    struct reading before = meter_read();
    for (int i = 0; i < 300; i++)
        EXPECT_OK(tutti_barrier(world));
    struct reading after = meter_read();
    printf("rank %d: %" PRId64 " atomics, %" PRId64 " on device memory\n", tutti_rank(world),
           after.model.atomics - before.model.atomics,
           after.model.device_memory_atomics - before.model.device_memory_atomics);
}

static void settings(void)
{
    state();
    struct model_counters now = meter_read().model;
    printf("level %" PRId64 " class %" PRId64 " pkey %#" PRIx64 " timeout %" PRId64 " labels %d\n",
           now.service_level, now.traffic_class, now.pkey, now.ack_timeout,
           __builtin_popcountll((uint64_t)now.flow_labels));
}

int main(int argc, char **argv)
{
    static const char *const names[] = {"small", "large", "state", "barrier", "settings"};
    static void (*const runs[])(void) = {small, large, state, barrier, settings};
    size_t which = 0;
    while (which < LENGTH(names) && (argc != 2 || strcmp(argv[1], names[which]) != 0))
        which++;
    EXPECT(which < LENGTH(names), "name what to count");
    EXPECT_OK(tutti_init(NULL, &world));
    runs[which]();
    EXPECT_OK(tutti_finalize(world));
    return 0;
}
