/* The one-sided calls. */
#include <stdlib.h>

#include "api/collectives.h"
#include "rma/window.h"

#define LARGEST_WINDOW ((size_t)1 << 38)

struct tutti_window {
    struct tt_window base; /* first, since the layer below frees it */
    tutti_comm *comm;
};

struct record {
    uint64_t bytes;
    uint64_t room;
};

static tutti_status allgather(const void *mine, void *all, size_t bytes, tutti_comm *comm)
{
    return tt_collective_run_uncounted(
        &(struct tt_arguments){TT_ALLGATHER, mine, all, bytes, .type = TUTTI_U8}, comm);
}

static tutti_status agree_on_room(tutti_comm *comm, size_t bytes, struct record *records,
                                  uint64_t *room)
{
    const struct tt_context *context = &comm->context;
    struct record mine = {bytes, tt_window_reserve(context, bytes)};
    TT_TRY(allgather(&mine, records, sizeof mine, comm));
    char them[TT_RANK_TEXT];
    char first[TT_RANK_TEXT];
    for (int rank = 1; rank < comm->context.layout.size; rank++)
        if (records[rank].bytes != records[0].bytes)
            return TT_FAIL(
                TUTTI_ERR_MISMATCH, "tutti_window_create: %s asks for %zu bytes, %s for %zu",
                tt_rank_text(context, context->job_ranks[rank], them), (size_t)records[rank].bytes,
                tt_rank_text(context, context->job_ranks[0], first), (size_t)records[0].bytes);
    *room =
        records[tt_layout_rank(&context->layout, context->layout.node_of[context->rank], 0)].room;
    return TUTTI_OK;
}

/* This takes over `keys`. It ends with a collective, so no access can come before its window. */
static tutti_status set_up(tutti_window *window, size_t bytes, unsigned flags, uint64_t room,
                           struct tt_window_key *keys)
{
    tutti_comm *comm = window->comm;
    struct tt_window_key key = {0};
    tutti_status own =
        tt_window_open(&window->base, &comm->job->windows, &comm->queue, bytes, room);
    if (own == TUTTI_OK)
        tt_window_register(&window->base, flags & TUTTI_IN_NIC_MEMORY, &key);
    tutti_status status = tt_comm_agree(comm, own, "a window");
    if (status == TUTTI_OK)
        status = allgather(&key, keys, sizeof key, comm);
    tt_window_adopt(&window->base, keys);
    return status;
}

static tutti_status check_creation(size_t bytes, unsigned flags, tutti_window **window)
{
    if (!window)
        return TT_NULL_ARGUMENT("tutti_window_create", "the place for the window");
    if (flags & ~(unsigned)TUTTI_IN_NIC_MEMORY)
        return TT_REFUSE("tutti_window_create: Tutti %s does not know all these flags",
                         PACKAGE_VERSION);
    if (bytes > LARGEST_WINDOW)
        return TT_REFUSE("tutti_window_create: %zu bytes are more than the limit of 256 GiB",
                         bytes);
    return TUTTI_OK;
}

tutti_status tutti_window_create(size_t bytes, unsigned flags, tutti_comm *comm,
                                 tutti_window **window)
{
    if (window)
        *window = NULL;
    if (!comm)
        return TT_NULL_ARGUMENT("tutti_window_create", "the communicator");
    TT_TRY(tt_comm_enter(comm, "tutti_window_create"));
    tutti_status status = check_creation(bytes, flags, window);
    if (!window || status != TUTTI_OK)
        return tt_comm_refuse(&comm->watch, status);
    tutti_window *made = calloc(1, sizeof *made);
    struct record *records = calloc((size_t)comm->context.layout.size, sizeof *records);
    struct tt_window_key *keys = calloc((size_t)comm->context.layout.size, sizeof *keys);
    uint64_t room = 0;
    bool has_memory = made && records && keys;
    status = has_memory ? agree_on_room(comm, bytes, records, &room)
                        : tt_comm_refuse(&comm->watch, TT_NO_MEMORY("a window"));
    free(records);
    if (!has_memory || status != TUTTI_OK) {
        free(made);
        free(keys);
        return status;
    }
    made->comm = comm;
    status = set_up(made, bytes, flags, room, keys);
    if (status != TUTTI_OK) {
        tt_window_close(&made->base);
        return status;
    }
    comm->holds++;
    *window = made;
    return TUTTI_OK;
}

void *tutti_window_base(const tutti_window *window)
{
    if (!window || (window->base.nic && window->base.keys[tutti_rank(window->comm)].is_on_device))
        return NULL;
    return window->base.own;
}

tutti_status tutti_window_free(tutti_window *window)
{
    if (!window)
        return TT_NULL_ARGUMENT("tutti_window_free", "the window");
    tutti_comm *comm = window->comm;
    TT_TRY(tt_check_process(comm, "tutti_window_free"));
    tutti_status status = tt_comm_agree(comm, tt_window_flush(&window->base), NULL);
    /* Others may still access the memory, and a NIC would end the link if it were gone. So it
     * stays. */
    if (status != TUTTI_OK && window->base.nic)
        return status;
    tt_window_close(&window->base);
    tt_comm_release(comm);
    return status;
}

static tutti_status check_access(const struct tt_access *access, const tutti_window *window)
{
    if (!window)
        return TT_REFUSE("the window is null");
    size_t size = window->base.bytes;
    TT_TRY(tt_check_rank(access->peer, "target", window->comm));
    if (access->offset > size || access->bytes > size - access->offset)
        return TT_REFUSE("%zu bytes at offset %zu lie outside the window of %zu", access->bytes,
                         (size_t)access->offset, size);
    if (tt_is_on_gpu(access->data))
        return TT_REFUSE("the buffer is GPU memory, which a window does not take");
    if (access->kind < TT_FETCH_ADD)
        return tt_check_buffer(access->data, access->bytes, "data");
    if (access->offset % sizeof(uint64_t) != 0)
        return TT_REFUSE("the offset %zu is no multiple of 8", (size_t)access->offset);
    return TUTTI_OK;
}

static tutti_status start(const char *name, struct tt_access access, tutti_window *window)
{
    tutti_status status = check_access(&access, window);
    if (!window || status != TUTTI_OK)
        return TT_FAIL(status, "%s: %s", name, tutti_last_error());
    TT_TRY(tt_check_process(window->comm, name));
    return tt_window_access(&window->base, access);
}

tutti_status tutti_put(const void *data, size_t bytes, int target, size_t offset,
                       tutti_window *window)
{
    return start("put", (struct tt_access){TT_PUT, target, offset, (char *)data, .bytes = bytes},
                 window);
}

tutti_status tutti_get(void *data, size_t bytes, int target, size_t offset, tutti_window *window)
{
    return start("get", (struct tt_access){TT_GET, target, offset, data, .bytes = bytes}, window);
}

tutti_status tutti_fetch_add(uint64_t addend, uint64_t *old, int target, size_t offset,
                             tutti_window *window)
{
    return start("fetch_add",
                 (struct tt_access){TT_FETCH_ADD, target, offset, (char *)old, sizeof *old,
                                    .operand = addend},
                 window);
}

tutti_status tutti_compare_swap(uint64_t expected, uint64_t desired, uint64_t *old, int target,
                                size_t offset, tutti_window *window)
{
    return start("compare_swap",
                 (struct tt_access){TT_COMPARE_SWAP, target, offset, (char *)old, sizeof *old,
                                    expected, desired},
                 window);
}

tutti_status tutti_flush(tutti_window *window)
{
    if (!window)
        return TT_NULL_ARGUMENT("tutti_flush", "the window");
    TT_TRY(tt_check_process(window->comm, "tutti_flush"));
    return tt_window_flush(&window->base);
}
