#include "mem/arena.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

/* Precedes the data of each extent. */
struct extent_header {
    _Alignas(TT_FALSE_SHARING) atomic_int departed;
};

size_t tt_whole_pages(size_t bytes)
{
    return tt_round_up(bytes, (size_t)sysconf(_SC_PAGESIZE));
}

static tutti_status fail_call(const char *call)
{
    return TT_FAIL(TUTTI_ERR_RESOURCE, "no shared memory: %s: %s", call, tt_errno_text(errno));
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
    pthread_mutex_init(&arena->header->names_lock, &attributes);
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

uint64_t tt_arena_reserve(struct tt_arena *arena, size_t bytes)
{
    /* Offsets are never reused: 63 bits of them outlast any job. */
    size_t room = tt_whole_pages(sizeof(struct extent_header) + bytes);
    return tt_whole_pages(sizeof *arena->header) + atomic_fetch_add(&arena->header->reserved, room);
}

static tutti_status take_named(struct tt_arena *arena, uint64_t name, int users, size_t bytes,
                               uint64_t *offset)
{
    struct tt_arena_header *header = arena->header;
    uint32_t at = 0;
    while (at < header->named && header->names[at].name != name)
        at++;
    if (at == TT_MOST_NAMED)
        return TT_FAIL(TUTTI_ERR_RESOURCE,
                       "%d communicators have been used by only some of their ranks on this node",
                       TT_MOST_NAMED);
    struct tt_named_extent *entry = &header->names[at];
    if (at == header->named) {
        *entry = (struct tt_named_extent){name, tt_arena_reserve(arena, bytes), users};
        header->named++;
    }
    *offset = entry->offset;
    if (--entry->users_to_come == 0) {
        *entry = header->names[header->named - 1];
        header->named--;
    }
    return TUTTI_OK;
}

tutti_status tt_arena_reserve_by_name(struct tt_arena *arena, uint64_t name, int users,
                                      size_t bytes, uint64_t *offset)
{
    pthread_mutex_t *lock = &arena->header->names_lock;
    /* A rank that dies in here leaves at worst an entry too many. */
    if (pthread_mutex_lock(lock) == EOWNERDEAD)
        pthread_mutex_consistent(lock);
    tutti_status status = take_named(arena, name, users, bytes, offset);
    pthread_mutex_unlock(lock);
    return status;
}

tutti_status tt_extent_map(const struct tt_arena *arena, uint64_t offset, size_t bytes,
                           struct tt_extent *extent)
{
    size_t room = tt_whole_pages(sizeof(struct extent_header) + bytes);
    TT_TRY(tt_arena_grow(arena, offset + room));
    struct extent_header *header =
        mmap(NULL, room, PROT_READ | PROT_WRITE, MAP_SHARED, arena->fd, (off_t)offset);
    if (header == MAP_FAILED)
        return fail_call("mmap");
    *extent = (struct tt_extent){.data = (char *)(header + 1), .bytes = bytes};
    tt_copy_on_fork_register(&extent->in_children, header, room, arena->fd, offset);
    return TUTTI_OK;
}

void tt_extent_unmap(struct tt_extent *extent, int users)
{
    if (!extent->data)
        return;
    struct extent_header *header = (struct extent_header *)(void *)extent->data - 1;
    size_t room = tt_whole_pages(sizeof *header + extent->bytes);
    if (atomic_fetch_add(&header->departed, 1) + 1 == users)
        madvise(header, room, MADV_REMOVE);
    tt_copy_on_fork_deregister(&extent->in_children);
    munmap(header, room);
    extent->data = NULL;
}
