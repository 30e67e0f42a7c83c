/* A channel is the shared memory of one communicator's ranks on one node.
 *
 * The ranks go through numbered steps together. In each step, a rank fills its next slot, which
 * only it ever writes, and publishes that with one release store of the step's number. Then it
 * reads the slots of whichever ranks it needs. The number, the call's signature and the start of
 * the payload share a cache line, so a small call moves one line from each writer to each reader.
 *
 * A rank's slots rotate. So a writer can run a few steps ahead of its readers, and never writes a
 * line that is still being read. A payload that is too large for the slot lies elsewhere in the
 * channel, and layout.h says where. */
#ifndef TT_SHM_CHANNEL_H
#define TT_SHM_CHANNEL_H

#include <stdatomic.h>

#include "base/clock.h"
#include "base/signature.h"
#include "mem/arena.h"
#include "mem/copy.h"
#include "shm/tree_shape.h"

enum {
    TT_SLOTS = 8,
    TT_STEPS_AHEAD = TT_SLOTS - 1, /* that a writer can be of its slowest reader */
    TT_SLOT_BYTES = 2048,

    /* The most that each of layout.h's areas holds of one rank's payload. A page of them takes no
     * memory until it is used. */
    TT_SLOT_PAYLOAD = 1248,
    TT_BULK_PAYLOAD = 128 * 1024,
    TT_WIDE_PAYLOAD = 1024 * 1024,
    TT_SWAP_PAYLOAD = 512 * 1024, /* for all its readers together, so that it stays in the L2 */
    TT_REPLY_PAYLOAD = 1024 * 1024,

    TT_BULK_AREA = 4 * TT_BULK_PAYLOAD,
    TT_WIDE_AREAS = 2,
    /* Hardware prefetchers stop at these borders, so a large payload starts on one. */
    TT_PREFETCH_SPAN = 4096,
};

/* What a rank knows of its node. All but the first are the same on all the node's ranks. */
struct tt_node_traits {
    bool is_oversubscribed; /* this rank takes turns on its core */
    bool is_any_oversubscribed;
    int cores;          /* that the ranks have between them, at most */
    size_t cache_bytes; /* of the smallest last-level cache */
    const struct tt_processor *processor;
};

/* Where a rank's buffers lie in the heap of tutti_alloc, or zeros. */
struct tt_heap_buffers {
    uint64_t in;
    uint64_t out;
};

struct tt_slot {
    _Alignas(TT_FALSE_SHARING) _Atomic uint64_t step;
    struct tt_signature signature;
    union {
        char payload[TT_SLOT_BYTES - sizeof(uint64_t) - sizeof(struct tt_signature)];
        struct { /* while the payload is elsewhere */
            struct tt_heap_buffers buffers;
            /* distance.c times the line behind this gap. The gap keeps it from being prefetched,
             * and yet leaves it on the page that a reader has just touched. */
            char gap[TT_KIB];
            _Atomic uint64_t stamped_at;
        };
    };
};

struct tt_channel_header {
    _Alignas(TT_FALSE_SHARING) _Atomic uint32_t armed; /* a futex word: 1 while a rank may sleep */
    _Atomic uint64_t successor; /* where the survivors' channel lies, once one has chosen that */
    /* One more than a rank whose call has failed while others read its buffers, or 0. */
    _Alignas(TT_FALSE_SHARING) _Atomic int withdrawn;
};

/* One rank's view of a channel. */
struct tt_channel {
    int rank;
    int size;
    uint64_t step;           /* the one that this rank is in */
    uint64_t horizon;        /* every rank is known to have published this one */
    uint16_t used[TT_SLOTS]; /* bytes of each own slot's payload, the last time round */
    struct tt_node_traits node;

    struct tt_channel_header *header;
    struct tt_slot *slots;
    _Atomic int *cpus;          /* by rank: where it was last seen */
    _Atomic uint8_t *distances; /* by pair of ranks */

    char *bulk;
    size_t lap; /* the part of each bulk area that is used: a power of two */
    char *wide;
    uint64_t wide_steps; /* that this rank has finished */
    char *swap_buffers;
    size_t swap_buffer_bytes;
    uint64_t swaps; /* that this rank has finished */
    char *reply_buffer;
    int replier; /* of two ranks, the one that has read that last */

    struct tt_tree_shape *trees; /* in rank order, and by place; NULL for few ranks */
    struct tt_extent extent;
};

size_t tt_channel_bytes(int size);

tutti_status tt_channel_open(struct tt_channel *channel, const struct tt_arena *arena,
                             uint64_t offset, struct tt_node_traits node, int rank, int size);
/* This is needed for more than TT_NODE_FAN_IN ranks. `places` is by rank. */
tutti_status tt_channel_build_trees(struct tt_channel *channel, const uint32_t *places);
void tt_channel_close(struct tt_channel *channel);

/* To sleep, a rank arms the channel and looks at the slots once more. Any rank that publishes after
 * that wakes it. */
void tt_channel_arm(struct tt_channel *channel);
void tt_channel_sleep(struct tt_channel *channel, int64_t nanoseconds);
void tt_channel_wake(struct tt_channel *channel);

static inline size_t tt_slot_index(int rank, uint64_t step)
{
    return (size_t)rank * TT_SLOTS + step % TT_SLOTS;
}

static inline struct tt_slot *tt_channel_slot(const struct tt_channel *channel, int rank,
                                              uint64_t step)
{
    return &channel->slots[tt_slot_index(rank, step)];
}

static inline bool tt_channel_has_published(const struct tt_channel *channel, int rank,
                                            uint64_t step)
{
    struct tt_slot *slot = tt_channel_slot(channel, rank, step);
    return atomic_load_explicit(&slot->step, memory_order_acquire) >= step;
}

/* Moves the horizon on without waiting. Returns false if some rank is too far behind. */
bool tt_channel_look_back(struct tt_channel *channel);

/* Whether this rank may write its next slot, which it may once every rank has published the step
 * after the one that the slot last held. It never waits. */
static inline bool tt_channel_find_room(struct tt_channel *channel)
{
    return channel->step < channel->horizon + TT_SLOTS || tt_channel_look_back(channel);
}

/* The step that a rank without room waits for. Waiting for a later one than it needs spares its
 * next few steps from looking at all. On shared cores, though, that may cost a turn of every rank.
 */
static inline uint64_t tt_channel_next_horizon(const struct tt_channel *channel)
{
    return channel->step - (channel->node.is_any_oversubscribed ? TT_STEPS_AHEAD : TT_SLOTS / 2);
}

TT_FOLDED void tt_channel_publish(struct tt_channel *channel, const struct tt_signature *signature)
{
    struct tt_slot *slot = tt_channel_slot(channel, channel->rank, channel->step);
    slot->signature = *signature;
    atomic_store_explicit(&slot->step, channel->step, memory_order_release);
    /* A fence here would tax every call. Without it, a rank that arms just now may miss its
     * wake-up, and then sleeps for its short limit. */
    if (TT_UNLIKELY(atomic_load_explicit(&channel->header->armed, memory_order_relaxed)))
        tt_channel_wake(channel);
}

/* `used` is how much of the slot's payload the step has filled. This prefetches the next slot for
 * write, which takes its lines back from their last readers before they are needed. Others will
 * soon poll its first line, so that is worth taking only if the slot can be filled before they do.
 */
TT_FOLDED void tt_channel_end_step(struct tt_channel *channel, size_t used)
{
    enum {
        QUICKLY_FILLED = 8 * TT_CACHE_LINE /* about as many as a core can ask for at once */
    };
    channel->used[channel->step % TT_SLOTS] = (uint16_t)used;
    channel->step++;
    size_t held = channel->used[channel->step % TT_SLOTS];
    const char *next = (const char *)tt_channel_slot(channel, channel->rank, channel->step);
    for (size_t at = TT_CACHE_LINE; at < offsetof(struct tt_slot, payload) + held;
         at += TT_CACHE_LINE)
        tt_prefetch_for_write(next + at);
    if (held <= QUICKLY_FILLED)
        tt_prefetch_for_write(next);
}

/* Notes which core this rank is on. Ranks move, so what is known of others may be out of date. */
void tt_channel_note_cpu(const struct tt_channel *channel);

static inline bool tt_channel_shares_core_with(const struct tt_channel *channel, int rank)
{
    return channel->node.is_any_oversubscribed &&
           atomic_load_explicit(&channel->cpus[rank], memory_order_relaxed) ==
               atomic_load_explicit(&channel->cpus[channel->rank], memory_order_relaxed);
}

bool tt_channel_await_in_turns(const struct tt_channel *channel, int rank, uint64_t step,
                               bool is_short_for_all);

/* Waits a few microseconds at most for `rank` to publish `step`, and returns whether it has.
 * `is_short_for_all` says that the step has little data, and that every rank needs every other. */
TT_FOLDED bool tt_channel_await(const struct tt_channel *channel, int rank, uint64_t step,
                                bool is_short_for_all)
{
    enum {
        EAGER_SPINS = 200,
        MOST_SPINS = 2000,
    };
    const struct tt_slot *slot = tt_channel_slot(channel, rank, step);
    for (unsigned spins = 0; atomic_load_explicit(&slot->step, memory_order_acquire) < step;
         spins++) {
        if (channel->node.is_oversubscribed)
            return tt_channel_await_in_turns(channel, rank, step, is_short_for_all);
        if (spins == MOST_SPINS)
            return false;
        if (spins >= EAGER_SPINS)
            tt_relax();
    }
    return true;
}

#endif
