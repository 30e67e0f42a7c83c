/* The loop that runs every pattern. */
#include "base/shape.h"
#include "shm/pattern.h"

enum {
    MOST_UNDER_ONE_CACHE = 16 /* no more ranks than this are taken to share an L3 */
};

/* Whether all ranks' buffers together are so large that it pays to go past the cache. An alltoall
 * gets there at half the size of the others, as both of its buffers have a block for every rank. */
static bool outgrows_cache(const struct tt_node_op *op)
{
    const struct tt_node_traits *node = &op->channel->node;
    enum tt_collective collective = op->signature->collective;
    size_t bytes = op->blocks.total * op->blocks.unit;
    if (bytes <= TT_BULK_PAYLOAD || node->processor->never_streams)
        return false;
    size_t room = node->cache_bytes / (collective == TT_ALLTOALL ? 4 : 2);
    if (!tt_shapes[collective].reduces)
        room *= node->processor->copy_cache_factor;
    return bytes > room / tt_min((size_t)op->channel->size, MOST_UNDER_ONE_CACHE);
}

static void start_at_first_step(struct tt_node_op *op, const struct tt_node_pattern *pattern)
{
    op->pattern = pattern;
    op->zero_copy = NULL;
    op->step = 0;
    op->published = false;
    op->has_lent_buffers = false;
    op->is_zero_copy = false;
    op->sources_seen = 0;
    op->awaited = op->channel->rank;
    op->awaited_step = 0;
}

void tt_node_begin(struct tt_node_op *op, const struct tt_node_pattern *pattern,
                   enum tt_traffic traffic, int shares, int lone_writer)
{
    struct tt_demand demand = {traffic,         op->blocks.each * op->blocks.unit,
                               op->blocks.unit, shares,
                               lone_writer,     outgrows_cache(op)};
    start_at_first_step(op, pattern);
    op->payloads = tt_lay_out(op->channel, demand);
    op->steps =
        demand.bytes > op->payloads.piece ? tt_divide_up(demand.bytes, op->payloads.piece) : 1;
    op->steps <<= pattern->takes_two_steps;
    /* A schedule's node step works on one chunk, which its next step will read again. */
    op->outgrows_cache = op->heap && demand.outgrows_cache;
}

void tt_node_start_waiting(struct tt_node_op *op)
{
    static const struct tt_node_pattern pattern = {"small", .sources = tt_node_the_owners};
    start_at_first_step(op, &pattern);
}

static bool measures_distance(const struct tt_node_op *op)
{
    return op->payloads.piece >= TT_LONG_PIECE && tt_distance_is_due(op->channel);
}

/* Returns whether this rank may write its slot. If not, it leaves a slow reader in `awaited`. */
static bool find_room(struct tt_node_op *op)
{
    struct tt_channel *channel = op->channel;
    if (tt_channel_find_room(channel))
        return true;
    op->awaited_step = tt_channel_next_horizon(channel);
    for (op->awaited = 0; op->awaited < channel->size; op->awaited++)
        if (!tt_node_can_advance(op))
            return false;
    channel->horizon = op->awaited_step;
    return true;
}

static enum tt_node_state await_sources(struct tt_node_op *op)
{
    struct tt_channel *channel = op->channel;
    struct tt_sources sources = op->pattern->sources(op);
    op->awaited_step = channel->step;
    for (; op->sources_seen < sources.end - sources.first; op->sources_seen++) {
        int index = sources.first + op->sources_seen;
        op->awaited = sources.list ? sources.list[index] : index;
        if (op->awaited == channel->rank)
            continue;
        if (!tt_node_can_advance(op))
            return TT_NODE_WAITING;
        if (TT_UNLIKELY(!tt_signature_equal(tt_node_their_signature(op), op->signature)))
            return TT_NODE_MISMATCH;
        if (measures_distance(op))
            tt_distance_measure(channel, op->awaited);
    }
    /* Having seen every other rank in this step, it need not look for room for a while. */
    bool includes_me = sources.first <= channel->rank && channel->rank < sources.end;
    if (!sources.list && sources.end - sources.first + !includes_me == channel->size)
        channel->horizon = channel->step;
    return TT_NODE_DONE;
}

/* If a buffer that it has read was withdrawn, the op waits for that rank for good. The watchdog
 * then asks that rank, and so learns why the call has failed. */
static bool has_read_in_vain(struct tt_node_op *op)
{
    int withdrawn = op->is_zero_copy ? tt_node_find_withdrawn(op) : -1;
    if (withdrawn < 0)
        return false;
    op->awaited = withdrawn;
    op->awaited_step = UINT64_MAX;
    return true;
}

static bool write_and_publish(struct tt_node_op *op)
{
    struct tt_channel *channel = op->channel;
    if (op->is_zero_copy && op->awaited_step == UINT64_MAX)
        return false;
    op->has_lent_buffers = op->zero_copy && tt_node_lend_buffers(op);
    if (!op->has_lent_buffers)
        op->pattern->write(op);
    if (has_read_in_vain(op))
        return false;
    if (measures_distance(op))
        tt_distance_stamp(channel);
    if (op->payloads.area != TT_IN_SLOT)
        tt_streaming_fence();
    tt_channel_publish(channel, op->signature);
    op->published = true;
    if (op->pattern->meanwhile && !op->has_lent_buffers)
        op->pattern->meanwhile(op);
    return true;
}

static enum tt_node_state take_step(struct tt_node_op *op)
{
    enum tt_node_state state = op->pattern->waits_first ? await_sources(op) : TT_NODE_DONE;
    if (state != TT_NODE_DONE)
        return state;
    if (!op->published && !(find_room(op) && write_and_publish(op)))
        return TT_NODE_WAITING;
    state = await_sources(op);
    if (state != TT_NODE_DONE)
        return state;
    state = op->zero_copy ? tt_node_settle_zero_copy(op) : TT_NODE_DONE;
    if (state == TT_NODE_FAILED)
        return state;
    if (state == TT_NODE_DONE) {
        op->pattern->read(op);
        op->step++;
    }
    tt_end_step(op->channel, op->payloads, op->step == op->steps);
    op->published = false;
    op->sources_seen = 0;
    return TT_NODE_DONE;
}

enum tt_node_state tt_node_advance(struct tt_node_op *op)
{
    struct tt_channel *channel = op->channel;
    if (!op->pattern->write)
        return await_sources(op);
    while (op->step < op->steps) {
        enum tt_node_state state = take_step(op);
        if (state != TT_NODE_DONE)
            return state;
    }
    if (op->outgrows_cache)
        tt_streaming_fence();
    if (op->pattern->synchronizes && channel->horizon < channel->step - op->steps)
        channel->horizon = channel->step - op->steps;
    return TT_NODE_DONE;
}
