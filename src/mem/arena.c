#include "mem/arena.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/mempolicy.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "mem/copy.h"

size_t tt_whole_pages(size_t bytes)
{
    return tt_round_up(bytes, (size_t)sysconf(_SC_PAGESIZE));
}

static tutti_status fail_call(const char *call)
{
    return TT_FAIL(TUTTI_ERR_RESOURCE, "no shared memory: %s: %s", call, tt_errno_text(errno));
}

/* The policy stays with the file. Set on a lasting mapping, it would split that into many. */
void tt_arena_place_pages(const struct tt_arena *arena, uint64_t offset, size_t bytes,
                          uint32_t place)
{
    enum {
        MOST_NODES = 1024,
        WORD_BITS = 8 * sizeof(unsigned long),
    };
    unsigned long mask[MOST_NODES / WORD_BITS] = {0};
    int node = arena->header->numa_nodes[tt_place_numa_node(place)] - 1;
    if (arena->header->numa_nodes[1] == 0 || node >= MOST_NODES)
        return;
    void *pages = mmap(NULL, bytes, PROT_READ, MAP_SHARED, arena->fd, (off_t)offset);
    if (pages == MAP_FAILED)
        return;
    if (node >= 0)
        mask[node / WORD_BITS] = 1UL << node % WORD_BITS;
    syscall(SYS_mbind, pages, bytes, node < 0 ? MPOL_LOCAL : MPOL_PREFERRED, mask, MOST_NODES + 1UL,
            0U);
    munmap(pages, bytes);
}

tutti_status tt_arena_grow(const struct tt_arena *arena, uint64_t bytes)
{
    /* Growing past this limit would raise SIGXFSZ. */
    struct rlimit limit;
    if (getrlimit(RLIMIT_FSIZE, &limit) == 0 && limit.rlim_cur < bytes)
        return TT_FAIL(TUTTI_ERR_RESOURCE, "no shared memory: the file size limit (ulimit -f) is "
                                           "too low");
    while (fallocate(arena->fd, 0, (off_t)bytes - 1, 1) != 0)
        if (errno != EINTR)
            return fail_call("fallocate");
    return TUTTI_OK;
}

tutti_status tt_arena_create(struct tt_arena *arena)
{
    int fd = memfd_create("tutti", MFD_CLOEXEC);
    TT_TRY(fd < 0 ? fail_call("memfd_create") : tt_arena_attach(arena, fd));
    pthread_mutexattr_t attributes;
    pthread_mutexattr_init(&attributes);
    pthread_mutexattr_setpshared(&attributes, PTHREAD_PROCESS_SHARED);
    pthread_mutexattr_setrobust(&attributes, PTHREAD_MUTEX_ROBUST);
    pthread_mutex_init(&arena->header->lock, &attributes);
    pthread_mutexattr_destroy(&attributes);
    return TUTTI_OK;
}

tutti_status tt_arena_attach(struct tt_arena *arena, int fd)
{
    arena->fd = fd;
    TT_TRY(tt_arena_grow(arena, sizeof *arena->header));
    void *header = mmap(NULL, sizeof *arena->header, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (header == MAP_FAILED)
        return fail_call("mmap");
    arena->header = header;
    return TUTTI_OK;
}

void tt_arena_close(struct tt_arena *arena)
{
    if (arena->header)
        munmap(arena->header, sizeof *arena->header);
    if (arena->fd >= 0)
        close(arena->fd);
    *arena = (struct tt_arena){.fd = -1};
}

static int compare_ranks(const void *rank, const void *placed)
{
    return *(const int *)rank - ((const struct tt_placed_rank *)placed)->rank;
}

uint32_t tt_arena_place_of(const struct tt_arena *arena, int rank)
{
    const struct tt_arena_header *header = arena->header;
    const struct tt_placed_rank *found =
        bsearch(&rank, header->places, header->placed, sizeof *header->places, compare_ranks);
    return found ? found->place : 0;
}

/* Ranks come for the lock together, as they open a channel, and each holds it for far less time
 * than a sleep would take. */
void tt_arena_lock(struct tt_arena *arena)
{
    enum {
        MOST_TRIES = 30,
        /* Each try takes the lock's line away from its holder. */
        PAUSES_BETWEEN_TRIES = 16,
    };
    pthread_mutex_t *lock = &arena->header->lock;
    int result = pthread_mutex_trylock(lock);
    for (int tries = 1; result == EBUSY; tries++) {
        for (int pause = 0; pause < PAUSES_BETWEEN_TRIES; pause++)
            tt_relax();
        result = tries < MOST_TRIES ? pthread_mutex_trylock(lock) : pthread_mutex_lock(lock);
    }
    if (result == EOWNERDEAD)
        pthread_mutex_consistent(lock);
}

void tt_arena_unlock(struct tt_arena *arena)
{
    pthread_mutex_unlock(&arena->header->lock);
}

/* Behind an extent's data is a count of the users that have left it. */
static size_t room_for(size_t bytes)
{
    return tt_whole_pages(bytes + TT_FALSE_SHARING);
}

uint64_t tt_arena_reserve(struct tt_arena *arena, size_t bytes)
{
    return tt_whole_pages(sizeof *arena->header) +
           atomic_fetch_add(&arena->header->reserved, room_for(bytes));
}

uint64_t tt_arena_reserve_once(struct tt_arena *arena, _Atomic uint64_t *offset, size_t bytes)
{
    tt_arena_lock(arena);
    if (*offset == 0)
        *offset = tt_arena_reserve(arena, bytes);
    tt_arena_unlock(arena);
    return *offset;
}

void tt_arena_drop_pages(const struct tt_arena *arena, uint64_t offset, size_t bytes)
{
    fallocate(arena->fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, (off_t)offset, (off_t)bytes);
}

tutti_status tt_extent_map(const struct tt_arena *arena, uint64_t offset, size_t bytes,
                           struct tt_extent *extent)
{
    size_t room = room_for(bytes);
    TT_TRY(tt_arena_grow(arena, offset + room));
    char *data = mmap(NULL, room, PROT_READ | PROT_WRITE, MAP_SHARED, arena->fd, (off_t)offset);
    if (data == MAP_FAILED)
        return fail_call("mmap");
    *extent = (struct tt_extent){.data = data, .bytes = bytes};
    tt_copy_on_fork_register(&extent->in_children, data, room, arena->fd, offset);
    return TUTTI_OK;
}

void tt_extent_unmap(struct tt_extent *extent, int users)
{
    if (!extent->data)
        return;
    size_t room = room_for(extent->bytes);
    atomic_int *departed = (atomic_int *)(void *)(extent->data + room) - 1;
    if (users > 0 && atomic_fetch_add(departed, 1) + 1 == users)
        madvise(extent->data, room, MADV_REMOVE);
    tt_copy_on_fork_deregister(&extent->in_children);
    munmap(extent->data, room);
    extent->data = NULL;
}
