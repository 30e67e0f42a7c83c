/* The node's part of the inlined small call, for the v calls.
 *
 * A rank knows only that its own blocks are small. So it publishes just what the general pattern
 * would, and gives up if what it then finds is anything but small and right. */
#ifndef TT_SHM_SMALL_UNEVEN_H
#define TT_SHM_SMALL_UNEVEN_H

#include "shm/small.h"
#include "shm/uneven.h"

/* A buffer's blocks, by rank. If it has only one, that is at this rank's index. */
struct tt_small_blocks {
    size_t bytes[TT_NODE_FAN_IN];
    char *at[TT_NODE_FAN_IN];
    size_t total;
    size_t longest;
};

/* Returns whether this rank's part of the call fits one slot. */
TT_FOLDED bool tt_small_uneven_fits(enum tt_collective collective, const struct tt_small_blocks *in,
                                    const struct tt_small_blocks *out, int ranks)
{
    size_t most =
        tt_shapes[collective].has_root ? TT_SLOT_PAYLOAD - sizeof(uint64_t) : TT_SLOT_SHARE;
    return in->longest <= most && out->longest <= most &&
           (collective == TT_GATHERV || tt_table_bytes(ranks) + in->total <= TT_SLOT_PAYLOAD);
}

TT_FOLDED void tt_small_write_table(const struct tt_channel *channel,
                                    const struct tt_small_blocks *in)
{
    struct tt_block_table *table = tt_channel_place_in_slot(channel, 0);
    size_t offset = tt_table_bytes(channel->size);
    size_t longest = 0;
    for (int reader = 0; reader < channel->size; reader++) {
        size_t bytes = in->bytes[reader];
        if (reader == channel->rank)
            continue;
        table->blocks[tt_table_index(channel->rank, reader)] = tt_table_word(bytes, offset);
        tt_copy_small((char *)table + offset, in->at[reader], bytes);
        offset += bytes;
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
        tt_small_write_table(channel, in);
    }
    tt_channel_publish(channel, signature);
}

/* Returns what `writer` has for this rank, or NULL unless that is all there, in the slot, and has
 * so many bytes. The other blocks of an alltoallv must be small too, or all ranks would have to
 * swap. */
TT_FOLDED const char *tt_small_uneven_find(enum tt_collective collective,
                                           const struct tt_channel *channel, int writer,
                                           size_t bytes)
{
    const struct tt_slot *slot = tt_channel_slot(channel, writer, channel->step);
    const struct tt_sized_block *block = (const void *)slot->placed_payload;
    const struct tt_block_table *table = (const void *)slot->placed_payload;
    if (slot->address % TT_HOMES != TT_HOME_SLOT)
        return NULL;
    if (collective == TT_GATHERV)
        return block->bytes == bytes ? block->data : NULL;
    uint64_t word = table->blocks[tt_table_index(writer, channel->rank)];
    if (tt_word_bytes(word) != bytes ||
        (collective != TT_SCATTERV && tt_word_bytes(table->longest) > TT_SLOT_SHARE))
        return NULL;
    return (const char *)table + tt_word_smaller(word);
}

/* Reads the sources, which have published, and ends the step. If it returns false, it has changed
 * nothing. */
TT_FOLDED bool tt_small_uneven_finish(enum tt_collective collective, struct tt_channel *channel,
                                      struct tt_ranks sources, const struct tt_small_blocks *out)
{
    const char *found[TT_NODE_FAN_IN];
    for (int writer = sources.first; writer < sources.end; writer++) {
        size_t bytes = out->bytes[collective == TT_SCATTERV ? channel->rank : writer];
        found[writer] = writer == channel->rank
                            ? NULL
                            : tt_small_uneven_find(collective, channel, writer, bytes);
        if (writer != channel->rank && !found[writer])
            return false;
    }
    for (int writer = sources.first; writer < sources.end; writer++) {
        int block = collective == TT_SCATTERV ? channel->rank : writer;
        if (found[writer])
            tt_copy_small(out->at[block], found[writer], out->bytes[block]);
    }
    tt_small_end_step(channel, sources, (struct tt_payloads){.area = TT_PLACED});
    return true;
}

#endif
