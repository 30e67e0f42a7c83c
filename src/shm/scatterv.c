/* Scatterv and alltoallv, in which only a block's sender and receiver know its size.
 *
 * So each payload begins with a table of its blocks, and the pieces follow closely. The first
 * step has a short piece of every block, which for most calls is all. It also tells every rank how
 * long the longest block is, and how many are unfinished. From that all work out the same number of
 * further steps, whose pieces are the longer the fewer blocks are left.
 *
 * In an alltoallv on few ranks, all but the shortest blocks go through the swap buffers instead. */
#include "shm/pattern.h"
#include "shm/uneven.h"

/* This many bytes of a block for each reader start them early, where each has a core. */
#define ONE_WAY_PIECE (2 * (size_t)TT_LONG_PIECE)

static bool may_swap(const struct tt_node_op *op)
{
    return op->root < 0 && tt_has_swap_buffers(op->channel);
}

static bool is_swapped(const struct tt_node_op *op, size_t block_bytes)
{
    return block_bytes > TT_SLOT_SHARE && may_swap(op);
}

static size_t piece_for(const struct tt_node_op *op, size_t blocks)
{
    const struct tt_channel *channel = op->channel;
    size_t room = channel->widest - tt_round_up(tt_table_bytes(channel->size), TT_CACHE_LINE);
    size_t most = op->root < 0 ? TT_BULK_PAYLOAD : ONE_WAY_PIECE;
    if (may_swap(op))
        return channel->swap_buffer_bytes;
    if (channel->node.is_any_oversubscribed)
        most = channel->widest;
    return most * blocks <= room ? most : room / blocks / TT_CACHE_LINE * TT_CACHE_LINE;
}

/* The op starts with that as its payload's size, which this pattern has no other use for. */
static size_t first_piece(const struct tt_node_op *op)
{
    return op->payload_bytes;
}

static struct tt_piece piece_of(const struct tt_node_op *op, size_t block_bytes)
{
    if (op->at.piece == 0)
        return (struct tt_piece){.bytes = tt_min(block_bytes, first_piece(op))};
    size_t start = first_piece(op) + (op->at.piece - 1) * op->payloads.piece;
    return (struct tt_piece){start, .bytes = tt_clip(start, op->payloads.piece, block_bytes)};
}

static size_t bytes_for(const struct tt_node_op *op, int reader)
{
    return reader == op->channel->rank ? 0 : tt_block_bytes(op->in_blocks, reader, 1);
}

static struct tt_ranks writers_of(const struct tt_node_op *op)
{
    return op->root < 0 ? tt_node_everyone(op) : tt_one_rank(op->root);
}

static struct tt_ranks readers_of(const struct tt_node_op *op)
{
    return op->root < 0 || op->root == op->channel->rank ? tt_node_everyone(op) : TT_NOBODY;
}

static size_t payload_bytes(const struct tt_node_op *op)
{
    size_t bytes = tt_table_bytes(op->channel->size);
    for (int reader = 0; reader < op->channel->size; reader++) {
        size_t piece = piece_of(op, bytes_for(op, reader)).bytes;
        if (!is_swapped(op, bytes_for(op, reader)))
            bytes = tt_place_block(bytes, piece) + piece;
    }
    return bytes;
}

static struct tt_block_table *table_of(const struct tt_node_op *op, int writer)
{
    return (void *)tt_node_payload(op, writer, 0);
}

static uint64_t own_word(const struct tt_node_op *op, int writer)
{
    return table_of(op, writer)->blocks[tt_table_index(writer, op->channel->rank)];
}

static void write_step(const struct tt_node_op *op)
{
    if (op->root >= 0 && op->root != op->channel->rank)
        return;
    struct tt_block_table *table = table_of(op, op->channel->rank);
    size_t offset = tt_table_bytes(op->channel->size);
    size_t longest = 0;
    size_t unfinished = 0;
    for (int reader = 0; reader < op->channel->size; reader++) {
        size_t bytes = bytes_for(op, reader);
        struct tt_piece piece = piece_of(op, bytes);
        longest = tt_max(longest, bytes);
        unfinished += bytes > piece.bytes;
        offset = is_swapped(op, bytes) ? offset : tt_place_block(offset, piece.bytes);
        if (reader != op->channel->rank)
            table->blocks[tt_table_index(op->channel->rank, reader)] = tt_table_word(bytes, offset);
        if (piece.bytes == 0)
            continue;
        const char *from = op->in + tt_block_offset(op->in_blocks, reader) + piece.in_block;
        if (is_swapped(op, bytes)) {
            tt_plain_copy(tt_swap_buffer(op->channel, op->channel->rank, reader), from,
                          piece.bytes);
            continue;
        }
        tt_node_copy_in(op, reader, (char *)table + offset, from, piece.bytes);
        offset += piece.bytes;
    }
    table->longest = tt_table_word(longest, unfinished);
}

/* Returns the index, among the blocks of the output, of the one that comes from `writer`. */
static int block_from(const struct tt_node_op *op, int writer)
{
    return op->root < 0 ? writer : op->channel->rank;
}

static char *place_for(const struct tt_node_op *op, int writer)
{
    return op->out + (op->root < 0 ? tt_block_offset(&op->blocks, writer) : 0);
}

/* No reader has to wait for this, since it follows the last piece that this rank writes. */
static void keep_own_block(const struct tt_node_op *op)
{
    int rank = op->channel->rank;
    size_t bytes = tt_block_bytes(&op->blocks, rank, 1);
    if (bytes == 0 || (op->root >= 0 && op->root != rank))
        return;
    size_t longest = tt_word_bytes(table_of(op, rank)->longest);
    struct tt_piece piece = piece_of(op, longest);
    if ((op->at.piece == 0 || piece.bytes > 0) && piece.in_block + piece.bytes == longest)
        tt_node_deliver(op, place_for(op, rank), op->in + tt_block_offset(op->in_blocks, rank),
                        bytes);
}

static enum tt_node_state check_sizes(struct tt_node_op *op)
{
    struct tt_ranks writers = writers_of(op);
    size_t longest = 0;
    size_t unfinished = 0;
    for (int writer = writers.first; op->at.piece == 0 && writer < writers.end; writer++) {
        const struct tt_block_table *table = table_of(op, writer);
        size_t expected = tt_block_bytes(&op->blocks, block_from(op, writer), 1);
        size_t sent = writer == op->channel->rank ? expected : tt_word_bytes(own_word(op, writer));
        if (sent != expected)
            return tt_node_mismatch_of_size(op, writer, sent, expected);
        longest = tt_max(longest, tt_word_bytes(table->longest));
        unfinished = tt_max(unfinished, tt_word_smaller(table->longest));
    }
    if (op->at.piece == 0)
        op->at.is_swapping = is_swapped(op, longest);
    if (unfinished > 0) {
        op->payloads.piece = piece_for(op, unfinished);
        op->pieces = 1 + tt_divide_up(longest - first_piece(op), op->payloads.piece);
    }
    return TT_NODE_DONE;
}

static void read_step(const struct tt_node_op *op)
{
    struct tt_ranks writers = writers_of(op);
    int count = writers.end - writers.first;
    int rank = op->channel->rank;
    /* Each rank starts at a different neighbour, so that they do not all pull from one cache. */
    for (int i = 0, at = count > 1 ? rank : 0; i < count; i++, at = at + 1 < count ? at + 1 : 0) {
        int writer = writers.first + at;
        size_t bytes = tt_block_bytes(&op->blocks, block_from(op, writer), 1);
        struct tt_piece piece = piece_of(op, bytes);
        if (writer == rank || piece.bytes == 0)
            continue;
        char *to = place_for(op, writer) + piece.in_block;
        const struct tt_block_table *table = table_of(op, writer);
        if (is_swapped(op, bytes))
            tt_swap_copy(to, tt_swap_buffer(op->channel, writer, rank), piece.bytes);
        else
            tt_node_deliver(op, to, (const char *)table + tt_word_smaller(own_word(op, writer)),
                            piece.bytes);
    }
    op->channel->swaps += op->at.is_swapping;
}

void tt_node_start_scatterv(struct tt_node_op *op)
{
    static const struct tt_node_pattern patterns[] = {
        {"scatterv", write_step, writers_of, read_step, readers_of, .meanwhile = keep_own_block,
         .payload_bytes = payload_bytes, .settle = check_sizes},
        {"alltoallv", write_step, writers_of, read_step, readers_of, .meanwhile = keep_own_block,
         .payload_bytes = payload_bytes, .settle = check_sizes},
    };
    tt_node_begin_placed(op, &patterns[op->root < 0], piece_for(op, (size_t)op->channel->size), 1);
}
