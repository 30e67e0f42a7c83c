/* Compiles a schedule, which speaks of blocks, to moves of bytes.
 *
 * A call's data is cut into chunks, and each chunk goes through the whole schedule. Working out
 * where its blocks lie costs more than moving a few bytes does, so that is done once, and the
 * result is kept. A move's offsets count from the start of the chunk in each buffer. So one
 * compilation serves all chunks of the same shape, and all later calls whatever their buffers. */
#ifndef TT_EXEC_COMPILE_H
#define TT_EXEC_COMPILE_H

#include "exec/call.h"

struct tt_chunk {
    const struct tt_call *call;
    const struct tt_schedule *schedule;
    int strand;
    size_t first_element;    /* of the vector, or of each block */
    size_t most_elements;    /* that any chunk of the call has of those */
    struct tt_blocks blocks; /* the chunk's own; with uneven counts, as large as the largest */
};

struct tt_location {
    enum tt_buffer buffer;
    size_t offset;
};

/* A step of the schedule, or one part of a copy whose blocks lie apart. */
struct tt_move {
    enum tt_step_kind kind;
    int peer;       /* as in the step */
    int width;      /* how often a copy repeats; else as in the step */
    bool completes; /* as in the step */
    size_t bytes;   /* of a transfer, a repeat, an operand, or an owner's block in a node step */
    struct tt_location to;
    struct tt_location from;
    struct tt_location own;
    size_t from_stride; /* between a copy's repeats, or a reduction's operands */
    union {
        size_t to_stride;   /* between a copy's repeats */
        size_t total_bytes; /* of all owners' blocks in a node step */
    };
};

/* All that a chunk's moves depend on, beside the schedule, if the call's counts are even. */
struct tt_chunk_shape {
    size_t strand;
    size_t unit; /* 0 if the moves serve no other chunk */
    size_t elements;
    size_t block_pitch; /* in the program's buffer, in elements */
};

struct tt_compiled {
    struct tt_chunk_shape shape;
    struct tt_move *moves;
    size_t length;
    size_t capacity;
};

/* The chunk with that `index`, if the call is cut into chunks of `most_elements`. */
struct tt_chunk tt_chunk_of(const struct tt_call *call, const struct tt_schedule *schedule,
                            size_t most_elements, size_t index);

/* Given a call's first chunk, these say how much TT_TEMP and TT_WORK any of its chunks needs. */
size_t tt_chunk_temp_bytes(const struct tt_chunk *first);
size_t tt_chunk_work_bytes(const struct tt_chunk *first);

/* Whether moves that were compiled from the same schedule serve this chunk too. */
bool tt_compiled_fits(const struct tt_compiled *compiled, const struct tt_chunk *chunk);
/* Replaces the moves, and reuses their memory. */
tutti_status tt_compile(struct tt_compiled *compiled, const struct tt_chunk *chunk);

#endif
