/* The node's part of the inlined small call, for the v calls.
 *
 * A rank knows only that its own blocks are small. So it publishes just what the general pattern
 * would, and gives up if what it then finds is anything but small and right. */
#ifndef TT_SHM_SMALL_UNEVEN_H
#define TT_SHM_SMALL_UNEVEN_H

#include "shm/small.h"
#include "shm/uneven.h"

/* The caller sets only the blocks that a collective reads, which the analyzer cannot follow. */
// NOLINTBEGIN(clang-analyzer-core.*)

/* A buffer's blocks, by rank. If it has only one, that is at this rank's index. */
struct tt_small_blocks {
    size_t bytes[TT_NODE_FAN_IN];
    char *at[TT_NODE_FAN_IN];
    size_t total;
    size_t longest;
};

TT_FOLDED bool tt_small_swaps(enum tt_collective collective, size_t bytes)
{
    return !tt_shapes[collective].has_root && bytes > TT_SLOT_SHARE;
}

/* Returns the bytes of the slot that this rank's payload takes. */
TT_FOLDED size_t tt_small_uneven_bytes(enum tt_collective collective, int root,
                                       const struct tt_channel *channel,
                                       const struct tt_small_blocks *in)
{
    if (collective == TT_GATHERV)
        return root == channel->rank ? 0 : sizeof(struct tt_sized_block) + in->total;
    if (collective == TT_SCATTERV && root != channel->rank)
        return 0;
    size_t bytes = tt_table_bytes(channel->size);
    for (int reader = 0; reader < channel->size; reader++)
        if (reader != channel->rank && !tt_small_swaps(collective, in->bytes[reader]))
            bytes += in->bytes[reader];
    return bytes;
}

TT_FOLDED void tt_small_write_table(enum tt_collective collective, const struct tt_channel *channel,
                                    const struct tt_small_blocks *in)
{
    struct tt_block_table *table = tt_channel_place_in_slot(channel, 0);
    size_t offset = tt_table_bytes(channel->size);
    size_t longest = 0;
    for (int reader = 0; reader < channel->size; reader++) {
        size_t bytes = in->bytes[reader];
        bool swaps = tt_small_swaps(collective, bytes);
        if (reader == channel->rank)
            continue;
        tt_copy_small(swaps ? tt_swap_buffer(channel, channel->rank, reader)
                            : (char *)table + offset,
                      in->at[reader], bytes);
        table->blocks[tt_table_index(channel->rank, reader)] = tt_table_word(bytes, offset);
        offset += swaps ? 0 : bytes;
        longest = tt_max(longest, bytes);
    }
    table->longest = tt_table_word(longest, 0);
}

TT_FOLDED void tt_small_uneven_publish(enum tt_collective collective,
                                       const struct tt_signature *signature,
                                       struct tt_channel *channel, const struct tt_small_blocks *in)
{
    int rank = channel->rank;
    struct tt_sized_block *block = tt_channel_place_in_slot(channel, 0);
    if (collective == TT_GATHERV && signature->root != rank) {
        block->bytes = in->bytes[rank];
        tt_copy_small(block->data, in->at[rank], in->bytes[rank]);
    } else if (collective != TT_GATHERV && (collective != TT_SCATTERV || signature->root == rank)) {
        tt_small_write_table(collective, channel, in);
    }
    tt_channel_publish(channel, signature);
}

/* Returns what `writer` has for this rank, or NULL unless that has so many bytes and the writer
 * needs only this step. It raises `longest` to the writer's longest block. */
TT_FOLDED const char *tt_small_uneven_find(enum tt_collective collective,
                                           const struct tt_channel *channel, int writer,
                                           size_t bytes, size_t *longest)
{
    const struct tt_slot *slot = tt_channel_slot(channel, writer, channel->step);
    const struct tt_sized_block *block = (const void *)slot->placed_payload;
    const struct tt_block_table *table = (const void *)slot->placed_payload;
    if (slot->address % TT_HOMES != TT_HOME_SLOT)
        return NULL;
    if (collective == TT_GATHERV)
        return block->bytes == bytes ? block->data : NULL;
    uint64_t word = table->blocks[tt_table_index(writer, channel->rank)];
    if (tt_word_bytes(word) != bytes || tt_word_smaller(table->longest) > 0)
        return NULL;
    *longest = tt_max(*longest, tt_word_bytes(table->longest));
    return tt_small_swaps(collective, bytes) ? tt_swap_buffer(channel, writer, channel->rank)
                                             : (const char *)table + tt_word_smaller(word);
}

/* Reads the sources, which have published, and ends the step. This rank's own payload has `used` so
 * many bytes of its slot. If it returns false, it has changed nothing. */
TT_FOLDED bool tt_small_uneven_finish(enum tt_collective collective, struct tt_channel *channel,
                                      struct tt_ranks sources, const struct tt_small_blocks *out,
                                      size_t used)
{
    const char *found[TT_NODE_FAN_IN];
    const struct tt_block_table *own =
        (const void *)tt_channel_slot(channel, channel->rank, channel->step)->placed_payload;
    size_t longest = tt_shapes[collective].has_root ? 0 : tt_word_bytes(own->longest);
    for (int writer = sources.first; writer < sources.end; writer++) {
        size_t bytes = out->bytes[collective == TT_SCATTERV ? channel->rank : writer];
        found[writer] = writer == channel->rank
                            ? NULL
                            : tt_small_uneven_find(collective, channel, writer, bytes, &longest);
        if (writer != channel->rank && !found[writer])
            return false;
    }
    for (int writer = sources.first; writer < sources.end; writer++) {
        int block = collective == TT_SCATTERV ? channel->rank : writer;
        if (found[writer])
            tt_copy_small(out->at[block], found[writer], out->bytes[block]);
    }
    channel->swaps += tt_small_swaps(collective, longest) && tt_has_swap_buffers(channel);
    tt_small_end_step(channel, sources, (struct tt_payloads){TT_PLACED, .in_slot = used});
    return true;
}

// NOLINTEND(clang-analyzer-core.*)

#endif
