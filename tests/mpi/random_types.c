/* One datatype from each of MPI's constructors. */
#include "differential.h"

enum shape draw_shape(enum shape bound)
{
    return own_choice(3) == 0 ? SINGLE_INTS : (enum shape)own_choice((int)bound);
}

int record_width(enum shape shape)
{
    static const int widths[SHAPES] = {
        [VECTOR] = 8,    [HVECTOR] = 9, [INDEXED] = 8,  [HINDEXED] = 7, [STRUCT] = 9,
        [SUBARRAY] = 12, [DARRAY] = 12, [RESIZED] = 10, [DEEP] = 8};
    return widths[shape] ? widths[shape] : RECORD_INTS;
}

/* These are made from another derived type, which they outlive. */
static MPI_Datatype nested_type(enum shape shape)
{
    MPI_Aint unit = sizeof(int);
    MPI_Datatype inner;
    MPI_Datatype type;
    MPI_Type_contiguous(shape == STRUCT ? 2 : RECORD_INTS, MPI_INT, &inner);
    if (shape == STRUCT)
        MPI_Type_create_struct(3, (int[]){1, 2, 1}, (MPI_Aint[]){8 * unit, 0, 5 * unit},
                               (MPI_Datatype[]){MPI_INT, inner, MPI_INT}, &type);
    else if (shape == RESIZED)
        MPI_Type_create_resized(inner, 0, 10 * unit, &type);
    else
        MPI_Type_dup(inner, &type);
    MPI_Type_free(&inner);
    return type;
}

static MPI_Datatype deep_type(void)
{
    MPI_Datatype type;
    MPI_Type_vector(3, 2, 3, MPI_INT, &type);
    for (int depth = 0; depth < 50; depth++) {
        MPI_Datatype inner = type;
        MPI_Type_create_resized(inner, 0, 8 * sizeof(int), &type);
        MPI_Type_free(&inner);
    }
    return type;
}

MPI_Datatype record_type(enum shape shape, const int *start)
{
    MPI_Aint unit = sizeof(int);
    MPI_Aint address = 0;
    MPI_Datatype type = MPI_INT;
    switch (shape) {
    case SINGLE_INTS:
        return MPI_INT;
    case CONTIGUOUS:
        MPI_Type_contiguous(RECORD_INTS, MPI_INT, &type);
        break;
    case VECTOR:
        MPI_Type_vector(3, 2, 3, MPI_INT, &type);
        break;
    case HVECTOR:
        MPI_Type_create_hvector(2, 3, 6 * unit, MPI_INT, &type);
        break;
    case INDEXED:
        MPI_Type_indexed(3, (int[]){1, 3, 2}, (int[]){7, 0, 4}, MPI_INT, &type);
        break;
    case HINDEXED:
        MPI_Type_create_hindexed(2, (int[]){5, 1}, (MPI_Aint[]){2 * unit, 0}, MPI_INT, &type);
        break;
    case BACKWARDS:
        MPI_Type_create_indexed_block(RECORD_INTS, 1, (int[]){5, 4, 3, 2, 1, 0}, MPI_INT, &type);
        break;
    case SUBARRAY:
        MPI_Type_create_subarray(2, (int[]){3, 4}, (int[]){2, 3}, (int[]){1, 1}, MPI_ORDER_C,
                                 MPI_INT, &type);
        break;
    case DARRAY:
        MPI_Type_create_darray(2, 1, 1, (int[]){12}, (int[]){MPI_DISTRIBUTE_CYCLIC}, (int[]){2},
                               (int[]){2}, MPI_ORDER_C, MPI_INT, &type);
        break;
    case F90_KIND:
        MPI_Type_create_f90_integer(9, &type);
        MPI_Type_contiguous(RECORD_INTS, type, &type);
        break;
    case DEEP:
        type = deep_type();
        break;
    case ABSOLUTE:
        MPI_Get_address(start, &address);
        MPI_Type_create_hindexed_block(1, RECORD_INTS, &address, MPI_INT, &type);
        break;
    default:
        type = nested_type(shape);
    }
    MPI_Type_commit(&type);
    return type;
}
