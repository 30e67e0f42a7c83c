/* Collectives on buffers from tutti_alloc, which the ranks read where they lie.
 *
 * A rank cannot know where the others' buffers are. So if its own are in the heap, its first step
 * offers them and shows no data. If all sources do that, the next step does the work, and holds
 * each rank until the others are done with its buffers. If only some do, all start again. If none
 * does, nothing is lost.
 *
 * A rank whose call fails returns at once, and its buffers are then the program's again. So no rank
 * ever writes into another's buffer, and one that has read another's checks afterwards that the
 * offer still stood. */
#include "node/pattern.h"

void tt_node_offer_buffers(struct tt_node_op *op, const struct tt_node_pattern *pattern)
{
    if (op->heap && !op->blocks.counts && op->blocks.each * op->blocks.unit >= TT_WORTH_OFFERING)
        op->in_heap = pattern;
}

static struct tt_slot *slot_of(const struct tt_node_op *op, int rank, unsigned steps_ago)
{
    return tt_channel_slot(op->channel, rank, op->channel->step - steps_ago);
}

bool tt_node_make_offer(const struct tt_node_op *op)
{
    struct tt_sources sources = op->pattern->sources(op);
    int rank = op->channel->rank;
    struct tt_offer offer = {tt_heap_offset(op->heap, op->in),
                             .out = tt_heap_offset(op->heap, op->out)};
    /* In place, a dealt block would overwrite what another rank has yet to read. */
    bool clobbers = op->in_heap == &tt_deal_in_heap && op->root < 0 && op->in == op->out;
    bool offers = sources.first <= rank && rank < sources.end && offer.in && !clobbers &&
                  (offer.out || op->in_heap != &tt_allreduce_in_heap);
    slot_of(op, rank, 0)->offer = offers ? offer : (struct tt_offer){0, 0};
    return offers;
}

enum tt_node_state tt_node_weigh_offers(struct tt_node_op *op)
{
    const struct tt_node_pattern *in_heap = op->in_heap;
    struct tt_sources sources = op->pattern->sources(op);
    int offers = 0;
    /* Its own slot's line has gone to its readers by now, and would have to come back. */
    for (int rank = sources.first; rank < sources.end; rank++)
        offers += rank == op->channel->rank ? op->has_offered : slot_of(op, rank, 0)->offer.in != 0;

    if (offers > 0 && tt_heap_map(op->heap) != TUTTI_OK)
        return TT_NODE_FAILED;
    op->in_heap = NULL;
    if (offers == 0)
        return TT_NODE_DONE;
    if (offers < sources.end - sources.first)
        return TT_NODE_WAITING;
    op->pattern = in_heap;
    op->trades = false;
    op->step = 1;
    op->steps = in_heap == &tt_allreduce_in_heap ? 3 : 2;
    op->reads_offers = true;
    return TT_NODE_WAITING;
}

void tt_node_withdraw(const struct tt_node_op *op)
{
    if (op->has_offered || op->reads_offers)
        atomic_exchange(&op->channel->bell->withdrawn, op->channel->rank + 1);
}

/* Adding nothing orders this rank's reads before a withdrawal that it does not see. */
int tt_node_find_withdrawn(const struct tt_node_op *op)
{
    return atomic_fetch_add(&op->channel->bell->withdrawn, 0) - 1;
}

static struct tt_operands all_inputs(const struct tt_node_op *op, size_t offset)
{
    return (struct tt_operands){op->channel->size,
                                op->channel->rank,
                                op->in + offset,
                                (const char *)&slot_of(op, 0, 1)->offer.in,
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
        const char *result = op->heap->base + slot_of(op, rank, 2)->offer.out;
        tt_node_deliver(op, op->out + start, result + start, slice_bytes(op, rank));
    }
}

/* A rank reduces its slice into its own output in one step, and fetches the others' in the next. */
static void reduce_then_fetch(const struct tt_node_op *op, char *unused)
{
    (void)unused;
    int rank = op->channel->rank;
    size_t start = slice_start(op, rank);
    if (op->step == 1)
        tt_node_reduce(op, op->out + start, NULL, all_inputs(op, start), slice_bytes(op, rank));
    else
        fetch_slices(op);
}

static void reduce_own_block(const struct tt_node_op *op, char *unused)
{
    (void)unused;
    int rank = op->channel->rank;
    tt_node_reduce(op, op->out, NULL, all_inputs(op, tt_block_offset(&op->blocks, rank)),
                   tt_block_bytes(&op->blocks, rank, 1));
}

static const char *input_of(const struct tt_node_op *op, int rank)
{
    return op->heap->base + slot_of(op, rank, 1)->offer.in;
}

/* Each rank starts at a different neighbour, so that they do not all pull from one cache. */
static void fetch_blocks(const struct tt_node_op *op, char *unused)
{
    (void)unused;
    for (int i = 0; i < op->owners; i++) {
        int block = (op->channel->rank + i) % op->owners;
        tt_node_deliver(op, op->out + tt_block_offset(&op->blocks, block),
                        input_of(op, op->first_owner + block),
                        tt_block_bytes(&op->blocks, block, 1));
    }
}

static void fetch_shares(const struct tt_node_op *op, char *unused)
{
    (void)unused;
    int rank = op->channel->rank;
    size_t bytes = tt_block_bytes(&op->blocks, rank, 1);
    for (int i = 0; i < (op->root < 0 ? op->owners : 1); i++) {
        int dealer = op->root < 0 ? (rank + i) % op->owners : op->root;
        tt_node_deliver(op, op->out + (op->root < 0 ? (size_t)dealer * bytes : 0),
                        input_of(op, dealer) + (size_t)rank * bytes, bytes);
    }
}

static struct tt_sources its_readers(const struct tt_node_op *op)
{
    return op->root < 0 || op->root == op->channel->rank ? tt_node_everyone(op) : TT_NOBODY;
}

static void do_nothing(const struct tt_node_op *op)
{
    (void)op;
}

#define IN_HEAP(work)                                                                              \
    {                                                                                              \
        "zero-copy", work, its_readers, do_nothing, .synchronizes = false                          \
    }

const struct tt_node_pattern tt_allreduce_in_heap = IN_HEAP(reduce_then_fetch);
const struct tt_node_pattern tt_reduce_scatter_in_heap = IN_HEAP(reduce_own_block);
const struct tt_node_pattern tt_share_in_heap = IN_HEAP(fetch_blocks);
const struct tt_node_pattern tt_deal_in_heap = IN_HEAP(fetch_shares);
