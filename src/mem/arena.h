/* A node's shared memory: one sparse, nameless file that all its ranks hold open.
 *
 * It is a memfd, so it takes no room in /dev/shm and vanishes with the last process. Extents are
 * carved from it without any exchange of descriptors, and cost only the pages that are touched. */
#ifndef TT_MEM_ARENA_H
#define TT_MEM_ARENA_H

#include <pthread.h>
#include <stdatomic.h>

#include "base/fork.h"
#include "base/place.h"

enum {
    TT_MOST_PLACED = 2000, /* ranks of a node */
    TT_MOST_ROUNDS = 24,   /* of the start-up, which takes three unless something fails */
};

/* What a node's ranks share before any extent. */
struct tt_arena_header {
    _Atomic uint64_t reserved;
    pthread_mutex_t lock;

    /* These are the offsets of the extents that all ranks know of, once one has wanted them. */
    _Atomic uint64_t heap;
    _Atomic uint64_t pool;
    _Atomic uint64_t inboxes;
    _Atomic uint64_t rounds[TT_MOST_ROUNDS];
    uint64_t topology; /* the lock guards these two */
    uint64_t topology_bytes;

    _Atomic uint64_t heap_used;
    /* Where in the machine each rank runs, by rank. One rank writes them, under the lock. */
    bool has_places;
    uint32_t placed;
    struct tt_placed_rank {
        int32_t rank;
        uint32_t place;
    } places[TT_MOST_PLACED];
    /* By a place's NUMA field: one more than the kernel's number for that node, or 0. */
    uint16_t numa_nodes[1 << TT_PLACE_BITS];
    /* Which RDMA ports each rank likes best, or 0 until it has said. */
    _Atomic uint64_t port_preferences[TT_MOST_PLACED];
    /* The lock guards the results of the ports' loopback tests. */
    struct tt_port_verdict {
        uint64_t port;   /* a hash of its name and of the features tested; 0 in a free entry */
        uint32_t failed; /* features, as bits */
    } port_verdicts[64];
};

struct tt_arena {
    int fd; /* -1 if there is none */
    struct tt_arena_header *header;
};

struct tt_extent {
    char *data; /* zero at first; NULL if not mapped */
    size_t bytes;
    struct tt_copy_on_fork in_children;
};

tutti_status tt_arena_create(struct tt_arena *arena);
/* Takes over `fd`, even on failure. */
tutti_status tt_arena_attach(struct tt_arena *arena, int fd);
void tt_arena_close(struct tt_arena *arena);

/* The lock is for the node's ranks together. A rank that dies lets go of it. */
void tt_arena_lock(struct tt_arena *arena);
void tt_arena_unlock(struct tt_arena *arena);

/* Returns where a rank of the node runs, or 0 if that is not known. */
uint32_t tt_arena_place_of(const struct tt_arena *arena, int rank);

size_t tt_whole_pages(size_t bytes);

/* The offset of fresh room for an extent of up to `bytes`. Room never mapped costs nothing. */
uint64_t tt_arena_reserve(struct tt_arena *arena, size_t bytes);

/* The same for an extent whose offset the ranks keep in a shared word, which is 0 at first. */
uint64_t tt_arena_reserve_once(struct tt_arena *arena, _Atomic uint64_t *offset, size_t bytes);
/* Returns whole pages to the system. They read as zeros afterwards. */
void tt_arena_drop_pages(const struct tt_arena *arena, uint64_t offset, size_t bytes);
/* Has untouched pages come from the NUMA node of `place`, whichever rank touches them first. It
 * does nothing on a machine whose nodes are not known. */
void tt_arena_place_pages(const struct tt_arena *arena, uint64_t offset, size_t bytes,
                          uint32_t place);
/* Makes the file at least `bytes` long. Unlike ftruncate, it cannot undo another rank's growth. */
tutti_status tt_arena_grow(const struct tt_arena *arena, uint64_t bytes);

/* The extent must stay where it is. A forked child gets a private copy of it. */
tutti_status tt_extent_map(const struct tt_arena *arena, uint64_t offset, size_t bytes,
                           struct tt_extent *extent);
/* The last of the extent's `users` to unmap it returns its pages to the system. With 0 users,
 * they stay. */
void tt_extent_unmap(struct tt_extent *extent, int users);

#endif
