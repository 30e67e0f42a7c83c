/* Starting accesses to a window, and waiting for them. */
#include "fault/failure.h"
#include "fault/stalls.h"
#include "progress/helper.h"
#include "progress/wait.h"
#include "rma/window.h"

struct patience {
    struct tt_waiter waiter;
    struct tt_stall stall;
    uint64_t progress;
};

static struct patience begin_waiting(const struct tt_window *window)
{
    return (struct patience){{.progress = window->queue->progress, .is_interruptible = true},
                             .progress = 1};
}

static int awaited_peer(const struct tt_window *window, int otherwise)
{
    for (int i = 0; i < TT_MOST_EMULATED; i++)
        if (window->emulated[i].is_open)
            return window->emulated[i].peer;
    return window->tracker.has_failed || otherwise < 0 ? window->tracker.peer : otherwise;
}

static tutti_status judge(struct tt_window *window, struct patience *patience, int peer)
{
    struct tt_context *context = window->context;
    const char *loss = tt_net_loss(context->engine->net, peer);
    char them[TT_RANK_TEXT];
    if (loss)
        tt_comm_fail_by_loss(window->queue->watch, peer,
                             TT_FAIL(TUTTI_ERR_LOST, "an access to a window: lost %s: %s",
                                     tt_rank_text(context, peer, them), loss));
    else if (window->tracker.has_failed)
        return TT_FAIL(TUTTI_ERR_LOST, "an access to a window: the NIC of %s did not carry it out",
                       tt_rank_text(context, peer, them));
    if (tt_has_failed(context))
        return tt_failure_raise(&context->failure);
    uint64_t progress = patience->progress + ((uint64_t)window->tracker.pending << 40);
    return tt_watch_peer(window->queue->watch, peer, &patience->stall, progress,
                         "an access to a window");
}

static tutti_status fail(struct tt_window *window, tutti_status status)
{
    window->tracker.is_abandoned = true;
    tt_failure_keep(&window->failure, status);
    tt_linger_if_failed(window->queue);
    return status;
}

/* Waits for `peer`, or with -1 for whoever has accesses pending. */
static tutti_status wait_a_little(struct tt_window *window, struct patience *patience, int peer)
{
    tutti_status status = judge(window, patience, awaited_peer(window, peer));
    if (status != TUTTI_OK)
        return fail(window, status);
    tt_wait_a_little(&patience->waiter);
    status = tt_abort_if_interrupted(&patience->waiter, window->queue);
    return status == TUTTI_OK ? status : fail(window, status);
}

static char *memory_of(const struct tt_window *window, int rank)
{
    const struct tt_context *context = window->context;
    const struct tt_layout *layout = &context->layout;
    if (window->nic || layout->node_of[rank] != layout->node_of[context->rank])
        return NULL;
    if (rank == context->rank)
        return window->own;
    return window->shared.data + (size_t)layout->local_of[rank] * tt_window_stride(window->bytes);
}

static tutti_status send_away(struct tt_window *window, struct tt_access access, int rank)
{
    struct patience patience = begin_waiting(window);
    while (access.bytes > 0) {
        size_t started = window->nic
                             ? window->nic->one_sided->access(window->nic, &access,
                                                              &window->keys[rank], &window->tracker)
                             : tt_emulate_access(window, &access);
        if (started == 0) {
            TT_TRY(wait_a_little(window, &patience, access.peer));
            continue;
        }
        access.bytes -= started;
        access.offset += started;
        access.data = access.bytes > 0 ? access.data + started : NULL;
        patience.progress += started;
    }
    return TUTTI_OK;
}

static tutti_status unlock(struct tt_window *window, tutti_status status)
{
    tt_helper_wake(window->queue->progress);
    tt_engine_unlock(window->context->engine);
    return status;
}

tutti_status tt_window_access(struct tt_window *window, struct tt_access access)
{
    int rank = access.peer;
    char *memory = memory_of(window, rank);
    tt_engine_lock(window->context->engine);
    if (window->failure.status != TUTTI_OK)
        return unlock(window, tt_failure_raise(&window->failure));
    if (memory && access.bytes > 0)
        tt_access_in_memory(&access, memory);
    access.peer = window->context->job_ranks[rank];
    return unlock(window, memory ? TUTTI_OK : send_away(window, access, rank));
}

tutti_status tt_window_flush(struct tt_window *window)
{
    struct patience patience = begin_waiting(window);
    tt_engine_lock(window->context->engine);
    if (window->failure.status != TUTTI_OK)
        return unlock(window, tt_failure_raise(&window->failure));
    /* A rank that spins on a word nearby must still serve the one that is to change it. */
    tt_progress_poll(window->queue->progress, NULL);
    tutti_status status = TUTTI_OK;
    while (status == TUTTI_OK && (window->tracker.pending > 0 || window->tracker.has_failed))
        status = wait_a_little(window, &patience, -1);
    atomic_thread_fence(memory_order_seq_cst);
    return unlock(window, status);
}
