/* Datatypes that nest MPI's constructors at random. The reference packs them with the host. */
#include "differential.h"

enum {
    MOST_PARTS = 4
};

static MPI_Datatype draw_type(int depth);

static MPI_Aint extent_of(MPI_Datatype type)
{
    MPI_Aint extent = 0;
    MPI_Type_get_extent(type, &(MPI_Aint){0}, &extent);
    return extent;
}

static void free_if_derived(MPI_Datatype type, int depth)
{
    if (depth > 0)
        MPI_Type_free(&type);
}

static MPI_Datatype draw_array(MPI_Datatype old)
{
    int dimensions = 1 + shared_choice(3);
    int order = shared_choice(2) ? MPI_ORDER_C : MPI_ORDER_FORTRAN;
    int sizes[3];
    int lengths[3];
    int starts[3];
    int ways[3];
    int blocks[3];
    int processes[3];
    int all = 1;
    for (int i = 0; i < dimensions; i++) {
        sizes[i] = 4 + shared_choice(4);
        lengths[i] = 1 + shared_choice(sizes[i]);
        starts[i] = shared_choice(sizes[i] - lengths[i] + 1);
        ways[i] = (int[]){MPI_DISTRIBUTE_NONE, MPI_DISTRIBUTE_BLOCK,
                          MPI_DISTRIBUTE_CYCLIC}[shared_choice(3)];
        blocks[i] =
            ways[i] == MPI_DISTRIBUTE_CYCLIC && shared_choice(2) ? 2 : MPI_DISTRIBUTE_DFLT_DARG;
        processes[i] = ways[i] == MPI_DISTRIBUTE_NONE ? 1 : 1 + shared_choice(2);
        all *= processes[i];
    }
    MPI_Datatype type;
    if (shared_choice(2))
        MPI_Type_create_subarray(dimensions, sizes, lengths, starts, order, old, &type);
    else
        MPI_Type_create_darray(all, shared_choice(all), dimensions, sizes, ways, blocks, processes,
                               order, old, &type);
    return type;
}

/* The parts lie apart, in a rotated order. */
static MPI_Datatype draw_list(int depth)
{
    int count = 1 + shared_choice(MOST_PARTS);
    bool is_struct = shared_choice(2);
    int lengths[MOST_PARTS];
    MPI_Aint places[MOST_PARTS];
    MPI_Datatype types[MOST_PARTS];
    MPI_Datatype common = draw_type(depth);
    MPI_Aint next = 0;
    for (int i = 0, turn = shared_choice(count); i < count; i++) {
        int at = (i + turn) % count;
        types[at] = is_struct ? draw_type(depth) : common;
        lengths[at] = 1 + shared_choice(3);
        places[at] = next;
        next += lengths[at] * extent_of(types[at]) + 8L * shared_choice(2);
        next += -next & 7;
    }
    MPI_Datatype list;
    MPI_Datatype type;
    if (is_struct)
        MPI_Type_create_struct(count, lengths, places, types, &list);
    else
        MPI_Type_create_hindexed(count, lengths, places, common, &list);
    MPI_Type_create_resized(list, 0, next, &type);
    MPI_Type_free(&list);
    for (int i = 0; i < count && is_struct; i++)
        free_if_derived(types[i], depth);
    free_if_derived(common, depth);
    return type;
}

/* A vector that runs backwards, moved up so that it starts at 0. */
static MPI_Datatype draw_backwards(MPI_Datatype old)
{
    int count = 1 + shared_choice(5);
    MPI_Aint stride = (1 + shared_choice(2)) * extent_of(old);
    /* Open MPI takes a stride of -1 for none, and so differs from the other hosts. */
    if (stride == 1)
        stride = 2;
    MPI_Datatype vector;
    MPI_Datatype moved;
    MPI_Datatype type;
    MPI_Type_create_hvector(count, 1, -stride, old, &vector);
    MPI_Type_create_hindexed(1, &(int){1}, &(MPI_Aint){(count - 1) * stride}, vector, &moved);
    MPI_Type_create_resized(moved, 0, count * stride, &type);
    MPI_Type_free(&vector);
    MPI_Type_free(&moved);
    return type;
}

/* Its data lies within its extent, from 0 on, and has no byte twice. */
static MPI_Datatype draw_type(int depth)
{
    MPI_Datatype leaves[] = {MPI_CHAR,   MPI_SHORT,     MPI_INT,
                             MPI_DOUBLE, MPI_SHORT_INT, MPI_DOUBLE_INT};
    if (depth == 0)
        return leaves[shared_choice(LENGTH(leaves))];
    int kind = shared_choice(6);
    if (kind == 0)
        return draw_list(depth - 1);
    MPI_Datatype old = draw_type(depth - 1);
    MPI_Datatype type;
    int length = 1 + shared_choice(9);
    int gap = shared_choice(3);
    if (kind == 1 && extent_of(old) < 256)
        type = draw_array(old);
    else if (kind == 2)
        type = draw_backwards(old);
    else if (kind == 3)
        MPI_Type_contiguous(length, old, &type);
    else
        MPI_Type_vector(1 + shared_choice(6), length, length + gap, old, &type);
    free_if_derived(old, depth - 1);
    return type;
}

/* The root's elements go to all as bytes, and come back into the same type. */
const char *move_nested_type(struct step *step)
{
    MPI_Datatype type = draw_type(1 + shared_choice(3));
    int size = 0;
    MPI_Type_commit(&type);
    MPI_Type_size(type, &size);
    int count = 1 + shared_count() / (1 + (int)(extent_of(type) / 32));
    size_t span = (size_t)count * (size_t)extent_of(type);
    int bytes = count * size;
    unsigned char *elements = allocate(span);
    char *packed = allocate((size_t)bytes * (size_t)step->size);
    for (size_t i = 0, first = (size_t)own_choice(251); i < span; i++)
        elements[i] = (unsigned char)((first + i) % 251);
    if (is_reference()) {
        MPI_Pack(elements, count, type, packed + (ptrdiff_t)bytes * step->rank, bytes, &(int){0},
                 step->comm);
        MPI_Allgather(MPI_IN_PLACE, 0, MPI_BYTE, packed, bytes, MPI_BYTE, step->comm);
        MPI_Unpack(packed + (ptrdiff_t)bytes * ((step->rank + 1) % step->size), bytes, &(int){0},
                   elements, count, type, step->comm);
    } else {
        struct table table;
        for (int rank = 0; rank < step->size; rank++) {
            table.counts[rank] = bytes;
            table.places[rank] = (rank + 1) % step->size * bytes;
        }
        MPI_Allgather(elements, count, type, packed, bytes, MPI_PACKED, step->comm);
        MPI_Scatterv(packed, table.counts, table.places, MPI_PACKED, elements, count, type,
                     step->root, step->comm);
    }
    absorb(step, packed, (size_t)bytes * (size_t)step->size);
    absorb(step, elements, span);
    MPI_Type_free(&type);
    free(elements);
    free(packed);
    return "a nested type";
}
