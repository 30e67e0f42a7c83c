/* Large reductions. Each rank reduces its own slice of each piece, in one pass over all inputs.
 *
 * A payload has two shares. In step s, the first holds the rank's input for piece s. The second
 * holds its slice of the result for piece s - 1, which all other ranks then copy out, or only the
 * root if there is one. So the call takes one step more than it has pieces. */
#include "shm/pattern.h"

struct slice {
    size_t in_piece;
    size_t in_vector;
    size_t bytes;
};

static struct slice slice_of(const struct tt_node_op *op, size_t piece, int rank)
{
    size_t start = piece * op->payloads.piece;
    size_t bytes = tt_clip(start, op->payloads.piece, op->blocks.total * op->blocks.unit);
    size_t each = tt_node_slice_bytes(op, bytes);
    size_t offset = tt_min((size_t)rank * each, bytes);
    return (struct slice){offset, start + offset, tt_clip(offset, each, bytes)};
}

static bool wants_result(const struct tt_node_op *op)
{
    return op->root < 0 || op->root == op->channel->rank;
}

static void reduce_own_slice(const struct tt_node_op *op, char *result)
{
    struct slice own = slice_of(op, op->at.piece - 1, op->channel->rank);
    struct tt_operands all =
        tt_node_operands(op, op->channel->size, 1, own.in_piece, op->in + own.in_vector);
    tt_node_reduce(op, wants_result(op) ? op->out + own.in_vector : NULL,
                   op->root == op->channel->rank ? NULL : result, all, own.bytes);
}

static void copy_in_others_slices(const struct tt_node_op *op, char *payload)
{
    struct tt_piece piece = tt_node_piece(op, 0);
    size_t each = slice_of(op, op->at.piece, 0).bytes;
    int reader = 0;
    for (size_t at = 0; at < piece.bytes; at += each, reader++)
        if (reader != op->channel->rank)
            tt_node_copy_in(op, reader, payload + at, op->in + piece.in_buffer + at,
                            tt_clip(at, each, piece.bytes));
}

static void write_step(const struct tt_node_op *op)
{
    char *payload = tt_node_payload(op, op->channel->rank, 0);
    if (op->at.piece > 0)
        reduce_own_slice(op, payload + op->payloads.piece);
    if (op->at.piece + 1 < op->pieces)
        copy_in_others_slices(op, payload);
}

static void collect_results(const struct tt_node_op *op)
{
    if (op->at.piece == 0 || !wants_result(op))
        return;
    /* Each rank starts at a different neighbour, so that they do not all pull from one cache. */
    for (int i = 1; i < op->channel->size; i++) {
        int rank = (op->channel->rank + i) % op->channel->size;
        struct slice theirs = slice_of(op, op->at.piece - 1, rank);
        tt_node_deliver(op, op->out + theirs.in_vector,
                        tt_node_payload(op, rank, 0) + op->payloads.piece, theirs.bytes);
    }
}

void tt_node_start_sliced(struct tt_node_op *op)
{
    static const struct tt_node_pattern pattern = {"sliced", write_step, tt_node_everyone,
                                                   collect_results, .synchronizes = true};
    tt_node_begin(op, &pattern, TT_LOCKSTEP, 2, -1);
    op->pieces++;
}
