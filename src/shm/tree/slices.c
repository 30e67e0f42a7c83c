/* Long reductions and allgathers, on which all members of each group work.
 *
 * The vector goes in pieces, and a piece is cut into a fixed number of slices, however many ranks
 * there are. In every group of the tree, each slice has one member as its *holder*. A piece then
 * takes several phases, a step each:
 *
 * 1. Each rank publishes its input.
 * 2. On the way up, a slice's holder reduces it from its holders in the subgroups.
 * 3. On the way down, its holder in each subgroup copies it from its holder in the group.
 * 4. The ranks that want the result copy it from the last holders.
 *
 * An allreduce goes up and down. A reduction to owners only goes up, and an allgather only down. So
 * all is reduced within an L3 and a NUMA node before it leaves them, and crosses between sockets
 * once each way. A phase's step fills the payloads of that phase's holders, and waits for the ranks
 * that the next phase reads. */
#include "shm/tree/tree.h"

enum {
    SLICES = 16,
    /* If the machine has no more parts than this, the owners reduce those themselves. That saves a
     * crossing, and costs them little more than a copy. */
    MOST_FOR_OWNERS = 2,
};

/* The slices from `first` up to `end`. */
struct slices {
    int first;
    int end;
};

/* A run of bytes in the vector. */
struct span {
    size_t start;
    size_t end;
};

static bool is_allgather(const struct tt_node_op *op)
{
    return !op->reduction;
}

static int count_ups(const struct tt_node_op *op)
{
    const struct tt_tree *tree = tt_tree_of(op);
    bool owners_finish = !op->is_for_all && tree->level[tree->levels - 1].count <= MOST_FOR_OWNERS;
    return is_allgather(op) ? 0 : tree->levels - owners_finish;
}

/* Returns the level of the groups whose holders publish in that phase. */
static int height_of(const struct tt_node_op *op, int phase)
{
    int ups = count_ups(op);
    return phase <= ups ? phase - 1 : tt_tree_of(op)->levels - 1 - (phase - ups);
}

static size_t slice_bytes(const struct tt_node_op *op)
{
    return op->payloads.piece / SLICES;
}

static struct span span_of(const struct tt_node_op *op, struct slices slices)
{
    size_t total = op->blocks.total * op->blocks.unit;
    size_t start = op->at.piece * op->payloads.piece;
    return (struct span){tt_min(start + (size_t)slices.first * slice_bytes(op), total),
                         tt_min(start + (size_t)slices.end * slice_bytes(op), total)};
}

static struct span overlap(struct span a, struct span b)
{
    size_t start = tt_max(a.start, b.start);
    return (struct span){start, tt_max(start, tt_min(a.end, b.end))};
}

static struct span in_piece(const struct tt_node_op *op, struct span span)
{
    return overlap(span, span_of(op, (struct slices){0, SLICES}));
}

static struct slices slices_in(const struct tt_node_op *op, struct span span)
{
    size_t start = op->at.piece * op->payloads.piece;
    span = in_piece(op, span);
    if (span.start == span.end)
        return (struct slices){0, 0};
    return (struct slices){(int)((span.start - start) / slice_bytes(op)),
                           (int)tt_divide_up(span.end - start, slice_bytes(op))};
}

static int holder_of(struct tt_members group, int slice)
{
    return group.first + slice * (group.end - group.first) / SLICES;
}

static struct slices held_by(struct tt_members group, int position)
{
    int size = group.end - group.first;
    int index = position - group.first;
    return (struct slices){(index * SLICES + size - 1) / size,
                           ((index + 1) * SLICES + size - 1) / size};
}

static struct slices own_slices(const struct tt_node_op *op, int phase)
{
    const struct tt_tree *tree = tt_tree_of(op);
    return held_by(tt_tree_group(tree, height_of(op, phase)), tree->positions[op->channel->rank]);
}

/* Describes this rank's group at one level as if it were the only subgroup of another. */
static struct tt_tree_level alone(const struct tt_tree *tree, int height)
{
    struct tt_members group = tt_tree_group(tree, height);
    return (struct tt_tree_level){1, 0, {group.first, group.end}};
}

/* Returns the groups at the level `height` that share data with this rank's group at `own`. */
static struct tt_tree_level groups_at(const struct tt_tree *tree, int height, int own)
{
    return height < own ? tree->level[own] : alone(tree, height);
}

/* Returns the groups whose holders this rank reads after that phase. */
static struct tt_tree_level providers_after(const struct tt_node_op *op, int phase)
{
    const struct tt_tree *tree = tt_tree_of(op);
    int height = height_of(op, phase);
    if (phase + 1 < op->phases)
        return groups_at(tree, height, height_of(op, phase + 1));
    return groups_at(tree, height, op->is_for_all ? height : tree->levels - 1);
}

static struct tt_ranks list_holders(const struct tt_node_op *op, struct tt_tree_level groups,
                                    struct slices slices, int *list)
{
    int count = 0;
    for (int i = 0; i < groups.count; i++) {
        for (int slice = slices.first; slice < slices.end; slice++) {
            int rank = tt_tree_of(op)->ranks[holder_of(tt_subgroup(&groups, i), slice)];
            if (count == 0 || list[count - 1] != rank)
                list[count++] = rank;
        }
    }
    return (struct tt_ranks){0, count, list};
}

/* Returns where a byte of the vector lies in the payload of its holder in `group`. */
static const char *find_held(const struct tt_node_op *op, struct tt_members group, size_t byte,
                             unsigned steps_ago)
{
    int position = holder_of(group, slices_in(op, (struct span){byte, byte + 1}).first);
    return tt_node_payload(op, tt_tree_of(op)->ranks[position], steps_ago) +
           (byte - span_of(op, held_by(group, position)).start);
}

/* Reduces a span from its holders in the groups, which is a copy if there is only one. */
static void fetch(const struct tt_node_op *op, char *to, struct span span, int phase)
{
    struct tt_tree_level groups = providers_after(op, phase);
    unsigned steps_ago = (unsigned)(op->at.phase - phase);
    bool completes = height_of(op, phase) == tt_tree_of(op)->levels - 2 && phase <= count_ups(op);
    struct slices slices = slices_in(op, span);
    for (int slice = slices.first; slice < slices.end; slice++) {
        struct span part = overlap(span, span_of(op, (struct slices){slice, slice + 1}));
        char *target = to + (part.start - span.start);
        size_t bytes = part.end - part.start;
        if (groups.count == 1) {
            const char *from = find_held(op, tt_subgroup(&groups, 0), part.start, steps_ago);
            if (steps_ago == 0)
                tt_node_deliver(op, target, from, bytes);
            else
                tt_plain_copy(target, from, bytes);
            continue;
        }
        for (int i = 0; i < groups.count; i++)
            tt_node_set_operand(op, i,
                                find_held(op, tt_subgroup(&groups, i), part.start, steps_ago));
        struct tt_operands operands = tt_node_listed_operands(op, groups.count, 0);
        tt_reduce(op->reduction, target, &operands, bytes / op->blocks.unit,
                  completes ? op->divisor : 1);
    }
}

/* An allgather's vector is its blocks in a row, wherever they lie in the output. */
static struct span next_block(const struct tt_node_op *op, struct span before, int block)
{
    return (struct span){before.end, before.end + tt_block_bytes(&op->blocks, block, 1)};
}

static struct span own_block(const struct tt_node_op *op)
{
    int own = tt_node_own_block(op);
    if (own < 0)
        return (struct span){0, 0};
    return next_block(op, (struct span){0, tt_block_bytes(&op->blocks, 0, own)}, own);
}

static struct tt_ranks owners_of(const struct tt_node_op *op, struct span span)
{
    struct tt_ranks owners = tt_node_the_owners(op);
    struct tt_ranks found = {owners.end, owners.end, owners.list};
    struct span block = {0, 0};
    for (int i = 0; i < op->owners && block.end < span.end && span.start < span.end; i++) {
        block = next_block(op, block, i);
        if (block.end <= span.start)
            continue;
        found.first = tt_min_int(found.first, owners.first + i);
        found.end = owners.first + i + 1;
    }
    return found;
}

static void fetch_from_owners(const struct tt_node_op *op, char *to, struct span span)
{
    struct span block = {0, 0};
    for (int i = 0; i < op->owners && block.end < span.end; i++) {
        block = next_block(op, block, i);
        struct span part = overlap(block, span);
        if (part.start < part.end)
            tt_plain_copy(to + (part.start - span.start),
                          tt_node_payload(op, tt_node_owner(op, i), 1) +
                              (part.start - in_piece(op, block).start),
                          part.end - part.start);
    }
}

/* Returns the part of the vector that this rank has as input, or wants as output. */
static struct span given(const struct tt_node_op *op)
{
    return is_allgather(op) ? own_block(op) : (struct span){0, SIZE_MAX};
}

static struct span wanted(const struct tt_node_op *op)
{
    return op->is_for_all ? (struct span){0, SIZE_MAX} : own_block(op);
}

static struct span published(const struct tt_node_op *op)
{
    return op->at.phase == 0 ? in_piece(op, given(op)) : span_of(op, own_slices(op, op->at.phase));
}

static size_t published_bytes(const struct tt_node_op *op)
{
    return published(op).end - published(op).start;
}

static const char *input_of(const struct tt_node_op *op)
{
    return op->at.phase == 0 ? op->in + (published(op).start - given(op).start) : NULL;
}

static struct tt_ranks sources_of(const struct tt_node_op *op)
{
    int phase = op->at.phase;
    struct span needed =
        phase + 1 < op->phases ? span_of(op, own_slices(op, phase + 1)) : wanted(op);
    if (phase == 0 && is_allgather(op))
        return owners_of(op, needed);
    return list_holders(op, providers_after(op, phase), slices_in(op, needed), tt_source_list(op));
}

static struct tt_ranks readers_of(const struct tt_node_op *op)
{
    const struct tt_tree *tree = tt_tree_of(op);
    int phase = op->at.phase;
    struct span span = published(op);
    /* A holder waits for a whole run of owners, and so also reads the slot of one with no data. */
    bool is_owner = phase == 0 && is_allgather(op) && tt_node_own_block(op) >= 0;
    if (is_owner && span.start == span.end)
        span = (struct span){given(op).start, given(op).start + 1};
    struct slices slices = slices_in(op, span);
    if (slices.first == slices.end)
        return TT_NOBODY;
    if (phase + 1 == op->phases && op->is_for_all)
        return tt_ranks_of(tree, tt_tree_group(tree, 0));
    if (phase + 1 == op->phases)
        return owners_of(op, published(op));
    int height = phase == 0 && is_allgather(op) ? tree->levels - 1 : height_of(op, phase);
    return list_holders(op, groups_at(tree, height_of(op, phase + 1), height), slices,
                        tt_reader_list(op));
}

static void write_step(const struct tt_node_op *op)
{
    char *payload = tt_node_payload(op, op->channel->rank, 0);
    struct span span = published(op);
    if (span.start == span.end)
        return;
    if (op->at.phase == 0)
        tt_plain_copy(payload, input_of(op), span.end - span.start);
    else if (op->at.phase == 1 && is_allgather(op))
        fetch_from_owners(op, payload, span);
    else
        fetch(op, payload, span, op->at.phase - 1);
}

static void read_step(const struct tt_node_op *op)
{
    if (op->at.phase + 1 < op->phases)
        return;
    if (!is_allgather(op)) {
        struct span span = in_piece(op, wanted(op));
        if (span.start < span.end)
            fetch(op, op->out + (span.start - wanted(op).start), span, op->at.phase);
        return;
    }
    struct span block = {0, 0};
    for (int i = 0; i < op->owners; i++) {
        block = next_block(op, block, i);
        struct span part = in_piece(op, block);
        if (part.start == part.end)
            continue;
        char *to = op->out + tt_block_offset(&op->blocks, i) + (part.start - block.start);
        if (i == tt_node_own_block(op))
            tt_node_deliver(op, to, op->in + (part.start - block.start), part.end - part.start);
        else
            fetch(op, to, part, op->at.phase);
    }
}

static void start(struct tt_node_op *op, const struct tt_node_pattern *pattern)
{
    size_t unit = op->blocks.unit;
    size_t total = op->blocks.total * unit;
    size_t grain = TT_CACHE_LINE % unit == 0 ? TT_CACHE_LINE : unit;
    size_t longest = tt_max(TT_BULK_PAYLOAD / SLICES / grain, 1) * grain;
    size_t piece = SLICES * tt_min(longest, tt_round_up(tt_divide_up(total, SLICES), grain));
    tt_node_begin_placed(op, pattern, piece, 1);
    op->pieces = tt_divide_up(total, piece);
    op->phases += count_ups(op) + (op->is_for_all ? tt_tree_of(op)->levels - 1 : 0);
}

#define SLICED(synchronizing)                                                                      \
    {                                                                                              \
        "tree-slices", write_step, sources_of, read_step, readers_of,                              \
            .input = input_of, .payload_bytes = published_bytes, .synchronizes = (synchronizing)   \
    }

void tt_tree_start_long_reduce(struct tt_node_op *op)
{
    static const struct tt_node_pattern patterns[] = {SLICED(false), SLICED(true)};
    start(op, &patterns[op->is_for_all]);
}

void tt_tree_start_long_allgather(struct tt_node_op *op)
{
    static const struct tt_node_pattern pattern = SLICED(false);
    op->is_for_all = true;
    op->reduction = NULL;
    start(op, &pattern);
}
