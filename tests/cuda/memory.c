/* Allocations. Each is a file: a header, the data, and for device memory a NIC's view of it. */
#include <fcntl.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/uio.h>

#include "stand_in.h"

#define PAGE ((size_t)4096)
#define DEVICE_ADDRESSES ((size_t)1 << 36)

struct handle {
    int pid;
    int fd;
    uint64_t id;
    uint64_t start;
    uint64_t bytes;
    char unused[32];
};

struct header {
    struct handle original;
    atomic_bool is_freed;
    atomic_int holders; /* other processes and NICs */
};

static struct allocation *allocations;
static struct allocation *lingering; /* freed, but still held */
static uint64_t latest_id;

static size_t in_pages(size_t bytes)
{
    return (bytes + PAGE - 1) / PAGE * PAGE;
}

static size_t file_bytes(size_t bytes)
{
    return PAGE + 2 * in_pages(bytes);
}

/* The first gap that fits, in addresses that nothing is ever mapped at. */
static char *find_device_address(size_t bytes)
{
    static char *lowest;
    if (!lowest)
        lowest = mmap(NULL, DEVICE_ADDRESSES, PROT_NONE,
                      MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    EXPECT(lowest != MAP_FAILED, "no addresses");
    char *gap = lowest;
    for (const struct allocation *at = allocations; at; at = at->next)
        if (at->window && at->start <= gap + in_pages(bytes))
            gap = at->start + in_pages(at->bytes) + PAGE;
    return gap;
}

static struct allocation *add(enum kind kind, int fd, size_t bytes)
{
    char *file = mmap(NULL, file_bytes(bytes), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    EXPECT(file != MAP_FAILED, "cannot map %zu bytes", bytes);
    struct allocation *made = allocate(sizeof *made);
    *made = (struct allocation){NULL,  kind, ++latest_id,  file + PAGE,
                                bytes, fd,   (void *)file, file + PAGE};
    if (kind == DEVICE || kind == IMPORTED) {
        made->start = find_device_address(bytes);
        made->window = made->data + in_pages(bytes);
    }
    struct allocation **link = &allocations;
    while (*link && (uintptr_t)(*link)->start < (uintptr_t)made->start)
        link = &(*link)->next;
    made->next = *link;
    return *link = made;
}

static enum result create(enum kind kind, void **address, size_t bytes)
{
    NEEDS_CONTEXT;
    MAY_FAIL;
    if (bytes == 0 || bytes > DEVICE_ADDRESSES / 4)
        return bytes == 0 ? INVALID_VALUE : OUT_OF_MEMORY;
    int fd = memfd_create("cuda", MFD_CLOEXEC);
    EXPECT(fd >= 0 && ftruncate(fd, (off_t)file_bytes(bytes)) == 0, "no file");
    struct allocation *made = add(kind, fd, bytes);
    made->header->original = (struct handle){getpid(), fd, made->id, (uintptr_t)made->start, bytes};
    memset(made->data, 0xdd, made->window ? 2 * in_pages(bytes) : bytes);
    *address = made->start;
    return SUCCESS;
}

static void reclaim(void)
{
    for (struct allocation **link = &lingering; *link;) {
        struct allocation *at = *link;
        if (at->kind != IMPORTED && at->header->holders > 0) {
            link = &at->next;
            continue;
        }
        *link = at->next;
        munmap(at->header, file_bytes(at->bytes));
        free(at);
    }
}

static void destroy(struct allocation *doomed)
{
    struct allocation **link = &allocations;
    while (*link != doomed)
        link = &(*link)->next;
    *link = doomed->next;
    if (doomed->kind == IMPORTED)
        doomed->header->holders--;
    else
        doomed->header->is_freed = true;
    close(doomed->fd);
    doomed->next = lingering;
    lingering = doomed;
    reclaim();
}

static enum result release(void *address, enum kind kind, enum kind other_kind)
{
    NEEDS_CONTEXT;
    struct allocation *found = allocation_at(address);
    EXPECT(found && found->start == address && (found->kind == kind || found->kind == other_kind),
           "%p cannot be freed so", address);
    if (kind == IMPORTED)
        live_objects--;
    else
        finish_all_streams();
    destroy(found);
    return SUCCESS;
}

void free_all_memory(void)
{
    while (allocations)
        destroy(allocations);
}

struct allocation *allocation_at(const void *address)
{
    struct allocation *at = allocations;
    while (at && (uintptr_t)address - (uintptr_t)at->start >= at->bytes)
        at = at->next;
    return at;
}

static const struct allocation *holder_of(const char *address, size_t bytes)
{
    const struct allocation *found = allocation_at(address);
    EXPECT(!found || bytes <= found->bytes - (size_t)(address - found->start),
           "%zu bytes at %p run past their allocation", bytes, (const void *)address);
    EXPECT(!found || !found->header->is_freed, "a mapping is used after its allocation was freed");
    return found;
}

void gpu_read(void *to, const char *address, size_t bytes)
{
    const struct allocation *found = holder_of(address, bytes);
    memcpy(to, found ? found->data + (address - found->start) : address, bytes);
}

void gpu_write(char *address, const void *from, size_t bytes)
{
    const struct allocation *found = holder_of(address, bytes);
    if (found && found->window)
        memcpy(found->window + (address - found->start), from, bytes);
    memcpy(found ? found->data + (address - found->start) : address, from, bytes);
}

CALL(cuMemAlloc_v2, void **address, size_t bytes)
{
    return create(DEVICE, address, bytes);
}

CALL(cuMemAllocManaged, void **address, size_t bytes, unsigned flags)
{
    return flags == 1 ? create(MANAGED, address, bytes) : INVALID_VALUE;
}

CALL(cuMemHostAlloc, void **address, size_t bytes, unsigned flags)
{
    return flags <= 3 ? create(PINNED, address, bytes) : INVALID_VALUE;
}

CALL(cuMemFree_v2, void *address)
{
    return release(address, DEVICE, MANAGED);
}

CALL(cuMemFreeHost, void *address)
{
    return release(address, PINNED, PINNED);
}

CALL(cuMemGetInfo_v2, size_t *available, size_t *total)
{
    NEEDS_CONTEXT;
    reclaim();
    *available = *total = DEVICE_ADDRESSES;
    const struct allocation *lists[] = {allocations, lingering};
    for (size_t i = 0; i < LENGTH(lists); i++)
        for (const struct allocation *at = lists[i]; at; at = at->next)
            *available -= at->kind == DEVICE ? at->bytes : 0;
    return SUCCESS;
}

static void answer(const struct allocation *found, int attribute, void *value)
{
    if (attribute == 1)
        *(void **)value = &the_context;
    else if (attribute == 2)
        *(unsigned *)value = found->kind == PINNED ? 1 : 2;
    else if (attribute == 7)
        *(uint64_t *)value = found->id;
    else if (attribute == 8)
        *(unsigned *)value = found->kind == MANAGED;
    else if (attribute == 9)
        *(int *)value = 0;
    else if (attribute == 11)
        *(void **)value = found->start;
    else if (attribute == 12)
        *(size_t *)value = found->bytes;
    else
        EXPECT(false, "attribute %d is not modelled", attribute);
}

CALL(cuPointerGetAttributes, unsigned count, const int *attributes, void **values, void *address)
{
    LOCK;
    const struct allocation *found = allocation_at(address);
    for (unsigned i = 0; found && i < count; i++)
        answer(found, attributes[i], values[i]);
    return is_initialized ? SUCCESS : NOT_INITIALIZED;
}

CALL(cuPointerSetAttribute, const unsigned *value, int attribute, void *address)
{
    LOCK;
    return attribute == 6 && *value <= 1 && allocation_at(address) ? SUCCESS : INVALID_VALUE;
}

/* ---- Other processes ---- */

static int open_file(int pid, int fd)
{
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/fd/%d", pid, fd);
    return open(path, O_RDWR | O_CLOEXEC);
}

CALL(cuIpcGetMemHandle, struct handle *handle, void *address)
{
    NEEDS_CONTEXT;
    MAY_FAIL;
    const struct allocation *found = allocation_at(address);
    if (!found || found->kind != DEVICE || found->start != address || lacks("ipc"))
        return INVALID_VALUE;
    *handle = found->header->original;
    return SUCCESS;
}

CALL(cuIpcOpenMemHandle_v2, void **address, struct handle handle, unsigned flags)
{
    NEEDS_CONTEXT;
    MAY_FAIL;
    if (handle.pid == getpid() || flags != 1 || lacks("peer-access"))
        return handle.pid == getpid() ? INVALID_CONTEXT : PEER_ACCESS_UNSUPPORTED;
    for (const struct allocation *at = allocations; at; at = at->next) {
        const struct handle *older = &at->header->original;
        if (older->pid == handle.pid && older->start == handle.start && older->id != handle.id)
            return ALREADY_MAPPED;
    }
    const struct allocation *made = add(IMPORTED, open_file(handle.pid, handle.fd), handle.bytes);
    EXPECT(made->header->original.id == handle.id, "the handle's allocation has been freed");
    made->header->holders++;
    live_objects++;
    *address = made->start;
    return SUCCESS;
}

CALL(cuIpcCloseMemHandle, void *address)
{
    return release(address, IMPORTED, IMPORTED);
}

/* ---- NICs ---- */

/* In the stead of a dma-buf, the file holds only the range's address, for the verbs model. */
CALL(cuMemGetHandleForAddressRange, int *fd, char *address, size_t bytes, int type, uint64_t flags)
{
    NEEDS_CONTEXT;
    MAY_FAIL;
    const struct allocation *found = allocation_at(address);
    if (lacks("dmabuf"))
        return NOT_SUPPORTED;
    if (!found || found->kind != DEVICE || type != 1 || flags != 0 ||
        ((uintptr_t)address | bytes) % PAGE != 0 ||
        (size_t)(address - found->start) + bytes > in_pages(found->bytes))
        return INVALID_VALUE;
    struct iovec range = {address, bytes};
    *fd = memfd_create("dmabuf", MFD_CLOEXEC);
    EXPECT(write(*fd, &range, sizeof range) == sizeof range, "no file");
    return SUCCESS;
}

/* For the verbs model. The window stays until it takes one off `holders`. */
CALL(stand_in_pin, char *address, char **window, atomic_int **holders)
{
    LOCK;
    struct allocation *found = allocation_at(address);
    if (!found || found->kind != DEVICE)
        return INVALID_VALUE;
    found->is_exposed = true;
    *window = found->window + (address - found->start);
    *holders = &found->header->holders;
    ++**holders;
    return SUCCESS;
}

CALL(cuFlushGPUDirectRDMAWrites, int target, int scope)
{
    NEEDS_CONTEXT;
    MAY_FAIL;
    for (const struct allocation *at = allocations; at; at = at->next)
        if (at->is_exposed)
            memcpy(at->data, at->window, at->bytes);
    return target == 0 && scope == 100 ? SUCCESS : INVALID_VALUE;
}
