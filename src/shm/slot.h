/* A slot is where one rank publishes one step of a channel. */
#ifndef TT_SHM_SLOT_H
#define TT_SHM_SLOT_H

#include <stdatomic.h>

#include "base/signature.h"

enum {
    TT_SLOTS = 8,
    TT_STEPS_AHEAD = TT_SLOTS - 1, /* that a writer can be of its slowest reader */
    TT_SLOT_PAYLOAD = 1248,
};

/* Where a payload lies whose writer has chosen its place. */
enum tt_home {
    TT_HOME_SLOT,
    TT_HOME_BULK,
    TT_HOME_OVERFLOW,
    TT_HOME_HEAP, /* It is the program's own buffer, from tutti_alloc. */
    TT_HOMES,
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
        char payload[TT_SLOT_PAYLOAD];
        struct {
            uint64_t address; /* the payload's offset in its home x TT_HOMES + that home */
            /* A call that may lend its buffers has its payload behind them. */
            union {
                struct tt_heap_buffers buffers;
                char placed_payload[sizeof(struct tt_heap_buffers) + TT_SLOT_PAYLOAD];
            };
        };
    };
    /* Only a rank's first slot uses this and `finished`. It is its latest step in bulk memory. */
    _Alignas(TT_CACHE_LINE) _Atomic uint64_t leased;
    /* distance.c times this line. It lies too far from the first to be prefetched with that. */
    _Alignas(TT_FALSE_SHARING) _Atomic uint64_t stamped_at;
    /* The last step of the rank's latest call with placed payloads, once it has read them. */
    _Alignas(TT_CACHE_LINE) _Atomic uint64_t finished;
};

/* With this size the slots' first lines also fall into different sets of the L1. */
_Static_assert(TT_SLOTS * sizeof(struct tt_slot) % 4096 == 0, "a rank's slots fill whole pages");

/* A rank's slots follow each other, and fill whole pages of 4 KiB, which lie on its NUMA node. */
static inline struct tt_slot *tt_slot_of(struct tt_slot *slots, int rank, uint64_t step)
{
    return &slots[(size_t)rank * TT_SLOTS + step % TT_SLOTS];
}

static inline bool tt_has_reached(const _Atomic uint64_t *word, uint64_t value)
{
    return atomic_load_explicit(word, memory_order_acquire) >= value;
}

#endif
