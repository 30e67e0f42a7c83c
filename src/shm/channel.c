#include "shm/channel.h"

#include <limits.h>
#include <linux/futex.h>
#include <sched.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

/* This is about one switch from process to process. */
#define KEEP_CORE_FOR (3 * TT_MICROSECOND)

enum {
    MOST_YIELDS = 8
};

size_t tt_channel_bytes(int size)
{
    size_t areas =
        (size_t)TT_SLOTS * TT_BULK_AREA + (size_t)TT_WIDE_AREAS * TT_WIDE_PAYLOAD + TT_SWAP_PAYLOAD;
    size_t of_a_rank = TT_SLOTS * sizeof(struct tt_slot) + sizeof(int) + (size_t)size + areas;
    size_t of_all = sizeof(struct tt_channel_header) + TT_PREFETCH_SPAN + TT_REPLY_PAYLOAD;
    return of_all + (size_t)size * of_a_rank;
}

/* Halves a power of two until `count` of it fit in `room`, or it is down to `least`. */
static size_t halve_to_fit(size_t bytes, size_t least, size_t count, size_t room)
{
    while (bytes > least && bytes * count > room)
        bytes /= 2;
    return bytes;
}

tutti_status tt_channel_open(struct tt_channel *channel, const struct tt_arena *arena,
                             uint64_t offset, struct tt_node_traits node, int rank, int size)
{
    size_t ranks = (size_t)size;
    *channel = (struct tt_channel){.rank = rank, .size = size, .step = 1, .node = node};
    TT_TRY(tt_extent_map(arena, offset, tt_channel_bytes(size), &channel->extent));
    channel->header = (void *)channel->extent.data;
    channel->slots = (void *)(channel->header + 1);
    channel->cpus = (void *)(channel->slots + ranks * TT_SLOTS);
    channel->distances = (void *)(channel->cpus + ranks);
    channel->bulk = (char *)(channel->distances + ranks * ranks);
    channel->bulk += -(uintptr_t)channel->bulk % TT_PREFETCH_SPAN;
    channel->wide = channel->bulk + ranks * TT_SLOTS * TT_BULK_AREA;
    channel->swap_buffers = channel->wide + ranks * TT_WIDE_AREAS * TT_WIDE_PAYLOAD;
    channel->reply_buffer = channel->swap_buffers + ranks * TT_SWAP_PAYLOAD;
    channel->swap_buffer_bytes = halve_to_fit(TT_BULK_PAYLOAD, 1, ranks, TT_SWAP_PAYLOAD);
    /* A longer lap gives lines more time to leave their readers' L2s. But all ranks' laps together
     * should take no more than a quarter of the L3. */
    channel->lap =
        halve_to_fit(TT_BULK_AREA, TT_BULK_PAYLOAD, ranks * TT_SLOTS, node.cache_bytes / 4);
    return TUTTI_OK;
}

tutti_status tt_channel_build_trees(struct tt_channel *channel, const uint32_t *places)
{
    channel->trees = malloc(2 * sizeof *channel->trees);
    if (!channel->trees)
        return TT_NO_MEMORY("a node's tree");
    TT_TRY(tt_tree_shape_find(&channel->trees[0], NULL, channel->rank, channel->size));
    return tt_tree_shape_find(&channel->trees[1], places, channel->rank, channel->size);
}

void tt_channel_close(struct tt_channel *channel)
{
    free(channel->trees);
    tt_extent_unmap(&channel->extent, channel->size);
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

void tt_channel_note_cpu(const struct tt_channel *channel)
{
    int cpu = sched_getcpu();
    if (atomic_load_explicit(&channel->cpus[channel->rank], memory_order_relaxed) != cpu)
        atomic_store_explicit(&channel->cpus[channel->rank], cpu, memory_order_relaxed);
}

/* If the other ranks on this core have all published the step, each of them would only yield in
 * turn. With several of them, spinning for a moment is then quicker than getting the core back. */
static bool is_worth_keeping_core(const struct tt_channel *channel, uint64_t step)
{
    int others = 0;
    tt_channel_note_cpu(channel);
    for (int rank = 0; rank < channel->size; rank++) {
        if (rank == channel->rank || !tt_channel_shares_core_with(channel, rank))
            continue;
        if (!tt_channel_has_published(channel, rank, step))
            return false;
        others++;
    }
    return others > 1;
}

static bool comes_soon(const struct tt_channel *channel, int rank, uint64_t step)
{
    for (int64_t end = tt_now() + KEEP_CORE_FOR; tt_now() < end;)
        if (tt_channel_has_published(channel, rank, step))
            return true;
    return false;
}

bool tt_channel_await_in_turns(const struct tt_channel *channel, int rank, uint64_t step,
                               bool is_short_for_all)
{
    for (int yields = 0; yields < MOST_YIELDS; yields++) {
        if (is_short_for_all && is_worth_keeping_core(channel, step) &&
            comes_soon(channel, rank, step))
            return true;
        sched_yield();
        if (tt_channel_has_published(channel, rank, step))
            return true;
    }
    return false;
}

void tt_channel_arm(struct tt_channel *channel)
{
    atomic_store(&channel->header->armed, 1);
}

void tt_channel_sleep(struct tt_channel *channel, int64_t nanoseconds)
{
    struct timespec limit = tt_timespec(nanoseconds);
    syscall(SYS_futex, &channel->header->armed, FUTEX_WAIT, 1, &limit, NULL, 0);
}

void tt_channel_wake(struct tt_channel *channel)
{
    if (atomic_exchange(&channel->header->armed, 0))
        syscall(SYS_futex, &channel->header->armed, FUTEX_WAKE, INT_MAX, NULL, NULL, 0);
}
