/* A communicator's latest calls on this rank. The calling thread writes them without a lock, and
 * the watchdog reads them from any. */
#ifndef TT_EXEC_HISTORY_H
#define TT_EXEC_HISTORY_H

#include <stdatomic.h>

#include "base/signature.h"

enum {
    TT_HISTORY = 8,
    TT_SIGNATURE_WORDS = sizeof(struct tt_signature) / sizeof(uint64_t),
};

struct tt_history {
    _Atomic uint32_t calls; /* refused ones too, which leave no other trace here */
    uint32_t past;
    _Atomic uint64_t ring[TT_HISTORY][TT_SIGNATURE_WORDS];
};

static inline uint32_t tt_history_calls(const struct tt_history *history)
{
    return atomic_load_explicit(&history->calls, memory_order_acquire);
}

/* Gives the signature the next call number, and the hash of all earlier calls. */
TT_FOLDED void tt_history_number(const struct tt_history *history, struct tt_signature *signature)
{
    signature->call = atomic_load_explicit(&history->calls, memory_order_relaxed) + 1;
    signature->past = history->past;
}

TT_FOLDED void tt_history_record_words(struct tt_history *history, uint32_t call,
                                       struct tt_signature_words words)
{
    _Atomic uint64_t *entry = history->ring[call % TT_HISTORY];
    /* A reader that sees any of these words also sees that the entry is being replaced. */
    atomic_store_explicit(&entry[0], words.count, memory_order_release);
    atomic_store_explicit(&entry[1], words.call_and_root, memory_order_release);
    atomic_store_explicit(&entry[2], words.rest, memory_order_release);
    atomic_store_explicit(&history->calls, call, memory_order_release);
    uint64_t mixed = words.count * UINT64_C(0x9e3779b97f4a7c15) +
                     words.call_and_root * UINT64_C(0xc2b2ae3d27d4eb4f) + words.rest;
    history->past = (uint32_t)((mixed ^ mixed >> 32) * UINT64_C(0xd6e8feb86659fd93) >> 32);
}

TT_FOLDED void tt_history_record(struct tt_history *history, const struct tt_signature *signature)
{
    tt_history_record_words(history, signature->call, tt_signature_pack(signature));
}

/* The same as tt_history_add, for a signature whose words without `call` and `past` are at hand. */
TT_FOLDED void tt_history_add_again(struct tt_history *history, struct tt_signature *signature,
                                    struct tt_signature_words words)
{
    tt_history_number(history, signature);
    words.call_and_root |= signature->call;
    words.rest |= (uint64_t)signature->past << 32;
    tt_history_record_words(history, signature->call, words);
}

TT_FOLDED void tt_history_add(struct tt_history *history, struct tt_signature *signature)
{
    tt_history_number(history, signature);
    tt_history_record(history, signature);
}

/* Only the thread that has made the latest call may ask for it so. */
static inline void tt_history_latest(const struct tt_history *history, struct tt_signature *found)
{
    const _Atomic uint64_t *entry = history->ring[tt_history_calls(history) % TT_HISTORY];
    *found = tt_signature_unpack((struct tt_signature_words){entry[0], entry[1], entry[2]});
}

/* Returns false if that call has not been made, was refused, or is too long ago. */
bool tt_history_find(const struct tt_history *history, uint32_t call, struct tt_signature *found);
/* Lists the calls that it remembers, the oldest first, and returns how many. */
size_t tt_history_list(const struct tt_history *history, struct tt_signature calls[TT_HISTORY]);

#endif
