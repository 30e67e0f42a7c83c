/* How a buffer is cut into numbered blocks. */
#ifndef TT_BASE_BLOCKS_H
#define TT_BASE_BLOCKS_H

#include "base/util.h"

/* Blocks of `each` elements follow each other until `total` is used up, so the last ones may be
 * short or empty. With `counts`, each block has a size and a place of its own instead. */
struct tt_blocks {
    size_t unit; /* bytes in an element */
    size_t each; /* with `counts`, the largest of them */
    size_t total;
    const size_t *counts;
    const size_t *offsets;
};

static inline struct tt_blocks tt_one_block(size_t elements, size_t unit)
{
    return (struct tt_blocks){.unit = unit, .each = elements, .total = elements};
}

static inline struct tt_blocks tt_even_blocks(int blocks, size_t each, size_t unit)
{
    return (struct tt_blocks){.unit = unit, .each = each, .total = (size_t)blocks * each};
}

static inline size_t tt_block_offset(const struct tt_blocks *blocks, int block)
{
    if (blocks->counts)
        return blocks->offsets[block] * blocks->unit;
    return tt_min((size_t)block * blocks->each, blocks->total) * blocks->unit;
}

/* Returns the bytes in `count` blocks from `first` on. */
static inline size_t tt_block_bytes(const struct tt_blocks *blocks, int first, int count)
{
    if (!blocks->counts)
        return blocks->unit *
               tt_clip((size_t)first * blocks->each, (size_t)count * blocks->each, blocks->total);
    size_t elements = 0;
    for (int i = 0; i < count; i++)
        elements += blocks->counts[first + i];
    return elements * blocks->unit;
}

#endif
