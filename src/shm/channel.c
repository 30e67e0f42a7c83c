#include "shm/channel.h"

#include <stdlib.h>

#include "base/place.h"

/* One-way traffic on shared cores needs this much, to fill all its slots without waiting. */
#define SHORTEST_LAP (3 * TT_MIB / 2)

enum {
    /* A rank's bulk memory holds this many of the widest payloads. */
    WIDE_PAYLOADS = 4,
};

void tt_node_memory_init(struct tt_node_memory *memory, struct tt_shm_pool *pool,
                         struct tt_heap *heap, struct tt_node_traits node, int local_rank)
{
    struct tt_bulk *bulk = &memory->bulk;
    memory->pool = pool;
    memory->heap = heap;
    bulk->offset = (size_t)local_rank * pool->bulk_bytes;
    bulk->bytes = pool->bulk_bytes;
    /* Ranks that share a core push each other's lines out anyway. */
    bulk->drifts = !node.is_any_oversubscribed && !node.processor->rewrites_hot_lines;
    /* A longer lap gives lines more time to leave their readers' L2s. But all ranks' laps together
     * should take no more than a quarter of the L3. */
    size_t lap = bulk->drifts ? node.cache_bytes / 4 / (size_t)pool->ranks : 0;
    bulk->lap = tt_min(tt_max(lap, SHORTEST_LAP), bulk->bytes);
    pthread_mutex_init(&bulk->lock, NULL);
}

static size_t overflow_bytes(const struct tt_channel *channel)
{
    return (size_t)channel->size * TT_OVERFLOW_BUFFERS * channel->widest;
}

static tutti_status open_large(struct tt_channel *channel, const uint32_t *places)
{
    struct tt_large_channel *large =
        calloc(1, sizeof *large + (size_t)channel->size * sizeof *large->published);
    channel->large = large;
    if (large) {
        large->by_place = tt_tree_new(places, channel->rank, channel->size);
        large->by_rank = tt_tree_new(NULL, channel->rank, channel->size);
    }
    return large && large->by_place && large->by_rank ? TUTTI_OK : TT_NO_MEMORY("a node's tree");
}

tutti_status tt_channel_open(struct tt_channel *channel, uint64_t name, const uint32_t *places)
{
    struct tt_shm_pool *pool = channel->memory->pool;
    size_t ranks = (size_t)channel->size;
    channel->operands = malloc(ranks * sizeof *channel->operands);
    if (!channel->operands)
        return TT_NO_MEMORY("a communicator");
    if (channel->size > TT_NODE_FAN_IN)
        TT_TRY(open_large(channel, places));

    size_t head = tt_whole_pages(sizeof *channel->header + ranks * (sizeof(int) + ranks));
    channel->room.bytes = head + tt_whole_pages(ranks * TT_SLOTS * sizeof(struct tt_slot));
    channel->room.key = TT_HASH_SEED;
    for (size_t rank = 0; rank < ranks; rank++) {
        uint32_t numa_node = places[rank] >> TT_PLACE_BITS;
        channel->room.key = tt_hash(channel->room.key, &numa_node, sizeof numa_node);
    }
    char *memory = NULL;
    struct tt_room_users users = {channel->size, places, TT_SLOTS * sizeof(struct tt_slot)};
    TT_TRY(tt_shm_pool_take_room(pool, name, users, &channel->room, &memory));
    channel->header = (void *)memory;
    channel->cpus = (void *)(channel->header + 1);
    channel->distances = (void *)(channel->cpus + ranks);
    channel->slots = (void *)(memory + head);
    channel->step = channel->room.first_step;
    channel->horizon = channel->step - 1;
    channel->widest = pool->bulk_bytes / WIDE_PAYLOADS;
    channel->homes[TT_HOME_SLOT] = memory;
    channel->homes[TT_HOME_BULK] = pool->bulk;
    return TUTTI_OK;
}

/* The last rank to depart leaves the header as the room's next channel expects it. */
static void depart(struct tt_channel *channel)
{
    struct tt_channel_header *header = channel->header;
    struct tt_shm_pool *pool = channel->memory->pool;
    uint64_t last = header->last_step;
    while (last < channel->step &&
           !atomic_compare_exchange_weak(&header->last_step, &last, channel->step))
        continue;
    if (atomic_fetch_add(&header->departed, 1) + 1 < channel->size)
        return;
    if (header->overflow != 0)
        tt_arena_drop_pages(pool->arena, header->overflow, overflow_bytes(channel));
    tt_shm_pool_return_swap_set(pool, &header->swap_set);
    header->departed = 0;
    header->withdrawn = 0;
    channel->room.first_step = header->last_step + 1;
    tt_shm_pool_return_room(pool, channel->room);
}

void tt_channel_close(struct tt_channel *channel)
{
    tt_extent_unmap(&channel->overflow, 0);
    if (channel->header)
        depart(channel);
    if (channel->large) {
        free(channel->large->by_place);
        free(channel->large->by_rank);
    }
    free(channel->large);
    free(channel->operands);
}

bool tt_channel_ask_for_swap_set(struct tt_channel *channel)
{
    size_t ranks = (size_t)channel->size;
    channel->has_asked_for_swap_set = true;
    if (channel->large)
        return false;
    channel->swap_buffers =
        tt_shm_pool_take_swap_set(channel->memory->pool, &channel->header->swap_set);
    channel->swap_buffer_bytes = TT_BULK_PAYLOAD;
    while (channel->swap_buffer_bytes * ranks > TT_SWAP_PAYLOAD)
        channel->swap_buffer_bytes /= 2;
    /* Only two ranks use the reply buffer, and their swap buffers take less than the first half. */
    if (channel->swap_buffers)
        channel->reply_buffer = channel->swap_buffers + TT_SWAP_SET_BYTES / 2;
    return channel->swap_buffers != NULL;
}

tutti_status tt_channel_map_home(struct tt_channel *channel, enum tt_home home)
{
    struct tt_node_memory *memory = channel->memory;
    if (home == TT_HOME_HEAP) {
        TT_TRY(tt_heap_map(memory->heap));
        channel->homes[home] = memory->heap->base;
        return TUTTI_OK;
    }
    struct tt_arena *arena = memory->pool->arena;
    size_t bytes = overflow_bytes(channel);
    uint64_t offset = tt_arena_reserve_once(arena, &channel->header->overflow, bytes);
    TT_TRY(tt_extent_map(arena, offset, bytes, &channel->overflow));
    channel->homes[home] = channel->overflow.data;
    return TUTTI_OK;
}
