/* MPI's datatypes and ops in Tutti's terms. */
#include <limits.h>
#include <stdint.h>
#include <stdlib.h>

#include "mpi/interposer.h"

/* The ops that MPI allows on each class of type. The rest are the host's to refuse. */
enum op_class {
    ARITHMETIC = 1,
    LOGICAL = 2,
    BITWISE = 4,
    ANY = 7
};

struct known_type {
    MPI_Datatype datatype;
    tutti_type type;
    unsigned ops;
};

#define SIGNED(c_type)                                                                             \
    (sizeof(c_type) == 1   ? TUTTI_I8                                                              \
     : sizeof(c_type) == 2 ? TUTTI_I16                                                             \
     : sizeof(c_type) == 4 ? TUTTI_I32                                                             \
                           : TUTTI_I64)
#define UNSIGNED(c_type) (SIGNED(c_type) + TUTTI_U8 - TUTTI_I8)

/* The commonest first. */
static const struct known_type known_types[] = {
    {MPI_DOUBLE, TUTTI_F64, ARITHMETIC},
    {MPI_FLOAT, TUTTI_F32, ARITHMETIC},
    {MPI_INT, SIGNED(int), ANY},
    {MPI_BYTE, TUTTI_U8, BITWISE},
    {MPI_CHAR, TUTTI_U8, 0},
    {MPI_LONG, SIGNED(long), ANY},
    {MPI_LONG_LONG, SIGNED(long long), ANY},
    {MPI_UNSIGNED, UNSIGNED(int), ANY},
    {MPI_UNSIGNED_LONG, UNSIGNED(long), ANY},
    {MPI_UNSIGNED_LONG_LONG, UNSIGNED(long long), ANY},
    {MPI_SHORT, SIGNED(short), ANY},
    {MPI_UNSIGNED_SHORT, UNSIGNED(short), ANY},
    {MPI_SIGNED_CHAR, TUTTI_I8, ANY},
    {MPI_UNSIGNED_CHAR, TUTTI_U8, ANY},
    {MPI_INT8_T, TUTTI_I8, ANY},
    {MPI_UINT8_T, TUTTI_U8, ANY},
    {MPI_INT16_T, TUTTI_I16, ANY},
    {MPI_UINT16_T, TUTTI_U16, ANY},
    {MPI_INT32_T, TUTTI_I32, ANY},
    {MPI_UINT32_T, TUTTI_U32, ANY},
    {MPI_INT64_T, TUTTI_I64, ANY},
    {MPI_UINT64_T, TUTTI_U64, ANY},
    {MPI_C_BOOL, UNSIGNED(bool), LOGICAL},
    {MPI_AINT, SIGNED(MPI_Aint), ARITHMETIC | BITWISE},
    {MPI_OFFSET, SIGNED(MPI_Offset), ARITHMETIC | BITWISE},
    {MPI_COUNT, SIGNED(MPI_Count), ARITHMETIC | BITWISE},
};

static const struct {
    MPI_Op mpi_op;
    tutti_op op;
    enum op_class op_class;
} known_ops[] = {
    {MPI_SUM, TUTTI_SUM, ARITHMETIC}, {MPI_MAX, TUTTI_MAX, ARITHMETIC},
    {MPI_MIN, TUTTI_MIN, ARITHMETIC}, {MPI_PROD, TUTTI_PROD, ARITHMETIC},
    {MPI_LAND, TUTTI_LAND, LOGICAL},  {MPI_LOR, TUTTI_LOR, LOGICAL},
    {MPI_LXOR, TUTTI_LXOR, LOGICAL},  {MPI_BAND, TUTTI_BAND, BITWISE},
    {MPI_BOR, TUTTI_BOR, BITWISE},    {MPI_BXOR, TUTTI_BXOR, BITWISE},
};

static const struct known_type *find_type(MPI_Datatype datatype)
{
    for (size_t i = 0; i < sizeof known_types / sizeof *known_types; i++)
        if (known_types[i].datatype == datatype)
            return &known_types[i];
    return NULL;
}

bool tt_mpi_reduction(MPI_Datatype datatype, MPI_Op mpi_op, tutti_type *type, tutti_op *op)
{
    const struct known_type *known = find_type(datatype);
    for (size_t i = 0; known && i < sizeof known_ops / sizeof *known_ops; i++) {
        if (known_ops[i].mpi_op == mpi_op) {
            *type = known->type;
            *op = known_ops[i].op;
            return known->ops & known_ops[i].op_class;
        }
    }
    return false;
}

/* Extents alone cannot tell: a type may list the bytes of a gapless run in another order. */
static bool is_one_run(MPI_Datatype datatype)
{
    int integers = 0;
    int addresses = 0;
    int datatypes = 0;
    int combiner = 0;
    PMPI_Type_get_envelope(datatype, &integers, &addresses, &datatypes, &combiner);
    if (combiner == MPI_COMBINER_NAMED) {
        MPI_Count size = 0;
        MPI_Count lower = 0;
        MPI_Count extent = 0;
        PMPI_Type_size_x(datatype, &size);
        PMPI_Type_get_extent_x(datatype, &lower, &extent);
        return size == extent;
    }
    if (combiner != MPI_COMBINER_CONTIGUOUS && combiner != MPI_COMBINER_DUP)
        return false;
    int count = 0;
    MPI_Aint unused = 0;
    MPI_Datatype inner;
    PMPI_Type_get_contents(datatype, 1, 1, 1, &count, &unused, &inner);
    bool result = is_one_run(inner);
    PMPI_Type_get_envelope(inner, &integers, &addresses, &datatypes, &combiner);
    if (combiner != MPI_COMBINER_NAMED)
        PMPI_Type_free(&inner);
    return result;
}

/* Between like machines, packed data is the plain bytes. MPI packs under 2 GiB at a time. */
static int convert(void *buffer, int count, MPI_Datatype datatype, bool packs,
                   const struct tt_mpi_bytes *bytes)
{
    MPI_Aint lower = 0;
    MPI_Aint extent = 0;
    PMPI_Type_get_extent(datatype, &lower, &extent);
    size_t unit = bytes->size / (size_t)count;
    if (unit > INT_MAX)
        return MPI_ERR_COUNT;
    int result = MPI_SUCCESS;
    for (int done = 0, batch = 0; done < count && result == MPI_SUCCESS; done += batch) {
        batch = count - done < INT_MAX / (int)unit ? count - done : INT_MAX / (int)unit;
        /* By way of an integer, because MPI_BOTTOM is a null pointer. */
        void *elements = (void *)((uintptr_t)buffer + (uintptr_t)(done * extent)); // NOLINT
        char *packed = (char *)bytes->data + (size_t)done * unit;
        int room = batch * (int)unit;
        int position = 0;
        result =
            packs ? PMPI_Pack(elements, batch, datatype, packed, room, &position, MPI_COMM_SELF)
                  : PMPI_Unpack(packed, room, &position, elements, batch, datatype, MPI_COMM_SELF);
    }
    return result;
}

int tt_mpi_bytes_open(void *buffer, int count, MPI_Datatype datatype, bool wants_contents,
                      struct tt_mpi_bytes *bytes)
{
    MPI_Count unit = 0;
    int result = PMPI_Type_size_x(datatype, &unit);
    *bytes = (struct tt_mpi_bytes){buffer, (size_t)count * (size_t)unit, false};
    if (result != MPI_SUCCESS || bytes->size == 0 || find_type(datatype) || is_one_run(datatype))
        return result;
    bytes->data = malloc(bytes->size);
    bytes->is_copy = true;
    if (!bytes->data)
        return MPI_ERR_NO_MEM;
    return wants_contents ? convert(buffer, count, datatype, true, bytes) : MPI_SUCCESS;
}

int tt_mpi_bytes_close(void *buffer, int count, MPI_Datatype datatype, bool has_changed,
                       struct tt_mpi_bytes *bytes)
{
    if (!bytes->is_copy)
        return MPI_SUCCESS;
    int result = has_changed ? convert(buffer, count, datatype, false, bytes) : MPI_SUCCESS;
    free(bytes->data);
    return result;
}
