/* Rebuilds an MPI datatype as one of Tutti's, from the arguments of the constructors that made it.
 * Every function here that returns a type returns a new one, or 0 if it cannot. */
#include <stdlib.h>

#include "mpi/types/types.h"

enum {
    DEEPEST_NESTING = 48
};

/* A constructor's arguments. Its ints, addresses and large counts follow each other in `numbers`,
 * which for all but the arrays is their order in the call. */
struct contents {
    int combiner;
    MPI_Count ints;
    MPI_Count addresses;
    MPI_Count large;
    MPI_Count type_count;
    MPI_Count *numbers;
    MPI_Datatype *types;
    ptrdiff_t extent;
    int depth;
};

/* A type of Tutti's, with the extent of the one that it stands for. */
struct flat {
    tutti_type type;
    ptrdiff_t extent;
};

static struct flat flatten(MPI_Datatype handle, int depth);

static tutti_type create(const tutti_part *parts, size_t count, ptrdiff_t extent)
{
    tutti_type type = 0;
    return tt_tutti.type_create(parts, count, extent, &type) == TUTTI_OK ? type : 0;
}

static void discard(tutti_type type)
{
    if (type)
        tt_tutti.type_free(type);
}

/* Makes a type of one part, and frees that part's. */
static tutti_type wrap(tutti_part part, ptrdiff_t extent)
{
    tutti_type type = part.type ? create(&part, 1, extent) : 0;
    discard(part.type);
    return type;
}

/* A type that was made with large counts answers only the large-count calls. */
static void read_envelope(MPI_Datatype handle, struct contents *contents)
{
#ifdef TT_HAS_LARGE_TYPES
    if (tt_host.Type_get_envelope_c) {
        tt_host.Type_get_envelope_c(handle, &contents->ints, &contents->addresses, &contents->large,
                                    &contents->type_count, &contents->combiner);
        return;
    }
#endif
    int counts[3] = {0};
    tt_host.Type_get_envelope(handle, counts, counts + 1, counts + 2, &contents->combiner);
    contents->ints = counts[0];
    contents->addresses = counts[1];
    contents->type_count = counts[2];
}

static void ask_for_contents(MPI_Datatype handle, const struct contents *contents, int *ints,
                             MPI_Aint *addresses)
{
#ifdef TT_HAS_LARGE_TYPES
    if (tt_host.Type_get_contents_c) {
        tt_host.Type_get_contents_c(handle, contents->ints, contents->addresses, contents->large,
                                    contents->type_count, ints, addresses,
                                    contents->numbers + contents->ints + contents->addresses,
                                    contents->types);
        return;
    }
#endif
    tt_host.Type_get_contents(handle, (int)contents->ints, (int)contents->addresses,
                              (int)contents->type_count, ints, addresses, contents->types);
}

static bool read_contents(MPI_Datatype handle, struct contents *contents)
{
    size_t numbers = (size_t)(contents->ints + contents->addresses + contents->large);
    int *ints = calloc((size_t)contents->ints + 1, sizeof *ints);
    MPI_Aint *addresses = calloc((size_t)contents->addresses + 1, sizeof *addresses);
    contents->numbers = calloc(numbers + 1, sizeof *contents->numbers);
    contents->types = calloc((size_t)contents->type_count + 1, sizeof(MPI_Datatype));
    bool has_room = ints && addresses && contents->numbers && contents->types;
    if (has_room) {
        ask_for_contents(handle, contents, ints, addresses);
        for (MPI_Count i = 0; i < contents->ints; i++)
            contents->numbers[i] = ints[i];
        for (MPI_Count i = 0; i < contents->addresses; i++)
            contents->numbers[contents->ints + i] = addresses[i];
    }
    free(ints);
    free(addresses);
    return has_room;
}

/* The types from MPI_Type_create_f90_* have no name, and yet must never be freed. */
static bool is_predefined(int combiner)
{
    return combiner == MPI_COMBINER_NAMED || combiner == MPI_COMBINER_F90_REAL ||
           combiner == MPI_COMBINER_F90_COMPLEX || combiner == MPI_COMBINER_F90_INTEGER;
}

static void free_inner_types(const struct contents *contents)
{
    for (MPI_Count i = 0; i < contents->type_count; i++) {
        struct contents inner = {0};
        read_envelope(contents->types[i], &inner);
        if (!is_predefined(inner.combiner))
            tt_host.Type_free(&contents->types[i]);
    }
}

static tutti_type flatten_predefined(MPI_Datatype handle, ptrdiff_t extent)
{
    const struct tt_mpi_type *known = tt_type_bucket(handle);
    if (known->size > 0)
        return create(&(tutti_part){0, 1, 0, known->layout}, 1, extent);
    struct tt_mpi_type type = tt_type_measure(handle);
    bool has_gaps = type.highest - type.lowest != (ptrdiff_t)type.size;
    return has_gaps ? 0 : create(&(tutti_part){type.lowest, type.size, 1, TUTTI_U8}, 1, extent);
}

static tutti_type flatten_vector(const struct contents *contents, struct flat old)
{
    const MPI_Count *numbers = contents->numbers;
    ptrdiff_t stride = numbers[2] * (contents->combiner == MPI_COMBINER_VECTOR ? old.extent : 1);
    tutti_type block = wrap((tutti_part){0, (size_t)numbers[1], old.extent, old.type}, 0);
    return wrap((tutti_part){0, (size_t)numbers[0], stride, block}, contents->extent);
}

/* This is for the indexed types and structs. Neighbouring members of one type share its flat form.
 */
static tutti_type flatten_list(const struct contents *contents)
{
    int combiner = contents->combiner;
    size_t count = (size_t)contents->numbers[0];
    bool has_one_length =
        combiner == MPI_COMBINER_INDEXED_BLOCK || combiner == MPI_COMBINER_HINDEXED_BLOCK;
    bool counts_in_extents =
        combiner == MPI_COMBINER_INDEXED || combiner == MPI_COMBINER_INDEXED_BLOCK;
    const MPI_Count *lengths = contents->numbers + 1;
    const MPI_Count *places = lengths + (has_one_length ? 1 : count);
    tutti_part *parts = calloc(count + 1, sizeof *parts);
    if (!parts)
        return 0;
    struct flat old = {0};
    for (size_t i = 0; i < count; i++) {
        if (i == 0 ||
            (combiner == MPI_COMBINER_STRUCT && contents->types[i] != contents->types[i - 1]))
            old = flatten(contents->types[i], contents->depth + 1);
        parts[i] = (tutti_part){places[i] * (counts_in_extents ? old.extent : 1),
                                (size_t)lengths[has_one_length ? 0 : i], old.extent, old.type};
    }
    tutti_type type = create(parts, count, contents->extent);
    for (size_t i = 0; i < count; i++)
        if (i == 0 || parts[i].type != parts[i - 1].type)
            discard(parts[i].type);
    free(parts);
    return type;
}

/* An array is built from its fastest dimension outwards. */
static tutti_type flatten_subarray(const struct contents *contents, struct flat row)
{
    MPI_Count dimensions = contents->numbers[0];
    const MPI_Count *sizes = contents->numbers + (contents->large > 0 ? 2 : 1);
    const MPI_Count *lengths = sizes + dimensions;
    const MPI_Count *starts = lengths + dimensions;
    bool is_c_order = contents->numbers[contents->ints - 1] == MPI_ORDER_C;
    for (MPI_Count i = 0; i < dimensions; i++) {
        MPI_Count at = is_c_order ? dimensions - 1 - i : i;
        tutti_part part = {starts[at] * row.extent, (size_t)lengths[at], row.extent, row.type};
        row.extent *= sizes[at];
        row.type = wrap(part, row.extent);
    }
    return row.type;
}

/* Of `size` rows, takes blocks of `length` that start at `first` and then every `period`. */
static struct flat take_cyclically(struct flat row, MPI_Count size, MPI_Count length,
                                   MPI_Count first, MPI_Count period)
{
    MPI_Count whole = size >= first + length ? (size - first - length) / period + 1 : 0;
    MPI_Count rest_at = first + whole * period;
    tutti_type block =
        row.type ? create(&(tutti_part){0, (size_t)length, row.extent, row.type}, 1, 0) : 0;
    tutti_part parts[] = {
        {first * row.extent, (size_t)whole, period * row.extent, block},
        {rest_at * row.extent, rest_at < size ? (size_t)(size - rest_at) : 0, row.extent, row.type},
    };
    struct flat taken = {create(parts, TT_LENGTH(parts), size * row.extent), size * row.extent};
    discard(block);
    discard(row.type);
    return taken;
}

static tutti_type flatten_darray(const struct contents *contents, struct flat row)
{
    const MPI_Count *numbers = contents->numbers;
    MPI_Count dimensions = numbers[2];
    const MPI_Count *sizes = numbers + (contents->large > 0 ? contents->ints : 3);
    const MPI_Count *ways = numbers + 3 + (contents->large > 0 ? 0 : dimensions);
    const MPI_Count *lengths = ways + dimensions;
    const MPI_Count *processes = lengths + dimensions;
    bool is_c_order = numbers[contents->ints - 1] == MPI_ORDER_C;
    for (MPI_Count i = 0; i < dimensions; i++) {
        MPI_Count at = is_c_order ? dimensions - 1 - i : i;
        /* The grid of processes is in C's order, whatever the array's. */
        MPI_Count place = numbers[1];
        for (MPI_Count later = at + 1; later < dimensions; later++)
            place /= processes[later];
        place %= processes[at];
        MPI_Count length = lengths[at];
        if (ways[at] == MPI_DISTRIBUTE_NONE ||
            (ways[at] == MPI_DISTRIBUTE_BLOCK && length == MPI_DISTRIBUTE_DFLT_DARG))
            length = (sizes[at] + processes[at] - 1) / processes[at];
        else if (length == MPI_DISTRIBUTE_DFLT_DARG)
            length = 1;
        row = take_cyclically(row, sizes[at], length, place * length,
                              length > 0 ? processes[at] * length : 1);
    }
    return row.type;
}

static tutti_type flatten_derived(const struct contents *contents)
{
    int combiner = contents->combiner;
    if (combiner == MPI_COMBINER_INDEXED || combiner == MPI_COMBINER_HINDEXED ||
        combiner == MPI_COMBINER_INDEXED_BLOCK || combiner == MPI_COMBINER_HINDEXED_BLOCK ||
        combiner == MPI_COMBINER_STRUCT)
        return flatten_list(contents);
    if (contents->type_count != 1)
        return 0;
    struct flat old = flatten(*contents->types, contents->depth + 1);
    switch (combiner) {
    case MPI_COMBINER_DUP:
    case MPI_COMBINER_RESIZED:
        return wrap((tutti_part){0, 1, 0, old.type}, contents->extent);
    case MPI_COMBINER_CONTIGUOUS:
        return wrap((tutti_part){0, (size_t)*contents->numbers, old.extent, old.type},
                    contents->extent);
    case MPI_COMBINER_VECTOR:
    case MPI_COMBINER_HVECTOR:
        return flatten_vector(contents, old);
    case MPI_COMBINER_SUBARRAY:
        return flatten_subarray(contents, old);
    case MPI_COMBINER_DARRAY:
        return flatten_darray(contents, old);
    default:
        discard(old.type);
        return 0;
    }
}

static struct flat flatten(MPI_Datatype handle, int depth)
{
    MPI_Count extent = 0;
    tt_host.Type_get_extent_x(handle, &(MPI_Count){0}, &extent);
    struct contents contents = {.extent = extent, .depth = depth};
    struct flat flat = {0, extent};
    read_envelope(handle, &contents);
    if (is_predefined(contents.combiner)) {
        flat.type = flatten_predefined(handle, extent);
    } else if (depth < DEEPEST_NESTING && read_contents(handle, &contents)) {
        flat.type = flatten_derived(&contents);
        free_inner_types(&contents);
    }
    free(contents.numbers);
    free(contents.types);
    return flat;
}

tutti_type tt_flatten(MPI_Datatype handle)
{
    return flatten(handle, 0).type;
}
