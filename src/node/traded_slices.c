/* A large allreduce on few ranks. Each piece takes two trades: the ranks send each other their
 * slices of the input, and those of the result come back in the same cells. */
#include "node/allreduce.h"

struct slice {
    size_t in_vector;
    size_t bytes;
};

/* The part of a rank's slice that this step handles. */
static struct slice piece_of(const struct tt_node_op *op, int rank)
{
    size_t total = op->blocks.total * op->blocks.unit;
    size_t each = tt_node_slice_bytes(op, total);
    size_t done = op->step / 2 * op->piece;
    size_t start = tt_min((size_t)rank * each + done, total);
    return (struct slice){start, tt_clip(start, tt_clip(done, op->piece, each), total)};
}

static bool carries_results(const struct tt_node_op *op)
{
    return op->step % 2;
}

static void write_step(const struct tt_node_op *op, char *payload)
{
    int rank = op->channel->rank;
    if (carries_results(op)) {
        struct slice own = piece_of(op, rank);
        tt_node_show(op, payload, op->out + own.in_vector, own.bytes);
        return;
    }
    for (int reader = 0; reader < op->channel->size; reader++) {
        struct slice theirs = piece_of(op, reader);
        if (reader != rank)
            tt_node_show_to(op, reader, tt_node_share(op, rank, reader), op->in + theirs.in_vector,
                            theirs.bytes);
    }
}

static void reduce_own_slice(const struct tt_node_op *op)
{
    struct slice own = piece_of(op, op->channel->rank);
    if (own.bytes > 0)
        tt_node_reduce(op, op->out + own.in_vector, NULL,
                       tt_cell_operands(op->channel, op->in + own.in_vector), own.bytes);
}

static void collect_results(const struct tt_node_op *op)
{
    int rank = op->channel->rank;
    /* Each rank starts at a different neighbour, so that they do not all pull from one cache. */
    for (int i = 1; i < op->channel->size; i++) {
        int writer = (rank + i) % op->channel->size;
        struct slice theirs = piece_of(op, writer);
        tt_node_take(op, op->out + theirs.in_vector, tt_node_share(op, writer, rank), theirs.bytes);
    }
}

static void read_step(const struct tt_node_op *op)
{
    if (carries_results(op))
        collect_results(op);
    else
        reduce_own_slice(op);
}

bool tt_node_start_traded_slices(struct tt_node_op *op, size_t bytes)
{
    static const struct tt_node_pattern pattern = {"sliced", write_step, tt_node_everyone,
                                                   read_step, .synchronizes = true};
    tt_node_begin_trade(op, &pattern, tt_node_slice_bytes(op, bytes), op->channel->size);
    op->steps *= 2;
    return op->trades;
}
