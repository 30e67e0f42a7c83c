/* What the patterns have in common. */
#ifndef TT_SHM_PATTERN_H
#define TT_SHM_PATTERN_H

#include "shm/distance.h"
#include "shm/node.h"

/* Starts `pattern` on the op's blocks, with so many `shares` in each payload. `traffic` and
 * `lone_writer` are as in tt_demand. */
void tt_node_begin(struct tt_node_op *op, const struct tt_node_pattern *pattern,
                   enum tt_traffic traffic, int shares, int lone_writer);

/* The same for data that goes to the owners, or comes from them. `writer` matters only if there is
 * one owner. */
static inline void tt_node_begin_by_owners(struct tt_node_op *op,
                                           const struct tt_node_pattern *pattern, int shares,
                                           int writer)
{
    tt_node_begin(op, pattern, op->owners == op->channel->size ? TT_LOCKSTEP_NOW : TT_ONE_WAY,
                  shares, op->owners == 1 ? writer : -1);
}

/* The ways to allreduce. With `keeps_order`, they all give the same bits. */
void tt_node_start_tree(struct tt_node_op *op);
void tt_node_start_sliced(struct tt_node_op *op);
/* Returns false, and leaves the op as it was, if swap buffers do not suit its size. */
bool tt_node_start_swapped_slices(struct tt_node_op *op);

#define TT_NOBODY ((struct tt_sources){0, 0, NULL})

static inline struct tt_sources tt_node_everyone(const struct tt_node_op *op)
{
    return (struct tt_sources){0, op->channel->size, NULL};
}

static inline struct tt_sources tt_node_the_owners(const struct tt_node_op *op)
{
    return (struct tt_sources){op->first_owner, op->first_owner + op->owners, NULL};
}

/* Returns the block that this rank owns, or -1. */
static inline int tt_node_own_block(const struct tt_node_op *op)
{
    int block = op->channel->rank - op->first_owner;
    return block >= 0 && block < op->owners ? block : -1;
}

/* copy_in_out.c */
/* Copies into this rank's payload, for one `reader` or for TT_ALL_OTHERS. */
void tt_node_copy_in(const struct tt_node_op *op, int reader, char *payload, const char *from,
                     size_t bytes);
/* Fill the payload with this step's piece: of the one block, or of all blocks but this rank's. */
void tt_node_copy_in_vector(const struct tt_node_op *op);
void tt_node_copy_in_shares(const struct tt_node_op *op);
/* Copy into the program's buffer: from another rank's payload, and from any other memory. */
void tt_node_copy_out(const struct tt_node_op *op, char *to, const char *from, size_t bytes);
void tt_node_deliver(const struct tt_node_op *op, char *to, const char *from, size_t bytes);
/* Reduces into the program's buffer, into a payload, or into both. The other is NULL. */
void tt_node_reduce(const struct tt_node_op *op, char *to, char *payload,
                    struct tt_operands operands, size_t bytes);

/* zero_copy.c */
extern const struct tt_node_pattern tt_zero_copy_allreduce, tt_zero_copy_reduce_scatter,
    tt_zero_copy_allgather, tt_zero_copy_scatter;
/* Follows a start. It lets `pattern` take over if the buffers turn out to be from tutti_alloc. */
void tt_node_allow_zero_copy(struct tt_node_op *op, const struct tt_node_pattern *pattern);
/* In the first step: returns whether this rank lends its buffers, and so writes no payload. */
bool tt_node_lend_buffers(const struct tt_node_op *op);
/* Once the sources have published that step. TT_NODE_DONE means to read it as planned, and
 * TT_NODE_WAITING to go on to the next step with the op as it now is. */
enum tt_node_state tt_node_settle_zero_copy(struct tt_node_op *op);
/* Returns a rank that has taken its buffers back in mid-call, or -1. */
int tt_node_find_withdrawn(const struct tt_node_op *op);

/* These are the functions of layout.h, for the op's present piece. */
static inline char *tt_node_payload(const struct tt_node_op *op, int writer, unsigned steps_ago)
{
    return tt_payload_at(op->channel, op->payloads, writer,
                         (struct tt_payload_time){op->step, steps_ago});
}

static inline char *tt_node_share(const struct tt_node_op *op, int writer, int share)
{
    return tt_share_at(op->channel, op->payloads, writer, share,
                       (struct tt_payload_time){op->step, 0});
}

static inline struct tt_operands tt_node_operands(const struct tt_node_op *op, unsigned steps_ago,
                                                  size_t offset, const char *own)
{
    return tt_operands_at(op->channel, op->payloads, offset, own,
                          (struct tt_payload_time){op->step, steps_ago});
}

/* A rank's slice of `bytes` that all reduce together. It has whole lines, or else whole elements.
 */
static inline size_t tt_node_slice_bytes(const struct tt_node_op *op, size_t bytes)
{
    size_t unit = op->blocks.unit;
    size_t grain = TT_CACHE_LINE % unit == 0 ? TT_CACHE_LINE : unit;
    return tt_round_up(tt_divide_up(bytes, (size_t)op->channel->size), grain);
}

/* The part of a block that this step takes. */
struct tt_piece {
    size_t in_block;
    size_t in_buffer;
    size_t bytes;
};

static inline struct tt_piece tt_node_piece(const struct tt_node_op *op, int block)
{
    size_t start = (op->step >> op->pattern->takes_two_steps) * op->payloads.piece;
    size_t bytes = tt_clip(start, op->payloads.piece, tt_block_bytes(&op->blocks, block, 1));
    if (bytes == 0)
        return (struct tt_piece){0, 0, 0};
    return (struct tt_piece){start, tt_block_offset(&op->blocks, block) + start, bytes};
}

#endif
