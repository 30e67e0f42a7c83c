/* An MPI buffer in Tutti's terms. Mostly Tutti works on the buffer itself, whatever its type. It
 * gets a packed copy if buffers overlap, if GPU memory has gaps, or if only the host can pack a
 * type. Between like machines, packed data is just the bytes in order. */
#ifndef TT_MPI_BUFFERS_H
#define TT_MPI_BUFFERS_H

#include "mpi/types/types.h"

/* An array of int, or in the large-count calls of 64-bit integers. */
struct tt_numbers {
    const void *values;
    bool are_large;
};

/* A buffer as the program passed it. */
struct tt_mpi_data {
    const void *base;
    MPI_Datatype datatype;
    MPI_Count count; /* of each block, unless there are `counts` */
    struct tt_numbers counts;
    struct tt_numbers displacements; /* if null, the blocks follow each other */
    bool is_uneven;                  /* the call has those two arrays, even if they are null */
    bool has_many_types;             /* and it has the next */
    const MPI_Datatype *datatypes;   /* with these, displacements are in bytes */
    MPI_Count stride; /* if it is set: the elements from one block's start to the next's */
};

enum {
    TT_FEW_BLOCKS = 8
};

struct tt_mpi_buffer {
    int blocks; /* 0 if this rank has no such buffer */
    tutti_buffer original;
    const struct tt_mpi_type *type; /* unless there are `types` */
    const struct tt_mpi_type **types;
    uintptr_t lowest; /* all its data lies from here up to `highest` */
    uintptr_t highest;
    bool has_gaps;     /* within some block */
    bool is_spaced;    /* its blocks are shorter than their stride */
    bool is_ascending; /* its blocks are known not to overlap */

    bool is_copy;
    bool is_open;
    size_t pitch;        /* the bytes of an element in the copy, if they are not just its data */
    tutti_buffer packed; /* the copy, in bytes */

    void *arrays; /* NULL if they fit in `room` */
    size_t room[TT_FEW_BLOCKS * 4];
};

static inline MPI_Count tt_number(struct tt_numbers numbers, int index)
{
    return numbers.are_large ? ((const MPI_Count *)numbers.values)[index]
                             : ((const int *)numbers.values)[index];
}

/* A buffer starts from this, and must then be closed whatever happens. */
static inline void tt_buffer_init(struct tt_mpi_buffer *buffer)
{
    buffer->blocks = 0;
    buffer->original = (tutti_buffer){.type = TUTTI_U8};
    buffer->is_copy = false;
    buffer->is_open = false;
    buffer->arrays = NULL;
}

/* Keeps nothing of the program's arrays. Returns MPI_SUCCESS or MPI_ERR_NO_MEM, or TT_PASS_ON if
 * MPI forbids the description. */
int tt_buffer_describe(struct tt_mpi_buffer *buffer, const struct tt_mpi_data *given, int blocks);
/* Returns whether the two may have bytes in common. */
bool tt_buffers_overlap(const struct tt_mpi_buffer *one, const struct tt_mpi_buffer *other);
/* Returns whether two of the buffer's blocks overlap, or true if there is no memory to find out. */
bool tt_buffer_overlaps_itself(const struct tt_mpi_buffer *buffer);
/* Makes the copy, if the buffer is to have one. Returns false if there is no memory. */
bool tt_buffer_open(struct tt_mpi_buffer *buffer);
void tt_buffer_close(struct tt_mpi_buffer *buffer);

static inline const struct tt_mpi_type *tt_block_type(const struct tt_mpi_buffer *buffer, int block)
{
    return buffer->types ? buffer->types[block] : buffer->type;
}

static inline size_t tt_block_count(const struct tt_mpi_buffer *buffer, int block)
{
    return buffer->original.counts ? buffer->original.counts[block] : buffer->original.count;
}

static inline size_t tt_buffer_size(const struct tt_mpi_buffer *buffer, int block)
{
    return tt_block_count(buffer, block) * tt_block_type(buffer, block)->size;
}

/* Moves all blocks from the program's buffer to its copy, or back. Returns MPI_SUCCESS, or abandons
 * the call on all ranks. */
int tt_buffer_convert(const struct tt_mpi_buffer *buffer, bool packs,
                      const struct tt_shadow *shadow);

/* These convert between `count` elements in the type's layout, and packed ones `pitch` apart. */
void tt_pack(const struct tt_mpi_type *type, void *elements, char *packed, size_t count,
             size_t pitch);
void tt_unpack(const struct tt_mpi_type *type, void *elements, char *packed, size_t count,
               size_t pitch);

/* device.c does the same for GPU memory. The conversion returns NULL, or why it failed. */
bool tt_elements_are_on_gpu(const struct tt_mpi_type *type, const void *elements, size_t count);
const char *tt_convert_on_gpu(const struct tt_mpi_type *type, void *elements, char *packed,
                              size_t count, size_t pitch, bool packs);

#endif
