/* The loop that runs every pattern. */
#include "base/shape.h"
#include "shm/pattern.h"

enum {
    MOST_UNDER_ONE_CACHE = 16 /* no more ranks than this are taken to share an L3 */
};

#define UNLESS_DONE(call)                                                                          \
    do {                                                                                           \
        enum tt_node_state state_ = (call);                                                        \
        if (state_ != TT_NODE_DONE)                                                                \
            return state_;                                                                         \
    } while (0)

/* Whether all ranks' buffers together are so large that it pays to go past the cache. An alltoall
 * gets there at half the size of the others, as both of its buffers have a block for every rank. */
static bool outgrows_cache(const struct tt_node_op *op)
{
    const struct tt_node_traits *node = &op->channel->node;
    enum tt_collective collective = op->signature->collective;
    size_t bytes = op->blocks.total * op->blocks.unit;
    if (bytes <= TT_BULK_PAYLOAD || node->processor->never_streams)
        return false;
    size_t room = node->cache_bytes / (tt_shapes[collective].pattern == TT_ALLTOALL ? 4 : 2);
    if (!tt_shapes[collective].reduces)
        room *= node->processor->copy_cache_factor;
    return bytes > room / tt_min((size_t)op->channel->size, MOST_UNDER_ONE_CACHE);
}

static void start_at_first_step(struct tt_node_op *op, const struct tt_node_pattern *pattern)
{
    op->pattern = pattern;
    op->zero_copy = NULL;
    op->phases = 1;
    op->at = (struct tt_node_position){.first_step = op->channel->step};
    op->awaited = op->channel->rank;
    op->awaited_word = &op->channel->slots->step;
    op->awaited_value = 0;
}

void tt_node_begin_on(struct tt_node_op *op, const struct tt_node_pattern *pattern,
                      struct tt_demand demand)
{
    start_at_first_step(op, pattern);
    demand.unit = op->blocks.unit;
    demand.outgrows_cache = outgrows_cache(op);
    op->payloads = tt_lay_out(op->channel, demand);
    op->payload_bytes = op->payloads.piece * (size_t)demand.shares;
    op->pieces =
        demand.bytes > op->payloads.piece ? tt_divide_up(demand.bytes, op->payloads.piece) : 1;
    op->outgrows_cache = op->is_whole_call && demand.outgrows_cache;
}

void tt_node_begin_placed(struct tt_node_op *op, const struct tt_node_pattern *pattern,
                          size_t piece, int phases)
{
    start_at_first_step(op, pattern);
    op->payloads = (struct tt_payloads){TT_PLACED, piece, 0};
    op->payload_bytes = piece;
    op->pieces = 1;
    op->phases = phases;
    op->outgrows_cache = op->is_whole_call && outgrows_cache(op);
}

void tt_node_start_waiting(struct tt_node_op *op)
{
    static const struct tt_node_pattern pattern = {"small", .sources = tt_node_the_owners};
    start_at_first_step(op, &pattern);
    op->payloads.area = TT_IN_SLOT;
}

static bool measures_distance(const struct tt_node_op *op)
{
    return op->payloads.piece >= TT_LONG_PIECE &&
           op->blocks.each * op->blocks.unit >= TT_LONG_PIECE &&
           !op->channel->node.processor->hides_distance && tt_distance_is_due(op->channel);
}

static enum tt_node_state await_sources(struct tt_node_op *op)
{
    struct tt_channel *channel = op->channel;
    struct tt_ranks sources = op->pattern->sources(op);
    for (; op->at.sources_seen < sources.end - sources.first; op->at.sources_seen++) {
        int source = tt_rank_at(sources, sources.first + op->at.sources_seen);
        if (source == channel->rank)
            continue;
        if (!tt_node_has_published(op, source, channel->step))
            return TT_NODE_WAITING;
        if (TT_UNLIKELY(!tt_signature_equal(tt_node_their_signature(op), op->signature)))
            return TT_NODE_MISMATCH;
        if (op->payloads.area == TT_PLACED && tt_node_reach_payload(op, source) != TUTTI_OK)
            return TT_NODE_FAILED;
        if (measures_distance(op))
            tt_distance_measure(channel, source);
        if (channel->large)
            channel->large->published[source] = channel->step;
    }
    /* Having seen every other rank in this step, it need not look for room for a while. */
    bool includes_me = sources.first <= channel->rank && channel->rank < sources.end;
    if (!sources.list && sources.end - sources.first + !includes_me == channel->size)
        channel->horizon = channel->step;
    return TT_NODE_DONE;
}

/* If a buffer that it has read was withdrawn, the op waits for that rank for good. The watchdog
 * then asks that rank, and so learns why the call has failed. */
static enum tt_node_state check_borrowed(struct tt_node_op *op)
{
    int withdrawn = op->at.has_borrowed ? tt_node_find_withdrawn(op) : -1;
    if (withdrawn < 0)
        return TT_NODE_DONE;
    tt_node_has_published(op, withdrawn, UINT64_MAX);
    return TT_NODE_WAITING;
}

static enum tt_node_state write_and_publish(struct tt_node_op *op)
{
    struct tt_channel *channel = op->channel;
    const struct tt_node_pattern *pattern = op->pattern;
    if (pattern->waits_first)
        UNLESS_DONE(await_sources(op));
    if (!tt_node_find_room(op))
        return TT_NODE_WAITING;
    op->at.has_lent_buffers = op->zero_copy && tt_node_lend_buffers(op);
    bool must_write = !op->at.has_lent_buffers;
    if (op->payloads.area == TT_PLACED || channel->large)
        UNLESS_DONE(tt_node_place_payload(op, &must_write));
    if (must_write)
        pattern->write(op);
    UNLESS_DONE(check_borrowed(op));
    if (measures_distance(op))
        tt_distance_stamp(channel);
    if (op->payloads.area != TT_IN_SLOT)
        tt_streaming_fence();
    tt_channel_publish(channel, op->signature);
    return TT_NODE_DONE;
}

static enum tt_node_state take_step(struct tt_node_op *op)
{
    struct tt_node_position *at = &op->at;
    if (!at->has_published) {
        if (!op->channel->is_published)
            UNLESS_DONE(write_and_publish(op));
        op->channel->is_published = false;
        at->has_published = true;
        if (op->pattern->meanwhile && !at->has_lent_buffers)
            op->pattern->meanwhile(op);
    }
    UNLESS_DONE(await_sources(op));
    if (op->pattern->settle)
        UNLESS_DONE(op->pattern->settle(op));
    enum tt_node_state state = op->zero_copy ? tt_node_settle_zero_copy(op) : TT_NODE_DONE;
    if (state == TT_NODE_FAILED)
        return state;
    if (state == TT_NODE_DONE) {
        if (op->pattern->read)
            op->pattern->read(op);
        at->phase = at->phase + 1 < op->phases ? at->phase + 1 : 0;
        at->piece += at->phase == 0;
    }
    tt_end_step(op->channel, op->payloads, at->piece == op->pieces);
    at->has_published = false;
    at->sources_seen = 0;
    return TT_NODE_DONE;
}

/* Tells the writers of placed payloads that this rank has read them. A rank that has lent its input
 * then waits until all others say so too, since the program may change that next. */
static enum tt_node_state finish_placed(struct tt_node_op *op)
{
    struct tt_channel *channel = op->channel;
    uint64_t last_step = channel->step - 1;
    UNLESS_DONE(check_borrowed(op));
    op->at.has_borrowed = false;
    atomic_store_explicit(&tt_channel_slot(channel, channel->rank, 0)->finished, last_step,
                          memory_order_release);
    tt_channel_notify(channel);
    for (; op->at.has_lent_input && op->at.sources_seen < channel->size; op->at.sources_seen++) {
        int reader = op->at.sources_seen;
        if (!tt_node_has_reached(op, reader, &tt_channel_slot(channel, reader, 0)->finished,
                                 last_step))
            return TT_NODE_WAITING;
    }
    return TT_NODE_DONE;
}

enum tt_node_state tt_node_advance(struct tt_node_op *op)
{
    struct tt_channel *channel = op->channel;
    if (!op->pattern->write)
        return await_sources(op);
    if (TT_UNLIKELY(op->awaited_value == UINT64_MAX))
        return TT_NODE_WAITING;
    while (op->at.piece < op->pieces)
        UNLESS_DONE(take_step(op));
    if (op->outgrows_cache)
        tt_streaming_fence();
    if (op->payloads.area == TT_PLACED)
        UNLESS_DONE(finish_placed(op));
    if (op->pattern->synchronizes && channel->horizon < op->at.first_step)
        channel->horizon = op->at.first_step;
    return TT_NODE_DONE;
}
