/* A rank's bulk memory, which holds its larger payloads on all its communicators.
 *
 * The rank leases a part for each payload, and says in the slot where that is. It takes the part
 * back once the payload's readers have finished with it. Nobody else writes this memory, so its
 * pages lie on the rank's own NUMA node. */
#ifndef TT_SHM_BULK_H
#define TT_SHM_BULK_H

#include <pthread.h>

#include "shm/slot.h"

enum {
    TT_MOST_LEASES = 256,
    /* Hardware prefetchers stop at these borders, so a large payload starts on one. */
    TT_PREFETCH_SPAN = 4096,
};

struct tt_lease {
    size_t start;
    size_t end;
    struct tt_slot *slots; /* of the payload's channel */
    int rank;
    int size;
    uint64_t step;
};

struct tt_bulk {
    size_t offset; /* in the pool's bulk memory */
    size_t bytes;
    /* Writing lines that a reader's cache still holds is slow. So if this `drifts`, each payload
     * follows the last, and comes back to a line only after a `lap`. */
    bool drifts;
    size_t lap;

    pthread_mutex_t lock;
    size_t cursor;
    size_t leased; /* in all */
    int count;
    struct tt_lease leases[TT_MOST_LEASES]; /* by start */
};

/* Finds room for `bytes`, and sets the start and end of the lease. On that lease's channel, all
 * payloads before the step `read_before` are known to have been read. Returns false if the payloads
 * that are still unread leave no room. Any thread may call it. */
bool tt_bulk_lease(struct tt_bulk *bulk, struct tt_lease *lease, size_t bytes,
                   uint64_t read_before);

#endif
