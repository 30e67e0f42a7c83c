/* Windows: memory that a communicator's ranks reach without their owner's calls.
 *
 * A NIC's atomics are not atomic against a CPU's, so each window uses one kind. Either every access
 * goes through the owner's NIC, the owner's own too. Or a CPU makes every one: a neighbour's
 * through shared memory, and the owner's for a rank that asks by letter. */
#ifndef TT_ENGINE_WINDOW_H
#define TT_ENGINE_WINDOW_H

#include "engine/engine.h"
#include "mem/arena.h"
#include "net/one_sided.h"

enum {
    TT_MAX_ERRANDS = 64
};

/* An access that its owner has been asked to make. */
struct tt_errand {
    bool is_open;
    int peer;
    struct iovec result;
};

struct tt_window {
    struct tt_link link;        /* in the engine's list */
    struct tt_context *context; /* NULL once it is closed */
    uint64_t context_id;
    uint64_t serial;
    size_t bytes;            /* of each rank */
    struct tt_extent shared; /* the node's ranks' memory, side by side */
    char *own;

    struct tt_transport *nic; /* NULL if CPUs make the accesses */
    void *exposure;
    struct tt_window_key *keys; /* by rank */

    struct tt_tracker tracker;
    struct tt_errand errands[TT_MAX_ERRANDS];
    struct tt_failure failure; /* once set, every access fails with it */
};

/* Room in the arena, which serves if this is the first of its node's ranks. */
uint64_t tt_window_reserve(const struct tt_context *context, size_t bytes);
/* Local. It makes a window for CPUs, with `room` from the node's first rank. */
tutti_status tt_window_open(struct tt_window *window, struct tt_context *context, size_t bytes,
                            uint64_t room);
/* Leaves `key` closed if no NIC can serve it. */
void tt_window_expose(struct tt_window *window, bool prefers_device, struct tt_window_key *key);
/* Takes over all ranks' keys, and turns to the NICs if each is open. */
void tt_window_adopt(struct tt_window *window, struct tt_window_key *keys);
/* Frees `window`, at once or else with the engine. */
void tt_window_close(struct tt_window *window);
/* The first comes before the transports close, and the second after. */
void tt_windows_close(struct tt_engine *engine);
void tt_windows_free(struct tt_engine *engine);

static inline size_t tt_window_stride(size_t bytes)
{
    return tt_round_up(tt_max(bytes, 1), TT_CACHE_LINE);
}

/* access.c. Here `access.peer` is a rank of the communicator. */
tutti_status tt_window_access(struct tt_window *window, struct tt_access access);
tutti_status tt_window_flush(struct tt_window *window);

/* errands.c. These hold the engine's lock. */
void tt_access_in_memory(const struct tt_access *access, char *window);
/* Starts some of an access, and returns how many bytes. */
size_t tt_errand_send(struct tt_window *window, const struct tt_access *access);
bool tt_errands_serve(struct tt_engine *engine);

#endif
