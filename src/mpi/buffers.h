/* An MPI buffer as bytes that Tutti can move: the buffer itself if its type is plain, else a packed
 * copy. Between like machines, packed data is just the bytes in order. */
#ifndef TT_MPI_BUFFERS_H
#define TT_MPI_BUFFERS_H

#include "mpi/types.h"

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
    MPI_Count stride; /* unless this is set: the elements from one block's start to the next's */
};

struct tt_mpi_buffer {
    const struct tt_mpi_data *given;
    struct tt_mpi_type type;
    int blocks;   /* 0 if this rank has no such buffer */
    size_t pitch; /* bytes that an element takes in `bytes` */
    char *bytes;
    size_t total;
    size_t *sizes; /* of each block, if they differ */
    size_t *offsets;
    bool is_copy;
};

static inline MPI_Count tt_number(struct tt_numbers numbers, int index)
{
    return numbers.are_large ? ((const MPI_Count *)numbers.values)[index]
                             : ((const int *)numbers.values)[index];
}

/* Describes a buffer without allocating anything. Returns false if MPI forbids the description. */
bool tt_buffer_describe(struct tt_mpi_buffer *buffer, const struct tt_mpi_data *given, int blocks);
/* Returns whether Tutti would be given the two at one address, or with bytes in common. */
bool tt_buffers_overlap(const struct tt_mpi_buffer *one, const struct tt_mpi_buffer *other);
/* Returns whether two of the buffer's blocks overlap, or true if there is no memory to find out. */
bool tt_buffer_overlaps_itself(const struct tt_mpi_buffer *buffer);
/* Sets `bytes`, or fails for want of memory. The buffer must be closed either way. */
bool tt_buffer_open(struct tt_mpi_buffer *buffer);
void tt_buffer_close(struct tt_mpi_buffer *buffer);

size_t tt_buffer_size(const struct tt_mpi_buffer *buffer, int block);

/* If the buffer is a copy, these move blocks from the program's buffer, and back to it. They return
 * MPI_SUCCESS, or abandon the call on all ranks. */
int tt_buffer_fill(const struct tt_mpi_buffer *buffer, int first, int count,
                   const struct tt_shadow *shadow);
int tt_buffer_drain(const struct tt_mpi_buffer *buffer, int first, int count,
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
