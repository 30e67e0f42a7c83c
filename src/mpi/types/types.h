/* MPI's datatypes and ops in Tutti's terms. */
#ifndef TT_MPI_TYPES_H
#define TT_MPI_TYPES_H

#include "mpi/interposer.h"

/* The ops that MPI allows on a type. */
enum tt_op_class {
    TT_SUMS = 1 << 0,
    TT_EXTREMES = 1 << 1,
    TT_LOGIC = 1 << 2,
    TT_BITS = 1 << 3,
    TT_LOCATIONS = 1 << 4,
};

struct tt_mpi_type {
    MPI_Datatype handle;
    size_t size; /* of its data, without gaps */
    ptrdiff_t extent;
    ptrdiff_t lowest; /* its data lies from here up to `highest` */
    ptrdiff_t highest;
    tutti_type layout;  /* the same in Tutti's terms, or 0 if only the host can pack it */
    bool is_contiguous; /* an element is one run of bytes, in order */
    bool is_plain;      /* so is an array of them, from its address on */
    unsigned ops;       /* of a predefined type */
    tutti_type equal;   /* 0 if only the host can reduce it */
};

enum {
    TT_TYPE_BUCKETS = 512
};

/* The predefined types, by open addressing. */
extern struct tt_mpi_type tt_known_types[TT_TYPE_BUCKETS];

void tt_types_open(void);

/* Returns the type's bucket, or the empty one where it would be. */
static inline struct tt_mpi_type *tt_type_bucket(MPI_Datatype handle)
{
    size_t at = (uint32_t)(uintptr_t)handle * UINT32_C(0x9e3779b1) >> 23;
    while (tt_known_types[at].handle != handle && tt_known_types[at].size > 0)
        at = (at + 1) % TT_TYPE_BUCKETS;
    return &tt_known_types[at];
}

/* Asks the host for a type's size and bounds. */
struct tt_mpi_type tt_type_measure(MPI_Datatype handle);
/* Gives a measured type its layout, which it takes over. */
void tt_type_set_layout(struct tt_mpi_type *type, tutti_type layout);

/* flatten.c. Returns a new derived type of Tutti's, or 0. */
tutti_type tt_flatten(MPI_Datatype handle);

/* derived.c. The first two go around the time in which the host is running. */
void tt_derived_open(void);
void tt_derived_close(void);
const struct tt_mpi_type *tt_derived_find(MPI_Datatype handle);

/* Describes any type until the host frees it, or returns NULL if there is no memory.
 * MPI_DATATYPE_NULL has no bytes. */
static inline const struct tt_mpi_type *tt_type_find(MPI_Datatype handle)
{
    const struct tt_mpi_type *known = tt_type_bucket(handle);
    return known->size > 0 ? known : tt_derived_find(handle);
}

struct tt_mpi_op {
    MPI_Op handle;
    tutti_op equal;
    unsigned op_class; /* 0 if it is not for reductions */
};

enum {
    TT_KNOWN_OPS = 15
};

extern struct tt_mpi_op tt_known_ops[TT_KNOWN_OPS];

/* Returns NULL for a user's op. */
static inline const struct tt_mpi_op *tt_op_find(MPI_Op handle)
{
    for (const struct tt_mpi_op *op = tt_known_ops; op < tt_known_ops + TT_KNOWN_OPS; op++)
        if (op->handle == handle)
            return op;
    return NULL;
}

#endif
