/* What the patterns have in common. */
#ifndef TT_SHM_PATTERN_H
#define TT_SHM_PATTERN_H

#include "shm/distance.h"
#include "shm/node.h"

/* Starts `pattern` with the layout that suits the demand, whose unit it sets itself. */
void tt_node_begin_on(struct tt_node_op *op, const struct tt_node_pattern *pattern,
                      struct tt_demand demand);
/* Starts it with one piece, and with payloads that their writers place. */
void tt_node_begin_placed(struct tt_node_op *op, const struct tt_node_pattern *pattern,
                          size_t piece, int phases);

/* Starts it on the op's blocks, with so many `shares` in each payload. `traffic` and `lone_writer`
 * are as in tt_demand. */
static inline void tt_node_begin(struct tt_node_op *op, const struct tt_node_pattern *pattern,
                                 enum tt_traffic traffic, int shares, int lone_writer)
{
    tt_node_begin_on(op, pattern,
                     (struct tt_demand){traffic, op->blocks.each * op->blocks.unit,
                                        .shares = shares, lone_writer});
}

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
void tt_node_start_sliced(struct tt_node_op *op);
/* Returns false, and leaves the op as it was, if swap buffers do not suit its size. */
bool tt_node_start_swapped_slices(struct tt_node_op *op);

#define TT_NOBODY ((struct tt_ranks){0, 0, NULL})

static inline struct tt_ranks tt_node_everyone(const struct tt_node_op *op)
{
    return (struct tt_ranks){0, op->channel->size, NULL};
}

static inline struct tt_ranks tt_one_rank(int rank)
{
    return (struct tt_ranks){rank, rank + 1, NULL};
}

static inline int tt_rank_at(struct tt_ranks ranks, int index)
{
    return ranks.list ? ranks.list[index] : index;
}

static inline struct tt_ranks tt_node_everyone_if_root(const struct tt_node_op *op)
{
    return op->channel->rank == op->root ? tt_node_everyone(op) : TT_NOBODY;
}

static inline struct tt_ranks tt_node_root_unless_root(const struct tt_node_op *op)
{
    return op->channel->rank == op->root ? TT_NOBODY : tt_one_rank(op->root);
}

static inline struct tt_ranks tt_node_the_owners(const struct tt_node_op *op)
{
    int first = op->owner_list ? 0 : op->first_owner;
    return (struct tt_ranks){first, first + op->owners, op->owner_list};
}

static inline int tt_node_owner(const struct tt_node_op *op, int block)
{
    return op->owner_list ? op->owner_list[block] : op->first_owner + block;
}

/* Returns the block that this rank owns, or -1. */
static inline int tt_node_own_block(const struct tt_node_op *op)
{
    for (int block = 0; op->owner_list && block < op->owners; block++)
        if (op->owner_list[block] == op->channel->rank)
            return block;
    int block = op->channel->rank - op->first_owner;
    return !op->owner_list && block >= 0 && block < op->owners ? block : -1;
}

/* On a large channel, returns whether any rank reads the payload that is being written. */
static inline bool tt_node_has_readers(const struct tt_node_op *op)
{
    const struct tt_ranks *readers = &op->channel->large->readers[op->channel->step % TT_SLOTS];
    return readers->first < readers->end;
}

/* These return whether a word or a slot of that rank's has got so far. If not, the op waits. */
static inline bool tt_node_has_reached(struct tt_node_op *op, int rank,
                                       const _Atomic uint64_t *word, uint64_t value)
{
    op->awaited = rank;
    op->awaited_word = word;
    op->awaited_value = value;
    return tt_node_can_advance(op);
}

static inline bool tt_node_has_published(struct tt_node_op *op, int rank, uint64_t step)
{
    return tt_node_has_reached(op, rank, &tt_channel_slot(op->channel, rank, step)->step, step);
}

static inline enum tt_node_state tt_node_mismatch_of_size(struct tt_node_op *op, int writer,
                                                          size_t sent, size_t expected)
{
    op->awaited = writer;
    op->sent = sent;
    op->expected = expected;
    return TT_NODE_MISMATCH;
}

/* credits.c */
/* Returns whether this rank may write its slot. If not, it leaves a slow reader in `awaited`. */
bool tt_node_find_room(struct tt_node_op *op);
/* Notes the step's readers, and gives a placed payload its address. It clears `must_write` if it
 * lends the input instead. */
enum tt_node_state tt_node_place_payload(struct tt_node_op *op, bool *must_write);
/* Maps the home of a source's placed payload, if this rank has yet to. */
tutti_status tt_node_reach_payload(struct tt_node_op *op, int writer);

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
                         (struct tt_payload_time){op->at.piece, steps_ago});
}

static inline char *tt_node_share(const struct tt_node_op *op, int writer, int share)
{
    return tt_share_at(op->channel, op->payloads, writer, share,
                       (struct tt_payload_time){op->at.piece, 0});
}

/* Operands that lie anywhere are first set one by one, and then described as a list. `own` is one
 * of them. */
static inline void tt_node_set_operand(const struct tt_node_op *op, int index, const char *operand)
{
    op->channel->operands[index] = (uintptr_t)operand;
}

struct tt_operands tt_node_listed_operands(const struct tt_node_op *op, int count, int own);
/* Describes what the first `count` ranks have published, from `offset` in their payloads on. `own`
 * stands for this rank's. */
struct tt_operands tt_node_operands(const struct tt_node_op *op, int count, unsigned steps_ago,
                                    size_t offset, const char *own);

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
    size_t start = op->at.piece * op->payloads.piece;
    size_t bytes = tt_clip(start, op->payloads.piece, tt_block_bytes(&op->blocks, block, 1));
    if (bytes == 0)
        return (struct tt_piece){0, 0, 0};
    return (struct tt_piece){start, tt_block_offset(&op->blocks, block) + start, bytes};
}

/* Returns the part of a reduction's whole vector that this rank gets. */
static inline struct tt_piece tt_node_wanted(const struct tt_node_op *op)
{
    int own = tt_node_own_block(op);
    if (op->is_for_all)
        return (struct tt_piece){0, 0, op->blocks.total * op->blocks.unit};
    if (own < 0)
        return (struct tt_piece){0, 0, 0};
    return (struct tt_piece){0, tt_block_offset(&op->blocks, own),
                             tt_block_bytes(&op->blocks, own, 1)};
}

#endif
