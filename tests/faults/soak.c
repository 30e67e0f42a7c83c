/* usage: soak CALLS CYCLES
 * Memory and descriptors stay flat over many calls and communicators. Every counter starts just
 * below its wrap, for which this reaches into the library. */
#include <malloc.h>
#include <sys/stat.h>
#include <unistd.h>

#include "../scenarios/job.h"
#include "../support/holdings.h"
#include "api/job.h"
#include "net/peer.h"

struct holdings {
    long heap;
    long shared;
    int descriptors;
    int mappings;
};

static struct holdings take_stock(tutti_comm *world)
{
    struct stat arena = {0};
    EXPECT_OK(tutti_barrier(world));
    fstat(world->job->arena.fd, &arena);
    struct mallinfo2 heap = mallinfo2();
    struct holdings held = {(long)(heap.uordblks + heap.hblkhd), arena.st_blocks * 512,
                            count_descriptors(), count_shared_mappings()};
    EXPECT_OK(tutti_barrier(world));
    return held;
}

/* A channel's size is fixed, but payloads drift through it and reach its last pages only after
 * millions of calls. Those must not be taken for a leak. */
static void touch(const void *memory, size_t bytes)
{
    size_t page = (size_t)sysconf(_SC_PAGESIZE);
    for (size_t offset = 0; offset < bytes; offset += page)
        (void)((const volatile char *)memory)[offset];
}

static void touch_channel(const tutti_comm *comm)
{
    touch(comm->context.channel.header, comm->context.channel.room.bytes);
    touch(comm->job->pool.extent.data, comm->job->pool.extent.bytes);
}

static void call_once(tutti_comm *comm, uint32_t turn)
{
    static uint32_t data[20000];
    uint32_t size = (uint32_t)tutti_size(comm);
    uint32_t rank = (uint32_t)tutti_rank(comm);
    size_t count = turn % 1009 == 0 ? LENGTH(data) : 1 + turn % 7;
    uint32_t *last = &data[count - 1];
    tutti_request *request = NULL;
    *last = turn + rank;
    uint32_t expected = size * turn + size * (size - 1) / 2;
    if (turn % 5 == 0) {
        EXPECT_OK(tutti_allreduce(data, data, count, TUTTI_U32, TUTTI_SUM, comm));
    } else if (turn % 5 == 1) {
        EXPECT_OK(tutti_iallreduce(data, data, count, TUTTI_U32, TUTTI_SUM, comm, &request));
        EXPECT_OK(tutti_wait(&request));
    } else if (turn % 5 == 2) {
        EXPECT_OK(tutti_bcast(data, count, TUTTI_U32, (int)(turn / 5 % size), comm));
        expected = turn + turn / 5 % size;
    } else if (turn % 5 == 3) {
        EXPECT_OK(tutti_scan(data, data, count, TUTTI_U32, TUTTI_MIN, comm));
        expected = turn;
    } else {
        EXPECT_OK(tutti_barrier(comm));
        expected = turn + rank;
    }
    EXPECT(*last == expected, "call %u gave %u", turn, *last);
}

static void soak(tutti_comm *world, uint32_t calls, uint32_t cycles)
{
    for (uint32_t turn = 0; turn < calls; turn++)
        call_once(world, turn);
    for (uint32_t turn = 0; turn < cycles; turn++) {
        tutti_comm *comm = NULL;
        EXPECT_OK(tutti_comm_split(world, 0, -tutti_rank(world), &comm));
        call_once(comm, turn);
        EXPECT_OK(tutti_comm_free(comm));
    }
}

int main(int argc, char **argv)
{
    EXPECT(argc == 3, "numbers of calls and of communicators");
    uint32_t calls = (uint32_t)strtoul(argv[1], NULL, 10);
    uint32_t cycles = (uint32_t)strtoul(argv[2], NULL, 10);
    tutti_comm *world = NULL;
    EXPECT_OK(tutti_init(NULL, &world));
    struct tt_engine *engine = &world->job->engine;
    tt_engine_lock(engine);
    world->context.finished = world->context.history.calls = UINT32_MAX - 1000;
    engine->net->rendezvous_count = UINT32_MAX - 3;
    engine->serials = UINT32_MAX - 300;
    tt_engine_unlock(engine);

    touch_channel(world);
    soak(world, calls / 20, 200);
    struct holdings before = take_stock(world);
    soak(world, calls, cycles);
    struct holdings after = take_stock(world);
    if (tutti_rank(world) == 0)
        printf("heap %ld then %ld, shared %ld then %ld, descriptors %d then %d\n", before.heap,
               after.heap, before.shared, after.shared, before.descriptors, after.descriptors);
    /* Spare room for early messages comes and goes. */
    EXPECT(after.heap - before.heap < 256 * 1024 && after.shared - before.shared < 256 * 1024,
           "memory has grown");
    EXPECT(after.descriptors == before.descriptors && after.mappings == before.mappings,
           "it holds more");
    EXPECT_OK(tutti_finalize(world));
    return 0;
}
