#include "net/nic/pool.h"

#include <errno.h>
#include <string.h>
#include <sys/mman.h>

tutti_status tt_pool_open(struct tt_pool *pool, struct ibv_pd *pd, int count, size_t size,
                          int access)
{
    size_t bytes = (size_t)count * size;
    char *memory = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED)
        return TT_NO_MEMORY("registered buffers");
    /* On older kernels, copy-on-write after a fork would part this process from the NIC's pages. */
    madvise(memory, bytes, MADV_DONTFORK);
    *pool =
        (struct tt_pool){memory, tt_ibv.reg_mr(pd, memory, bytes, access | IBV_ACCESS_LOCAL_WRITE),
                         size, .count = count};
    if (!pool->region)
        return tt_ibv_fail("ibv_reg_mr", errno);
    tt_pool_refill(pool);
    return TUTTI_OK;
}

void tt_pool_refill(struct tt_pool *pool)
{
    pool->free = NULL;
    pool->free_count = 0;
    for (int i = pool->count - 1; i >= 0; i--)
        tt_pool_give(pool, pool->memory + (size_t)i * pool->size);
}

void tt_pool_close(struct tt_pool *pool)
{
    if (pool->region)
        tt_ibv.dereg_mr(pool->region);
    if (pool->memory)
        munmap(pool->memory, (size_t)pool->count * pool->size);
    *pool = (struct tt_pool){0};
}

char *tt_pool_take(struct tt_pool *pool)
{
    char *buffer = pool->free;
    memcpy(&pool->free, buffer, sizeof pool->free);
    pool->free_count--;
    return buffer;
}

void tt_pool_give(struct tt_pool *pool, char *buffer)
{
    memcpy(buffer, &pool->free, sizeof pool->free);
    pool->free = buffer;
    pool->free_count++;
}
