#include "mpi/buffers.h"

#include <stdlib.h>

static MPI_Count count_of(const struct tt_mpi_data *given, int block)
{
    return given->counts.values ? tt_number(given->counts, block) : given->count;
}

bool tt_buffer_describe(struct tt_mpi_buffer *buffer, const struct tt_mpi_data *given, int blocks)
{
    *buffer = (struct tt_mpi_buffer){given, .blocks = blocks};
    if (blocks == 0)
        return true;
    buffer->type = tt_type_read(given->datatype);
    buffer->pitch = buffer->type.size;
    buffer->is_copy = !buffer->type.is_plain;
    bool is_empty = true;
    for (int block = 0; block < (given->counts.values ? blocks : 1); block++) {
        if (count_of(given, block) < 0)
            return false;
        is_empty &= count_of(given, block) == 0;
    }
    bool has_type = given->datatype && given->datatype != tt_host.null_type;
    return given->base != MPI_IN_PLACE && (is_empty || has_type);
}

size_t tt_buffer_size(const struct tt_mpi_buffer *buffer, int block)
{
    return (size_t)count_of(buffer->given, block) * buffer->pitch;
}

/* Displacements may be negative, so the blocks are placed from the lowest on. */
static void place_in_original(struct tt_mpi_buffer *buffer)
{
    struct tt_numbers displacements = buffer->given->displacements;
    MPI_Count lowest = 0;
    for (int block = 0; block < buffer->blocks; block++)
        if (buffer->sizes[block] > 0 && tt_number(displacements, block) < lowest)
            lowest = tt_number(displacements, block);
    for (int block = 0; block < buffer->blocks; block++)
        buffer->offsets[block] = (size_t)(tt_number(displacements, block) - lowest) * buffer->pitch;
    buffer->bytes = tt_pointer((uintptr_t)buffer->bytes + (size_t)lowest * buffer->pitch);
}

static bool list_blocks(struct tt_mpi_buffer *buffer)
{
    buffer->sizes = malloc(2 * (size_t)buffer->blocks * sizeof *buffer->sizes);
    if (!buffer->sizes)
        return false;
    buffer->offsets = buffer->sizes + buffer->blocks;
    buffer->total = 0;
    for (int block = 0; block < buffer->blocks; block++) {
        buffer->sizes[block] = tt_buffer_size(buffer, block);
        buffer->offsets[block] = buffer->total;
        buffer->total += buffer->sizes[block];
    }
    if (!buffer->is_copy && buffer->given->displacements.values)
        place_in_original(buffer);
    return true;
}

bool tt_buffer_open(struct tt_mpi_buffer *buffer)
{
    if (buffer->blocks == 0)
        return true;
    buffer->bytes = buffer->is_copy ? NULL : (char *)buffer->given->base;
    buffer->total = (size_t)buffer->blocks * tt_buffer_size(buffer, 0);
    if (buffer->given->counts.values && !list_blocks(buffer))
        return false;
    if (buffer->is_copy)
        buffer->bytes = malloc(tt_max(buffer->total, 1));
    return buffer->bytes || !buffer->is_copy;
}

void tt_buffer_close(struct tt_mpi_buffer *buffer)
{
    if (buffer->is_copy)
        free(buffer->bytes);
    free(buffer->sizes);
}

static int convert_blocks(const struct tt_mpi_buffer *buffer, int first, int count, bool packs,
                          const struct tt_twin *twin)
{
    const struct tt_mpi_type *type = &buffer->type;
    const struct tt_mpi_data *given = buffer->given;
    for (int block = first; buffer->is_copy && block < first + count; block++) {
        size_t bytes = tt_buffer_size(buffer, block);
        if (bytes == 0)
            continue;
        size_t offset = buffer->sizes ? buffer->offsets[block] : (size_t)block * bytes;
        size_t element = given->displacements.values
                             ? (size_t)tt_number(given->displacements, block)
                             : offset / buffer->pitch;
        void *elements = tt_pointer((uintptr_t)given->base + element * (size_t)type->extent);
        char *packed = buffer->bytes + offset;
        size_t length = bytes / buffer->pitch;
        const char *cause = NULL;
        if (tt_elements_are_on_gpu(type, elements, length))
            cause = tt_convert_on_gpu(type, elements, packed, length, buffer->pitch, packs);
        else
            (packs ? tt_pack : tt_unpack)(type, elements, packed, length, buffer->pitch);
        if (cause)
            return tt_mpi_abandon(twin, MPI_ERR_BUFFER, "cannot %s a datatype in GPU memory: %s",
                                  packs ? "read" : "write", cause);
    }
    return MPI_SUCCESS;
}

int tt_buffer_fill(const struct tt_mpi_buffer *buffer, int first, int count,
                   const struct tt_twin *twin)
{
    return convert_blocks(buffer, first, count, true, twin);
}

int tt_buffer_drain(const struct tt_mpi_buffer *buffer, int first, int count,
                    const struct tt_twin *twin)
{
    return convert_blocks(buffer, first, count, false, twin);
}
