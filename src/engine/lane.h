/* One chunk on its way through a schedule, and where its blocks are. */
#ifndef TT_ENGINE_LANE_H
#define TT_ENGINE_LANE_H

#include "engine/call.h"

struct tt_lane {
    const struct tt_call *call;
    const struct tt_schedule *schedule;
    size_t chunk_elements; /* of the vector, or of each block, in a whole chunk */
    struct tt_gpu *gpu;    /* if set, all buffers are its memory */
    char *temp;
    char *work;
    struct tt_transfer *transfers;

    size_t chunk; /* past the last once the lane has no more to do */
    size_t first_element;
    struct tt_blocks blocks; /* the chunk's; with uneven counts, as large as the largest */
    int step;
    int end;
    int node_steps_taken;
    int started;
    int finished;
};

void tt_lane_start_chunk(struct tt_lane *lane, size_t chunk);

/* The room that any chunk needs. */
size_t tt_lane_temp_bytes(const struct tt_lane *lane);
size_t tt_lane_work_bytes(const struct tt_lane *lane);

/* The chunk's part of `count` blocks of `buffer`, from `first` on. */
size_t tt_lane_bytes(const struct tt_lane *lane, enum tt_buffer buffer, int first, int count);
/* Only for a place that holds something. */
char *tt_lane_address(const struct tt_lane *lane, struct tt_place place);

static inline size_t tt_lane_operand_stride(const struct tt_lane *lane,
                                            const struct tt_step *reduction)
{
    return (size_t)reduction->count * lane->blocks.each * lane->blocks.unit;
}

/* Shows `visit` each stretch of bytes that a copy moves, until it fails. */
typedef tutti_status tt_piece_visitor(const void *argument, char *to, const char *from,
                                      size_t bytes);
tutti_status tt_lane_each_piece(const struct tt_lane *lane, const struct tt_step *step,
                                tt_piece_visitor *visit, const void *argument);

tutti_status tt_lane_copy(const struct tt_lane *lane, const struct tt_step *step);
/* An average that the step completes is divided by `ranks`. */
tutti_status tt_lane_reduce(const struct tt_lane *lane, const struct tt_step *step, int ranks);

#endif
