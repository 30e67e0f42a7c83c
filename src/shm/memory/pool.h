/* The shared memory that a node's ranks have for all their communicators together.
 *
 * It has three parts. Each rank has its own bulk memory, for payloads that outgrow a slot. A few
 * sets of swap buffers are lent to communicators of few ranks. Those two are mapped at the start,
 * and have a fixed size. The third is a room for each channel's slots. Rooms are cut from segments,
 * which a rank maps when it first needs one and then keeps, and a freed room is used again. So
 * making a communicator mostly takes no system call and touches no new page.
 *
 * Any thread may call these functions. */
#ifndef TT_SHM_POOL_H
#define TT_SHM_POOL_H

#include "base/list.h"
#include "mem/arena.h"

enum {
    TT_SWAP_SET_BYTES = 4 * 1024 * 1024,
};

struct tt_shm_pool {
    struct tt_arena *arena;
    int ranks;         /* of the node */
    size_t bulk_bytes; /* of each */
    struct tt_shm_pool_header *header;
    char *bulk; /* all ranks', one after the other */
    char *swap_sets;
    struct tt_extent extent;
    pthread_mutex_t lock; /* for the list below */
    struct tt_link segments;
};

struct tt_room {
    uint64_t offset; /* in the arena */
    uint64_t bytes;
    uint64_t segment; /* the offset of the one that it lies in */
    uint64_t segment_bytes;
    /* Rooms with equal keys have their pages on the same NUMA nodes. */
    uint64_t key;
    /* Its channels number their steps on from each other, so a room needs no clearing. */
    uint64_t first_step;
};

/* Who will use a room. It ends with a part for each of them, which lies on that one's NUMA node. */
struct tt_room_users {
    int count;
    const uint32_t *places;
    size_t bytes_each;
};

/* All the node's ranks open the one pool of their arena. It must be closed even if this fails, and
 * closing a zeroed one does nothing. */
tutti_status tt_shm_pool_attach(struct tt_shm_pool *pool, struct tt_arena *arena, int ranks);
void tt_shm_pool_detach(struct tt_shm_pool *pool);

/* Each of the `users` asks once under the same name, with the room's `bytes` and `key` set. All get
 * the same room, and none waits for another. */
tutti_status tt_shm_pool_take_room(struct tt_shm_pool *pool, uint64_t name,
                                   struct tt_room_users users, struct tt_room *room, char **memory);
/* The last of its users calls this. */
void tt_shm_pool_return_room(struct tt_shm_pool *pool, struct tt_room room);

/* `choice` is a word that a channel's ranks share, and is 0 at first. The first to ask takes a set
 * if one is free, and so decides for all. Returns the set, or NULL. */
char *tt_shm_pool_take_swap_set(struct tt_shm_pool *pool, _Atomic int *choice);
void tt_shm_pool_return_swap_set(struct tt_shm_pool *pool, _Atomic int *choice);

#endif
