/* How bytes get into a payload and out of it.
 *
 * Between cores that share no cache, a line that plain stores leave in the writer's can cost the
 * reader twice as much as one in memory, and costs the writer again when the slot is reused.
 * Between those that do, it is the other way round. And a result too large for the cache is better
 * not read in before it is written. */
#include "mem/streaming.h"
#include "node/pattern.h"

enum {
    SHORT_TILE_BYTES = 2 * TT_KIB,
};

static bool goes_far(const struct tt_node_op *op, size_t bytes)
{
    return op->bulk && !tt_node_uses_cells(op) && tt_channel_goes_far(op->channel, bytes);
}

static void copy(char *to, const char *from, size_t bytes, bool streams)
{
    if (streams)
        tt_stream_copy(to, from, bytes);
    else
        tt_plain_copy(to, from, bytes);
}

/* Where the call's data will push a payload out of the cache anyway, it had better not go in. */
static void show(const struct tt_node_op *op, char *payload, const char *from, size_t bytes,
                 bool is_far)
{
    if (is_far && !op->outgrows_cache)
        tt_far_copy(payload, from, bytes);
    else
        copy(payload, from, bytes, is_far);
}

void tt_node_show(const struct tt_node_op *op, char *payload, const char *from, size_t bytes)
{
    if (!op->trades) {
        show(op, payload, from, bytes, goes_far(op, bytes));
        return;
    }
    for (int reader = 0; reader < op->channel->size; reader++)
        if (reader != op->channel->rank)
            tt_plain_copy(tt_node_share(op, op->channel->rank, reader), from, bytes);
}

/* Where ranks share cores, payloads do not drift. Taking their lines back from several readers then
 * costs up to twice as much as going past the caches, however near those are. Only on a Zen 3
 * is it a quarter quicker. A call that fills all slots pushes its lines out by itself. */
void tt_node_broadcast(const struct tt_node_op *op, char *payload, const char *from, size_t bytes)
{
    const struct tt_channel *channel = op->channel;
    if (channel->is_any_crowded && op->piece >= TT_LONG_PIECE)
        atomic_store_explicit(&channel->bell->being_written, channel->step, memory_order_relaxed);
    bool is_held_by_many = channel->is_any_crowded && channel->size > 2 &&
                           !tt_channel_keeps_to_cache(channel) && channel->processor != TT_ZEN_3 &&
                           bytes >= TT_LONG_PIECE &&
                           op->steps * op->piece <= (size_t)TT_STEPS_AHEAD * TT_BULK_PAYLOAD;
    show(op, payload, from, bytes, is_held_by_many || goes_far(op, bytes));
}

void tt_node_show_to(const struct tt_node_op *op, int reader, char *payload, const char *from,
                     size_t bytes)
{
    const struct tt_channel *channel = op->channel;
    show(op, payload, from, bytes,
         goes_far(op, op->piece) && !tt_channel_on_one_core(channel, channel->rank, reader));
}

void tt_node_deliver(const struct tt_node_op *op, char *to, const char *from, size_t bytes)
{
    if (to != from)
        copy(to, from, bytes, op->outgrows_cache && !op->overwrites_input);
}

void tt_node_take(const struct tt_node_op *op, char *to, const char *from, size_t bytes)
{
    if (tt_node_claims(op) && bytes > 0)
        tt_taking_copy(to, from, bytes);
    else
        tt_node_deliver(op, to, from, bytes);
}

/* Claiming the lines early saves a tenth on two ranks once the vectors have left the L2. With more
 * ranks or less data it only costs. */
static void reduce_and_take(const struct tt_node_op *op, char *to, struct tt_operands cells,
                            size_t bytes)
{
    size_t unit = op->blocks.unit;
    size_t tile = tt_round_up(TT_KIB, unit);
    size_t ahead = 2 * tile;
    const char *theirs = tt_operand(&cells, !cells.own);
    tt_claim_lines(theirs, tt_min(ahead, bytes));
    for (size_t done = 0; done < bytes; done += tile) {
        tt_claim_lines(theirs + done + ahead, tt_clip(done + ahead, tile, bytes));
        tt_reduce(op->reduction, to + done, &cells, tt_clip(done, tile, bytes) / unit, op->divisor);
        cells.own_data += tile;
        cells.first += tile;
    }
}

/* On a Zen 5, streaming a result while reading from a far core takes up to half as long again. */
static bool streams_result(const struct tt_node_op *op, size_t bytes)
{
    return op->outgrows_cache &&
           !(op->channel->processor == TT_ZEN_5 && tt_channel_goes_far(op->channel, bytes));
}

void tt_node_reduce(const struct tt_node_op *op, char *to, char *payload,
                    struct tt_operands operands, size_t bytes)
{
    if (tt_node_claims(op) && operands.count == 2 && op->steps > 1) {
        reduce_and_take(op, to, operands, bytes);
        return;
    }
    size_t unit = op->blocks.unit;
    bool streams_out = to && to != operands.own_data && streams_result(op, bytes);
    bool is_far = payload && goes_far(op, bytes);
    if (!streams_out && !is_far) {
        tt_reduce(op->reduction, to ? to : payload, &operands, bytes / unit, op->divisor);
        if (to && payload)
            tt_plain_copy(payload, to, bytes);
        return;
    }
    /* In short tiles, memory reads the next while it writes the last, which saves up to a quarter.
     * Reads from a far core only get in the way of that. */
    bool overlaps = !tt_channel_goes_far(op->channel, bytes);
    size_t most = overlaps ? tt_round_up(SHORT_TILE_BYTES, unit) : TT_STAGING_BYTES / unit * unit;
    char *tile = op->reduction->scratch->staging;
    for (size_t done = 0, part = 0; done < bytes; done += part) {
        char *result = to && !streams_out ? to + done : tile;
        part = tt_min(most, bytes - done);
        if (overlaps && done + TT_MEMORY_AHEAD + part <= bytes)
            tt_prefetch_lines(operands.own_data + TT_MEMORY_AHEAD, part);
        tt_reduce(op->reduction, result, &operands, part / unit, op->divisor);
        if (streams_out)
            tt_stream_copy(to + done, result, part);
        if (payload)
            show(op, payload + done, result, part, is_far);
        operands.own_data += part;
        *(operands.base ? &operands.base : &operands.first) += part;
    }
}
