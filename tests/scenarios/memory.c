/* Memory from tutti_alloc, which other ranks reach where it lies. */
#include "call.h"

enum {
    COUNT = 50000
};

static int32_t *take(size_t count, tutti_comm *world)
{
    int32_t *memory = NULL;
    EXPECT_OK(tutti_alloc(count * sizeof *memory, world, (void **)&memory));
    for (size_t i = 0; i < count; i++)
        EXPECT(memory[i] == 0, "at %zu", i);
    return memory;
}

/* A freed block comes back with other pages, which neither a peer nor the NIC may miss. */
static void sum_in_fresh_blocks(tutti_comm *world, int32_t turn)
{
    int32_t *in = take(COUNT, world);
    int32_t *out = take(COUNT, world);
    for (int32_t i = 0; i < COUNT; i++)
        in[i] = turn + i;
    EXPECT_OK(tutti_allreduce(in, out, COUNT, TUTTI_I32, TUTTI_SUM, world));
    for (int32_t i = 0; i < COUNT; i++)
        EXPECT(out[i] == (turn + i) * tutti_size(world), "at %d", i);
    const char *algorithm = tutti_last_algorithm(world);
    EXPECT(strncmp(algorithm, "shm-", 4) != 0 || strcmp(algorithm, "shm-zero-copy") == 0, "%s",
           algorithm);
    EXPECT_OK(tutti_free(in, world));
    EXPECT_OK(tutti_free(out, world));
}

void memory_from_tutti(tutti_comm *world)
{
    void *memory = NULL;
    for (int32_t turn = 0; turn < 4; turn++)
        sum_in_fresh_blocks(world, turn);

    int32_t *whole = take(COUNT, world);
    EXPECT_OK(tutti_free(whole, world));
    int32_t *parts[] = {take(COUNT / 3, world), take(COUNT / 3, world)};
    EXPECT_REFUSED(tutti_free(parts[0] + 1, world), "is no block from tutti_alloc");
    EXPECT_OK(tutti_free(parts[0], world));
    EXPECT_REFUSED(tutti_free(parts[0], world), "is no block from tutti_alloc");
    EXPECT_OK(tutti_free(parts[1], world));
    EXPECT(take(COUNT, world) == whole, "freed parts join again");
    EXPECT_OK(tutti_free(NULL, world));
    EXPECT_OK(tutti_alloc(0, world, &memory));
    EXPECT_ERROR(tutti_alloc(SIZE_MAX, world, &memory), TUTTI_ERR_RESOURCE,
                 "more than this node has");
    EXPECT_REFUSED(tutti_alloc(1, world, NULL), "null");
}
