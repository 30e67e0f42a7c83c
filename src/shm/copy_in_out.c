/* How bytes get into a payload and out of it, and when they are streamed past the caches.
 *
 * A payload is streamed if its readers are far: see distance.h. A result is streamed if the call
 * has outgrown the cache, since plain stores would first read in the lines that they overwrite. */
#include "shm/pattern.h"

enum {
    SHORT_TILE_BYTES = 2 * TT_KIB,
};

static bool is_for_far_reader(const struct tt_node_op *op, int reader)
{
    return op->payloads.area == TT_PLACED && op->payloads.piece >= TT_LONG_PIECE &&
           tt_is_far(op->channel, reader);
}

/* Where the call's data will push a payload out of the cache anyway, it had better not go in. */
static void copy_in(const struct tt_node_op *op, char *payload, const char *from, size_t bytes,
                    bool is_far)
{
    if (!is_far)
        tt_plain_copy(payload, from, bytes);
    else if (op->outgrows_cache)
        tt_stream_copy(payload, from, bytes);
    else
        tt_far_copy(payload, from, bytes);
}

void tt_node_copy_in(const struct tt_node_op *op, int reader, char *payload, const char *from,
                     size_t bytes)
{
    copy_in(op, payload, from, bytes, is_for_far_reader(op, reader));
}

void tt_node_copy_in_vector(const struct tt_node_op *op)
{
    struct tt_piece piece = tt_node_piece(op, 0);
    if (piece.bytes > 0)
        tt_node_copy_in(op, TT_ALL_OTHERS, tt_node_payload(op, op->channel->rank, 0),
                        op->in + piece.in_buffer, piece.bytes);
}

void tt_node_copy_in_shares(const struct tt_node_op *op)
{
    /* With fewer owners, the next call may have another rank read the same lines. */
    bool has_fixed_readers = op->owners == op->channel->size;
    for (int block = 0; block < op->owners; block++) {
        struct tt_piece piece = tt_node_piece(op, block);
        if (block != tt_node_own_block(op) && piece.bytes > 0)
            tt_node_copy_in(op, has_fixed_readers ? block : TT_ALL_OTHERS,
                            tt_node_share(op, op->channel->rank, block), op->in + piece.in_buffer,
                            piece.bytes);
    }
}

/* In place, the lines of the output have just been read as input, so plain stores cost nothing. */
void tt_node_deliver(const struct tt_node_op *op, char *to, const char *from, size_t bytes)
{
    bool has_read_output = op->in == op->out && op->signature->collective != TT_BCAST;
    if (to == from)
        return;
    if (op->outgrows_cache && !has_read_output)
        tt_stream_copy(to, from, bytes);
    else
        tt_plain_copy(to, from, bytes);
}

void tt_node_copy_out(const struct tt_node_op *op, char *to, const char *from, size_t bytes)
{
    if (op->payloads.area >= TT_IN_SWAP_BUFFERS && !op->outgrows_cache)
        tt_swap_copy(to, from, bytes);
    else
        tt_node_deliver(op, to, from, bytes);
}

struct tt_operands tt_node_listed_operands(const struct tt_node_op *op, int count, int own)
{
    uint64_t *table = op->channel->operands;
    uint64_t lowest = UINT64_MAX;
    const char *own_data = tt_pointer(table[own]);
    for (int i = 0; i < count; i++)
        lowest = table[i] < lowest ? table[i] : lowest;
    for (int i = 0; i < count; i++)
        table[i] -= lowest;
    return (struct tt_operands){
        count, own, own_data, (const char *)table, sizeof *table, .base = tt_pointer(lowest)};
}

struct tt_operands tt_node_operands(const struct tt_node_op *op, int count, unsigned steps_ago,
                                    size_t offset, const char *own)
{
    int rank = op->channel->rank;
    if (op->payloads.area != TT_PLACED) {
        struct tt_operands all = tt_operands_at(op->channel, op->payloads, offset, own,
                                                (struct tt_payload_time){op->at.piece, steps_ago});
        all.count = count;
        return all;
    }
    for (int writer = 0; writer < count; writer++)
        tt_node_set_operand(op, writer,
                            writer == rank ? own : tt_node_payload(op, writer, steps_ago) + offset);
    return tt_node_listed_operands(op, count, tt_min_int(rank, count - 1));
}

/* Which of a reduction's targets are streamed. The result then goes by way of a tile in the L1. */
struct streaming {
    bool to_output;
    bool to_payload;
    bool reads_far;
};

static void reduce_in_tiles(const struct tt_node_op *op, char *to, char *payload,
                            struct tt_operands operands, size_t bytes, struct streaming streams)
{
    /* With short tiles, memory reads the next while it writes the last. Reads from a far core only
     * get in the way of that. */
    size_t unit = op->blocks.unit;
    size_t most =
        streams.reads_far ? TT_STAGING_BYTES / unit * unit : tt_round_up(SHORT_TILE_BYTES, unit);
    for (size_t done = 0; done < bytes; done += most) {
        char *result = to && !streams.to_output ? to + done : op->reduction->scratch->staging;
        size_t part = tt_min(most, bytes - done);
        bool looks_ahead = !streams.reads_far && done + TT_MEMORY_AHEAD + part <= bytes;
        for (size_t at = 0; looks_ahead && at < part; at += TT_CACHE_LINE)
            __builtin_prefetch(operands.own_data + TT_MEMORY_AHEAD + at);
        tt_reduce(op->reduction, result, &operands, part / unit, op->divisor);
        if (streams.to_output)
            tt_stream_copy(to + done, result, part);
        if (payload)
            copy_in(op, payload + done, result, part, streams.to_payload);
        operands.own_data += part;
        if (operands.base)
            operands.base += part;
        else
            operands.first += part;
    }
}

void tt_node_reduce(const struct tt_node_op *op, char *to, char *payload,
                    struct tt_operands operands, size_t bytes)
{
    struct streaming streams = {to && to != operands.own_data && op->outgrows_cache,
                                payload && is_for_far_reader(op, TT_ALL_OTHERS), false};
    if (streams.to_output || streams.to_payload)
        streams.reads_far = tt_is_far(op->channel, TT_ALL_OTHERS);
    if (streams.reads_far && op->channel->node.processor->streams_hinder_far_reads)
        streams.to_output = false;
    if (streams.to_output || streams.to_payload) {
        reduce_in_tiles(op, to, payload, operands, bytes, streams);
        return;
    }
    tt_reduce(op->reduction, to ? to : payload, &operands, bytes / op->blocks.unit, op->divisor);
    if (to && payload)
        tt_plain_copy(payload, to, bytes);
}
