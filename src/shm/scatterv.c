/* Scatterv and alltoallv, in which only a block's sender and receiver know its size.
 *
 * So each payload begins with a table of its blocks, and the pieces follow without gaps. The first
 * step has a short piece of every block, which for most calls is all. It also tells every rank how
 * long the longest block is, and how many are unfinished. From that all work out the same number of
 * further steps, whose pieces are the longer the fewer blocks are left. */
#include "shm/pattern.h"

struct table {
    uint64_t longest;
    uint64_t unfinished; /* blocks, after the first step */
    struct {
        uint64_t bytes;  /* of the whole block */
        uint64_t offset; /* of this step's piece, in the payload */
    } blocks[];
};

static size_t table_bytes(const struct tt_node_op *op)
{
    return sizeof(struct table) + (size_t)op->channel->size * sizeof *((struct table *)0)->blocks;
}

static size_t piece_for(const struct tt_node_op *op, size_t blocks)
{
    const struct tt_channel *channel = op->channel;
    size_t piece = (channel->widest - table_bytes(op)) / blocks / TT_CACHE_LINE * TT_CACHE_LINE;
    return tt_min(piece, channel->node.is_any_oversubscribed ? channel->widest : TT_BULK_PAYLOAD);
}

static size_t first_piece(const struct tt_node_op *op)
{
    return piece_for(op, (size_t)op->channel->size);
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
    size_t bytes = table_bytes(op);
    for (int reader = 0; reader < op->channel->size; reader++)
        bytes += piece_of(op, bytes_for(op, reader)).bytes;
    return bytes;
}

static struct table *table_of(const struct tt_node_op *op, int writer)
{
    return (void *)tt_node_payload(op, writer, 0);
}

static void write_step(const struct tt_node_op *op)
{
    if (op->root >= 0 && op->root != op->channel->rank)
        return;
    struct table *table = table_of(op, op->channel->rank);
    size_t offset = table_bytes(op);
    size_t longest = 0;
    size_t unfinished = 0;
    for (int reader = 0; reader < op->channel->size; reader++) {
        size_t bytes = bytes_for(op, reader);
        struct tt_piece piece = piece_of(op, bytes);
        longest = tt_max(longest, bytes);
        unfinished += bytes > piece.bytes;
        table->blocks[reader].bytes = bytes;
        table->blocks[reader].offset = offset;
        if (piece.bytes > 0)
            tt_node_copy_in(op, reader, (char *)table + offset,
                            op->in + tt_block_offset(op->in_blocks, reader) + piece.in_block,
                            piece.bytes);
        offset += piece.bytes;
    }
    table->longest = longest;
    table->unfinished = unfinished;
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

static void keep_own_block(const struct tt_node_op *op)
{
    int rank = op->channel->rank;
    size_t bytes = tt_block_bytes(&op->blocks, rank, 1);
    if (op->at.piece == 0 && bytes > 0 && (op->root < 0 || op->root == rank))
        tt_node_deliver(op, place_for(op, rank), op->in + tt_block_offset(op->in_blocks, rank),
                        bytes);
}

static enum tt_node_state check_sizes(struct tt_node_op *op)
{
    struct tt_ranks writers = writers_of(op);
    size_t longest = 0;
    size_t unfinished = 0;
    for (int writer = writers.first; op->at.piece == 0 && writer < writers.end; writer++) {
        const struct table *table = table_of(op, writer);
        size_t expected = tt_block_bytes(&op->blocks, block_from(op, writer), 1);
        size_t sent = table->blocks[op->channel->rank].bytes;
        if (writer != op->channel->rank && sent != expected)
            return tt_node_mismatch_of_size(op, writer, sent, expected);
        longest = tt_max(longest, table->longest);
        unfinished = tt_max(unfinished, table->unfinished);
    }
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
    for (int i = 0; i < count; i++) {
        int writer = writers.first + (rank + i) % count;
        struct tt_piece piece =
            piece_of(op, tt_block_bytes(&op->blocks, block_from(op, writer), 1));
        if (writer == rank || piece.bytes == 0)
            continue;
        const struct table *table = table_of(op, writer);
        tt_node_deliver(op, place_for(op, writer) + piece.in_block,
                        (const char *)table + table->blocks[rank].offset, piece.bytes);
    }
}

void tt_node_start_scatterv(struct tt_node_op *op)
{
    static const struct tt_node_pattern patterns[] = {
        {"scatterv", write_step, writers_of, read_step, readers_of, .meanwhile = keep_own_block,
         .payload_bytes = payload_bytes, .settle = check_sizes},
        {"alltoallv", write_step, writers_of, read_step, readers_of, .meanwhile = keep_own_block,
         .payload_bytes = payload_bytes, .settle = check_sizes},
    };
    tt_node_begin_placed(op, &patterns[op->root < 0], 0, 1);
}
