#include "base/shape.h"
#include "mem/streaming.h"
#include "node/pattern.h"

enum {
    MOST_UNDER_ONE_CACHE = 16, /* no more ranks than this are taken to share one */
    SLOWEST_WRITER = 4,        /* bytes a nanosecond */
};

static void begin_in_one_step(struct tt_node_op *op, const struct tt_node_pattern *pattern,
                              size_t bytes, int shares)
{
    op->pattern = pattern;
    op->step = 0;
    op->published = false;
    op->has_offered = false;
    op->reads_offers = false;
    op->sources_seen = 0;
    op->in_heap = NULL;
    op->outgrows_cache = false;
    op->bulk = bytes > TT_SLOT_PAYLOAD || bytes * (size_t)shares > TT_SLOT_PAYLOAD;
    op->in_slot = op->bulk ? 0 : bytes * (size_t)shares;
    op->broad = false;
    op->trades = false;
    op->replies = false;
    op->piece = bytes;
    op->steps = 1;
    op->drift = 0;
}

/* Ranks that share a core share its part of the L3 too. */
static size_t broad_room(const struct tt_channel *channel)
{
    return channel->is_any_crowded ? TT_BROAD_PAYLOAD / 2 : TT_BROAD_PAYLOAD;
}

/* Whether all ranks' buffers are so large that it pays to go past the cache. What fits in one
 * payload never is, so small.h need not ask. An alltoall gets there at half the size of the
 * others, as its input and its output both have a block for every rank. On a Zen 5, calls that
 * only copy are up to a third quicker in the cache until twice the size. */
static bool outgrows_cache(const struct tt_node_op *op)
{
    const struct tt_channel *channel = op->channel;
    size_t bytes = op->blocks.total * op->blocks.unit;
    size_t sharers = tt_min((size_t)channel->size, MOST_UNDER_ONE_CACHE);
    size_t room = channel->cache_bytes / (op->signature->collective == TT_ALLTOALL ? 4 : 2);
    if (channel->processor == TT_ZEN_5 && !tt_shapes[op->signature->collective].reduces)
        room *= 2;
    return !tt_channel_keeps_to_cache(channel) && bytes > TT_BULK_PAYLOAD && bytes * sharers > room;
}

static void cut_into_pieces(struct tt_node_op *op, size_t bytes, int shares, size_t longest_piece)
{
    op->outgrows_cache = op->heap && outgrows_cache(op);
    op->overwrites_input = op->in == op->out && op->signature->collective != TT_BCAST;
    size_t unit = op->blocks.unit;
    size_t room = tt_max(longest_piece, unit);
    op->piece = tt_round_up(bytes, TT_CACHE_LINE);
    if (op->piece > room) {
        /* Whole elements, and whole cache lines where there is room for both. */
        size_t grain = room >= unit * TT_CACHE_LINE ? unit * TT_CACHE_LINE : unit;
        op->piece = room / grain * grain;
        op->steps = tt_divide_up(bytes, op->piece);
        /* After a short piece, the rest of a cell is in the wrong core's cache for a long one. */
        if (op->trades)
            op->piece = tt_round_up(tt_divide_up(bytes, op->steps), grain);
    }
    op->drift = tt_drift_of(op->channel, op->piece * (size_t)shares);
}

/* A writer that ran out of slots would have to wait for readers that have no core. */
static size_t piece_of_flow(const struct tt_channel *channel, size_t bytes, int shares)
{
    size_t room = TT_BULK_PAYLOAD / (size_t)shares;
    if (!channel->is_any_crowded)
        return tt_min(tt_max(bytes / TT_SLOTS, TT_LONG_PIECE), room);
    size_t to_fit_slots = tt_round_up(tt_divide_up(bytes, TT_STEPS_AHEAD), TT_PREFETCH_SPAN);
    if (to_fit_slots > room && to_fit_slots * (size_t)shares <= TT_STRETCHED_PAYLOAD)
        return to_fit_slots;
    return tt_min(tt_max(bytes / 2, TT_LONG_PIECE), room);
}

void tt_node_begin_flow(struct tt_node_op *op, const struct tt_node_pattern *pattern, size_t bytes,
                        int shares)
{
    begin_in_one_step(op, pattern, bytes, shares);
    if (op->bulk)
        cut_into_pieces(op, bytes, shares, piece_of_flow(op->channel, bytes, shares));
}

void tt_node_begin_reply(struct tt_node_op *op, const struct tt_node_pattern *pattern, size_t bytes,
                         int writer)
{
    if (!tt_channel_replies(op->channel, writer, bytes)) {
        tt_node_begin_flow(op, pattern, bytes, 1);
        return;
    }
    begin_in_one_step(op, pattern, bytes, 1);
    op->bulk = true;
    op->replies = true;
    op->in_slot = 0;
    /* Its pieces are quicker to write, so its reader can start as early on longer ones. */
    cut_into_pieces(op, bytes, 1,
                    tt_min(2 * piece_of_flow(op->channel, bytes, 1), TT_BULK_PAYLOAD));
}

void tt_node_begin_swap(struct tt_node_op *op, const struct tt_node_pattern *pattern, size_t bytes,
                        int shares)
{
    begin_in_one_step(op, pattern, bytes, shares);
    if (!op->bulk)
        return;
    /* Where ranks share a core, a step costs a turn of each, which is more than leaving L2 does. */
    size_t piece = op->channel->is_any_crowded ? TT_BROAD_PAYLOAD : TT_BULK_PAYLOAD;
    op->broad = tt_min(bytes, piece) * (size_t)shares > TT_BULK_PAYLOAD;
    size_t area = op->broad ? broad_room(op->channel) : TT_BULK_PAYLOAD;
    cut_into_pieces(op, bytes, shares, tt_min(piece, area / (size_t)shares));
}

/* They do while they stay in the cache, and between two cores of a Zen 5 even beyond. On shared
 * cores, they also take less of it than the broad areas, which is worth a tenth. An allreduce would
 * lose as much by twice the steps, and its slices would be read back just after they streamed. */
static bool cells_pay(const struct tt_node_op *op, int shares)
{
    const struct tt_channel *channel = op->channel;
    if (!outgrows_cache(op))
        return true;
    if (op->signature->collective == TT_ALLREDUCE && (channel->is_any_crowded || shares > 1))
        return false;
    return channel->is_any_crowded || (channel->size == 2 && channel->processor == TT_ZEN_5);
}

void tt_node_begin_trade(struct tt_node_op *op, const struct tt_node_pattern *pattern, size_t bytes,
                         int shares)
{
    if (!tt_channel_trades(op->channel, shares > 1, bytes) || !cells_pay(op, shares)) {
        tt_node_begin_swap(op, pattern, bytes, shares);
        return;
    }
    begin_in_one_step(op, pattern, bytes, shares);
    if (!op->bulk && bytes <= TT_SLOT_SHARE)
        return;
    op->bulk = true;
    op->trades = true;
    op->in_slot = 0;
    cut_into_pieces(op, bytes, 1, op->channel->cell_bytes);
}

struct tt_sources tt_node_everyone(const struct tt_node_op *op)
{
    return (struct tt_sources){0, op->channel->size, NULL};
}

struct tt_sources tt_node_the_owners(const struct tt_node_op *op)
{
    return (struct tt_sources){op->first_owner, op->first_owner + op->owners, NULL};
}

struct tt_sources tt_node_everyone_if_owner(const struct tt_node_op *op)
{
    return tt_node_own_block(op) >= 0 ? tt_node_everyone(op) : TT_NOBODY;
}

static bool claim_slot(struct tt_node_op *op)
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

const struct tt_signature *tt_node_their_signature(const struct tt_node_op *op)
{
    return &tt_channel_slot(op->channel, op->awaited, op->channel->step)->signature;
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
        if (op->bulk && tt_channel_is_gauging(channel, op->piece))
            tt_channel_gauge_distance(channel, op->awaited);
    }
    bool includes_me = sources.first <= channel->rank && channel->rank < sources.end;
    if (!sources.list && sources.end - sources.first + !includes_me == channel->size)
        channel->horizon = channel->step;
    return TT_NODE_DONE;
}

/* If a buffer that it has read was withdrawn, the op waits for that rank for good. The watchdog
 * then asks that rank, and so learns why the call has failed. */
static bool has_read_in_vain(struct tt_node_op *op)
{
    int withdrawn = op->reads_offers ? tt_node_find_withdrawn(op) : -1;
    if (withdrawn < 0)
        return false;
    op->awaited = withdrawn;
    op->awaited_step = UINT64_MAX;
    return true;
}

static bool write_and_publish(struct tt_node_op *op)
{
    struct tt_channel *channel = op->channel;
    if (op->reads_offers && op->awaited_step == UINT64_MAX)
        return false;
    op->has_offered = op->in_heap && tt_node_make_offer(op);
    if (!op->has_offered)
        op->pattern->write(op, tt_node_payload(op, channel->rank, 0));
    if (has_read_in_vain(op))
        return false;
    if (op->bulk && tt_channel_is_gauging(channel, op->piece))
        tt_channel_call_out(channel);
    if (op->bulk)
        tt_streaming_fence();
    tt_channel_publish(channel, op->signature);
    op->published = true;
    if (op->pattern->meanwhile && !op->has_offered)
        op->pattern->meanwhile(op);
    return true;
}

static enum tt_node_state take_step(struct tt_node_op *op)
{
    enum tt_node_state state = op->pattern->waits_first ? await_sources(op) : TT_NODE_DONE;
    if (state != TT_NODE_DONE)
        return state;
    if (!op->published && !(claim_slot(op) && write_and_publish(op)))
        return TT_NODE_WAITING;
    state = await_sources(op);
    if (state != TT_NODE_DONE)
        return state;
    state = op->in_heap ? tt_node_weigh_offers(op) : TT_NODE_DONE;
    if (state == TT_NODE_FAILED)
        return state;
    if (state == TT_NODE_DONE) {
        op->pattern->read(op);
        op->step++;
    }
    tt_channel_end_step(op->channel, op->in_slot);
    op->channel->broad_steps += op->broad;
    op->channel->trades += op->trades;
    op->channel->replier ^= op->replies && op->step == op->steps;
    op->published = false;
    op->sources_seen = 0;
    return TT_NODE_DONE;
}

enum tt_node_state tt_node_advance(struct tt_node_op *op)
{
    struct tt_channel *channel = op->channel;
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

/* The others on this core would only wait for the same piece, and its writer for none of them.
 * Until it has begun, though, it may be in an earlier call that needs one of them. */
bool tt_node_would_yield_in_vain(const struct tt_node_op *op)
{
    return op->signature->collective == TT_BCAST && op->steps <= TT_STEPS_AHEAD &&
           atomic_load_explicit(&op->channel->bell->being_written, memory_order_relaxed) ==
               op->awaited_step;
}

static bool comes_within(const struct tt_node_op *op, int64_t nanoseconds)
{
    return tt_channel_comes_within(op->channel, op->awaited, op->awaited_step, nanoseconds);
}

/* A writer with a core to itself is likely to be writing its long piece right now. But a step with
 * several sources may also need one that this rank keeps off its own core. */
bool tt_node_is_worth_keeping_core(const struct tt_node_op *op)
{
    const struct tt_channel *channel = op->channel;
    if (op->piece < TT_LONG_PIECE || tt_channel_shares_core(channel, op->awaited))
        return false;
    struct tt_sources sources = op->pattern->sources(op);
    return sources.end - sources.first == 1 ||
           tt_channel_count_core_at(channel, op->awaited_step) > 0;
}

bool tt_node_await(const struct tt_node_op *op)
{
    if (op->channel->is_crowded && tt_node_is_worth_keeping_core(op)) {
        if (comes_within(op, TT_KEEP_CORE_FOR))
            return true;
        if (tt_node_would_yield_in_vain(op) &&
            comes_within(op, (int64_t)op->piece / SLOWEST_WRITER))
            return true;
    }
    return tt_channel_await(op->channel, op->awaited, op->awaited_step, TT_FOR_ANY_STEP);
}
