/* How a rank waits on a channel, for a slot or for room to write its own. */
#include "shm/channel.h"

#include <limits.h>
#include <linux/futex.h>
#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

/* This is about one switch from process to process. */
#define KEEP_CORE_FOR (3 * TT_MICROSECOND)

enum {
    MOST_YIELDS = 8
};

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

static bool comes_soon(const _Atomic uint64_t *word, uint64_t value)
{
    for (int64_t end = tt_now() + KEEP_CORE_FOR; tt_now() < end;)
        if (tt_has_reached(word, value))
            return true;
    return false;
}

bool tt_channel_await_in_turns(const struct tt_channel *channel, const _Atomic uint64_t *word,
                               uint64_t value, bool is_short_for_all)
{
    for (int yields = 0; yields < MOST_YIELDS; yields++) {
        if (is_short_for_all && is_worth_keeping_core(channel, channel->step) &&
            comes_soon(word, value))
            return true;
        sched_yield();
        if (tt_has_reached(word, value))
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
