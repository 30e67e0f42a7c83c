#include "rma/window.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/mman.h>

#include "progress/helper.h"

static int neighbours_in(const struct tt_context *context)
{
    return tt_layout_node_size(&context->layout, context->layout.node_of[context->rank]);
}

uint64_t tt_window_reserve(const struct tt_context *context, size_t bytes)
{
    size_t neighbours = (size_t)neighbours_in(context);
    if (neighbours == 1 || context->layout.local_of[context->rank] > 0)
        return 0;
    return tt_arena_reserve(context->engine->arena, neighbours * tt_window_stride(bytes));
}

static tutti_status map(struct tt_window *window, uint64_t room)
{
    const struct tt_context *context = window->context;
    size_t stride = tt_window_stride(window->bytes);
    size_t neighbours = (size_t)neighbours_in(context);
    if (neighbours > 1) {
        TT_TRY(tt_extent_map(context->engine->arena, room, neighbours * stride, &window->shared));
        window->own =
            window->shared.data + (size_t)context->layout.local_of[context->rank] * stride;
        return TUTTI_OK;
    }
    /* Shared, so that a fork never moves this process off the pages that the NIC has. A child does
     * not inherit it, or it could write there. */
    void *own = mmap(NULL, stride, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (own == MAP_FAILED)
        return TT_FAIL(TUTTI_ERR_RESOURCE, "cannot map a window of %zu bytes: %s", window->bytes,
                       tt_errno_text(errno));
    madvise(own, stride, MADV_DONTFORK);
    window->own = own;
    return TUTTI_OK;
}

tutti_status tt_window_open(struct tt_window *window, struct tt_link *windows,
                            struct tt_call_queue *queue, size_t bytes, uint64_t room)
{
    struct tt_context *context = queue->context;
    struct tt_progress *progress = queue->progress;
    /* The ranks have just made a call together, so its number names the window. */
    *window = (struct tt_window){.queue = queue,
                                 .context = context,
                                 .context_id = context->id,
                                 .serial = tt_history_calls(&context->history),
                                 .bytes = bytes};
    tutti_status status = map(window, room);
    tt_engine_lock(context->engine);
    tt_list_append(windows, &window->link);
    progress->on_active_message = tt_emulated_handle;
    progress->handler_context = windows;
    progress->open_windows++;
    tt_helper_wake(progress);
    tt_engine_unlock(context->engine);
    return status;
}

void tt_window_register(struct tt_window *window, bool prefers_device, struct tt_window_key *key)
{
    struct tt_engine *engine = window->context->engine;
    struct tt_transport *nic = tt_net_remote(engine->net);
    if (!nic || !nic->one_sided || window->context->layout.nodes == 1)
        return;
    tt_engine_lock(engine);
    window->registration = nic->one_sided->open_window(
        nic, (struct iovec){window->own, tt_window_stride(window->bytes)}, prefers_device, key);
    tt_engine_unlock(engine);
}

static void deregister(struct tt_window *window)
{
    struct tt_transport *nic = tt_net_remote(window->context->engine->net);
    if (window->registration)
        nic->one_sided->close_window(nic, window->registration);
    window->registration = NULL;
    free(window->keys);
    window->keys = NULL;
}

void tt_window_adopt(struct tt_window *window, struct tt_window_key *keys)
{
    struct tt_engine *engine = window->context->engine;
    bool all_are_open = true;
    for (int rank = 0; rank < window->context->layout.size; rank++)
        all_are_open &= keys[rank].is_open != 0;
    tt_engine_lock(engine);
    window->keys = keys;
    if (all_are_open)
        window->nic = tt_net_remote(engine->net);
    else
        deregister(window);
    tt_engine_unlock(engine);
}

static void release(struct tt_window *window)
{
    window->tracker.is_abandoned = true;
    deregister(window);
    if (window->shared.data)
        tt_extent_unmap(&window->shared, neighbours_in(window->context));
    else if (window->own)
        munmap(window->own, tt_window_stride(window->bytes));
    window->queue->progress->open_windows--;
    window->context = NULL;
}

void tt_window_close(struct tt_window *window)
{
    struct tt_engine *engine = window->context->engine;
    tt_engine_lock(engine);
    release(window);
    /* Otherwise the transport still points to the tracker. */
    if (window->tracker.pending == 0) {
        tt_list_remove(&window->link);
        free(window);
    }
    tt_engine_unlock(engine);
}

void tt_windows_close(struct tt_link *windows)
{
    TT_FOR_EACH (at, windows) {
        struct tt_window *window = TT_CONTAINER(at, struct tt_window, link);
        if (window->context)
            release(window);
    }
}

void tt_windows_free(struct tt_link *windows)
{
    TT_FOR_EACH (at, windows)
        free(TT_CONTAINER(at, struct tt_window, link));
}
