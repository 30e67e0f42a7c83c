/* Scatter and alltoall: a slot has a share for each rank, which that rank copies out. */
#include "node/pattern.h"

/* Copies this rank's piece of what `dealer` has for it to `block`. */
static void take_share(const struct tt_node_op *op, int dealer, char *block)
{
    int rank = op->channel->rank;
    struct tt_piece piece = tt_node_piece(op, &op->blocks, rank);
    if (dealer == rank)
        tt_node_deliver(op, block + piece.in_block, op->in + piece.in_buffer, piece.bytes);
    else
        tt_node_take(op, block + piece.in_block, tt_node_share(op, dealer, rank), piece.bytes);
}

static void show_if_root(const struct tt_node_op *op, char *payload)
{
    if (op->channel->rank == op->root)
        tt_node_show_shares(op, payload);
}

static struct tt_sources the_root(const struct tt_node_op *op)
{
    return (struct tt_sources){op->root, op->root + 1, NULL};
}

static void take_from_root(const struct tt_node_op *op)
{
    if (op->blocks.total > 0)
        take_share(op, op->root, op->out);
}

static void show_to_all(const struct tt_node_op *op, char *payload)
{
    (void)payload;
    for (int reader = 0; reader < op->channel->size; reader++)
        if (!tt_node_has_fetched(op, reader, op->channel->rank))
            tt_node_show_share(op, reader);
    if (op->may_fetch)
        tt_node_fetch_ahead(op);
}

static void take_from_all(const struct tt_node_op *op)
{
    /* Each rank starts at a different neighbour, so that they do not all pull from one cache. */
    for (int i = 1; i < op->channel->size && op->blocks.total > 0; i++) {
        int dealer = (op->channel->rank + i) % op->channel->size;
        if (!tt_node_has_fetched(op, op->channel->rank, dealer))
            take_share(op, dealer, op->out + tt_block_offset(&op->blocks, dealer));
    }
}

static void take_from_self(const struct tt_node_op *op)
{
    int rank = op->channel->rank;
    if (op->blocks.total > 0)
        take_share(op, rank, op->out + tt_block_offset(&op->blocks, rank));
}

static void take_from_both(const struct tt_node_op *op)
{
    int rank = op->channel->rank;
    struct tt_piece own = tt_node_piece(op, &op->blocks, rank);
    struct tt_piece theirs = tt_node_piece(op, &op->blocks, !rank);
    tt_copy_side_by_side(
        (struct tt_copy){op->out + theirs.in_buffer, tt_node_share(op, !rank, rank)},
        (struct tt_copy){op->out + own.in_buffer, op->in + own.in_buffer}, own.bytes);
}

void tt_node_start_scatter(struct tt_node_op *op)
{
    static const struct tt_node_pattern pattern = {"scatter", show_if_root, the_root,
                                                   take_from_root, .synchronizes = false};
    tt_node_begin_flow(op, &pattern, op->blocks.each * op->blocks.unit, op->owners);
    tt_node_offer_buffers(op, &tt_deal_in_heap);
}

void tt_node_start_alltoall(struct tt_node_op *op)
{
    static const struct tt_node_pattern pattern = {
        "alltoall",    show_to_all,          tt_node_everyone,
        take_from_all, .synchronizes = true, .meanwhile = take_from_self};
    static const struct tt_node_pattern side_by_side = {"alltoall", show_to_all, tt_node_everyone,
                                                        take_from_both, .synchronizes = true};
    tt_node_begin_trade(op, &pattern, op->blocks.each * op->blocks.unit, op->owners);
    if (tt_node_goes_side_by_side(op) && op->in != op->out)
        op->pattern = &side_by_side;
    op->may_fetch = tt_node_is_worth_fetching(op);
    tt_node_offer_buffers(op, &tt_deal_in_heap);
}
