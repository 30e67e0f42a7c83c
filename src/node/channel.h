/* The shared memory of one communicator's ranks on one node.
 *
 * The ranks go through numbered steps together. In each, a rank fills its next slot, which only it
 * ever writes, and publishes it with one release store; then it reads the slots of whichever ranks
 * it needs. The stamp, the call's signature and the start of the payload share a cache line. */
#ifndef TT_NODE_CHANNEL_H
#define TT_NODE_CHANNEL_H

#include <sched.h>
#include <stdatomic.h>

#include "base/clock.h"
#include "base/signature.h"
#include "mem/arena.h"
#include "mem/streaming.h"
#include "node/family.h"

enum {
    /* Slots rotate, so a writer can run ahead, and never takes a line that is still being read. */
    TT_SLOTS = 8,
    TT_STEPS_AHEAD = TT_SLOTS - 1, /* of a rank that has yet to begin the call */
    TT_SLOT_BYTES = 2048,
    /* Any more is quicker by way of memory, between cores that share no cache. */
    TT_SLOT_PAYLOAD = 1248,
    /* Any more for one reader is quicker in a trade. With the slot's head, it makes five lines. */
    TT_SLOT_SHARE = 288,
    /* A larger payload goes in the slot's bulk area, whose pages cost nothing until then. */
    TT_BULK_PAYLOAD = 128 * 1024,
    TT_BULK_AREA = 4 * TT_BULK_PAYLOAD, /* in which it drifts */
    /* One that does not drift may go on to this. Any longer, and it costs a fifth in misses. */
    TT_STRETCHED_PAYLOAD = 3 * TT_BULK_PAYLOAD / 2,
    /* Steps in which all read all need only two areas to take turns, so those can be broader. */
    TT_BROAD_PAYLOAD = 1024 * 1024,
    TT_BROAD_AREAS = 2,
    /* Of all the cells that a rank writes in a step, so that they stay in its L2. */
    TT_CELLS_PAYLOAD = 512 * 1024,
    /* A longer reply gains a tenth at most, since it has left the L2 by its end. */
    TT_REPLY_PAYLOAD = 1024 * 1024,
    /* Prefetchers stop at these borders, so such a payload starts on one. */
    TT_PREFETCH_SPAN = 4096,
    TT_FEW_RANKS = 4, /* so few that each can get a copy of its own */
    TT_STREAM_FROM = 1000,
    TT_LONG_PIECE = 16 * 1024,
    TT_FEW_LINES = 8 * TT_CACHE_LINE, /* about as many as a core can ask for at once */
};

/* A rank's buffers, by their offsets in the heap, or zeros. */
struct tt_offer {
    uint64_t in;
    uint64_t out;
};

/* What a rank needs to fetch from another's own memory. */
struct tt_whereabouts {
    uint64_t in;
    uint64_t token_at;
    uint64_t token;
    int pid;
    uint32_t fetched; /* the ranks whose next piece it has, as bits */
};

struct tt_slot {
    _Alignas(TT_FALSE_SHARING) _Atomic uint64_t step;
    struct tt_signature signature;
    union {
        char payload[TT_SLOT_BYTES - sizeof(uint64_t) - sizeof(struct tt_signature)];
        struct { /* while the payload is in the bulk area */
            struct tt_offer offer;
            struct tt_whereabouts whereabouts;
            /* Too far for the prefetchers, and yet on the page that a reader has just touched. */
            char gap[TT_KIB];
            _Atomic uint64_t echo; /* in a line of its own, to be timed: when it was written */
            _Atomic int echo_cpu;
        };
    };
};

struct tt_bell {
    _Alignas(TT_FALSE_SHARING) _Atomic uint32_t armed; /* a futex word: 1 while a rank may sleep */
    _Atomic uint32_t is_spread; /* its ranks are as far from each other as from memory */
    _Atomic uint64_t heir;      /* where the survivors' channel lies, once one of them has chosen */
    /* A rank whose call failed while others read its buffers, plus one; or 0. */
    _Alignas(TT_FALSE_SHARING) _Atomic int withdrawn;
    /* On shared cores: the last step for which a rank began to write a broadcast's long piece. */
    _Alignas(TT_FALSE_SHARING) _Atomic uint64_t being_written;
};

struct tt_channel {
    int rank;
    int size;
    uint64_t step;           /* the one this rank is in */
    uint64_t horizon;        /* every rank is known to have published this one */
    uint16_t used[TT_SLOTS]; /* bytes of each own slot's payload, the last time round */
    struct tt_slot *slots;
    char *bulk;
    char *broad;
    uint64_t broad_steps; /* that it has finished */
    char *cells;
    size_t cell_bytes;
    uint64_t trades; /* that it has finished */
    char *reply_cell;
    int replier; /* of two ranks, the one that read it last */
    struct tt_bell *bell;
    _Atomic int *cpus;   /* by rank: where it last waited, or called out */
    int distance;        /* rises with each timing of a far peer, and falls with any other */
    bool is_crowded;     /* this rank takes turns on its core */
    bool is_any_crowded; /* the same on all ranks */
    bool cannot_fetch;   /* it has tried, and failed */
    int pid;             /* these two are 0 until another rank may need them */
    uint64_t token;
    int cores;                   /* that the node's ranks have between them, at most */
    enum tt_processor processor; /* these two are the same on all ranks */
    size_t cache_bytes;
    size_t lap;                 /* the part of each bulk area that is used: a power of two */
    struct tt_family *families; /* in rank order, and by place; NULL for few ranks */
    struct tt_extent extent;
};

size_t tt_channel_bytes(int size);

tutti_status tt_channel_open(struct tt_channel *channel, const struct tt_arena *arena,
                             uint64_t offset, int rank, int size);
/* Before the first step. `cache_bytes` is the size of the node's smallest last-level cache. */
void tt_channel_fit_to_cache(struct tt_channel *channel, size_t cache_bytes);
/* For more than TT_NODE_FAN_IN ranks. `places` is by rank. */
tutti_status tt_channel_plant_trees(struct tt_channel *channel, const uint32_t *places);
void tt_channel_close(struct tt_channel *channel);

/* In a step with a bulk payload: before this rank publishes, and once `peer` has. */
void tt_channel_call_out(const struct tt_channel *channel);
void tt_channel_gauge_distance(struct tt_channel *channel, int peer);
/* Only one rank times `peer`'s line, as a second might find it in the first one's cache. The first
 * rank and the last are the likeliest to be far apart. Where ranks share cores they could be
 * anywhere, and any rank on another core will do. */
bool tt_channel_listens_to(const struct tt_channel *channel, int peer);

/* Moves the horizon on without waiting. False if some rank is too far behind. */
bool tt_channel_look_back(struct tt_channel *channel);

/* To sleep: arm, look at the slots once more, then doze until a rank publishes. */
void tt_channel_arm(struct tt_channel *channel);
void tt_channel_doze(struct tt_channel *channel, int64_t nanoseconds);
void tt_channel_wake(struct tt_channel *channel);

/* A Skylake Xeon's cores are as far from each other as from memory, and yet streaming takes them
 * longer than plain stores: twice as long at 64 KiB, and a quarter more at 16 MiB. So there
 * nothing streams or drifts. */
static inline bool tt_channel_keeps_to_cache(const struct tt_channel *channel)
{
    return channel->processor == TT_SKYLAKE_XEON;
}

static inline size_t tt_slot_index(int rank, uint64_t step)
{
    return (size_t)rank * TT_SLOTS + step % TT_SLOTS;
}

static inline struct tt_slot *tt_channel_slot(const struct tt_channel *channel, int rank,
                                              uint64_t step)
{
    return &channel->slots[tt_slot_index(rank, step)];
}

/* Writing lines that a reader's cache still holds takes up to twice as long. So a payload of
 * `bytes` moves on by this much each time that its area is used, and is back once they have left.
 * Ranks that share a core push each other's lines out anyway, and those that keep to the cache
 * claim theirs early, so their payloads come full circle at once. */
static inline size_t tt_drift_of(const struct tt_channel *channel, size_t bytes)
{
    if (channel->is_any_crowded || tt_channel_keeps_to_cache(channel))
        return TT_BROAD_PAYLOAD;
    return (size_t)1 << (64 - __builtin_clzll(tt_max(bytes, TT_PREFETCH_SPAN) - 1));
}

/* A drift of 0 stands for the slot itself. */
static inline char *tt_channel_payload(const struct tt_channel *channel, int rank, uint64_t step,
                                       size_t drift)
{
    size_t index = tt_slot_index(rank, step);
    if (drift == 0)
        return channel->slots[index].payload;
    return channel->bulk + index * TT_BULK_AREA + (step / TT_SLOTS * drift & (channel->lap - 1));
}

/* From one rank's payload to the next rank's. */
static inline size_t tt_channel_rank_stride(bool bulk)
{
    return TT_SLOTS * (bulk ? (size_t)TT_BULK_AREA : sizeof(struct tt_slot));
}

/* A line that has been read must be taken back from its reader before it is written again. So where
 * each part of a payload has one reader, two ranks trade their two cells: each writes into the one
 * that it has just read, and a line crosses once a step and not twice. That is even worth a copy
 * for each of a few readers, if it takes no second step. */
static inline bool tt_channel_trades(const struct tt_channel *channel, bool deals, size_t bytes)
{
    return deals || channel->size == 2 ||
           (channel->size <= TT_FEW_RANKS && bytes <= channel->cell_bytes);
}

static inline char *tt_channel_cell(const struct tt_channel *channel, int writer, int reader)
{
    size_t row = (size_t)(channel->trades % 2 ? writer : reader);
    size_t column = (size_t)(channel->trades % 2 ? reader : writer);
    return channel->cells + (row * (size_t)channel->size + column) * channel->cell_bytes;
}

/* The same holds for data that goes one way between two ranks, if it goes back the way that the
 * last came, as after a reduce or with a root that moves on. Its writer has read the reply cell to
 * the end, and so need not wait for that to be free either. */
static inline bool tt_channel_replies(const struct tt_channel *channel, int writer, size_t bytes)
{
    return channel->size == 2 && writer == channel->replier && bytes > TT_SLOT_SHARE &&
           bytes <= TT_REPLY_PAYLOAD;
}

static inline bool tt_channel_has_published(const struct tt_channel *channel, int rank,
                                            uint64_t step)
{
    struct tt_slot *slot = tt_channel_slot(channel, rank, step);
    return atomic_load_explicit(&slot->step, memory_order_acquire) >= step;
}

/* A slot is free again once every rank has published the step after the one it last held. */
static inline bool tt_channel_has_room(const struct tt_channel *channel)
{
    return channel->step < channel->horizon + TT_SLOTS;
}

/* Never waits. False if some rank is too far behind. */
static inline bool tt_channel_find_room(struct tt_channel *channel)
{
    return tt_channel_has_room(channel) || tt_channel_look_back(channel);
}

/* The step that a rank without room waits for. A later one than needed spares the next few steps
 * from asking at all, but on shared cores it may cost a turn of every rank. */
static inline uint64_t tt_channel_next_horizon(const struct tt_channel *channel)
{
    return channel->step - (channel->is_any_crowded ? TT_STEPS_AHEAD : TT_SLOTS / 2);
}

/* One step in so many is timed, which is prime so that all slots take their turn. Where ranks share
 * cores, few timings are fresh enough to use, so all long steps are timed. */
static inline bool tt_channel_is_gauging(const struct tt_channel *channel, size_t piece)
{
    if (tt_channel_keeps_to_cache(channel) && !channel->is_any_crowded)
        return false;
    return piece < TT_LONG_PIECE ? channel->step % 31 == 0
                                 : channel->step % 7 == 0 || channel->is_any_crowded;
}

TT_FOLDED void tt_channel_publish(struct tt_channel *channel, const struct tt_signature *signature)
{
    struct tt_slot *slot = tt_channel_slot(channel, channel->rank, channel->step);
    slot->signature = *signature;
    atomic_store_explicit(&slot->step, channel->step, memory_order_release);
    /* No fence, which would tax every call: a rank that arms just now may sleep out its doze. */
    if (TT_UNLIKELY(atomic_load_explicit(&channel->bell->armed, memory_order_relaxed)))
        tt_channel_wake(channel);
}

/* `used` is how much of its slot's payload the step had. This takes the next slot's lines back from
 * their readers, so that writing them need not wait. Others will soon poll the first, which is
 * worth taking only if it can be written before they do. */
TT_FOLDED void tt_channel_end_step(struct tt_channel *channel, size_t used)
{
    channel->used[channel->step % TT_SLOTS] = (uint16_t)used;
    channel->step++;
    size_t held = channel->used[channel->step % TT_SLOTS];
    const char *next = (const char *)tt_channel_slot(channel, channel->rank, channel->step);
    for (size_t at = TT_CACHE_LINE; at < offsetof(struct tt_slot, payload) + held;
         at += TT_CACHE_LINE)
        tt_prefetch_for_writing(next + at);
    if (held <= TT_FEW_LINES)
        tt_prefetch_for_writing(next);
}

/* As far as is known: ranks move, and say so only now and then. */
static inline bool tt_channel_on_one_core(const struct tt_channel *channel, int rank, int other)
{
    return channel->is_any_crowded &&
           atomic_load_explicit(&channel->cpus[rank], memory_order_relaxed) ==
               atomic_load_explicit(&channel->cpus[other], memory_order_relaxed);
}

bool tt_channel_shares_core(const struct tt_channel *channel, int rank);
/* The ranks on this one's core, itself too, or 0 if another of them has yet to publish `step`. */
int tt_channel_count_core_at(const struct tt_channel *channel, uint64_t step);

/* Whether a payload's readers are too far for plain stores. transfer.c says why. */
static inline bool tt_channel_goes_far(const struct tt_channel *channel, size_t bytes)
{
    return bytes >= TT_STREAM_FROM &&
           atomic_load_explicit(&channel->bell->is_spread, memory_order_relaxed);
}

/* About one switch from process to process. */
#define TT_KEEP_CORE_FOR (3 * TT_MICROSECOND)

enum {
    /* Polls of one slot, before a call turns to the engine's other work. */
    TT_DIRECT_SPINS = 2000,
    TT_DIRECT_YIELDS = 8,
    TT_EAGER_SPINS = 200,
};

/* It tells a rank that shares its core when it is worth keeping that for a moment. */
enum tt_wait_kind {
    TT_FOR_ANY_STEP,
    TT_FOR_SHORT_STEP_OF_ALL, /* whose readers need every rank */
};

/* Spins for that long at most. */
bool tt_channel_comes_within(const struct tt_channel *channel, int rank, uint64_t step,
                             int64_t nanoseconds);

bool tt_channel_await_in_turns(const struct tt_channel *channel, int rank, uint64_t step,
                               enum tt_wait_kind kind);

/* False once its patience is over. */
TT_FOLDED bool tt_channel_await(const struct tt_channel *channel, int rank, uint64_t step,
                                enum tt_wait_kind kind)
{
    const struct tt_slot *slot = tt_channel_slot(channel, rank, step);
    for (unsigned spins = 0; atomic_load_explicit(&slot->step, memory_order_acquire) < step;
         spins++) {
        if (channel->is_crowded)
            return tt_channel_await_in_turns(channel, rank, step, kind);
        if (spins == TT_DIRECT_SPINS)
            return false;
        if (spins >= TT_EAGER_SPINS)
            tt_relax();
    }
    return true;
}

#endif
