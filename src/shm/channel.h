/* A channel is the shared memory of one communicator's ranks on one node.
 *
 * The ranks go through numbered steps together. In each step, a rank fills its next slot, which
 * only it ever writes, and publishes that with one release store of the step's number. Then it
 * reads the slots of whichever ranks it needs. The number, the call's signature and the start of
 * the payload share a cache line, so a small call moves one line from each writer to each reader.
 *
 * A rank's slots rotate. So a writer can run a few steps ahead of its readers, and never writes a
 * line that is still being read. A payload that is too large for the slot lies elsewhere, and
 * layout.h says where. */
#ifndef TT_SHM_CHANNEL_H
#define TT_SHM_CHANNEL_H

#include "base/clock.h"
#include "mem/copy.h"
#include "mem/heap.h"
#include "shm/memory/bulk.h"
#include "shm/memory/pool.h"
#include "shm/tree/shape.h"

enum {
    /* These are the usual sizes of a payload in each of layout.h's areas. */
    TT_BULK_PAYLOAD = 128 * 1024,
    TT_SWAP_PAYLOAD = 512 * 1024, /* for all its readers together, so that it stays in the L2 */
    TT_REPLY_PAYLOAD = 1024 * 1024,

    /* A step may read the payloads of the one before, so its own needs a second buffer. */
    TT_OVERFLOW_BUFFERS = 2,
    /* No pattern lists more ranks than this as a step's sources, or as its readers. */
    TT_MOST_LISTED = 128,
};

/* What a rank knows of its node. All but the first are the same on all the node's ranks. */
struct tt_node_traits {
    bool is_oversubscribed; /* this rank takes turns on its core */
    bool is_any_oversubscribed;
    int cores;          /* that the ranks have between them, at most */
    size_t cache_bytes; /* of the smallest last-level cache */
    const struct tt_processor *processor;
};

/* A rank's memory for all its channels. */
struct tt_node_memory {
    struct tt_shm_pool *pool;
    struct tt_heap *heap;
    struct tt_bulk bulk;
};

/* The ranks from `first` up to `end`, or if there is a `list`, those at these indexes of it. */
struct tt_ranks {
    int first;
    int end;
    const int *list;
};

struct tt_channel_header {
    _Alignas(TT_FALSE_SHARING) _Atomic uint32_t armed; /* a futex word: 1 while a rank may sleep */
    /* One more than a rank whose call has failed while others read its buffers, or 0. */
    _Alignas(TT_FALSE_SHARING) _Atomic int withdrawn;
    _Atomic int swap_set;
    _Atomic uint64_t overflow; /* its offset in the arena, once a rank has needed it */
    _Atomic int departed;
    _Atomic uint64_t last_step; /* of the ranks that have departed */
};

/* What only a channel of more than TT_NODE_FAN_IN ranks has. */
struct tt_large_channel {
    struct tt_tree *by_place;
    struct tt_tree *by_rank;
    /* A slot's credits come from the ranks that have read it, which in a tree are few. */
    struct tt_ranks readers[TT_SLOTS];
    int lists[TT_SLOTS + 1][TT_MOST_LISTED]; /* for each slot's readers, and for the sources */
    uint64_t published[];                    /* by rank: a step that it is known to have reached */
};

/* One rank's view of a channel. */
struct tt_channel {
    int rank;
    int size;
    uint64_t step;           /* the one that this rank is in */
    uint64_t horizon;        /* every rank is known to have published this one */
    uint16_t used[TT_SLOTS]; /* bytes of each own slot's payload, the last time round */
    /* A small call has published the present step, and has left the rest to the general path. */
    bool is_published;
    struct tt_node_traits node;
    struct tt_channel_header *header;
    struct tt_slot *slots;

    bool has_asked_for_swap_set;
    char *swap_buffers; /* NULL unless it has got a set */
    size_t swap_buffer_bytes;
    uint64_t swaps; /* that this rank has finished */
    char *reply_buffer;
    int replier; /* of two ranks, the one that has read that last */

    struct tt_node_memory *memory;
    size_t widest;         /* the most that a payload may have */
    char *homes[TT_HOMES]; /* NULL until that one is mapped */
    struct tt_extent overflow;
    uint64_t *operands; /* room for a table of them, by rank */

    _Atomic int *cpus;          /* by rank: where it was last seen */
    _Atomic uint8_t *distances; /* by pair of ranks */
    struct tt_large_channel *large;
    struct tt_room room;
};

/* `local_rank` is this rank's place among the ranks of the pool. */
void tt_node_memory_init(struct tt_node_memory *memory, struct tt_shm_pool *pool,
                         struct tt_heap *heap, struct tt_node_traits node, int local_rank);

/* The caller zeroes the channel, and sets its `rank`, `size`, `node` and `memory`. All its ranks
 * pass the same `name` and `places`, which are by rank. It must be closed even if this fails. */
tutti_status tt_channel_open(struct tt_channel *channel, uint64_t name, const uint32_t *places);
void tt_channel_close(struct tt_channel *channel);

/* Returns whether the channel has swap buffers. All its ranks get the same answer. */
bool tt_channel_ask_for_swap_set(struct tt_channel *channel);
tutti_status tt_channel_map_home(struct tt_channel *channel, enum tt_home home);

/* To sleep, a rank arms the channel and looks at the slots once more. Any rank that publishes after
 * that wakes it. */
void tt_channel_arm(struct tt_channel *channel);
void tt_channel_sleep(struct tt_channel *channel, int64_t nanoseconds);
void tt_channel_wake(struct tt_channel *channel);

static inline struct tt_slot *tt_channel_slot(const struct tt_channel *channel, int rank,
                                              uint64_t step)
{
    return tt_slot_of(channel->slots, rank, step);
}

static inline bool tt_channel_has_published(const struct tt_channel *channel, int rank,
                                            uint64_t step)
{
    return tt_has_reached(&tt_channel_slot(channel, rank, step)->step, step);
}

/* These say where this rank's placed payload lies. The second puts it into the slot, after so many
 * bytes, and returns it. */
static inline void tt_channel_set_address(const struct tt_channel *channel, enum tt_home home,
                                          size_t offset)
{
    tt_channel_slot(channel, channel->rank, channel->step)->address = offset * TT_HOMES + home;
}

static inline void *tt_channel_place_in_slot(const struct tt_channel *channel, size_t skipped)
{
    char *payload =
        tt_channel_slot(channel, channel->rank, channel->step)->placed_payload + skipped;
    tt_channel_set_address(channel, TT_HOME_SLOT, (size_t)(payload - channel->homes[TT_HOME_SLOT]));
    return payload;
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

/* Follows each store that another rank may be waiting for. A fence here would tax every call.
 * Without it, a rank that arms just now may miss its wake-up, and then sleeps for its short limit.
 */
TT_FOLDED void tt_channel_notify(struct tt_channel *channel)
{
    if (TT_UNLIKELY(atomic_load_explicit(&channel->header->armed, memory_order_relaxed)))
        tt_channel_wake(channel);
}

TT_FOLDED void tt_channel_publish(struct tt_channel *channel, const struct tt_signature *signature)
{
    struct tt_slot *slot = tt_channel_slot(channel, channel->rank, channel->step);
    slot->signature = *signature;
    atomic_store_explicit(&slot->step, channel->step, memory_order_release);
    tt_channel_notify(channel);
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

bool tt_channel_await_in_turns(const struct tt_channel *channel, const _Atomic uint64_t *word,
                               uint64_t value, bool is_short_for_all);

/* For a call that is not to wait: looks for about as long as a line takes from another core. */
TT_FOLDED bool tt_channel_glance(const struct tt_channel *channel, const _Atomic uint64_t *word,
                                 uint64_t value)
{
    enum {
        MOST_LOOKS = 1000
    };
    int looks = channel->node.is_oversubscribed ? 1 : MOST_LOOKS;
    while (looks > 0 && !tt_has_reached(word, value))
        looks--;
    return looks > 0;
}

/* Waits a few microseconds at most for `word` to reach `value`, and returns whether it has.
 * `is_short_for_all` says that the step has little data, and that every rank needs every other. */
TT_FOLDED bool tt_channel_await(const struct tt_channel *channel, const _Atomic uint64_t *word,
                                uint64_t value, bool is_short_for_all)
{
    enum {
        EAGER_SPINS = 200,
        MOST_SPINS = 2000,
    };
    for (unsigned spins = 0; !tt_has_reached(word, value); spins++) {
        if (channel->node.is_oversubscribed)
            return tt_channel_await_in_turns(channel, word, value, is_short_for_all);
        if (spins == MOST_SPINS)
            return false;
        if (spins >= EAGER_SPINS)
            tt_relax();
    }
    return true;
}

#endif
