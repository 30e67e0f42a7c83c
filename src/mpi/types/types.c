#include "mpi/types/types.h"

#include <string.h>

struct tt_mpi_type tt_known_types[TT_TYPE_BUCKETS];
struct tt_mpi_op tt_known_ops[TT_KNOWN_OPS];

/* Sizes come from the host, since those of Fortran's types depend on how it was built. */
enum kind {
    SIGNED,
    UNSIGNED,
    REAL,
    COMPLEX,
    INTEGER_PAIR,
    REAL_PAIR,
    HOSTS_OWN,
};

static tutti_type equal_of(enum kind kind, size_t size)
{
    static const tutti_type by_size[HOSTS_OWN + 1][17] = {
        [SIGNED] = {[1] = TUTTI_I8, [2] = TUTTI_I16, [4] = TUTTI_I32, [8] = TUTTI_I64},
        [UNSIGNED] = {[1] = TUTTI_U8, [2] = TUTTI_U16, [4] = TUTTI_U32, [8] = TUTTI_U64},
        [REAL] = {[4] = TUTTI_F32, [8] = TUTTI_F64},
        [COMPLEX] = {[8] = TUTTI_COMPLEX_F32, [16] = TUTTI_COMPLEX_F64},
        [INTEGER_PAIR] = {[6] = TUTTI_I16_INT, [8] = TUTTI_I32_INT, [12] = TUTTI_I64_INT},
        [REAL_PAIR] = {[8] = TUTTI_F32_INT, [12] = TUTTI_F64_INT},
    };
    return size < TT_LENGTH(by_size[0]) ? by_size[kind][size] : 0;
}

struct tt_mpi_type tt_type_measure(MPI_Datatype handle)
{
    MPI_Count size = 0;
    MPI_Count extent = 0;
    MPI_Count lowest = 0;
    MPI_Count span = 0;
    if (handle && handle != tt_host.null_type)
        tt_host.Type_size_x(handle, &size);
    if (size > 0) {
        tt_host.Type_get_extent_x(handle, &lowest, &extent);
        tt_host.Type_get_true_extent_x(handle, &lowest, &span);
    }
    return (struct tt_mpi_type){handle, (size_t)size, extent, lowest, .highest = lowest + span};
}

void tt_type_set_layout(struct tt_mpi_type *type, tutti_type layout)
{
    tutti_type_info info = {0};
    type->layout = layout;
    type->is_contiguous =
        layout && tt_tutti.type_describe(layout, &info) == TUTTI_OK && info.is_contiguous;
    type->is_plain =
        type->is_contiguous && type->lowest == 0 && type->extent == (ptrdiff_t)type->size;
}

/* Of the predefined types only the pairs have gaps, and they lie as a value and an int do in C. */
static tutti_type layout_of(const struct tt_mpi_type *type)
{
    if (type->extent == (ptrdiff_t)type->size)
        return tt_tutti.opaque_type(type->size);
    size_t value = type->size - sizeof(int);
    tutti_part parts[] = {{0, value, 1, TUTTI_U8},
                          {(ptrdiff_t)tt_round_up(value, sizeof(int)), sizeof(int), 1, TUTTI_U8}};
    tutti_type layout = 0;
    tt_tutti.type_create(parts, TT_LENGTH(parts), type->extent, &layout);
    return layout;
}

static void enter(enum kind kind, unsigned ops, const MPI_Datatype *handles, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        struct tt_mpi_type type = tt_type_measure(handles[i]);
        if (type.size == 0 || tt_type_bucket(type.handle)->size > 0)
            continue;
        type.ops = ops;
        type.equal = equal_of(kind, type.size);
        tt_type_set_layout(&type, layout_of(&type));
        *tt_type_bucket(type.handle) = type;
    }
}

#define ENTER(kind, ops, ...)                                                                      \
    enter(kind, ops, (MPI_Datatype[]){__VA_ARGS__}, TT_LENGTH(((MPI_Datatype[]){__VA_ARGS__})))

static void enter_fortran_types(void)
{
    ENTER(SIGNED, TT_SUMS | TT_EXTREMES | TT_BITS, MPI_INTEGER);
    ENTER(REAL, TT_SUMS | TT_EXTREMES, MPI_REAL, MPI_DOUBLE_PRECISION);
    ENTER(COMPLEX, TT_SUMS, MPI_COMPLEX, MPI_DOUBLE_COMPLEX);
    ENTER(INTEGER_PAIR, TT_LOCATIONS, MPI_2INTEGER);
    /* Compilers differ on the bits of .true., and these pairs have a real for an index. */
    ENTER(HOSTS_OWN, TT_LOGIC, MPI_LOGICAL);
    ENTER(HOSTS_OWN, TT_LOCATIONS, MPI_2REAL, MPI_2DOUBLE_PRECISION);
    ENTER(HOSTS_OWN, 0, MPI_CHARACTER);
#ifdef MPI_REAL8
    ENTER(SIGNED, TT_SUMS | TT_EXTREMES | TT_BITS, MPI_INTEGER1, MPI_INTEGER2, MPI_INTEGER4,
          MPI_INTEGER8);
    ENTER(REAL, TT_SUMS | TT_EXTREMES, MPI_REAL4, MPI_REAL8);
    ENTER(COMPLEX, TT_SUMS, MPI_COMPLEX8, MPI_COMPLEX16);
#endif
}

void tt_types_open(void)
{
    unsigned arithmetic = TT_SUMS | TT_EXTREMES;
    ENTER(REAL, arithmetic, MPI_DOUBLE, MPI_FLOAT, MPI_LONG_DOUBLE);
    ENTER(SIGNED, arithmetic | TT_LOGIC | TT_BITS, MPI_INT, MPI_LONG, MPI_LONG_LONG, MPI_SHORT,
          MPI_SIGNED_CHAR, MPI_INT8_T, MPI_INT16_T, MPI_INT32_T, MPI_INT64_T);
    ENTER(UNSIGNED, arithmetic | TT_LOGIC | TT_BITS, MPI_UNSIGNED, MPI_UNSIGNED_LONG,
          MPI_UNSIGNED_LONG_LONG, MPI_UNSIGNED_SHORT, MPI_UNSIGNED_CHAR, MPI_UINT8_T, MPI_UINT16_T,
          MPI_UINT32_T, MPI_UINT64_T);
    ENTER(SIGNED, arithmetic | TT_BITS, MPI_AINT, MPI_OFFSET, MPI_COUNT);
    ENTER(UNSIGNED, TT_BITS, MPI_BYTE);
    ENTER(UNSIGNED, TT_LOGIC, MPI_C_BOOL, MPI_CXX_BOOL);
    ENTER(COMPLEX, TT_SUMS, MPI_C_FLOAT_COMPLEX, MPI_C_DOUBLE_COMPLEX, MPI_C_LONG_DOUBLE_COMPLEX,
          MPI_CXX_FLOAT_COMPLEX, MPI_CXX_DOUBLE_COMPLEX);
    ENTER(INTEGER_PAIR, TT_LOCATIONS, MPI_2INT, MPI_SHORT_INT, MPI_LONG_INT);
    ENTER(REAL_PAIR, TT_LOCATIONS, MPI_DOUBLE_INT, MPI_FLOAT_INT, MPI_LONG_DOUBLE_INT);
    ENTER(HOSTS_OWN, 0, MPI_CHAR, MPI_WCHAR, MPI_PACKED);
    enter_fortran_types();

    const struct tt_mpi_op ops[TT_KNOWN_OPS] = {
        {MPI_SUM, TUTTI_SUM, TT_SUMS},
        {MPI_MAX, TUTTI_MAX, TT_EXTREMES},
        {MPI_MIN, TUTTI_MIN, TT_EXTREMES},
        {MPI_PROD, TUTTI_PROD, TT_SUMS},
        {MPI_LAND, TUTTI_LAND, TT_LOGIC},
        {MPI_LOR, TUTTI_LOR, TT_LOGIC},
        {MPI_LXOR, TUTTI_LXOR, TT_LOGIC},
        {MPI_BAND, TUTTI_BAND, TT_BITS},
        {MPI_BOR, TUTTI_BOR, TT_BITS},
        {MPI_BXOR, TUTTI_BXOR, TT_BITS},
        {MPI_MINLOC, TUTTI_MINLOC, TT_LOCATIONS},
        {MPI_MAXLOC, TUTTI_MAXLOC, TT_LOCATIONS},
        {MPI_REPLACE, 0, 0},
        {MPI_NO_OP, 0, 0},
        {MPI_OP_NULL, 0, 0},
    };
    memcpy(tt_known_ops, ops, sizeof ops);
}
