#include "shm/memory/pool.h"

#include <stdlib.h>

/* The ranks of a node share this much bulk memory equally, within the two limits for each. */
#define BULK_OF_A_NODE (256 * TT_MIB)
#define MOST_BULK (4 * TT_MIB)
#define LEAST_BULK TT_MIB

#define SEGMENT_BYTES (4 * TT_MIB)

enum {
    MOST_NAMED = 16384,
    MOST_FREE = 65536,
    /* So many free rooms keep their pages. */
    MOST_WARM = 16,
    FEWEST_SWAP_SETS = 4,
    MOST_SWAP_SETS = 32,
    RANKS_FOR_A_SWAP_SET = 4,
    NO_SWAP_SET = -1,
};

/* The arena's lock guards this. A rank that dies while it holds that loses a room at worst. */
struct tt_shm_pool_header {
    uint32_t named_count;
    uint32_t free_count;
    uint64_t swap_sets_taken; /* as bits */
    struct tt_room rest;      /* of the latest segment */
    /* These are the rooms that some of their users have yet to ask for. */
    struct named_room {
        uint64_t name;
        int users_to_come;
        struct tt_room room;
    } named[MOST_NAMED];
    struct tt_room free[MOST_FREE]; /* the latest last */
};

struct segment {
    struct tt_link link;
    uint64_t offset;
    struct tt_extent extent;
};

static int swap_sets_of(const struct tt_shm_pool *pool)
{
    return tt_min_int(tt_max_int(pool->ranks / RANKS_FOR_A_SWAP_SET, FEWEST_SWAP_SETS),
                      MOST_SWAP_SETS);
}

tutti_status tt_shm_pool_attach(struct tt_shm_pool *pool, struct tt_arena *arena, int ranks)
{
    size_t bulk_bytes = MOST_BULK;
    while (bulk_bytes > LEAST_BULK && bulk_bytes * (size_t)ranks > BULK_OF_A_NODE)
        bulk_bytes /= 2;
    *pool = (struct tt_shm_pool){arena, ranks, .bulk_bytes = bulk_bytes};
    pthread_mutex_init(&pool->lock, NULL);
    tt_list_init(&pool->segments);

    size_t head = tt_whole_pages(sizeof *pool->header);
    size_t bulk = (size_t)ranks * bulk_bytes;
    size_t bytes = head + bulk + (size_t)swap_sets_of(pool) * TT_SWAP_SET_BYTES;
    uint64_t offset = tt_arena_reserve_once(arena, &arena->header->pool, bytes);
    TT_TRY(tt_extent_map(arena, offset, bytes, &pool->extent));
    pool->header = (void *)pool->extent.data;
    pool->bulk = pool->extent.data + head;
    pool->swap_sets = pool->bulk + bulk;
    return TUTTI_OK;
}

void tt_shm_pool_detach(struct tt_shm_pool *pool)
{
    if (!pool->arena)
        return;
    TT_FOR_EACH (at, &pool->segments) {
        struct segment *segment = TT_CONTAINER(at, struct segment, link);
        tt_extent_unmap(&segment->extent, 0);
        free(segment);
    }
    tt_extent_unmap(&pool->extent, 0);
    pthread_mutex_destroy(&pool->lock);
    pool->arena = NULL;
}

static struct tt_room cut_room(struct tt_shm_pool *pool, size_t bytes)
{
    struct tt_room *rest = &pool->header->rest;
    if (rest->bytes < bytes) {
        rest->bytes = 0;
        rest->segment_bytes = tt_round_up(SEGMENT_BYTES, bytes);
        rest->segment = tt_arena_reserve(pool->arena, rest->segment_bytes);
        rest->offset = rest->segment;
        rest->bytes = rest->segment_bytes;
    }
    struct tt_room room = {rest->offset, bytes, rest->segment, rest->segment_bytes,
                           .first_step = 1};
    rest->bytes -= bytes;
    rest->offset += bytes;
    return room;
}

/* Returns the index of the free room that suits best, or -1. Only the warm ones have a key. */
static int find_free(const struct tt_shm_pool_header *header, const struct tt_room *wanted)
{
    int latest = (int)header->free_count - 1;
    int found = -1;
    for (int at = latest; at >= 0 && (found < 0 || at > latest - MOST_WARM); at--) {
        const struct tt_room *room = &header->free[at];
        if (room->bytes == wanted->bytes && room->key == wanted->key)
            return at;
        if (room->bytes == wanted->bytes && found < 0)
            found = at;
    }
    return found;
}

static void drop_pages(struct tt_shm_pool *pool, struct tt_room *room)
{
    if (room->key != 0)
        tt_arena_drop_pages(pool->arena, room->offset, room->bytes);
    room->key = 0;
}

/* A reader may poll a slot before its owner has come, so the first touch must not decide. */
static void place_parts(const struct tt_shm_pool *pool, const struct tt_room *room,
                        struct tt_room_users users)
{
    uint64_t offset = room->offset + room->bytes - (size_t)users.count * users.bytes_each;
    for (int first = 0, end = 1; first < users.count; first = end++) {
        while (end < users.count && tt_places_meet(users.places[first], users.places[end], 1))
            end++;
        size_t bytes = (size_t)(end - first) * users.bytes_each;
        tt_arena_place_pages(pool->arena, offset, bytes, users.places[first]);
        offset += bytes;
    }
}

static struct tt_room find_room(struct tt_shm_pool *pool, const struct tt_room *wanted,
                                struct tt_room_users users)
{
    struct tt_shm_pool_header *header = pool->header;
    int at = find_free(header, wanted);
    struct tt_room room = at < 0 ? cut_room(pool, wanted->bytes) : header->free[at];
    if (at >= 0) {
        header->free_count--;
        header->free[at] = header->free[header->free_count];
    }
    if (room.key != wanted->key) {
        drop_pages(pool, &room);
        place_parts(pool, &room, users);
    }
    room.key = wanted->key;
    return room;
}

static tutti_status take_named(struct tt_shm_pool *pool, uint64_t name, struct tt_room_users users,
                               struct tt_room *room)
{
    struct tt_shm_pool_header *header = pool->header;
    uint32_t at = 0;
    while (at < header->named_count && header->named[at].name != name)
        at++;
    if (at == MOST_NAMED)
        return TT_FAIL(TUTTI_ERR_RESOURCE,
                       "%d communicators have been used by only some of their ranks on this node",
                       MOST_NAMED);
    struct named_room *entry = &header->named[at];
    if (at == header->named_count) {
        *entry = (struct named_room){name, users.count, find_room(pool, room, users)};
        header->named_count++;
    }
    if (entry->room.bytes != room->bytes)
        return TT_FAIL(TUTTI_ERR_MISMATCH, "this node's ranks disagree on its members");
    *room = entry->room;
    if (--entry->users_to_come == 0) {
        *entry = header->named[header->named_count - 1];
        header->named_count--;
    }
    return TUTTI_OK;
}

static tutti_status map_segment(struct tt_shm_pool *pool, const struct tt_room *room, char **start)
{
    TT_FOR_EACH (at, &pool->segments) {
        const struct segment *segment = TT_CONTAINER(at, struct segment, link);
        *start = segment->extent.data;
        if (segment->offset == room->segment)
            return TUTTI_OK;
    }
    struct segment *segment = malloc(sizeof *segment);
    if (!segment)
        return TT_NO_MEMORY("a communicator");
    tutti_status status =
        tt_extent_map(pool->arena, room->segment, room->segment_bytes, &segment->extent);
    if (status != TUTTI_OK) {
        free(segment);
        return status;
    }
    segment->offset = room->segment;
    tt_list_append(&pool->segments, &segment->link);
    *start = segment->extent.data;
    return TUTTI_OK;
}

tutti_status tt_shm_pool_take_room(struct tt_shm_pool *pool, uint64_t name,
                                   struct tt_room_users users, struct tt_room *room, char **memory)
{
    room->key |= 1; /* A key of 0 stands for a room that has no pages. */
    tt_arena_lock(pool->arena);
    tutti_status status = take_named(pool, name, users, room);
    tt_arena_unlock(pool->arena);
    TT_TRY(status);

    char *segment = NULL;
    pthread_mutex_lock(&pool->lock);
    status = map_segment(pool, room, &segment);
    pthread_mutex_unlock(&pool->lock);
    if (status == TUTTI_OK)
        *memory = segment + (room->offset - room->segment);
    return status;
}

void tt_shm_pool_return_room(struct tt_shm_pool *pool, struct tt_room room)
{
    struct tt_shm_pool_header *header = pool->header;
    tt_arena_lock(pool->arena);
    if (header->free_count >= MOST_WARM)
        drop_pages(pool, &header->free[header->free_count - MOST_WARM]);
    if (header->free_count < MOST_FREE) {
        header->free[header->free_count] = room;
        header->free_count++;
    } else {
        drop_pages(pool, &room);
    }
    tt_arena_unlock(pool->arena);
}

char *tt_shm_pool_take_swap_set(struct tt_shm_pool *pool, _Atomic int *choice)
{
    struct tt_shm_pool_header *header = pool->header;
    tt_arena_lock(pool->arena);
    int first_free = __builtin_ctzll(~header->swap_sets_taken);
    if (*choice == 0 && first_free < swap_sets_of(pool)) {
        header->swap_sets_taken |= UINT64_C(1) << first_free;
        *choice = first_free + 1;
    } else if (*choice == 0) {
        *choice = NO_SWAP_SET;
    }
    tt_arena_unlock(pool->arena);
    return *choice > 0 ? pool->swap_sets + (size_t)(*choice - 1) * TT_SWAP_SET_BYTES : NULL;
}

void tt_shm_pool_return_swap_set(struct tt_shm_pool *pool, _Atomic int *choice)
{
    int set = atomic_exchange(choice, 0);
    if (set <= 0)
        return;
    tt_arena_lock(pool->arena);
    pool->header->swap_sets_taken &= ~(UINT64_C(1) << (set - 1));
    tt_arena_unlock(pool->arena);
}
