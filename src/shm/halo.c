/* The halo exchange, in one step of any size. A rank waits for its own neighbours and no others.
 *
 * A payload begins with a table of its edges, and each edge has an equal share of the rest. A short
 * block lies there whole. A long one flows through its share as through a ring buffer, while the
 * two ranks stay in the step. All ranks work in rounds: in round p they write part p of all their
 * blocks, and then read part p of all that come in. So no rank waits for one that waits for it.
 *
 * Mostly two neighbours send each other equal blocks. Each then writes its next part where it has
 * just read the other's, which saves what layout.h says of swap buffers. */
#include "shm/pattern.h"
#include "shm/uneven.h"

enum {
    PARTS = 4,
    LONGEST_PART = TT_LONG_PIECE,
};

struct entry {
    uint16_t reader;
    uint16_t ordinal;
    uint32_t offset; /* in the payload */
    uint64_t bytes;
};

struct table {
    uint32_t count;
    uint32_t part_bytes;    /* a longer block has a ring */
    struct entry entries[]; /* as sorted as the edges */
};

struct ring {
    _Alignas(TT_CACHE_LINE) _Atomic uint64_t written; /* parts */
    _Alignas(TT_CACHE_LINE) _Atomic uint64_t taken;
    _Alignas(TT_CACHE_LINE) char parts[];
};

static struct table *table_of(const struct tt_node_op *op, int writer)
{
    return (void *)tt_node_payload(op, writer, 0);
}

static size_t table_bytes(const struct tt_edges *edges)
{
    return sizeof(struct table) + (size_t)edges->count * sizeof(struct entry);
}

static size_t choose_part_bytes(const struct tt_channel *channel, const struct tt_edges *edges)
{
    size_t count = (size_t)edges->count;
    size_t room = channel->widest - table_bytes(edges);
    size_t overhead = sizeof(struct ring) + TT_CACHE_LINE;
    if (count * (overhead + (size_t)PARTS * LONGEST_PART) <= room)
        return LONGEST_PART;
    size_t bytes = (room / count - overhead) / PARTS;
    return bytes < TT_CACHE_LINE ? bytes : bytes / TT_CACHE_LINE * TT_CACHE_LINE;
}

static const char *block_to_send(const struct tt_node_op *op, int edge)
{
    return op->in + tt_block_offset(op->in_blocks, op->graph->destinations.blocks[edge]);
}

static char *block_to_fill(const struct tt_node_op *op, int edge)
{
    return op->out + tt_block_offset(&op->blocks, op->graph->sources.blocks[edge]);
}

/* Returns the size of this rank's payload. With a `table`, it also fills the payload. */
TT_FOLDED size_t lay_out(const struct tt_node_op *op, struct table *table)
{
    const struct tt_edges *edges = &op->graph->destinations;
    size_t part_bytes = op->payloads.piece;
    size_t end = table_bytes(edges);
    for (int edge = 0; edge < edges->count; edge++) {
        size_t bytes = op->in_blocks->counts[edges->blocks[edge]];
        size_t offset =
            bytes > part_bytes ? tt_round_up(end, TT_CACHE_LINE) : tt_place_block(end, bytes);
        end = offset + (bytes > part_bytes ? sizeof(struct ring) + PARTS * part_bytes : bytes);
        if (!table)
            continue;
        table->entries[edge] = (struct entry){
            (uint16_t)edges->ranks[edge], (uint16_t)edges->ordinals[edge], (uint32_t)offset, bytes};
        void *share = (char *)table + offset;
        if (bytes > part_bytes) {
            atomic_init(&((struct ring *)share)->written, 0);
            atomic_init(&((struct ring *)share)->taken, 0);
        } else if (bytes > 0) {
            tt_copy_small(share, block_to_send(op, edge), bytes);
        }
    }
    return end;
}

/* Rings are aligned from the payload's start, which only bulk memory aligns. */
static size_t payload_bytes(const struct tt_node_op *op)
{
    size_t bytes = lay_out(op, NULL);
    return op->in_blocks->each > op->payloads.piece ? tt_max(bytes, TT_SLOT_PAYLOAD + 1) : bytes;
}

static void write_step(const struct tt_node_op *op)
{
    struct table *table = table_of(op, op->channel->rank);
    table->count = (uint32_t)op->graph->destinations.count;
    table->part_bytes = (uint32_t)op->payloads.piece;
    lay_out(op, table);
}

static void copy_to_self(const struct tt_node_op *op)
{
    for (int i = 0; i < op->graph->loops; i++) {
        int to = op->graph->loop_targets[i];
        if (op->blocks.counts[to] > 0)
            tt_copy_small(op->out + tt_block_offset(&op->blocks, to),
                          op->in + tt_block_offset(op->in_blocks, op->graph->loop_sources[i]),
                          op->blocks.counts[to]);
    }
}

static struct tt_ranks sources_of(const struct tt_node_op *op)
{
    return (struct tt_ranks){0, op->graph->sources.count, op->graph->sources.ranks};
}

static struct tt_ranks readers_of(const struct tt_node_op *op)
{
    return (struct tt_ranks){0, op->graph->destinations.count, op->graph->destinations.ranks};
}

/* Returns NULL if the writer has no such edge. */
static const struct entry *find_entry(const struct table *table, int reader, int ordinal)
{
    for (uint32_t low = 0, high = table->count; low < high;) {
        const struct entry *entry = &table->entries[(low + high) / 2];
        int order = entry->reader != reader ? entry->reader - reader : entry->ordinal - ordinal;
        if (order == 0)
            return entry;
        if (order < 0)
            low = (low + high) / 2 + 1;
        else
            high = (low + high) / 2;
    }
    return NULL;
}

/* Returns the ring of the edge that comes back, if it has as many parts of the same size. */
static struct ring *find_reverse(const struct tt_node_op *op, int writer, const struct entry *entry)
{
    const struct tt_edges *edges = &op->graph->sources;
    bool is_own = writer == op->channel->rank;
    /* A rank may read the payloads of its sources only. */
    if (is_own && tt_edges_count_to(edges, entry->reader) <= entry->ordinal)
        return NULL;
    struct table *table = table_of(op, entry->reader);
    const struct entry *back = find_entry(table, writer, entry->ordinal);
    if (!back || back->bytes != entry->bytes ||
        table->part_bytes != table_of(op, writer)->part_bytes)
        return NULL;
    return (void *)((char *)table + back->offset);
}

static char *place_of_part(struct ring *ring, struct ring *reverse, size_t part, size_t part_bytes)
{
    if (reverse)
        return (part % 2 ? reverse : ring)->parts;
    return ring->parts + part % PARTS * part_bytes;
}

/* These two do the present round's work on one edge. */
static enum tt_node_state send_part(struct tt_node_op *op, int edge)
{
    struct table *table = table_of(op, op->channel->rank);
    const struct entry *entry = &table->entries[edge];
    size_t part = op->at.part;
    size_t start = part * table->part_bytes;
    if (entry->bytes <= table->part_bytes || start >= entry->bytes)
        return TT_NODE_DONE;
    struct ring *ring = (void *)((char *)table + entry->offset);
    struct ring *reverse = find_reverse(op, op->channel->rank, entry);
    if (!reverse && part >= PARTS &&
        !tt_node_has_reached(op, entry->reader, &ring->taken, part - PARTS + 1))
        return TT_NODE_WAITING;
    tt_plain_copy(place_of_part(ring, reverse, part, table->part_bytes),
                  block_to_send(op, edge) + start, tt_clip(start, table->part_bytes, entry->bytes));
    atomic_store_explicit(&ring->written, part + 1, memory_order_release);
    tt_channel_notify(op->channel);
    op->at.has_more_parts |= start + table->part_bytes < entry->bytes;
    return TT_NODE_DONE;
}

static enum tt_node_state take_part(struct tt_node_op *op, int edge)
{
    const struct tt_edges *edges = &op->graph->sources;
    int writer = edges->ranks[edge];
    struct table *table = table_of(op, writer);
    const struct entry *entry = find_entry(table, op->channel->rank, edges->ordinals[edge]);
    size_t bytes = op->blocks.counts[edges->blocks[edge]];
    size_t part = op->at.part;
    size_t start = part * table->part_bytes;
    if ((entry ? entry->bytes : 0) != bytes)
        return tt_node_mismatch_of_size(op, writer, entry ? entry->bytes : 0, bytes);
    if (start >= bytes)
        return TT_NODE_DONE;
    void *share = (char *)table + entry->offset;
    if (bytes <= table->part_bytes) {
        tt_copy_small(block_to_fill(op, edge), share, bytes);
        return TT_NODE_DONE;
    }
    struct ring *ring = share;
    if (!tt_node_has_reached(op, writer, &ring->written, part + 1))
        return TT_NODE_WAITING;
    struct ring *reverse = find_reverse(op, writer, entry);
    tt_node_deliver(op, block_to_fill(op, edge) + start,
                    place_of_part(ring, reverse, part, table->part_bytes),
                    tt_clip(start, table->part_bytes, bytes));
    if (!reverse)
        atomic_store_explicit(&ring->taken, part + 1, memory_order_release);
    tt_channel_notify(op->channel);
    op->at.has_more_parts |= start + table->part_bytes < bytes;
    return TT_NODE_DONE;
}

static enum tt_node_state move_blocks(struct tt_node_op *op)
{
    struct tt_node_position *at = &op->at;
    int sends = op->in_blocks->each > op->payloads.piece ? op->graph->destinations.count : 0;
    for (;; at->part++) {
        for (; at->blocks_taken < sends + op->graph->sources.count; at->blocks_taken++) {
            enum tt_node_state state = at->blocks_taken < sends
                                           ? send_part(op, at->blocks_taken)
                                           : take_part(op, at->blocks_taken - sends);
            if (state != TT_NODE_DONE)
                return state;
        }
        if (!at->has_more_parts)
            return TT_NODE_DONE;
        at->has_more_parts = false;
        at->blocks_taken = 0;
    }
}

void tt_node_start_halo(struct tt_node_op *op)
{
    static const struct tt_node_pattern pattern = {"halo",
                                                   write_step,
                                                   sources_of,
                                                   .readers = readers_of,
                                                   .meanwhile = copy_to_self,
                                                   .payload_bytes = payload_bytes,
                                                   .settle = move_blocks};
    tt_node_begin_placed(op, &pattern, choose_part_bytes(op->channel, &op->graph->destinations), 1);
}
