#include "node/pattern.h"

void tt_node_begin(struct tt_node_op *op, const struct tt_node_pattern *pattern, size_t bytes,
                   int shares, size_t preferred_piece)
{
    op->pattern = pattern;
    op->step = 0;
    op->published = false;
    op->awaited = 0;
    op->bulk = bytes > TT_SLOT_PAYLOAD || bytes * (size_t)shares > TT_SLOT_PAYLOAD;
    op->piece = bytes;
    op->steps = 1;
    op->drift = 0;
    if (!op->bulk)
        return;
    /* Whole elements, and whole cache lines where there is room for both. */
    size_t unit = op->blocks.unit;
    size_t room = tt_min(tt_max(preferred_piece, unit), TT_BULK_PAYLOAD / (size_t)shares);
    size_t grain = room >= unit * TT_CACHE_LINE ? unit * TT_CACHE_LINE : unit;
    op->piece = room / grain * grain;
    op->steps = tt_divide_up(bytes, op->piece);
}

void tt_node_begin_stream(struct tt_node_op *op, const struct tt_node_pattern *pattern,
                          size_t bytes, int shares)
{
    tt_node_begin(op, pattern, bytes, shares, tt_max(bytes / TT_SLOTS, 16 * TT_KIB));
    if (op->steps == 1)
        return;
    /* Writing lines that a reader's cache still holds takes half as long again. So a stream works
     * its way through the whole bulk area, and by the time it is back they have left that cache. */
    for (op->drift = TT_CACHE_LINE; op->drift < op->piece * (size_t)shares;)
        op->drift *= 2;
}

struct tt_sources tt_node_everyone(const struct tt_node_op *op)
{
    return (struct tt_sources){0, op->channel->size, 1};
}

struct tt_sources tt_node_the_owners(const struct tt_node_op *op)
{
    return (struct tt_sources){op->first_owner, op->first_owner + op->owners, 1};
}

struct tt_sources tt_node_everyone_if_owner(const struct tt_node_op *op)
{
    return tt_node_own_block(op) >= 0 ? tt_node_everyone(op) : TT_NOBODY;
}

/* A slot is free again once every rank has published the step after the one it last held. */
static bool claim_slot(struct tt_node_op *op)
{
    struct tt_channel *channel = op->channel;
    if (channel->step < channel->horizon + TT_SLOTS)
        return true;
    /* Asking for a later step than needed spares the next few steps from asking at all. */
    op->awaited_step = channel->step - TT_SLOTS / 2;
    for (; op->awaited < channel->size; op->awaited++)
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
    op->awaited = tt_max_int(op->awaited, sources.first);
    op->awaited_step = channel->step;
    for (; op->awaited < sources.end; op->awaited += sources.stride) {
        if (op->awaited == channel->rank)
            continue;
        if (!tt_node_can_advance(op))
            return TT_NODE_WAITING;
        if (TT_UNLIKELY(!tt_signature_equal(tt_node_their_signature(op), op->signature)))
            return TT_NODE_MISMATCH;
    }
    bool includes_me = sources.first <= channel->rank && channel->rank < sources.end;
    if (sources.stride == 1 && sources.end - sources.first + !includes_me == channel->size)
        channel->horizon = channel->step;
    return TT_NODE_DONE;
}

enum tt_node_state tt_node_advance(struct tt_node_op *op)
{
    struct tt_channel *channel = op->channel;
    for (; op->step < op->steps; op->step++, channel->step++) {
        if (!op->published) {
            if (!claim_slot(op))
                return TT_NODE_WAITING;
            op->pattern->write(op, tt_node_payload(op, channel->rank, 0));
            tt_channel_publish(channel, op->signature);
            op->published = true;
            op->awaited = 0;
        }
        enum tt_node_state state = await_sources(op);
        if (state != TT_NODE_DONE)
            return state;
        op->pattern->read(op);
        op->published = false;
        op->awaited = 0;
    }
    if (op->pattern->synchronizes && channel->horizon < channel->step - op->steps)
        channel->horizon = channel->step - op->steps;
    return TT_NODE_DONE;
}
