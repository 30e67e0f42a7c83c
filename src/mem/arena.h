/* A node's shared memory: one sparse, nameless file that all its ranks hold open.
 *
 * It is a memfd, so it takes no room in /dev/shm and vanishes with the last process. Extents are
 * carved from it without any exchange of descriptors, and cost only the pages that are touched. */
#ifndef TT_MEM_ARENA_H
#define TT_MEM_ARENA_H

#include <pthread.h>
#include <stdatomic.h>

#include "base/fork.h"

enum {
    TT_MOST_PLACED = 2000, /* ranks of a node */
    TT_MOST_NAMED = 16384, /* extents that some of their users have yet to look up */
};

/* What a node's ranks share before any extent. */
struct tt_arena_header {
    _Atomic uint64_t reserved;
    _Atomic uint64_t heap; /* its offset, once a rank has wanted it */
    _Atomic uint64_t heap_used;
    /* Where in the machine each rank runs, by rank. Written before any other has the arena. */
    uint32_t placed;
    struct tt_placed_rank {
        int32_t rank;
        uint32_t place;
    } places[TT_MOST_PLACED];
    pthread_mutex_t names_lock;
    uint32_t named;
    struct tt_named_extent {
        uint64_t name;
        uint64_t offset;
        int users_to_come;
    } names[TT_MOST_NAMED];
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

size_t tt_whole_pages(size_t bytes);

/* The offset of fresh room for an extent of up to `bytes`. Room never mapped costs nothing. */
uint64_t tt_arena_reserve(struct tt_arena *arena, size_t bytes);

/* The same for ranks that cannot tell each other the offset. Each of the `users` calls it once with
 * the same name, and none waits for another. */
tutti_status tt_arena_reserve_by_name(struct tt_arena *arena, uint64_t name, int users,
                                      size_t bytes, uint64_t *offset);

/* Makes the file at least `bytes` long. Unlike ftruncate, it cannot undo another rank's growth. */
tutti_status tt_arena_grow(const struct tt_arena *arena, uint64_t bytes);

/* The extent must stay where it is. A forked child gets a private copy of it. */
tutti_status tt_extent_map(const struct tt_arena *arena, uint64_t offset, size_t bytes,
                           struct tt_extent *extent);
/* The last of the extent's `users` to unmap it returns its pages to the system. */
void tt_extent_unmap(struct tt_extent *extent, int users);

#endif
