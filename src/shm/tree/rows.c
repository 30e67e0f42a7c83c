/* An alltoall of blocks that are shorter than a cache line, in two steps.
 *
 * If each rank read its block from every other, a whole line would move for each few bytes. So the
 * ranks stand in rows of consecutive positions, which mostly share an L3. First a row's members
 * collect what the row has for other rows, each for a few of those. Then a rank reads one line or
 * two from one collector in each row. */
#include "shm/tree/tree.h"

enum {
    ROW = TT_NODE_FAN_IN
};

static struct tt_members row_at(const struct tt_node_op *op, int row)
{
    return (struct tt_members){row * ROW, tt_min_int((row + 1) * ROW, op->channel->size)};
}

static int width_of(const struct tt_node_op *op, int row)
{
    return row_at(op, row).end - row * ROW;
}

static int count_rows(const struct tt_node_op *op)
{
    return (op->channel->size + ROW - 1) / ROW;
}

static int own_position(const struct tt_node_op *op)
{
    return tt_tree_of(op)->positions[op->channel->rank];
}

static size_t block_bytes(const struct tt_node_op *op)
{
    return op->blocks.each * op->blocks.unit;
}

/* Returns the rank that collects what `row` has for this rank's row. */
static int collector_in(const struct tt_node_op *op, int row)
{
    return tt_tree_of(op)->ranks[row * ROW + own_position(op) / ROW % width_of(op, row)];
}

/* Returns where a collector in `row` keeps that row's blocks for the rank at `position`. */
static size_t collected_at(const struct tt_node_op *op, int row, int position)
{
    int width = width_of(op, row);
    return (size_t)((position / ROW / width * ROW + position % ROW) * width) * block_bytes(op);
}

static struct tt_ranks sources_of(const struct tt_node_op *op)
{
    if (op->at.phase == 0)
        return tt_ranks_of(tt_tree_of(op), row_at(op, own_position(op) / ROW));
    int *collectors = tt_source_list(op);
    for (int row = 0; row < count_rows(op); row++)
        collectors[row] = collector_in(op, row);
    return (struct tt_ranks){0, count_rows(op), collectors};
}

static void collect(const struct tt_node_op *op, char *payload, int target_row)
{
    int row = own_position(op) / ROW;
    size_t bytes = block_bytes(op);
    struct tt_members targets = row_at(op, target_row);
    for (int member = 0; member < width_of(op, row); member++) {
        const char *blocks = tt_node_payload(op, tt_tree_of(op)->ranks[row * ROW + member], 1);
        for (int target = targets.first; target < targets.end; target++)
            tt_copy_small(payload + collected_at(op, row, target) + (size_t)member * bytes,
                          blocks + (size_t)target * bytes, bytes);
    }
}

static void write_step(const struct tt_node_op *op)
{
    char *payload = tt_node_payload(op, op->channel->rank, 0);
    size_t bytes = block_bytes(op);
    if (op->at.phase == 0) {
        for (int position = 0; position < op->channel->size; position++)
            tt_copy_small(payload + (size_t)position * bytes,
                          op->in + (size_t)tt_tree_of(op)->ranks[position] * bytes, bytes);
        return;
    }
    int own = own_position(op);
    for (int row = own % ROW; row < count_rows(op); row += width_of(op, own / ROW))
        collect(op, payload, row);
}

static void read_step(const struct tt_node_op *op)
{
    size_t bytes = block_bytes(op);
    for (int row = 0; op->at.phase == 1 && row < count_rows(op); row++) {
        const char *blocks =
            tt_node_payload(op, collector_in(op, row), 0) + collected_at(op, row, own_position(op));
        for (int member = 0; member < width_of(op, row); member++)
            tt_copy_small(op->out + (size_t)tt_tree_of(op)->ranks[row * ROW + member] * bytes,
                          blocks + (size_t)member * bytes, bytes);
    }
}

static size_t payload_bytes(const struct tt_node_op *op)
{
    int width = width_of(op, own_position(op) / ROW);
    size_t rows = tt_round_up((size_t)count_rows(op), op->at.phase == 0 ? 1 : (size_t)width);
    return rows * ROW * block_bytes(op);
}

void tt_tree_start_short_alltoall(struct tt_node_op *op)
{
    static const struct tt_node_pattern pattern = {
        "rows",    write_step,           sources_of,
        read_step, .synchronizes = true, .payload_bytes = payload_bytes};
    tt_node_begin_placed(op, &pattern, 0, 2);
}
