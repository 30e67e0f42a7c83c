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

/* A range is counted in elements from the buffer's address. */
struct range {
    MPI_Count start;
    MPI_Count end;
};

static struct range range_of(const struct tt_mpi_data *given, int block)
{
    MPI_Count start = tt_number(given->displacements, block);
    return (struct range){start, start + count_of(given, block)};
}

/* The range always includes the buffer's address, since Tutti may be given offsets from there. */
static struct range range_of_all(const struct tt_mpi_buffer *buffer)
{
    const struct tt_mpi_data *given = buffer->given;
    struct range all = {0, given->counts.values ? 0 : given->count * buffer->blocks};
    for (int block = 0; given->counts.values && block < buffer->blocks; block++) {
        struct range range = {0, all.end + count_of(given, block)};
        if (given->displacements.values && count_of(given, block) > 0)
            range = range_of(given, block);
        all.start = range.start < all.start ? range.start : all.start;
        all.end = range.end > all.end ? range.end : all.end;
    }
    return all;
}

static uintptr_t address_of(const struct tt_mpi_buffer *buffer, MPI_Count element)
{
    return (uintptr_t)buffer->given->base + (size_t)element * buffer->pitch;
}

bool tt_buffers_overlap(const struct tt_mpi_buffer *one, const struct tt_mpi_buffer *other)
{
    if (one->blocks == 0 || other->blocks == 0 || one->is_copy || other->is_copy)
        return false;
    struct range a = range_of_all(one);
    struct range b = range_of_all(other);
    return address_of(one, a.start) < address_of(other, b.end) &&
           address_of(other, b.start) < address_of(one, a.end);
}

static int by_start(const void *left, const void *right)
{
    const struct range *a = left;
    const struct range *b = right;
    return (a->start > b->start) - (a->start < b->start);
}

static bool is_ascending(const struct tt_mpi_buffer *buffer)
{
    MPI_Count end = INT64_MIN;
    for (int block = 0; block < buffer->blocks; block++) {
        struct range range = range_of(buffer->given, block);
        if (range.start < range.end && range.start < end)
            return false;
        end = range.start < range.end ? range.end : end;
    }
    return true;
}

bool tt_buffer_overlaps_itself(const struct tt_mpi_buffer *buffer)
{
    if (buffer->blocks == 0 || !buffer->given->displacements.values || is_ascending(buffer))
        return false;
    struct range *ranges = malloc((size_t)buffer->blocks * sizeof *ranges);
    if (!ranges)
        return true;
    size_t count = 0;
    for (int block = 0; block < buffer->blocks; block++)
        if (count_of(buffer->given, block) > 0)
            ranges[count++] = range_of(buffer->given, block);
    qsort(ranges, count, sizeof *ranges, by_start);
    bool overlaps = false;
    for (size_t i = 1; i < count; i++)
        overlaps |= ranges[i].start < ranges[i - 1].end;
    free(ranges);
    return overlaps;
}

/* Displacements may be negative, so the blocks are placed from the lowest on. */
static void place_in_original(struct tt_mpi_buffer *buffer)
{
    struct tt_numbers displacements = buffer->given->displacements;
    MPI_Count lowest = range_of_all(buffer).start;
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
                          const struct tt_shadow *shadow)
{
    const struct tt_mpi_type *type = &buffer->type;
    const struct tt_mpi_data *given = buffer->given;
    for (int block = first; buffer->is_copy && block < first + count; block++) {
        size_t bytes = tt_buffer_size(buffer, block);
        if (bytes == 0)
            continue;
        size_t offset = buffer->sizes ? buffer->offsets[block] : (size_t)block * bytes;
        size_t element =
            given->stride > 0 ? (size_t)(block * given->stride) : offset / buffer->pitch;
        if (given->displacements.values)
            element = (size_t)tt_number(given->displacements, block);
        void *elements = tt_pointer((uintptr_t)given->base + element * (size_t)type->extent);
        char *packed = buffer->bytes + offset;
        size_t length = bytes / buffer->pitch;
        const char *cause = NULL;
        if (tt_elements_are_on_gpu(type, elements, length))
            cause = tt_convert_on_gpu(type, elements, packed, length, buffer->pitch, packs);
        else
            (packs ? tt_pack : tt_unpack)(type, elements, packed, length, buffer->pitch);
        if (cause)
            return tt_mpi_abandon(shadow, MPI_ERR_BUFFER, "cannot %s a datatype in GPU memory: %s",
                                  packs ? "read" : "write", cause);
    }
    return MPI_SUCCESS;
}

int tt_buffer_fill(const struct tt_mpi_buffer *buffer, int first, int count,
                   const struct tt_shadow *shadow)
{
    return convert_blocks(buffer, first, count, true, shadow);
}

int tt_buffer_drain(const struct tt_mpi_buffer *buffer, int first, int count,
                    const struct tt_shadow *shadow)
{
    return convert_blocks(buffer, first, count, false, shadow);
}
