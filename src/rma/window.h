/* A window is memory that a communicator's ranks reach without any call by its owner.
 *
 * A NIC's atomics are not atomic against a CPU's, so each window uses only one kind. Either every
 * access goes through the owner's NIC, even the owner's own. Or a CPU makes every access: a rank on
 * the owner's node through shared memory, and the owner itself for any other rank, which asks for
 * that by an active message. The latter is called emulated RMA. */
#ifndef TT_RMA_WINDOW_H
#define TT_RMA_WINDOW_H

#include "net/one_sided.h"
#include "progress/progress.h"

enum {
    TT_MOST_EMULATED = 64
};

/* An access that its owner has been asked to make. */
struct tt_emulated_access {
    bool is_open;
    int peer;
    struct iovec result;
};

struct tt_window {
    struct tt_link link; /* in the rank's list of windows */
    struct tt_call_queue *queue;
    struct tt_context *context; /* NULL once it is closed */
    uint64_t context_id;
    uint64_t serial;
    size_t bytes;            /* of each rank */
    struct tt_extent shared; /* the node's ranks' memory, side by side */
    char *own;

    struct tt_transport *nic; /* NULL if CPUs make the accesses */
    void *registration;
    struct tt_window_key *keys; /* by rank */

    struct tt_tracker tracker;
    struct tt_emulated_access emulated[TT_MOST_EMULATED];
    struct tt_failure failure; /* once set, every access fails with it */
};

/* Reserves room in the arena, if this is the first of its node's ranks. */
uint64_t tt_window_reserve(const struct tt_context *context, size_t bytes);
/* Makes this rank's part of a window for CPUs, and adds it to `windows`. `room` is from the node's
 * first rank. It needs closing even after a failure. */
tutti_status tt_window_open(struct tt_window *window, struct tt_link *windows,
                            struct tt_call_queue *queue, size_t bytes, uint64_t room);
/* Registers the window with the NIC. It leaves `key` closed if no NIC can serve it. */
void tt_window_register(struct tt_window *window, bool prefers_device, struct tt_window_key *key);
/* Takes over all ranks' keys, and turns to the NICs if each of them is open. */
void tt_window_adopt(struct tt_window *window, struct tt_window_key *keys);
/* Frees `window`: at once, or if an access is still pending, in tt_windows_free. */
void tt_window_close(struct tt_window *window);
/* At the end of the job, the first comes before the transports close, and the second after. */
void tt_windows_close(struct tt_link *windows);
void tt_windows_free(struct tt_link *windows);

static inline size_t tt_window_stride(size_t bytes)
{
    return tt_round_up(tt_max(bytes, 1), TT_CACHE_LINE);
}

/* access.c. Here `access.peer` is a rank of the communicator. */
tutti_status tt_window_access(struct tt_window *window, struct tt_access access);
tutti_status tt_window_flush(struct tt_window *window);

/* emulated.c. These need the engine's lock. */
void tt_access_in_memory(const struct tt_access *access, char *window);
/* Starts some of an access, and returns how many bytes. */
size_t tt_emulate_access(struct tt_window *window, const struct tt_access *access);
/* The handler of active messages, whose argument is the list of windows. */
void tt_emulated_handle(const struct tt_active_message *message, void *windows);

#endif
