#include "node/channel.h"

#include <limits.h>
#include <linux/futex.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "mem/streaming.h"

/* An older line may be slow only because it has left every cache. */
#define FRESH_FOR (100 * TT_MICROSECOND)

enum {
    FARTHEST = 3
};

size_t tt_channel_bytes(int size)
{
    size_t of_a_rank = TT_SLOTS * (sizeof(struct tt_slot) + TT_BULK_AREA) +
                       (size_t)TT_BROAD_AREAS * TT_BROAD_PAYLOAD + TT_CELLS_PAYLOAD;
    /* Only two ranks touch the reply cell, and an untouched page takes no memory. */
    size_t of_all = sizeof(struct tt_bell) + TT_PREFETCH_SPAN + TT_REPLY_PAYLOAD;
    return of_all + (size_t)size * (sizeof(int) + of_a_rank);
}

/* A power of two, so that each cell starts on a page if it is as large. */
static size_t cell_bytes(int size)
{
    size_t bytes = TT_BULK_PAYLOAD;
    while (bytes * (size_t)size > TT_CELLS_PAYLOAD)
        bytes /= 2;
    return bytes;
}

tutti_status tt_channel_open(struct tt_channel *channel, const struct tt_arena *arena,
                             uint64_t offset, int rank, int size)
{
    *channel = (struct tt_channel){.rank = rank, .size = size, .step = 1};
    TT_TRY(tt_extent_map(arena, offset, tt_channel_bytes(size), &channel->extent));
    channel->bell = (void *)channel->extent.data;
    channel->slots = (void *)(channel->bell + 1);
    channel->cpus = (void *)(channel->slots + (size_t)size * TT_SLOTS);
    channel->bulk = (char *)(channel->cpus + size);
    channel->bulk += -(uintptr_t)channel->bulk % TT_PREFETCH_SPAN;
    channel->broad = channel->bulk + (size_t)size * TT_SLOTS * TT_BULK_AREA;
    channel->cells = channel->broad + (size_t)size * TT_BROAD_AREAS * TT_BROAD_PAYLOAD;
    channel->cell_bytes = cell_bytes(size);
    channel->reply_cell = channel->cells + (size_t)size * TT_CELLS_PAYLOAD;
    return TUTTI_OK;
}

/* A longer lap gives lines more time to leave their readers' L2s. But all ranks' laps should take
 * no more than a quarter of the L3. */
void tt_channel_fit_to_cache(struct tt_channel *channel, size_t cache_bytes)
{
    size_t areas = (size_t)channel->size * TT_SLOTS;
    channel->cache_bytes = cache_bytes;
    channel->lap = TT_BULK_AREA;
    while (channel->lap > TT_BULK_PAYLOAD && channel->lap * areas > cache_bytes / 4)
        channel->lap /= 2;
}

tutti_status tt_channel_plant_trees(struct tt_channel *channel, const uint32_t *places)
{
    channel->families = malloc(2 * sizeof *channel->families);
    if (!channel->families)
        return TT_NO_MEMORY("a node's tree");
    TT_TRY(tt_family_find(&channel->families[0], NULL, channel->rank, channel->size));
    return tt_family_find(&channel->families[1], places, channel->rank, channel->size);
}

static int note_cpu(const struct tt_channel *channel)
{
    int cpu = sched_getcpu();
    if (atomic_load_explicit(&channel->cpus[channel->rank], memory_order_relaxed) != cpu)
        atomic_store_explicit(&channel->cpus[channel->rank], cpu, memory_order_relaxed);
    return cpu;
}

void tt_channel_call_out(const struct tt_channel *channel)
{
    struct tt_slot *slot = tt_channel_slot(channel, channel->rank, channel->step);
    atomic_store_explicit(&slot->echo, (uint64_t)tt_now(), memory_order_relaxed);
    atomic_store_explicit(&slot->echo_cpu, note_cpu(channel), memory_order_relaxed);
}

bool tt_channel_listens_to(const struct tt_channel *channel, int peer)
{
    if (!channel->is_any_crowded)
        return peer + channel->rank == channel->size - 1 && (peer == 0 || channel->rank == 0);
    for (int back = 1; back < channel->size; back++) {
        int rank = (peer + channel->size - back) % channel->size;
        if (!tt_channel_on_one_core(channel, rank, peer))
            return rank == channel->rank;
    }
    return false;
}

/* Ranks move, and so do a virtual machine's cores, so this is measured again and again. */
void tt_channel_gauge_distance(struct tt_channel *channel, int peer)
{
    if (tt_channel_keeps_to_cache(channel) || !tt_channel_listens_to(channel, peer))
        return;
    const struct tt_slot *slot = tt_channel_slot(channel, peer, channel->step);
    bool is_far = tt_is_as_far_as_memory(&slot->echo);
    if (slot->echo_cpu == sched_getcpu() || (is_far && tt_now() - (int64_t)slot->echo > FRESH_FOR))
        return;
    channel->distance =
        is_far ? tt_min_int(channel->distance + 1, FARTHEST) : tt_max_int(channel->distance - 1, 0);
    if (channel->distance % FARTHEST == 0 && channel->bell->is_spread != is_far)
        channel->bell->is_spread = is_far;
}

bool tt_channel_shares_core(const struct tt_channel *channel, int rank)
{
    for (int other = 0; other < channel->size; other++)
        if (other != rank && tt_channel_on_one_core(channel, rank, other))
            return true;
    return false;
}

bool tt_channel_comes_within(const struct tt_channel *channel, int rank, uint64_t step,
                             int64_t nanoseconds)
{
    for (int64_t end = tt_now() + nanoseconds; tt_now() < end;)
        if (tt_channel_has_published(channel, rank, step))
            return true;
    return false;
}

int tt_channel_count_core_at(const struct tt_channel *channel, uint64_t step)
{
    int sharers = 0;
    for (int rank = 0; rank < channel->size; rank++) {
        if (!tt_channel_on_one_core(channel, rank, channel->rank))
            continue;
        if (rank != channel->rank && !tt_channel_has_published(channel, rank, step))
            return 0;
        sharers++;
    }
    return sharers;
}

/* Whether the others on this core are as far as this rank, and so would only yield in turn, and are
 * so many that it would take long to get the core back. */
static bool is_worth_keeping_core(const struct tt_channel *channel, uint64_t step)
{
    note_cpu(channel);
    return tt_channel_count_core_at(channel, step) > 2;
}

bool tt_channel_await_in_turns(const struct tt_channel *channel, int rank, uint64_t step,
                               enum tt_wait_kind kind)
{
    for (int yields = 0; yields < TT_DIRECT_YIELDS; yields++) {
        if (kind == TT_FOR_SHORT_STEP_OF_ALL && is_worth_keeping_core(channel, step) &&
            tt_channel_comes_within(channel, rank, step, TT_KEEP_CORE_FOR))
            return true;
        sched_yield();
        if (tt_channel_has_published(channel, rank, step))
            return true;
    }
    return false;
}

bool tt_channel_look_back(struct tt_channel *channel)
{
    uint64_t horizon = channel->step - TT_SLOTS / 2;
    for (int rank = 0; rank < channel->size; rank++) {
        if (rank == channel->rank)
            continue;
        for (; !tt_channel_has_published(channel, rank, horizon); horizon--)
            if (horizon == tt_channel_next_horizon(channel))
                return false;
    }
    channel->horizon = horizon;
    return true;
}

void tt_channel_close(struct tt_channel *channel)
{
    free(channel->families);
    tt_extent_unmap(&channel->extent, channel->size);
}

void tt_channel_arm(struct tt_channel *channel)
{
    atomic_store(&channel->bell->armed, 1);
}

void tt_channel_doze(struct tt_channel *channel, int64_t nanoseconds)
{
    struct timespec limit = tt_timespec(nanoseconds);
    syscall(SYS_futex, &channel->bell->armed, FUTEX_WAIT, 1, &limit, NULL, 0);
}

void tt_channel_wake(struct tt_channel *channel)
{
    if (atomic_exchange(&channel->bell->armed, 0))
        syscall(SYS_futex, &channel->bell->armed, FUTEX_WAKE, INT_MAX, NULL, NULL, 0);
}
