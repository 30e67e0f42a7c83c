/* Buffers of records, which each rank describes as it likes. */
#include "differential.h"

/* Uneven blocks lie in a rotated order, with gaps, and some before the buffer's address. */
struct buffer make_buffer(enum shape shape, const int *records, int blocks, enum spacing spacing)
{
    struct buffer buffer = {.blocks = blocks, .spacing = spacing};
    bool is_even = spacing == EVEN_BLOCKS;
    bool has_one_shape = spacing != TYPED_BLOCKS || own_choice(2);
    enum shape shapes[MOST_BLOCKS];
    int before = is_even ? 0 : own_choice(3) * record_width(shape);
    int next = -before;
    for (int i = 0, turn = is_even || own_choice(2) ? 0 : own_choice(blocks + 1); i < blocks; i++) {
        int block = (i + turn) % blocks;
        shapes[block] = has_one_shape ? shape : (enum shape)own_choice(ABSOLUTE);
        int width = record_width(shapes[block]);
        int per_record = shapes[block] == SINGLE_INTS ? RECORD_INTS : 1;
        buffer.starts[block] = next * (MPI_Aint)sizeof(int);
        buffer.table.counts[block] = records[block] * per_record;
        buffer.table.places[block] =
            spacing == TYPED_BLOCKS ? (int)buffer.starts[block] : next / width * per_record;
        buffer.table.large_counts[block] = buffer.table.counts[block];
        buffer.table.large_places[block] = buffer.table.places[block];
        next += (records[block] + (is_even ? 0 : own_choice(2))) * width;
    }
    buffer.ints = (size_t)before + (size_t)next + (size_t)record_width(shape);
    buffer.memory = allocate(buffer.ints * sizeof(int));
    for (size_t i = 0, first = (size_t)own_choice(1 << 30); i < buffer.ints; i++)
        buffer.memory[i] = (int)(first + i);
    buffer.twin = make_twin(buffer.memory, buffer.ints * sizeof(int));
    int *start = (int *)twin_address(&buffer.twin, buffer.memory) + before;
    buffer.type = record_type(shape, start);
    for (int block = 0; block < blocks; block++)
        buffer.types[block] = has_one_shape ? buffer.type : record_type(shapes[block], start);
    buffer.base = shape == ABSOLUTE && has_one_shape ? MPI_BOTTOM : start;
    return buffer;
}

void free_types(struct buffer *buffer)
{
    for (int block = 0; block < buffer->blocks; block++)
        if (buffer->types[block] != buffer->type && buffer->types[block] != MPI_INT)
            MPI_Type_free(&buffer->types[block]);
    if (buffer->type != MPI_INT)
        MPI_Type_free(&buffer->type);
}

void finish_buffer(struct step *step, struct buffer *buffer)
{
    twin_download(&buffer->twin);
    twin_free(&buffer->twin);
    absorb(step, buffer->memory, buffer->ints * sizeof(int));
    free(buffer->memory);
}
