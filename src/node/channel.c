#include "node/channel.h"

#include <limits.h>
#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/clock.h"

size_t tt_channel_bytes(int size)
{
    size_t slots = (size_t)size * TT_SLOTS;
    return sizeof(struct tt_bell) + slots * (sizeof(struct tt_slot) + TT_BULK_PAYLOAD);
}

tutti_status tt_channel_open(struct tt_channel *channel, const struct tt_arena *arena,
                             uint64_t offset, int rank, int size)
{
    *channel = (struct tt_channel){.rank = rank, .size = size, .step = 1};
    TT_TRY(tt_extent_map(arena, offset, tt_channel_bytes(size), &channel->extent));
    channel->bell = (void *)channel->extent.data;
    channel->slots = (void *)(channel->bell + 1);
    channel->bulk = (char *)(channel->slots + (size_t)size * TT_SLOTS);
    return TUTTI_OK;
}

void tt_channel_close(struct tt_channel *channel)
{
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
