/* Checks the buffers of the calls that have a block for each rank. */
#include <stdlib.h>

#include "api/collectives.h"

/* A side is a call's input or output. It holds all blocks, or this rank's alone. */
struct side {
    const char *name;
    char *start;
    struct tt_blocks blocks;
    int count;    /* of blocks; 0 if this rank has no such buffer */
    size_t reach; /* bytes from `start` to the end of its farthest block */
    bool is_ascending;
};

struct extent {
    uintptr_t start;
    uintptr_t end;
    bool is_output;
};

struct checker {
    const struct tt_arguments *arguments;
    int rank;
    int size;
    size_t unit;  /* bytes in what the call counts */
    size_t *room; /* NULL if the counts are even */
};

/* Makes room for the counts and offsets of two buffers, and the extents of their blocks. */
static tutti_status make_room(struct checker *checker, struct tt_table *table, size_t blocks)
{
    TT_TRY(tt_array_reserve(&table->blocks,
                            (blocks + 1) * (2 + sizeof(struct extent) / sizeof(size_t))));
    checker->room = table->blocks.values;
    return TUTTI_OK;
}

static tutti_status read_even(const struct checker *checker, struct side *side, int blocks)
{
    size_t bytes = 0;
    TT_TRY(tt_check_count(checker->arguments->count, checker->arguments->type, &bytes));
    if (__builtin_mul_overflow(bytes, blocks, &side->reach) || side->reach > PTRDIFF_MAX)
        return TT_REFUSE("%d blocks of %zu bytes overflow the address space", blocks, bytes);
    side->blocks = tt_even_blocks(blocks, bytes / checker->unit, checker->unit);
    side->count = blocks;
    side->is_ascending = true;
    return tt_check_buffer(side->start, side->reach, side->name);
}

/* The blocks of a side as the program has given them, in elements. */
struct given {
    int blocks;
    const size_t *counts; /* if it is NULL, each has the call's one count */
    const size_t *offsets;
    const bool *is_edge; /* in a halo exchange, the other blocks are left alone */
    bool is_one_block;   /* they all lie at the start */
};

TT_FOLDED tutti_status read_uneven(struct checker *checker, struct side *side, struct given given)
{
    const struct tt_arguments *arguments = checker->arguments;
    size_t *counts = checker->room;
    size_t *offsets = counts + given.blocks;
    checker->room = offsets + given.blocks;
    struct tt_blocks blocks = {checker->unit, .counts = counts, .offsets = offsets};
    size_t size = tt_type_size(arguments->type);
    size_t scale = tt_shapes[arguments->collective].reduces ? 1 : size;
    size_t reach = 0;
    bool is_ascending = true;
    for (int block = 0; block < given.blocks; block++) {
        size_t count = given.counts ? given.counts[block] : arguments->count;
        size_t start = given.is_one_block ? 0 : reach;
        if (given.offsets && count > 0)
            start = given.offsets[block];
        size_t end = 0;
        if (TT_UNLIKELY(__builtin_add_overflow(start, count, &end) ||
                        __builtin_mul_overflow(end, size, &(ptrdiff_t){0})))
            return TT_REFUSE("block %d of the %s buffer overflows the address space", block,
                             side->name);
        counts[block] = !given.is_edge || given.is_edge[block] ? count * scale : 0;
        offsets[block] = start * scale;
        blocks.each = tt_max(blocks.each, counts[block]);
        blocks.total += counts[block];
        is_ascending &= start >= reach;
        reach = tt_max(reach, end);
    }
    side->blocks = blocks;
    side->count = given.blocks;
    side->reach = blocks.total > 0 ? reach * size : 0;
    side->is_ascending = is_ascending;
    return tt_check_buffer(side->start, side->reach, side->name);
}

static int by_start(const void *left, const void *right)
{
    const struct extent *a = left;
    const struct extent *b = right;
    return (a->start > b->start) - (a->start < b->start);
}

static size_t list_extents(const struct side *side, bool is_output, struct extent *extents)
{
    int runs = side->blocks.counts ? side->count : tt_min_int(side->count, 1);
    size_t listed = 0;
    for (int i = 0; i < runs; i++) {
        size_t bytes = side->blocks.counts ? tt_block_bytes(&side->blocks, i, 1) : side->reach;
        uintptr_t start = (uintptr_t)side->start + tt_block_offset(&side->blocks, i);
        if (bytes > 0)
            extents[listed++] = (struct extent){start, start + bytes, is_output};
    }
    return listed;
}

/* Blocks may lie in each other's gaps, and input blocks on each other. */
static tutti_status check_overlap(const struct checker *checker, const struct side *in,
                                  const struct side *out)
{
    uintptr_t from = (uintptr_t)in->start;
    uintptr_t to = (uintptr_t)out->start;
    if (out->count == 0 || (out->is_ascending &&
                            (in->count == 0 || from >= to + out->reach || to >= from + in->reach)))
        return TUTTI_OK;
    struct extent two[2];
    struct extent *extents = checker->room ? (void *)checker->room : two;
    size_t count = list_extents(out, true, extents);
    count += list_extents(in, false, extents + count);
    qsort(extents, count, sizeof *extents, by_start);
    uintptr_t input_end = 0;
    uintptr_t output_end = 0;
    for (const struct extent *at = extents; at < extents + count; at++) {
        if (at->is_output && at->start < output_end)
            return TT_REFUSE("two blocks of the output buffer overlap");
        if (at->start < (at->is_output ? input_end : output_end))
            return TT_REFUSE(TT_OVERLAP_ADVICE);
        uintptr_t *end = at->is_output ? &output_end : &input_end;
        *end = at->end > *end ? at->end : *end;
    }
    return TUTTI_OK;
}

static tutti_status read_all(struct checker *checker, struct side *side, const size_t *counts,
                             const size_t *offsets)
{
    if (!checker->room)
        return read_even(checker, side, checker->size);
    return read_uneven(checker, side, (struct given){checker->size, counts, .offsets = offsets});
}

static tutti_status describe_halo(struct checker *checker, struct side *in, struct side *out,
                                  const struct tt_context *context, struct tt_call *call)
{
    const struct tt_arguments *arguments = checker->arguments;
    const struct tt_edges *sources = &context->graph.sources;
    const struct tt_edges *destinations = &context->graph.destinations;
    TT_TRY(read_uneven(checker, out,
                       (struct given){sources->degree, arguments->counts, arguments->offsets,
                                      sources->is_edge, false}));
    TT_TRY(read_uneven(checker, in,
                       (struct given){destinations->degree, arguments->in_counts,
                                      arguments->in_offsets, destinations->is_edge,
                                      tt_is_halo_gather(arguments->collective)}));
    const struct tt_node_graph *local = &context->node_graph;
    for (int i = 0; i < local->loops; i++) {
        size_t sent = in->blocks.counts[local->loop_sources[i]];
        size_t expected = out->blocks.counts[local->loop_targets[i]];
        if (sent != expected)
            return TT_REFUSE("rank %d sends itself %zu bytes, but expects %zu", checker->rank, sent,
                             expected);
    }
    call->blocks = out->blocks;
    call->in_blocks = in->blocks;
    return check_overlap(checker, in, out);
}

static bool lie_alike(const struct side *a, const struct side *b)
{
    size_t bytes = (size_t)a->count * sizeof *a->blocks.counts;
    return !a->blocks.counts || (memcmp(a->blocks.counts, b->blocks.counts, bytes) == 0 &&
                                 memcmp(a->blocks.offsets, b->blocks.offsets, bytes) == 0);
}

static tutti_status describe_alltoall(struct checker *checker, struct side *in, struct side *out,
                                      struct tt_call *call)
{
    const struct tt_arguments *arguments = checker->arguments;
    bool is_one_buffer = in->start == out->start;
    TT_TRY(read_all(checker, out, arguments->counts, arguments->offsets));
    if (is_one_buffer && !arguments->in_counts)
        *in = *out;
    else
        TT_TRY(read_all(checker, in, arguments->in_counts, arguments->in_offsets));
    size_t sent = tt_block_bytes(&in->blocks, checker->rank, 1);
    size_t expected = tt_block_bytes(&out->blocks, checker->rank, 1);
    if (sent != expected)
        return TT_REFUSE("rank %d sends itself %zu bytes, but expects %zu", checker->rank, sent,
                         expected);
    call->blocks = out->blocks;
    call->in_blocks = in->blocks;
    call->in_place = is_one_buffer && lie_alike(in, out);
    if (call->in_place)
        in->count = 0;
    return check_overlap(checker, in, out);
}

/* This points `own->start` at this rank's block. If that lies within `all`, `own` stays empty. */
static tutti_status describe_own_and_all(struct checker *checker, struct side *own,
                                         struct side *all, struct tt_call *call)
{
    const struct tt_arguments *arguments = checker->arguments;
    if (call->signature.root >= 0 && call->signature.root != checker->rank) {
        TT_TRY(read_even(checker, own, 1));
        call->blocks = call->in_blocks =
            tt_even_blocks(checker->size, own->blocks.each, checker->unit);
        return TUTTI_OK;
    }
    TT_TRY(read_all(checker, all, arguments->counts, arguments->offsets));
    call->blocks = call->in_blocks = all->blocks;
    size_t bytes = tt_block_bytes(&all->blocks, checker->rank, 1);
    size_t given = bytes;
    if (arguments->collective != TT_REDUCE_SCATTER)
        TT_TRY(tt_check_count(arguments->count, arguments->type, &given));
    if (given != bytes)
        return TT_REFUSE("the count is %zu, but counts[%d] is %zu", arguments->count, checker->rank,
                         arguments->counts[checker->rank]);
    char *within = bytes > 0 ? all->start + tt_block_offset(&all->blocks, checker->rank) : NULL;
    if (own->start == all->start || own->start == within) {
        own->start = within;
        return TUTTI_OK;
    }
    *own = (struct side){own->name, own->start, tt_one_block(bytes, 1), 1, bytes, true};
    return tt_check_buffer(own->start, bytes, own->name);
}

tutti_status tt_describe_blocks(const struct tt_arguments *arguments, const tutti_comm *comm,
                                struct tt_table *table, struct tt_call *call,
                                struct tt_epilogue *epilogue)
{
    const struct tt_shape *shape = &tt_shapes[arguments->collective];
    struct checker checker = {arguments, comm->context.rank, comm->context.layout.size,
                              shape->reduces ? call->reduction.unit : 1, NULL};
    struct side in = {"input", .start = (char *)arguments->in};
    struct side out = {"output", .start = arguments->out};
    const struct tt_graph *graph = &comm->context.graph;
    if (tt_is_halo(arguments->collective))
        TT_TRY(make_room(&checker, table,
                         (size_t)graph->sources.degree + (size_t)graph->destinations.degree));
    else if (shape->counts != TT_EVEN_COUNTS)
        TT_TRY(make_room(&checker, table, 2 * (size_t)checker.size));
    if (tt_is_halo(arguments->collective)) {
        TT_TRY(describe_halo(&checker, &in, &out, &comm->context, call));
    } else if (shape->in == shape->out) {
        TT_TRY(describe_alltoall(&checker, &in, &out, call));
    } else {
        bool gathers = shape->in == TT_OWN_BLOCK;
        TT_TRY(describe_own_and_all(&checker, gathers ? &in : &out, gathers ? &out : &in, call));
        TT_TRY(check_overlap(&checker, &in, &out));
    }
    call->in = in.start;
    call->out = out.start;
    if (shape->reduces && out.start && out.start != arguments->out)
        *epilogue =
            (struct tt_epilogue){arguments->out, tt_block_bytes(&call->blocks, checker.rank, 1)};

    call->problem.has_private_counts = shape->counts == TT_PRIVATE_COUNTS;
    call->problem.bytes = call->problem.has_private_counts ? 0 : call->blocks.each * checker.unit;
    if (shape->counts == TT_EVEN_COUNTS)
        call->signature.count = call->blocks.each;
    else if (shape->counts == TT_SHARED_COUNTS && call->blocks.counts)
        call->signature.count = tt_hash_counts(call->blocks.counts, checker.size);
    return TUTTI_OK;
}
