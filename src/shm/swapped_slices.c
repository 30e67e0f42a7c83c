/* A large allreduce on few ranks, as a reduce-scatter and an allgather of each piece in turn.
 *
 * The slices of the result go back in the swap buffers that brought the input. So a line crosses
 * between cores once each way, and no rank has to take one back from a reader. */
#include "shm/pattern.h"

static bool carries_results(const struct tt_node_op *op)
{
    return op->at.phase == 1;
}

static void write_step(const struct tt_node_op *op)
{
    if (!carries_results(op)) {
        tt_node_copy_in_shares(op);
        return;
    }
    int rank = op->channel->rank;
    struct tt_piece own = tt_node_piece(op, rank);
    for (int reader = 0; reader < op->channel->size; reader++)
        if (reader != rank)
            tt_node_copy_in(op, reader, tt_node_share(op, rank, reader), op->out + own.in_buffer,
                            own.bytes);
}

static void read_step(const struct tt_node_op *op)
{
    int rank = op->channel->rank;
    struct tt_piece own = tt_node_piece(op, rank);
    if (!carries_results(op) && own.bytes > 0)
        tt_node_reduce(op, op->out + own.in_buffer, NULL,
                       tt_node_operands(op, op->channel->size, 0, 0, op->in + own.in_buffer),
                       own.bytes);
    for (int i = 1; carries_results(op) && i < op->channel->size; i++) {
        int writer = (rank + i) % op->channel->size;
        struct tt_piece theirs = tt_node_piece(op, writer);
        tt_node_copy_out(op, op->out + theirs.in_buffer, tt_node_share(op, writer, rank),
                         theirs.bytes);
    }
}

bool tt_node_start_swapped_slices(struct tt_node_op *op)
{
    static const struct tt_node_pattern pattern = {"sliced", write_step, tt_node_everyone,
                                                   read_step, .synchronizes = true};
    struct tt_node_op sliced = *op;
    sliced.blocks.each =
        tt_node_slice_bytes(op, op->blocks.total * op->blocks.unit) / op->blocks.unit;
    sliced.first_owner = 0;
    sliced.owners = op->channel->size;
    tt_node_begin(&sliced, &pattern, TT_LOCKSTEP_NOW, sliced.owners, -1);
    sliced.phases = 2;
    if (sliced.payloads.area == TT_IN_SWAP_BUFFERS)
        *op = sliced;
    return sliced.payloads.area == TT_IN_SWAP_BUFFERS;
}
