/* Lowers a call with derived types, or one that is described as data, to a call on plain buffers.
 *
 * A buffer whose blocks lie as the plain call could have them stays as it is. Any other is replaced
 * by a view, in which the blocks follow each other without gaps. */
#include "api/collectives.h"
#include "api/types.h"

struct side {
    const char *name;
    tutti_buffer given;
    const size_t *element_offsets; /* these count in extents, as the v calls do */
    int blocks;
    bool is_uneven;
    struct tt_view *view;

    /* The result is in bytes. Only an uneven side has the arrays. */
    char *start;
    size_t bytes; /* of each block */
    size_t *counts;
    size_t *offsets;
};

/* A cursor goes through the blocks of a side. */
struct cursor {
    struct tt_element element;
    uintptr_t next; /* where a block without an offset starts */
    struct tt_run run;
};

static inline tutti_status read_block(const struct side *side, int block, struct cursor *at)
{
    const tutti_buffer *given = &side->given;
    size_t count = given->counts ? given->counts[block] : given->count;
    at->run = (struct tt_run){.count = 1};
    if (count == 0)
        return TUTTI_OK;
    if (given->types || at->element.size == 0)
        TT_TRY(tt_find_element(given->types ? given->types[block] : given->type, &at->element));
    size_t extent = (size_t)at->element.extent;
    uintptr_t address = at->next;
    if (given->offsets)
        address = (uintptr_t)given->base + (size_t)given->offsets[block];
    else if (side->element_offsets)
        address = (uintptr_t)given->base + side->element_offsets[block] * extent;
    at->next = address + count * extent;
    return tt_run_of_array(&at->element, address, count, &at->run);
}

/* Measures the blocks, and finds out whether they can stay where they are. */
static tutti_status survey(struct side *side, bool *is_plain)
{
    struct cursor at = {.next = (uintptr_t)side->given.base};
    uintptr_t lowest = UINTPTR_MAX;
    for (int block = 0; block < side->blocks; block++) {
        TT_TRY(read_block(side, block, &at));
        size_t bytes = at.run.count * at.run.bytes;
        uintptr_t address = (uintptr_t)at.run.offset;
        if (bytes > 0 && tt_is_view(tt_pointer(address)))
            return TT_REFUSE("the %s buffer overflows the address space", side->name);
        lowest = bytes > 0 && address < lowest ? address : lowest;
        *is_plain &= tt_run_is_contiguous(&at.run);
        if (side->is_uneven) {
            // NOLINTNEXTLINE(clang-analyzer-core.NullDereference): an uneven side has its tables
            side->counts[block] = bytes;
            side->offsets[block] = address;
        } else if (block > 0 && bytes != side->bytes) {
            return TT_REFUSE("the blocks of the %s buffer differ in size", side->name);
        } else {
            *is_plain &= bytes == 0 || address == lowest + (size_t)block * bytes;
        }
        side->bytes = bytes;
    }
    side->start = lowest == UINTPTR_MAX ? NULL : tt_pointer(lowest);
    for (int block = 0; side->is_uneven && block < side->blocks; block++)
        side->offsets[block] -= lowest;
    return TUTTI_OK;
}

static tutti_status make_view(struct side *side)
{
    struct tt_runs *runs = &side->view->runs;
    struct cursor at = {.next = (uintptr_t)side->given.base};
    for (int block = 0; block < side->blocks; block++) {
        if (side->is_uneven)
            side->offsets[block] = runs->size;
        TT_TRY(read_block(side, block, &at));
        TT_TRY(tt_check_gapped(&at.run, side->name));
        TT_TRY(tt_runs_add(runs, at.run));
        TT_TRY(tt_view_open(side->view));
    }
    side->start = side->view->start;
    return TUTTI_OK;
}

static tutti_status lower_side(struct side *side)
{
    const tutti_buffer *given = &side->given;
    if (side->blocks == 0)
        return TUTTI_OK;
    if (!side->is_uneven && !tt_is_derived(given->type) && !given->counts && !given->types &&
        !given->offsets) {
        side->start = given->base;
        return tt_check_count(given->count, given->type, &side->bytes);
    }
    if (!given->types && given->type == 0 && given->count > 0)
        return TT_REFUSE("the %s buffer lacks its counts or its types", side->name);
    bool is_plain = true;
    TT_TRY(survey(side, &is_plain));
    return is_plain ? TUTTI_OK : make_view(side);
}

/* Two descriptions of the same memory get one view, which the plain call takes for in place. */
static void share_equal_view(struct side *in, const struct side *out)
{
    const struct tt_runs *a = &in->view->runs;
    const struct tt_runs *b = &out->view->runs;
    if (tt_is_view(in->start) && a->length == b->length &&
        memcmp(a->list, b->list, a->length * sizeof *a->list) == 0)
        in->start = out->start;
}

/* A user's op gets packed elements. */
static tutti_status lower_reduction(struct side *in, struct side *out, const tutti_comm *comm,
                                    struct tt_arguments *lowered)
{
    enum tt_collective collective = lowered->collective;
    const tutti_buffer given = in->given;
    if (given.offsets || given.types || (given.counts && collective != TT_REDUCE_SCATTER))
        return TT_REFUSE("a reduction's blocks follow each other, and have one type");
    lowered->in = given.base;
    lowered->out = out->given.base;
    lowered->count = given.count;
    lowered->counts = given.counts;
    lowered->type = given.type;
    if (!tt_is_derived(given.type))
        return TUTTI_OK;
    struct tt_element element;
    TT_TRY(tt_find_derived(given.type, &element));
    lowered->type = tutti_opaque_type(element.size);

    int rank = tutti_rank(comm);
    size_t total = 0;
    for (int block = 0; block < (tt_has_blocks(collective) ? tutti_size(comm) : 1); block++)
        if (__builtin_add_overflow(total, given.counts ? given.counts[block] : given.count, &total))
            return TT_REFUSE("the counts overflow the address space");
    in->given = (tutti_buffer){given.base, total, .type = given.type};
    out->given = (tutti_buffer){lowered->out, given.counts ? given.counts[rank] : given.count,
                                .type = given.type};
    in->blocks = 1;
    out->blocks =
        collective == TT_REDUCE ? rank == lowered->root : collective != TT_EXSCAN || rank > 0;
    bool is_in_place = lowered->in == lowered->out;
    TT_TRY(lower_side(in));
    if (!is_in_place)
        TT_TRY(lower_side(out));
    lowered->in = in->start;
    lowered->out = is_in_place ? in->start : out->start;
    return TUTTI_OK;
}

/* Sets the number of blocks on each side, and gives room to those that are uneven. */
static tutti_status shape_sides(struct side *in, struct side *out, const tutti_comm *comm,
                                const struct tt_arguments *lowered, struct tt_table *table)
{
    enum tt_collective collective = lowered->collective;
    const struct tt_shape *shape = &tt_shapes[collective];
    int all = !shape->has_root || lowered->root == tutti_rank(comm) ? tutti_size(comm) : 0;
    in->blocks = shape->in == TT_ALL_BLOCKS ? all : shape->in == TT_OWN_BLOCK;
    out->blocks = shape->out == TT_ALL_BLOCKS ? all : collective != TT_BARRIER;
    in->is_uneven = shape->in == TT_ALL_BLOCKS && shape->counts != TT_EVEN_COUNTS;
    out->is_uneven = shape->out == TT_ALL_BLOCKS && shape->counts != TT_EVEN_COUNTS;
    if (tt_is_halo(collective)) {
        in->is_uneven = !tt_is_halo_gather(collective);
        in->blocks = in->is_uneven ? comm->context.graph.destinations.degree : 1;
        out->blocks = comm->context.graph.sources.degree;
    }
    if (shape->counts == TT_EVEN_COUNTS)
        return TUTTI_OK;
    TT_TRY(tt_array_reserve(&table->lowered, 2 * ((size_t)in->blocks + (size_t)out->blocks) + 1));
    in->counts = table->lowered.values;
    in->offsets = in->counts + in->blocks;
    out->counts = in->offsets + in->blocks;
    out->offsets = out->counts + out->blocks;
    return TUTTI_OK;
}

static size_t own_bytes(const struct side *side, int rank)
{
    // NOLINTNEXTLINE(clang-analyzer-core.NullDereference): an uneven side has its tables
    return side->is_uneven ? side->counts[rank] : side->bytes;
}

static tutti_status lower_move(struct side *in, struct side *out, bool is_in_place,
                               const tutti_comm *comm, struct tt_arguments *lowered)
{
    enum tt_collective collective = lowered->collective;
    bool scatters = tt_shapes[collective].out == TT_OWN_BLOCK;
    struct side *all = scatters ? in : out;
    struct side *other = scatters ? out : in;
    int rank = tutti_rank(comm);
    if (is_in_place && tt_is_halo(collective))
        return TT_REFUSE("it does not work in place");
    is_in_place &= all->blocks > 0;
    TT_TRY(lower_side(all));
    if (is_in_place || collective == TT_BCAST) {
        *other = *all;
        other->bytes = own_bytes(all, rank);
    } else {
        TT_TRY(lower_side(other));
    }
    if (tt_shapes[collective].pattern == TT_ALLTOALL && !is_in_place)
        share_equal_view(in, out);
    if (tt_has_blocks(collective) && !tt_is_halo(collective) && all->blocks > 0 &&
        own_bytes(in, rank) != own_bytes(out, rank))
        return TT_REFUSE("rank %d sends itself %zu bytes, but expects %zu", rank,
                         own_bytes(in, rank), own_bytes(out, rank));
    lowered->in = in->start;
    lowered->out = out->start;
    lowered->type = TUTTI_U8;
    lowered->count = other->bytes;
    lowered->counts = all->counts;
    lowered->offsets = all->offsets;
    lowered->in_counts = other->is_uneven ? other->counts : NULL;
    lowered->in_offsets = other->is_uneven ? other->offsets : NULL;
    return TUTTI_OK;
}

/* Describes the arguments of one of the named calls as tutti_collective would get them. */
static bool read_named(const struct tt_arguments *arguments, struct side *in, struct side *out)
{
    enum tt_collective collective = arguments->collective;
    const struct tt_shape *shape = &tt_shapes[collective];
    struct side *all = shape->out == TT_OWN_BLOCK ? in : out;
    in->given = (tutti_buffer){(void *)arguments->in, arguments->count, .type = arguments->type};
    out->given = (tutti_buffer){arguments->out, arguments->count, .type = arguments->type};
    in->given.counts = arguments->in_counts;
    in->element_offsets = arguments->in_offsets;
    all->given.counts = arguments->counts;
    all->element_offsets = arguments->offsets;
    return arguments->in == arguments->out && !arguments->in_counts && !tt_is_halo(collective);
}

tutti_status tt_lower(const struct tt_arguments *arguments, const tutti_comm *comm,
                      struct tt_table *table, struct tt_arguments *lowered)
{
    const tutti_call *call = arguments->call;
    struct side in = {"input", .view = &table->views[0]};
    struct side out = {"output", .view = &table->views[1]};
    bool is_in_place = call ? call->is_in_place : read_named(arguments, &in, &out);
    if (call) {
        in.given = call->in;
        out.given = call->out;
    }
    *lowered =
        (struct tt_arguments){arguments->collective, .op = arguments->op, .root = arguments->root};
    if (!tt_shapes[arguments->collective].reduces) {
        TT_TRY(shape_sides(&in, &out, comm, lowered, table));
        return lower_move(&in, &out, is_in_place, comm, lowered);
    }
    if (is_in_place)
        in.given.base = out.given.base;
    return lower_reduction(&in, &out, comm, lowered);
}
