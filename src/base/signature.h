/* What all ranks must agree on about a call. It travels with the data, so a mismatch is seen by
 * the first rank that would have used the wrong bytes. */
#ifndef TT_BASE_SIGNATURE_H
#define TT_BASE_SIGNATURE_H

#include <string.h>

#include "base/names.h"

/* It has no padding, so it compares as bytes. */
struct tt_signature {
    uint64_t count; /* bytes, if the call only moves data; of shared uneven counts, a hash */
    uint32_t call;  /* counts the communicator's collectives from 1, and wraps */
    int32_t root;   /* -1 if there is none */
    uint8_t collective;
    uint8_t op;
    uint16_t type; /* 0 if the call only moves data */
    /* A hash of all earlier calls. Ranks can disagree on one and never hear from each other, as
     * when each takes itself for the root, and then this differs from the next call on. */
    uint32_t past;
};

enum {
    TT_SIGNATURE_TEXT = 160
};

struct tt_signature_words {
    uint64_t count;
    uint64_t call_and_root;
    uint64_t rest;
};

/* This packs by arithmetic, since a wide load of narrow fields that were just stored stalls a
 * core. */
TT_FOLDED struct tt_signature_words tt_signature_pack(const struct tt_signature *signature)
{
    return (struct tt_signature_words){
        signature->count, signature->call | (uint64_t)(uint32_t)signature->root << 32,
        signature->collective | (uint64_t)signature->op << 8 | (uint64_t)signature->type << 16 |
            (uint64_t)signature->past << 32};
}

static inline struct tt_signature tt_signature_unpack(struct tt_signature_words words)
{
    return (struct tt_signature){words.count,
                                 (uint32_t)words.call_and_root,
                                 (int32_t)(words.call_and_root >> 32),
                                 (uint8_t)words.rest,
                                 (uint8_t)(words.rest >> 8),
                                 (uint16_t)(words.rest >> 16),
                                 (uint32_t)(words.rest >> 32)};
}

TT_FOLDED bool tt_signature_equal(const struct tt_signature *a, const struct tt_signature *b)
{
    struct tt_signature_words left = tt_signature_pack(a);
    struct tt_signature_words right = tt_signature_pack(b);
    return left.count == right.count && left.call_and_root == right.call_and_root &&
           left.rest == right.rest;
}

/* Gives the `count` of a call whose uneven counts all ranks know. */
static inline uint64_t tt_hash_counts(const size_t *counts, int ranks)
{
    uint64_t hash = TT_HASH_SEED;
    for (int rank = 0; rank < ranks; rank++) {
        hash = (hash ^ counts[rank]) * UINT64_C(0x9e3779b97f4a7c15);
        hash ^= hash >> 32;
    }
    return hash;
}

static inline bool tt_is_same_call(const struct tt_signature *a, const struct tt_signature *b)
{
    return memcmp(a, b, offsetof(struct tt_signature, past)) == 0;
}

/* Returns whether call `a` comes after call `b`, even if the numbers have wrapped. */
static inline bool tt_is_later(uint32_t a, uint32_t b)
{
    return (int32_t)(a - b) > 0;
}

/* Returns `text`, such as "allreduce of 99 f32 with sum". It is safe on a signature from the
 * wire. */
const char *tt_signature_text(const struct tt_signature *signature, char text[TT_SIGNATURE_TEXT]);

#endif
