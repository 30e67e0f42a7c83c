#include "shm/memory/bulk.h"

#include <string.h>

enum {
    FIRST_LAP = 16, /* payloads */
    TRAFFIC_PER_GROWTH = 32,
    LONG_PAYLOAD = 16 * 1024, /* with these, few calls pass before the whole lap has been touched */
};

/* The channel may have been closed since. Its memory stays mapped, and a later channel in the same
 * room has only higher steps. If the writer's note of the lease has gone, the room has lost its
 * pages, which it does only once all have left it. */
static bool has_been_read(const struct tt_lease *lease)
{
    if (!tt_has_reached(&tt_slot_of(lease->slots, lease->rank, 0)->leased, lease->step))
        return true;
    for (int rank = 0; rank < lease->size; rank++) {
        const struct tt_slot *next = tt_slot_of(lease->slots, rank, lease->step + 1);
        if (!tt_has_reached(&tt_slot_of(lease->slots, rank, 0)->finished, lease->step) &&
            !tt_has_reached(&next->step, lease->step + 1))
            return false;
    }
    return true;
}

/* Looking at the readers' lines takes time, so mostly only what is known already is used. */
static void take_back(struct tt_bulk *bulk, const struct tt_lease *new_lease, uint64_t read_before,
                      bool looks_at_readers)
{
    int kept = 0;
    for (int i = 0; i < bulk->count; i++) {
        const struct tt_lease *lease = &bulk->leases[i];
        bool is_known_read = lease->slots == new_lease->slots && lease->step < read_before;
        if (!is_known_read && !(looks_at_readers && has_been_read(lease)))
            bulk->leases[kept++] = *lease;
    }
    bulk->count = kept;
}

/* Puts the lease into the first gap of `bytes` between `from` and `until`. */
static bool fit(struct tt_bulk *bulk, struct tt_lease *lease, size_t bytes, size_t from,
                size_t until)
{
    int next = 0;
    for (; next < bulk->count && bulk->leases[next].start < from + bytes; next++)
        from = tt_max(from, bulk->leases[next].end);
    if (from + bytes > until || bulk->count == TT_MOST_LEASES)
        return false;
    lease->start = from;
    lease->end = from + bytes;
    memmove(&bulk->leases[next + 1], &bulk->leases[next],
            (size_t)(bulk->count - next) * sizeof *lease);
    bulk->leases[next] = *lease;
    bulk->count++;
    bulk->cursor = bulk->drifts ? lease->end : 0;
    return true;
}

/* A page's first use costs both ends a fault, which takes longer than copying it. So the lap starts
 * short, and grows by so small a share of the traffic that those faults do not show. */
static size_t lap_for(struct tt_bulk *bulk, size_t bytes)
{
    if (bytes >= LONG_PAYLOAD)
        return bulk->lap;
    bulk->leased += bytes;
    return tt_min(bulk->lap, FIRST_LAP * bytes + bulk->leased / TRAFFIC_PER_GROWTH);
}

bool tt_bulk_lease(struct tt_bulk *bulk, struct tt_lease *lease, size_t bytes, uint64_t read_before)
{
    bytes = tt_round_up(bytes, TT_PREFETCH_SPAN);
    atomic_store_explicit(&tt_slot_of(lease->slots, lease->rank, 0)->leased, lease->step,
                          memory_order_relaxed);
    pthread_mutex_lock(&bulk->lock);
    take_back(bulk, lease, read_before, false);
    bool has_room = fit(bulk, lease, bytes, bulk->cursor, lap_for(bulk, bytes)) ||
                    fit(bulk, lease, bytes, 0, bulk->lap);
    if (!has_room) {
        take_back(bulk, lease, read_before, true);
        has_room = fit(bulk, lease, bytes, 0, bulk->bytes);
    }
    pthread_mutex_unlock(&bulk->lock);
    return has_room;
}
