/* usage: hazards NAME [NUMBER]
 * Each scenario provokes something that a real NIC makes slow, and counts it on the verbs model. */
#include <dlfcn.h>
#include <inttypes.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include "../model/counters.h"
#include "../scenarios/job.h"

#define KIB ((size_t)1024)
#define MIB (1024 * KIB)

static tutti_comm *world;
static int rank;
static int size;
static int number;
static int rebindings;

/* hwloc calls this one instead of libc's. */
// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): the C library's are reserved
__attribute__((visibility("default"))) int sched_setaffinity(pid_t thread, size_t bytes,
                                                             const cpu_set_t *cpus)
{
    rebindings++;
    return (int)syscall(SYS_sched_setaffinity, thread, bytes, cpus);
}

static void *from_model(const char *name)
{
    void *function = dlsym(dlopen("libibverbs.so.1", RTLD_NOW | RTLD_NOLOAD), name);
    EXPECT(function, "the verbs model is not loaded");
    return function;
}

static struct model_counters counters(void)
{
    return ((__typeof__(verbs_model_counters) *)from_model("verbs_model_counters"))();
}

static void begin_count(void)
{
    ((__typeof__(verbs_model_begin_count) *)from_model("verbs_model_begin_count"))();
}

#define EXPECT_NO_MORE(field, before)                                                              \
    EXPECT(counters().field == (before).field, "rank %d: %" PRId64 " more " #field, rank,          \
           counters().field - (before).field)

static char *map(size_t bytes, int sharing)
{
    char *memory = mmap(NULL, bytes, PROT_READ | PROT_WRITE, sharing | MAP_ANONYMOUS, -1, 0);
    EXPECT(memory != MAP_FAILED, "no memory");
    return memory;
}

static void broadcast(char *data, size_t bytes, int root, char fill)
{
    if (rank == root)
        memset(data, fill, bytes);
    EXPECT_OK(tutti_bcast(data, bytes, TUTTI_U8, root, world));
    EXPECT(data[0] == fill && memcmp(data, data + 1, bytes - 1) == 0, "a wrong broadcast");
}

static int64_t sum(int64_t value, tutti_comm *comm)
{
    EXPECT_OK(tutti_allreduce(&value, &value, 1, TUTTI_I64, TUTTI_SUM, comm));
    return value;
}

/* Rings and further rails take a few exchanges, so each rank gives the others time to answer. */
static void warm_up(void)
{
    char *data = map(MIB, MAP_PRIVATE);
    for (int i = 0; i < 100; i++) {
        usleep(i % size == rank ? 500 : 0);
        sum(1, world);
        broadcast(data, i % 5 == 0 ? MIB : 8, i % size, 1);
    }
    munmap(data, MIB);
}

/* Private memory is pinned. Shared memory cannot be watched, and so is paged on demand. */
static void fresh_buffers(void)
{
    static const int sharings[] = {MAP_PRIVATE, MAP_SHARED};
    for (size_t i = 0; i < LENGTH(sharings); i++) {
        struct model_counters before = counters();
        for (char fill = 1; fill < 5; fill++) {
            char *data = map(MIB, sharings[i]);
            broadcast(data, MIB, 0, fill);
            munmap(data, MIB);
        }
        EXPECT_NO_MORE(page_faults, before);
        bool has_paged = counters().on_demand_registrations > before.on_demand_registrations;
        EXPECT(has_paged == (sharings[i] == MAP_SHARED), "paged: %d", has_paged);
    }
}

static void arp(void)
{
    warm_up();
    EXPECT(sum(counters().arp_waits, world) > 0, "ARP was never kept waiting");
    EXPECT_NO_MORE(arp_waits_of_main_thread, (struct model_counters){0});
}

/* NUMBER is the ranks of a node, and so how far apart the partners of a round are. */
static void round_by_dc(void)
{
    tutti_comm *leaders = NULL;
    EXPECT_OK(tutti_comm_split(world, rank % number == 0 ? 0 : TUTTI_NOBODY, 0, &leaders));
    if (!leaders)
        return;
    for (int i = 0; i < 10; i++)
        sum(1, leaders);
    struct model_counters before = counters();
    if (rank == 0)
        begin_count();
    for (int i = 0; i < 20; i++)
        sum(1, leaders);
    if (rank == 0)
        printf("%s: %" PRId64 " in flight at once\n", tutti_last_algorithm(leaders),
               counters().most_dc_in_flight);
    EXPECT(counters().most_dc_in_flight >= tutti_size(leaders) - 1, "they went one by one");
    EXPECT_NO_MORE(destination_changes, before);
}

static void alltoalls(int calls)
{
    int64_t *data = allocate(2 * (size_t)size * sizeof *data);
    for (int i = 0; i < calls; i++)
        EXPECT_OK(tutti_alltoall(data, data + size, 1, TUTTI_I64, world));
    free(data);
}

/* A rank has one connection, and each of its partners in turn needs that. */
static void changing_partners(void)
{
    alltoalls(100);
    for (int distance = 1; distance < size; distance++) {
        tutti_comm *pair = NULL;
        int partner = rank ^ distance;
        EXPECT_OK(tutti_comm_split(world, rank < partner ? rank : partner, 0, &pair));
        bool uses_dc = true;
        for (int tries = 0; tries < 100 && uses_dc; tries++) {
            int64_t before = counters().dc_requests;
            for (int i = 0; i < 100; i++)
                sum(1, pair);
            uses_dc = sum(counters().dc_requests - before, pair) > 0;
            usleep(uses_dc ? 1000 : 0);
        }
        EXPECT(!uses_dc, "ranks %d and %d are still on DC", rank, partner);
        EXPECT_OK(tutti_comm_free(pair));
    }
}

static void relaxed_ordering(void)
{
    struct model_counters before = counters();
    broadcast(map(MIB, MAP_PRIVATE), MIB, 0, 1);
    EXPECT(counters().relaxed_registrations > before.relaxed_registrations, "it is strict");
}

/* The senders run ahead of a root that does not poll. */
static void incast(void)
{
    size_t block = 8 * KIB;
    char *data = allocate((size_t)(size + 1) * block);
    EXPECT_OK(tutti_barrier(world));
    struct model_counters before = counters();
    usleep(rank == 0 ? 150000 : 0);
    for (int i = 0; i < 10; i++)
        EXPECT_OK(tutti_gather(data, data + block, block, TUTTI_U8, 0, world));
    int64_t stalls = sum(counters().receivers_not_ready - before.receivers_not_ready, world);
    EXPECT(stalls == 0, "%" PRId64 " sends met no receive", stalls);
    free(data);
}

static size_t count_for(int call, int from, int to)
{
    uint64_t state = ((uint64_t)call << 32) + (uint64_t)(from * size + to);
    return 32 * KIB + (size_t)random_below(&state, 32 * 1024);
}

/* NUMBER is the rails. Every other call leaves gaps between its blocks. */
static void changing_counts(void)
{
    size_t room = 64 * KIB;
    char *in = map(2 * (size_t)size * room, MAP_PRIVATE);
    char *out = map(2 * (size_t)size * room, MAP_PRIVATE);
    size_t *table = allocate(4 * (size_t)size * sizeof *table);
    size_t *counts[] = {table, table + size};
    size_t *offsets[] = {counts[1] + size, counts[1] + size + size};
    struct model_counters before = counters();
    for (int call = 0; call < 1000; call++) {
        for (int peer = 0; peer < size; peer++) {
            counts[0][peer] = count_for(call, rank, peer);
            counts[1][peer] = count_for(call, peer, rank);
            for (int side = 0; side < 2 && peer > 0; side++)
                offsets[side][peer] =
                    offsets[side][peer - 1] + (call % 2 ? room : counts[side][peer - 1]);
            memset(in + offsets[0][peer], call + rank, counts[0][peer]);
        }
        EXPECT_OK(tutti_alltoallv(in, counts[0], offsets[0], out, counts[1], offsets[1], TUTTI_U8,
                                  world));
        for (int peer = 0; peer < size; peer++)
            EXPECT(out[offsets[1][peer] + counts[1][peer] - 1] == (char)(call + peer), "wrong");
    }
    int64_t registrations = counters().registrations - before.registrations;
    if (rank == 0)
        printf("%" PRId64 " registrations, %" PRId64 " binds of windows\n", registrations,
               counters().window_binds - before.window_binds);
    EXPECT(registrations == 2 * (int64_t)number, "%" PRId64 " registrations", registrations);
    free(table);
}

/* A part of a buffer that is registered already is passed by itself. */
static void narrow_keys(void)
{
    char *data = map(4 * MIB, MAP_PRIVATE);
    size_t part = 100000;
    broadcast(data, 4 * MIB, 0, 1);
    EXPECT_OK(tutti_barrier(world));
    if (rank == 0)
        begin_count();
    struct model_counters before = counters();
    broadcast(data + MIB + 1, part, 0, 2);
    EXPECT(rank != 0 || counters().widest_key == (int64_t)part, "a key reaches %" PRId64 " bytes",
           counters().widest_key);
    if (rank == 0 || number > 0)
        EXPECT_NO_MORE(registrations, before);
}

static void without_cache(void)
{
    char *data = map(MIB, MAP_PRIVATE);
    struct model_counters before = counters();
    broadcast(data, 64 * KIB, 0, 1);
    EXPECT_NO_MORE(registrations, before);
    broadcast(data, MIB, 0, 2);
    EXPECT(counters().registrations == before.registrations + 1,
           "a large buffer is not pinned once");
}

static void barriers(void)
{
    struct model_counters before = counters();
    for (int i = 0; i < 100; i++)
        EXPECT_OK(tutti_barrier(world));
    EXPECT(counters().atomics > before.atomics, "the barriers went by messages");
    EXPECT_NO_MORE(pcie_reads, before);
}

static void traffic_class(void)
{
    sum(1, world);
    EXPECT(counters().traffic_class == number, "class %" PRId64, counters().traffic_class);
}

static void stays_bound(void)
{
    EXPECT(rebindings == 0, "the rank was bound anew %d times", rebindings);
}

static void many_peers(void)
{
    alltoalls(2);
    struct model_counters before = counters();
    alltoalls(5);
    EXPECT_NO_MORE(address_handles, before);
}

/* NUMBER is the bytes of a message. */
static void inline_data(void)
{
    char data[256];
    warm_up();
    struct model_counters before = counters();
    for (int i = 0; i < 20; i++)
        broadcast(data, (size_t)number, i % size, 1);
    EXPECT_NO_MORE(fetched_requests, before);
    EXPECT_NO_MORE(fetched_payloads, before);
}

static void gather_from_all(void)
{
    int32_t *ranks = allocate((size_t)size * sizeof *ranks);
    EXPECT_OK(tutti_gather(&rank, ranks, 1, TUTTI_I32, 0, world));
    EXPECT(rank != 0 || ranks[size - 1] == size - 1, "a wrong gather");
    free(ranks);
}

/* The model's wires take no time, so one poll in a call could find the peer's announcement together
 * with the answers to this rank's own. Taking the former beforehand keeps the two apart. */
static void poll_once(void)
{
    tutti_request *request = NULL;
    int has_finished = 0;
    EXPECT_OK(tutti_irecv(NULL, 0, TUTTI_U8, rank, 0, world, NULL, &request));
    EXPECT_OK(tutti_test(&request, &has_finished));
    EXPECT_OK(tutti_send(NULL, 0, TUTTI_U8, rank, 0, world));
    EXPECT_OK(tutti_wait(&request));
}

/* Returns the longest chain of crossings from the moment that rank 0 enters a call, as the later of
 * two. Credits that happen to pass can lengthen a chain, so this takes the least of a few calls. */
static int64_t count_crossings(char *data, size_t bytes, bool goes_both_ways, int of_rank)
{
    int64_t fewest = INT64_MAX;
    for (int i = 0; i < 5; i++) {
        EXPECT_OK(tutti_barrier(world));
        if (rank == 0) {
            usleep(5000);
            poll_once();
            begin_count();
        }
        if (goes_both_ways)
            EXPECT_OK(tutti_allgather(data + 2 * bytes, data, bytes, TUTTI_U8, world));
        else
            EXPECT_OK(tutti_bcast(data, bytes, TUTTI_U8, 0, world));
        int64_t crossings = counters().crossings;
        usleep(2000);
        crossings = sum(rank == of_rank ? crossings : 0, world);
        fewest = crossings < fewest ? crossings : fewest;
    }
    return fewest;
}

/* NUMBER is the rails. The rank that comes last must still say that its buffer is ready. */
static void crossings(void)
{
    char *data = map(3 * MIB, MAP_PRIVATE);
    warm_up();
    for (size_t bytes = 64 * KIB; bytes <= MIB; bytes *= 16) {
        struct model_counters before = counters();
        int64_t one_way = count_crossings(data, bytes, false, 1);
        int64_t to_first = count_crossings(data, bytes, true, 1);
        int64_t to_last = count_crossings(data, bytes, true, 0);
        if (rank == 0)
            printf("%zu bytes: %" PRId64 " one way; both ways %" PRId64 " to the first, %" PRId64
                   " to the last\n",
                   bytes, one_way, to_first, to_last);
        EXPECT(one_way == 1 && to_first == 1 && to_last == 2, "too many crossings");
        EXPECT(counters().wire_bytes[number - 1] - before.wire_bytes[number - 1] > (int64_t)bytes,
               "the last rail carried nothing");
    }
}

/* Once the group works, a root makes one send for each broadcast, and a few for the votes. */
static void one_send(void)
{
    char data[512];
    for (int i = 0; i < 320; i++)
        broadcast(data, sizeof data, 0, (char)i);
    struct model_counters before = counters();
    for (int i = 0; i < 160; i++)
        broadcast(data, sizeof data, 0, (char)i);
    int64_t bytes = counters().wire_bytes[0] - before.wire_bytes[0];
    EXPECT(rank != 0 || counters().multicasts - before.multicasts == 160, "not by multicast");
    EXPECT(rank != 0 || bytes < 160 * 2 * (int64_t)sizeof data, "%" PRId64 " bytes", bytes);
}

int main(int argc, char **argv)
{
#define ENTRY(name)                                                                                \
    {                                                                                              \
#name, name                                                                                \
    }
    static const struct {
        const char *name;
        void (*run)(void);
    } all[] = {ENTRY(fresh_buffers),    ENTRY(arp),
               ENTRY(round_by_dc),      ENTRY(changing_partners),
               ENTRY(relaxed_ordering), ENTRY(incast),
               ENTRY(changing_counts),  ENTRY(narrow_keys),
               ENTRY(without_cache),    ENTRY(barriers),
               ENTRY(traffic_class),    ENTRY(stays_bound),
               ENTRY(many_peers),       ENTRY(inline_data),
               ENTRY(gather_from_all),  ENTRY(crossings),
               ENTRY(one_send)};
    size_t which = 0;
    while (which < LENGTH(all) && (argc < 2 || strcmp(argv[1], all[which].name) != 0))
        which++;
    EXPECT(which < LENGTH(all), "name a scenario");
    number = argc > 2 ? (int)strtol(argv[2], NULL, 10) : 0;
    EXPECT_OK(tutti_init(NULL, &world));
    rank = tutti_rank(world);
    size = tutti_size(world);
    all[which].run();
    EXPECT_OK(tutti_finalize(world));
    return 0;
}
