/* The payloads of the v calls whose counts are private. The general patterns and the small call
 * both read and write them. They are compact, so that a few bytes stay within a slot's first line.
 */
#ifndef TT_SHM_UNEVEN_H
#define TT_SHM_UNEVEN_H

#include "shm/slot.h"

/* Returns where a block goes that cannot start before `offset` in its payload. One that outgrows a
 * slot starts on a line, as the program's buffers mostly do, since that copies much faster. */
static inline size_t tt_place_block(size_t offset, size_t bytes)
{
    return bytes > TT_SLOT_PAYLOAD ? tt_round_up(offset, TT_CACHE_LINE) : offset;
}

/* A gatherv's payload. */
struct tt_sized_block {
    uint64_t bytes;
    char data[];
};

/* Each of these is a block's size with a smaller number, in one word. */
enum {
    TT_SMALLER_BITS = 21
};

/* A scatterv's or an alltoallv's payload begins with this. */
struct tt_block_table {
    uint64_t longest; /* with the number of blocks that are unfinished after the first step */
    uint64_t
        blocks[]; /* for each other rank, with the offset of this step's piece in the payload */
};

static inline uint64_t tt_table_word(size_t bytes, size_t smaller)
{
    return bytes << TT_SMALLER_BITS | smaller;
}

static inline size_t tt_word_bytes(uint64_t word)
{
    return word >> TT_SMALLER_BITS;
}

static inline size_t tt_word_smaller(uint64_t word)
{
    return word % (1 << TT_SMALLER_BITS);
}

static inline size_t tt_table_bytes(int ranks)
{
    return (size_t)ranks * sizeof(uint64_t);
}

static inline int tt_table_index(int writer, int reader)
{
    return reader - (reader > writer);
}

#endif
