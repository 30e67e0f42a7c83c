/* Collectives on buffers from tutti_alloc, which the ranks read where they lie.
 *
 * A rank cannot know where the others' buffers are. So if its own are in the heap, its first step
 * lends them: it publishes their addresses and no data. If all sources do that, the next steps do
 * the work, and hold each rank until the others are done with its buffers. If only some do, all
 * start again with copies. If none does, nothing is lost.
 *
 * A rank whose call fails returns at once, and its buffers are then the program's again. So no rank
 * ever writes into another's buffer, and one that has read another's checks afterwards that it had
 * not been withdrawn. */
#include "shm/pattern.h"

void tt_node_allow_zero_copy(struct tt_node_op *op, const struct tt_node_pattern *pattern)
{
    size_t elements = pattern == &tt_zero_copy_allreduce ? op->blocks.total : op->blocks.each;
    if (op->heap && !op->blocks.counts && !op->owner_list &&
        elements * op->blocks.unit >= TT_ZERO_COPY_FROM)
        op->zero_copy = pattern;
}

static struct tt_slot *slot_of(const struct tt_node_op *op, int rank, unsigned steps_ago)
{
    return tt_channel_slot(op->channel, rank, op->channel->step - steps_ago);
}

bool tt_node_lend_buffers(const struct tt_node_op *op)
{
    struct tt_ranks sources = op->pattern->sources(op);
    int rank = op->channel->rank;
    struct tt_heap_buffers buffers = {tt_heap_offset(op->heap, op->in),
                                      .out = tt_heap_offset(op->heap, op->out)};
    /* In place, a scattered block would overwrite what another rank has yet to read. */
    bool clobbers = op->zero_copy == &tt_zero_copy_scatter && op->root < 0 && op->in == op->out;
    bool lends = sources.first <= rank && rank < sources.end && buffers.in && !clobbers &&
                 (buffers.out || op->zero_copy != &tt_zero_copy_allreduce);
    slot_of(op, rank, 0)->buffers = lends ? buffers : (struct tt_heap_buffers){0, 0};
    return lends;
}

enum tt_node_state tt_node_settle_zero_copy(struct tt_node_op *op)
{
    const struct tt_node_pattern *zero_copy = op->zero_copy;
    struct tt_ranks sources = op->pattern->sources(op);
    int lenders = 0;
    /* Its own slot's line has gone to its readers by now, and would have to come back. */
    for (int rank = sources.first; rank < sources.end; rank++)
        lenders += rank == op->channel->rank ? op->at.has_lent_buffers
                                             : slot_of(op, rank, 0)->buffers.in != 0;

    if (lenders > 0 && tt_heap_map(op->heap) != TUTTI_OK)
        return TT_NODE_FAILED;
    op->zero_copy = NULL;
    if (lenders == 0)
        return TT_NODE_DONE;
    if (lenders < sources.end - sources.first)
        return TT_NODE_WAITING;
    op->pattern = zero_copy;
    op->pieces = 1;
    op->phases = zero_copy == &tt_zero_copy_allreduce ? 2 : 1;
    op->payload_bytes = 0;
    op->at.has_borrowed = true;
    op->at.is_zero_copy = true;
    return TT_NODE_WAITING;
}

void tt_node_withdraw(const struct tt_node_op *op)
{
    if (op->at.has_lent_buffers || op->at.is_zero_copy)
        atomic_exchange(&op->channel->header->withdrawn, op->channel->rank + 1);
}

/* Adding nothing orders this rank's reads before a withdrawal that it does not see. */
int tt_node_find_withdrawn(const struct tt_node_op *op)
{
    return atomic_fetch_add(&op->channel->header->withdrawn, 0) - 1;
}

static struct tt_operands all_inputs(const struct tt_node_op *op, size_t offset)
{
    return (struct tt_operands){op->channel->size,
                                op->channel->rank,
                                op->in + offset,
                                (const char *)&slot_of(op, 0, 1)->buffers.in,
                                TT_SLOTS * sizeof(struct tt_slot),
                                .base = op->heap->base + offset};
}

static size_t slice_start(const struct tt_node_op *op, int rank)
{
    size_t total = op->blocks.total * op->blocks.unit;
    return tt_min(total, (size_t)rank * tt_node_slice_bytes(op, total));
}

static size_t slice_bytes(const struct tt_node_op *op, int rank)
{
    return slice_start(op, rank + 1) - slice_start(op, rank);
}

/* Each rank starts at a different neighbour, so that they do not all pull from one cache. */
static void fetch_slices(const struct tt_node_op *op)
{
    for (int i = 1; i < op->channel->size; i++) {
        int rank = (op->channel->rank + i) % op->channel->size;
        size_t start = slice_start(op, rank);
        const char *result = op->heap->base + slot_of(op, rank, 2)->buffers.out;
        tt_node_deliver(op, op->out + start, result + start, slice_bytes(op, rank));
    }
}

/* A rank reduces its slice into its own output in one step, and fetches the others' in the next. */
static void reduce_then_fetch(const struct tt_node_op *op)
{
    int rank = op->channel->rank;
    size_t start = slice_start(op, rank);
    if (op->at.phase == 0)
        tt_node_reduce(op, op->out + start, NULL, all_inputs(op, start), slice_bytes(op, rank));
    else
        fetch_slices(op);
}

static void reduce_own_block(const struct tt_node_op *op)
{
    int rank = op->channel->rank;
    tt_node_reduce(op, op->out, NULL, all_inputs(op, tt_block_offset(&op->blocks, rank)),
                   tt_block_bytes(&op->blocks, rank, 1));
}

static const char *input_of(const struct tt_node_op *op, int rank)
{
    return op->heap->base + slot_of(op, rank, 1)->buffers.in;
}

/* Each rank starts at a different neighbour, so that they do not all pull from one cache. */
static void fetch_blocks(const struct tt_node_op *op)
{
    for (int i = 0; i < op->owners; i++) {
        int block = (op->channel->rank + i) % op->owners;
        tt_node_deliver(op, op->out + tt_block_offset(&op->blocks, block),
                        input_of(op, tt_node_owner(op, block)),
                        tt_block_bytes(&op->blocks, block, 1));
    }
}

static void fetch_shares(const struct tt_node_op *op)
{
    int rank = op->channel->rank;
    size_t bytes = tt_block_bytes(&op->blocks, rank, 1);
    for (int i = 0; i < (op->root < 0 ? op->owners : 1); i++) {
        int sender = op->root < 0 ? (rank + i) % op->owners : op->root;
        tt_node_deliver(op, op->out + (op->root < 0 ? (size_t)sender * bytes : 0),
                        input_of(op, sender) + (size_t)rank * bytes, bytes);
    }
}

static struct tt_ranks its_readers(const struct tt_node_op *op)
{
    return op->root < 0 || op->root == op->channel->rank ? tt_node_everyone(op) : TT_NOBODY;
}

#define ZERO_COPY(work)                                                                            \
    {                                                                                              \
        "zero-copy", work, its_readers, .synchronizes = false                                      \
    }

const struct tt_node_pattern tt_zero_copy_allreduce = ZERO_COPY(reduce_then_fetch);
const struct tt_node_pattern tt_zero_copy_reduce_scatter = ZERO_COPY(reduce_own_block);
const struct tt_node_pattern tt_zero_copy_allgather = ZERO_COPY(fetch_blocks);
const struct tt_node_pattern tt_zero_copy_scatter = ZERO_COPY(fetch_shares);
