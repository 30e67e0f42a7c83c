#include "shm/distance.h"

/* An older line may be slow only because it has left every cache. */
#define FRESH_FOR (100 * TT_MICROSECOND)

/* A pair's distance rises with each far timing and falls with each near one, so that a single odd
 * timing changes nothing. */
enum {
    FAR = 2,
    FARTHEST = 3,
};

static _Atomic uint8_t *distance_to(const struct tt_channel *channel, int rank)
{
    size_t lower = (size_t)tt_min_int(rank, channel->rank);
    size_t higher = (size_t)tt_max_int(rank, channel->rank);
    return &channel->distances[lower * (size_t)channel->size + higher];
}

void tt_distance_stamp(const struct tt_channel *channel)
{
    struct tt_slot *slot = tt_channel_slot(channel, channel->rank, channel->step);
    tt_channel_note_cpu(channel);
    atomic_store_explicit(&slot->stamped_at, (uint64_t)tt_now(), memory_order_relaxed);
}

void tt_distance_measure(const struct tt_channel *channel, int writer)
{
    if (tt_channel_shares_core_with(channel, writer))
        return;
    /* A second reader could find the line in the first one's cache, so the first wipes the stamp.
     */
    _Atomic uint64_t *line = &tt_channel_slot(channel, writer, channel->step)->stamped_at;
    bool is_far = tt_is_as_far_as_memory(line);
    if (atomic_load_explicit(line, memory_order_relaxed) == 0)
        return;
    uint64_t stamped_at = atomic_exchange_explicit(line, 0, memory_order_relaxed);
    if (stamped_at == 0 || (is_far && (uint64_t)tt_now() - stamped_at > FRESH_FOR))
        return;
    _Atomic uint8_t *distance = distance_to(channel, writer);
    int before = atomic_load_explicit(distance, memory_order_relaxed);
    int after = is_far ? tt_min_int(before + 1, FARTHEST) : tt_max_int(before - 1, 0);
    if (after != before)
        atomic_store_explicit(distance, (uint8_t)after, memory_order_relaxed);
}

static bool was_found_far(const struct tt_channel *channel, int rank)
{
    return atomic_load_explicit(distance_to(channel, rank), memory_order_relaxed) >= FAR;
}

bool tt_is_far(const struct tt_channel *channel, int rank)
{
    if (rank != TT_ALL_OTHERS)
        return was_found_far(channel, rank) && !tt_channel_shares_core_with(channel, rank);
    bool has_any = false;
    for (int other = 0; other < channel->size; other++) {
        if (other == channel->rank || tt_channel_shares_core_with(channel, other))
            continue;
        if (!was_found_far(channel, other))
            return false;
        has_any = true;
    }
    return has_any;
}
