#include "mpi/types/buffers.h"

#include <stdlib.h>

struct range {
    uintptr_t start;
    uintptr_t end;
};

/* Only a reduce-scatter has counts without offsets, and its blocks follow each other. */
static uintptr_t address_of(const struct tt_mpi_buffer *buffer, int block, uintptr_t *next)
{
    const tutti_buffer *original = &buffer->original;
    uintptr_t address =
        (uintptr_t)original->base + (original->offsets ? (size_t)original->offsets[block] : *next);
    *next += tt_block_count(buffer, block) * (size_t)tt_block_type(buffer, block)->extent;
    return address;
}

static struct range hull_of(const struct tt_mpi_type *type, uintptr_t address, size_t count)
{
    size_t others = (count - 1) * (size_t)type->extent;
    return (struct range){address + (size_t)type->lowest + (type->extent < 0 ? others : 0),
                          address + (size_t)type->highest + (type->extent < 0 ? 0 : others)};
}

static bool is_contiguous(const struct tt_mpi_type *type, size_t count)
{
    return type->is_contiguous && (count == 1 || type->extent == (ptrdiff_t)type->size);
}

/* Blocks with gaps may lie in each other's. With one type, they overlap if their extents do. With
 * several, that cannot be told, and the range is empty. */
static struct range claim_of(const struct tt_mpi_buffer *buffer, int block, uintptr_t address)
{
    const struct tt_mpi_type *type = tt_block_type(buffer, block);
    size_t count = tt_block_count(buffer, block);
    if (is_contiguous(type, count) && !(buffer->has_gaps && !buffer->types))
        return hull_of(type, address, count);
    bool is_known = !buffer->types && type->extent > 0;
    return (struct range){address, address + (is_known ? count * (size_t)type->extent : 0)};
}

static void note_block(struct tt_mpi_buffer *buffer, const struct tt_mpi_type *type,
                       uintptr_t address, size_t count)
{
    if (count == 0)
        return;
    struct range hull = hull_of(type, address, count);
    buffer->has_gaps |= !is_contiguous(type, count);
    buffer->is_ascending &= hull.start >= buffer->highest;
    buffer->lowest = hull.start < buffer->lowest ? hull.start : buffer->lowest;
    buffer->highest = hull.end > buffer->highest ? hull.end : buffer->highest;
    /* Tutti takes GPU memory only as its plain calls would. */
    buffer->is_copy |= !type->layout || ((!type->is_plain || buffer->is_spaced) &&
                                         tt_elements_are_on_gpu(type, tt_pointer(address), count));
}

/* A type without data counts as no elements. */
static int read_block(MPI_Datatype handle, MPI_Count given, const struct tt_mpi_type **type,
                      size_t *count)
{
    if (given < 0 || (given > 0 && (!handle || handle == tt_host.null_type)))
        return TT_PASS_ON;
    if (!*type || (given > 0 && (*type)->handle != handle))
        *type = tt_type_find(given > 0 ? handle : tt_host.null_type);
    if (!*type)
        return MPI_ERR_NO_MEM;
    *count = (*type)->size > 0 ? (size_t)given : 0;
    return MPI_SUCCESS;
}

static int list_blocks(struct tt_mpi_buffer *buffer, const struct tt_mpi_data *given)
{
    size_t blocks = (size_t)buffer->blocks;
    if (blocks > TT_FEW_BLOCKS)
        buffer->arrays = malloc(blocks * (sizeof buffer->room / TT_FEW_BLOCKS));
    size_t *counts = blocks > TT_FEW_BLOCKS ? buffer->arrays : buffer->room;
    if (!counts)
        return MPI_ERR_NO_MEM;
    ptrdiff_t *offsets = (void *)(counts + blocks);
    const struct tt_mpi_type **types = (void *)(offsets + blocks);
    tutti_type *layouts = (void *)(types + blocks);
    const struct tt_mpi_type *type = NULL;
    size_t next = 0;
    for (int block = 0; block < buffer->blocks; block++) {
        MPI_Count count = given->counts.values ? tt_number(given->counts, block) : given->count;
        int result = read_block(given->datatypes ? given->datatypes[block] : given->datatype, count,
                                &type, &counts[block]);
        if (result != MPI_SUCCESS)
            return result;
        size_t extent = (size_t)type->extent;
        if (given->displacements.values)
            next = (size_t)tt_number(given->displacements, block) * (given->datatypes ? 1 : extent);
        offsets[block] = (ptrdiff_t)next;
        types[block] = type;
        layouts[block] = type->layout;
        note_block(buffer, type, (uintptr_t)given->base + next, counts[block]);
        next += (given->stride > 0 ? (size_t)given->stride : counts[block]) * extent;
    }
    buffer->type = type;
    buffer->types = given->datatypes ? types : NULL;
    buffer->original.counts = counts;
    buffer->original.types = given->datatypes ? layouts : NULL;
    buffer->original.offsets = given->displacements.values || given->stride > 0 ? offsets : NULL;
    return MPI_SUCCESS;
}

int tt_buffer_describe(struct tt_mpi_buffer *buffer, const struct tt_mpi_data *given, int blocks)
{
    buffer->blocks = blocks;
    if (blocks == 0)
        return MPI_SUCCESS;
    if (given->base == MPI_IN_PLACE)
        return TT_PASS_ON;
    buffer->original.base = (void *)given->base;
    buffer->type = NULL;
    buffer->types = NULL;
    buffer->lowest = UINTPTR_MAX;
    buffer->highest = 0;
    buffer->has_gaps = false;
    buffer->is_ascending = true;
    buffer->is_spaced = given->stride > 0;
    buffer->pitch = 0;
    bool is_listed = given->counts.values || given->stride > 0;
    int result = is_listed ? list_blocks(buffer, given)
                           : read_block(given->datatype, given->count, &buffer->type,
                                        &buffer->original.count);
    if (result != MPI_SUCCESS)
        return result;
    // NOLINTNEXTLINE(clang-analyzer-core.NullDereference): both ways set the type
    buffer->original.type = buffer->type->layout;
    if (!is_listed)
        note_block(buffer, buffer->type, (uintptr_t)given->base,
                   buffer->original.count * (size_t)blocks);
    return MPI_SUCCESS;
}

bool tt_buffers_overlap(const struct tt_mpi_buffer *one, const struct tt_mpi_buffer *other)
{
    return one->blocks > 0 && other->blocks > 0 && !one->is_copy && !other->is_copy &&
           one->lowest < other->highest && other->lowest < one->highest;
}

static int by_start(const void *left, const void *right)
{
    const struct range *a = left;
    const struct range *b = right;
    return (a->start > b->start) - (a->start < b->start);
}

bool tt_buffer_overlaps_itself(const struct tt_mpi_buffer *buffer)
{
    if (buffer->blocks == 0 || buffer->is_ascending)
        return false;
    struct range *ranges = malloc((size_t)buffer->blocks * sizeof *ranges);
    if (!ranges)
        return true;
    size_t count = 0;
    uintptr_t next = 0;
    for (int block = 0; block < buffer->blocks; block++) {
        ranges[count] = claim_of(buffer, block, address_of(buffer, block, &next));
        count += tt_block_count(buffer, block) > 0 && ranges[count].start < ranges[count].end;
    }
    qsort(ranges, count, sizeof *ranges, by_start);
    bool overlaps = false;
    for (size_t i = 1; i < count; i++)
        overlaps |= ranges[i].start < ranges[i - 1].end;
    free(ranges);
    return overlaps;
}

static size_t pitch_of(const struct tt_mpi_buffer *buffer, int block)
{
    return buffer->pitch > 0 ? buffer->pitch : tt_block_type(buffer, block)->size;
}

/* The sizes of the blocks lie behind the data, in the same allocation. */
bool tt_buffer_open(struct tt_mpi_buffer *buffer)
{
    if (!buffer->is_copy)
        return true;
    size_t total = 0;
    for (int block = 0; block < buffer->blocks; block++)
        total += tt_block_count(buffer, block) * pitch_of(buffer, block);
    total = tt_round_up(total, sizeof(size_t));
    char *copy = malloc(total + (size_t)buffer->blocks * sizeof(size_t));
    if (!copy)
        return false;
    size_t *sizes = (void *)(copy + total);
    for (int block = 0; block < buffer->blocks; block++)
        sizes[block] = tt_block_count(buffer, block) * pitch_of(buffer, block);
    buffer->packed = (tutti_buffer){copy, .type = TUTTI_U8, .counts = sizes};
    buffer->is_open = true;
    return true;
}

void tt_buffer_close(struct tt_mpi_buffer *buffer)
{
    if (buffer->is_open)
        free(buffer->packed.base);
    if (buffer->arrays)
        free(buffer->arrays);
}

int tt_buffer_convert(const struct tt_mpi_buffer *buffer, bool packs,
                      const struct tt_shadow *shadow)
{
    char *packed = buffer->packed.base;
    uintptr_t next = 0;
    for (int block = 0; block < buffer->blocks; packed += buffer->packed.counts[block++]) {
        const struct tt_mpi_type *type = tt_block_type(buffer, block);
        void *elements = tt_pointer(address_of(buffer, block, &next));
        size_t count = tt_block_count(buffer, block);
        const char *cause = NULL;
        if (count > 0 && tt_elements_are_on_gpu(type, elements, count))
            cause =
                tt_convert_on_gpu(type, elements, packed, count, pitch_of(buffer, block), packs);
        else if (count > 0)
            (packs ? tt_pack : tt_unpack)(type, elements, packed, count, pitch_of(buffer, block));
        if (cause)
            return tt_mpi_abandon(shadow, MPI_ERR_BUFFER, "cannot %s a datatype in GPU memory: %s",
                                  packs ? "read" : "write", cause);
    }
    return MPI_SUCCESS;
}
