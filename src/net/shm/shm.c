/* Each rank has one inbox that all its neighbours write, so neither its memory nor the cost of
 * polling it grows with their number. */
#include "net/shm/shm.h"

#include <errno.h>
#include <fcntl.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

#include "mem/handoff.h"
#include "net/net.h"

enum {
    CELLS = 32,
    CELL_BYTES = 16 * 1024 + TT_FALSE_SHARING
};

struct cell {
    _Alignas(TT_FALSE_SHARING) _Atomic uint64_t filled; /* the writer's ticket, plus one */
    int32_t sender;
    uint32_t bytes;
    char data[CELL_BYTES - 16];
};

struct inbox {
    _Alignas(TT_FALSE_SHARING) _Atomic uint64_t claimed;
    _Alignas(TT_FALSE_SHARING) _Atomic uint64_t emptied;
    /* The cell that this rank is filling in another's inbox, in case it dies there; or 0. */
    _Alignas(TT_FALSE_SHARING) _Atomic uint64_t filling;
    /* Whoever clears `is_dozing` rings the doorbell, so the owner is rung once each time. */
    _Alignas(TT_FALSE_SHARING) atomic_bool is_dozing;
    struct tt_handoff_address doorbell;
    struct cell cells[CELLS];
};

struct neighbour {
    int rank;
    uint64_t emptied; /* as last seen, so that most sends need not read the receiver's line */
};

struct shm {
    struct tt_transport base;
    struct tt_extent extent;
    struct inbox *inboxes;
    struct inbox *own;
    int arena;
    int doorbell;
    void *lock_page;
    int rank;
    int count;
    struct neighbour neighbours[]; /* by rank */
};

static struct shm *from_base(struct tt_transport *transport)
{
    return TT_CONTAINER(transport, struct shm, base);
}

static int compare_ranks(const void *rank, const void *neighbour)
{
    return *(const int *)rank - ((const struct neighbour *)neighbour)->rank;
}

static struct neighbour *find_neighbour(struct shm *shm, int rank)
{
    return bsearch(&rank, shm->neighbours, (size_t)shm->count, sizeof *shm->neighbours,
                   compare_ranks);
}

static uint64_t name_of_cell(const struct shm *shm, const struct inbox *inbox, uint64_t ticket)
{
    return (ticket + 1) * (uint64_t)shm->count + (uint64_t)(inbox - shm->inboxes);
}

static bool claim_cell(struct shm *shm, struct inbox *inbox, struct neighbour *owner,
                       uint64_t *ticket)
{
    *ticket = atomic_load_explicit(&inbox->claimed, memory_order_relaxed);
    do {
        if (*ticket >= owner->emptied + CELLS)
            owner->emptied = atomic_load_explicit(&inbox->emptied, memory_order_acquire);
        if (*ticket >= owner->emptied + CELLS) {
            atomic_store_explicit(&shm->own->filling, 0, memory_order_release);
            return false;
        }
        atomic_store_explicit(&shm->own->filling, name_of_cell(shm, inbox, *ticket),
                              memory_order_release);
    } while (!atomic_compare_exchange_weak_explicit(&inbox->claimed, ticket, *ticket + 1,
                                                    memory_order_release, memory_order_relaxed));
    return true;
}

static size_t send_bytes(struct tt_transport *self, int peer, const struct iovec parts[2])
{
    struct shm *shm = from_base(self);
    struct neighbour *owner = find_neighbour(shm, peer);
    struct inbox *inbox = &shm->inboxes[owner - shm->neighbours];
    uint64_t ticket = 0;
    if (!claim_cell(shm, inbox, owner, &ticket))
        return 0;
    struct cell *cell = &inbox->cells[ticket % CELLS];
    size_t bytes = tt_copy_parts(cell->data, sizeof cell->data, parts);
    cell->sender = shm->rank;
    cell->bytes = (uint32_t)bytes;
    atomic_store_explicit(&cell->filled, ticket + 1, memory_order_release);
    return bytes;
}

static bool poll_inbox(struct tt_transport *self)
{
    struct inbox *inbox = from_base(self)->own;
    uint64_t first = atomic_load_explicit(&inbox->emptied, memory_order_relaxed);
    uint64_t ticket = first;
    for (; ticket < first + CELLS; ticket++) {
        struct cell *cell = &inbox->cells[ticket % CELLS];
        if (atomic_load_explicit(&cell->filled, memory_order_acquire) != ticket + 1)
            break;
        if (cell->bytes <= sizeof cell->data && find_neighbour(from_base(self), cell->sender))
            tt_stream_deliver(self->net, cell->sender, cell->data, cell->bytes);
        atomic_store_explicit(&inbox->emptied, ticket + 1, memory_order_release);
    }
    return ticket != first;
}

/* Each rank holds a lock on one byte of the arena, which the kernel drops when the process ends. A
 * stopped process keeps it. */
static struct flock lock_of(ptrdiff_t neighbour)
{
    return (struct flock){
        .l_type = F_WRLCK, .l_whence = SEEK_SET, .l_start = neighbour, .l_len = 1};
}

static bool has_died(const struct shm *shm, ptrdiff_t neighbour)
{
    struct flock lock = lock_of(neighbour);
    return fcntl(shm->arena, F_OFD_GETLK, &lock) == 0 && lock.l_type == F_UNLCK;
}

/* A process's own lock would go as soon as it closed any descriptor of the arena. So the lock
 * belongs to a second opening of the file, which only one mapping keeps alive. The program has no
 * descriptor of that to close, and a forked child does not inherit it. */
static tutti_status take_liveness_lock(struct shm *shm)
{
    char path[32];
    snprintf(path, sizeof path, "/proc/self/fd/%d", shm->arena);
    struct flock lock = lock_of(shm->own - shm->inboxes);
    int fd = open(path, O_RDWR | O_CLOEXEC);
    void *page = fd < 0 ? MAP_FAILED : mmap(NULL, 1, PROT_NONE, MAP_SHARED, fd, 0);
    shm->lock_page = page == MAP_FAILED ? NULL : page;
    bool is_locked = shm->lock_page && madvise(page, 1, MADV_DONTFORK) == 0 &&
                     fcntl(fd, F_OFD_SETLK, &lock) == 0;
    int cause = errno;
    if (fd >= 0)
        close(fd);
    if (!is_locked)
        return TT_FAIL(TUTTI_ERR_RESOURCE, "cannot lock shared memory through %s: %s", path,
                       tt_errno_text(cause));
    return TUTTI_OK;
}

/* A cell that a dead rank claimed would hold up all that come after it. */
static void skip_orphan(struct tt_transport *self)
{
    struct shm *shm = from_base(self);
    struct inbox *inbox = shm->own;
    uint64_t ticket = atomic_load(&inbox->emptied);
    if (atomic_load(&inbox->claimed) == ticket)
        return;
    uint64_t name = name_of_cell(shm, inbox, ticket);
    for (int i = 0; i < shm->count; i++)
        if (atomic_load(&shm->inboxes[i].filling) == name && !has_died(shm, i))
            return;
    if (atomic_load(&inbox->cells[ticket % CELLS].filled) != ticket + 1)
        atomic_store(&inbox->emptied, ticket + 1);
}

static void check_liveness(struct tt_transport *self, int peer)
{
    struct shm *shm = from_base(self);
    if (!has_died(shm, find_neighbour(shm, peer) - shm->neighbours))
        return;
    /* What it sent before it ended still counts. */
    uint64_t sent = atomic_load(&shm->own->claimed);
    skip_orphan(self);
    poll_inbox(self);
    if (atomic_load(&shm->own->emptied) < sent)
        return;
    tt_set_error("its process has ended");
    tt_net_give_up(self->net, peer, true);
}

static int doze(struct tt_transport *self)
{
    struct shm *shm = from_base(self);
    char ring = 0;
    recv(shm->doorbell, &ring, sizeof ring, 0);
    atomic_exchange(&shm->own->is_dozing, true);
    return shm->doorbell;
}

static void wake(struct tt_transport *self, int peer)
{
    struct shm *shm = from_base(self);
    struct inbox *inbox = &shm->inboxes[find_neighbour(shm, peer) - shm->neighbours];
    if (atomic_exchange(&inbox->is_dozing, false))
        tt_handoff_ring(shm->doorbell, &inbox->doorbell);
}

static void close_shm(struct tt_transport *self)
{
    struct shm *shm = from_base(self);
    tt_extent_unmap(&shm->extent, shm->count);
    if (shm->lock_page)
        munmap(shm->lock_page, 1);
    if (shm->doorbell >= 0)
        close(shm->doorbell);
    free(shm);
}

static tutti_status move_in(struct shm *shm, struct tt_arena *arena)
{
    size_t bytes = (size_t)shm->count * sizeof(struct inbox);
    uint64_t offset = tt_arena_reserve_once(arena, &arena->header->inboxes, bytes);
    TT_TRY(tt_extent_map(arena, offset, bytes, &shm->extent));
    shm->inboxes = (void *)shm->extent.data;
    shm->own = &shm->inboxes[find_neighbour(shm, shm->rank) - shm->neighbours];
    shm->arena = arena->fd;
    TT_TRY(tt_handoff_open(&shm->doorbell, &shm->own->doorbell));
    return take_liveness_lock(shm);
}

tutti_status tt_shm_open(const struct tt_transport_context *context, struct tt_arena *arena,
                         struct tt_transport **transport)
{
    static const struct tt_transport_ops ops = {
        .id = TT_TRANSPORT_SHM,
        .eager_limit = 32 * TT_KIB,
        .send = send_bytes,
        .poll = poll_inbox,
        .close = close_shm,
        .do_housekeeping = skip_orphan,
        .check_liveness = check_liveness,
        .doze = doze,
        .wake = wake,
    };
    const struct tt_boot *boot = context->boot;
    int count = context->directory->neighbours;
    struct shm *shm = calloc(1, sizeof *shm + (size_t)count * sizeof *shm->neighbours);
    if (!shm)
        return TT_NO_MEMORY("the shm transport");
    shm->base = (struct tt_transport){.ops = &ops, .net = context->net};
    shm->rank = boot->rank;
    for (int rank = 0; rank < boot->size; rank++)
        if (tt_is_neighbour(context->directory, rank))
            shm->neighbours[shm->count++].rank = rank;

    shm->doorbell = -1;
    tutti_status status = move_in(shm, arena);
    if (status == TUTTI_OK)
        *transport = &shm->base;
    else
        close_shm(&shm->base);
    return status;
}
