/* Gatherv, in which only the root knows all sizes.
 *
 * The other ranks should not have to wait for the root to learn how many steps there are, so there
 * is only one. A block that is too long for a payload flows through that as through a ring buffer,
 * while the two ranks stay in the step. */
#include "shm/pattern.h"
#include "shm/uneven.h"

enum {
    PARTS = 4,
    PART_BYTES = TT_BULK_PAYLOAD / PARTS,
};

struct long_block {
    uint64_t bytes;
    _Alignas(TT_FALSE_SHARING) _Atomic uint64_t written; /* parts */
    _Alignas(TT_FALSE_SHARING) _Atomic uint64_t taken;
    _Alignas(TT_FALSE_SHARING) char parts[PARTS][PART_BYTES];
};

static bool is_root(const struct tt_node_op *op)
{
    return op->channel->rank == op->root;
}

static bool is_long(size_t bytes)
{
    return bytes > PART_BYTES;
}

static size_t own_bytes(const struct tt_node_op *op)
{
    return tt_block_bytes(&op->blocks, op->channel->rank, 1);
}

static size_t start_of(size_t bytes)
{
    return tt_place_block(sizeof(struct tt_sized_block), bytes);
}

static size_t payload_bytes(const struct tt_node_op *op)
{
    return is_long(own_bytes(op)) ? sizeof(struct long_block)
                                  : start_of(own_bytes(op)) + own_bytes(op);
}

static void write_step(const struct tt_node_op *op)
{
    if (is_root(op))
        return;
    void *payload = tt_node_payload(op, op->channel->rank, 0);
    struct tt_sized_block *block = payload;
    block->bytes = own_bytes(op);
    if (!is_long(block->bytes)) {
        tt_copy_small((char *)payload + start_of(block->bytes), op->in, block->bytes);
        return;
    }
    struct long_block *ring = payload;
    atomic_init(&ring->written, 0);
    atomic_init(&ring->taken, 0);
}

static void keep_own_block(const struct tt_node_op *op)
{
    if (is_root(op) && own_bytes(op) > 0)
        tt_node_deliver(op, op->out + tt_block_offset(&op->blocks, op->root), op->in,
                        own_bytes(op));
}

static bool send_parts(struct tt_node_op *op)
{
    struct long_block *ring = (void *)tt_node_payload(op, op->channel->rank, 0);
    size_t bytes = own_bytes(op);
    for (size_t *part = &op->at.part; *part * PART_BYTES < bytes; ++*part) {
        size_t start = *part * PART_BYTES;
        if (*part >= PARTS && !tt_node_has_reached(op, op->root, &ring->taken, *part - PARTS + 1))
            return false;
        tt_plain_copy(ring->parts[*part % PARTS], op->in + start,
                      tt_clip(start, PART_BYTES, bytes));
        atomic_store_explicit(&ring->written, *part + 1, memory_order_release);
        tt_channel_notify(op->channel);
    }
    return true;
}

static bool take_parts(struct tt_node_op *op, int writer, char *to, size_t bytes)
{
    struct long_block *ring = (void *)tt_node_payload(op, writer, 0);
    for (size_t *part = &op->at.part; *part * PART_BYTES < bytes; ++*part) {
        size_t start = *part * PART_BYTES;
        if (!tt_node_has_reached(op, writer, &ring->written, *part + 1))
            return false;
        tt_node_deliver(op, to + start, ring->parts[*part % PARTS],
                        tt_clip(start, PART_BYTES, bytes));
        atomic_store_explicit(&ring->taken, *part + 1, memory_order_release);
        tt_channel_notify(op->channel);
    }
    op->at.part = 0;
    return true;
}

static enum tt_node_state move_blocks(struct tt_node_op *op)
{
    if (!is_root(op))
        return !is_long(own_bytes(op)) || send_parts(op) ? TT_NODE_DONE : TT_NODE_WAITING;
    for (; op->at.blocks_taken < op->channel->size; op->at.blocks_taken++) {
        int writer = op->at.blocks_taken;
        if (writer == op->root)
            continue;
        const struct tt_sized_block *block = (void *)tt_node_payload(op, writer, 0);
        size_t bytes = tt_block_bytes(&op->blocks, writer, 1);
        if (block->bytes != bytes)
            return tt_node_mismatch_of_size(op, writer, block->bytes, bytes);
        char *to = bytes > 0 ? op->out + tt_block_offset(&op->blocks, writer) : NULL;
        if (!is_long(bytes))
            tt_copy_small(to, (const char *)block + start_of(bytes), bytes);
        else if (!take_parts(op, writer, to, bytes))
            return TT_NODE_WAITING;
    }
    return TT_NODE_DONE;
}

void tt_node_start_gatherv(struct tt_node_op *op)
{
    static const struct tt_node_pattern pattern = {"gatherv",
                                                   write_step,
                                                   tt_node_everyone_if_root,
                                                   .readers = tt_node_root_unless_root,
                                                   .meanwhile = keep_own_block,
                                                   .payload_bytes = payload_bytes,
                                                   .settle = move_blocks};
    tt_node_begin_placed(op, &pattern, 0, 1);
}
