/* What the patterns share. */
#ifndef TT_NODE_PATTERN_H
#define TT_NODE_PATTERN_H

#include "node/node.h"

/* These start `pattern` on blocks of up to `bytes`, with `shares` pieces side by side in each
 * payload. A flow goes one way, in pieces that its readers can start early on. In each step of a
 * swap, every rank must wait for every other. */
void tt_node_begin_flow(struct tt_node_op *op, const struct tt_node_pattern *pattern, size_t bytes,
                        int shares);
void tt_node_begin_swap(struct tt_node_op *op, const struct tt_node_pattern *pattern, size_t bytes,
                        int shares);
/* A swap whose payloads are read in their own step only, and each of several shares by one rank. */
void tt_node_begin_trade(struct tt_node_op *op, const struct tt_node_pattern *pattern, size_t bytes,
                         int shares);
/* A flow of one share, which on two ranks only `writer` writes, and only the other reads. */
void tt_node_begin_reply(struct tt_node_op *op, const struct tt_node_pattern *pattern, size_t bytes,
                         int writer);

/* A trade if all ranks are owners, and else a flow. `writer` matters only with one owner. */
static inline void tt_node_begin_by_owners(struct tt_node_op *op,
                                           const struct tt_node_pattern *pattern, int shares,
                                           int writer)
{
    size_t bytes = op->blocks.each * op->blocks.unit;
    if (op->owners == op->channel->size)
        tt_node_begin_trade(op, pattern, bytes, shares);
    else if (op->owners == 1)
        tt_node_begin_reply(op, pattern, bytes, writer);
    else
        tt_node_begin_flow(op, pattern, bytes, shares);
}

struct tt_sources tt_node_everyone(const struct tt_node_op *op);
struct tt_sources tt_node_the_owners(const struct tt_node_op *op);
struct tt_sources tt_node_everyone_if_owner(const struct tt_node_op *op);

/* Fills a payload with this step's piece of the one block, of some block, or of all but its own. */
void tt_node_show_piece(const struct tt_node_op *op, char *payload);
void tt_node_show_share(const struct tt_node_op *op, int block);
void tt_node_show_shares(const struct tt_node_op *op, char *payload);

#define TT_NOBODY ((struct tt_sources){0, 0, NULL})

/* transfer.c. Copies into a payload, or in a trade into each reader's cell, and into the program's
 * buffer. */
void tt_node_show(const struct tt_node_op *op, char *payload, const char *from, size_t bytes);
void tt_node_deliver(const struct tt_node_op *op, char *to, const char *from, size_t bytes);
/* Out of a payload or a share. */
void tt_node_take(const struct tt_node_op *op, char *to, const char *from, size_t bytes);
/* For a part of a payload that has the same one reader from call to call. */
void tt_node_show_to(const struct tt_node_op *op, int reader, char *payload, const char *from,
                     size_t bytes);
/* For a payload that all others read, in a step in which they write none. */
void tt_node_broadcast(const struct tt_node_op *op, char *payload, const char *from, size_t bytes);
/* Reduces into the program's buffer, a payload, or both. The other is NULL. */
void tt_node_reduce(const struct tt_node_op *op, char *to, char *payload,
                    struct tt_operands operands, size_t bytes);

/* in_heap.c. After a start: lets `pattern` take over if the buffers turn out to be from
 * tutti_alloc. */
void tt_node_offer_buffers(struct tt_node_op *op, const struct tt_node_pattern *pattern);
extern const struct tt_node_pattern tt_allreduce_in_heap, tt_reduce_scatter_in_heap,
    tt_share_in_heap, tt_deal_in_heap;
/* In the first step. True if this rank offers them, and so shows no payload. */
bool tt_node_make_offer(const struct tt_node_op *op);
/* Then: TT_NODE_DONE to go on as planned, TT_NODE_WAITING to go to the next step with the op as it
 * now is. */
enum tt_node_state tt_node_weigh_offers(struct tt_node_op *op);
/* A rank that has taken its buffers back in mid-call, or -1. */
int tt_node_find_withdrawn(const struct tt_node_op *op);

/* fetch.c. If it is worth it for an alltoall, each step's write ends by fetching. */
bool tt_node_is_worth_fetching(const struct tt_node_op *op);
void tt_node_fetch_ahead(const struct tt_node_op *op);
/* Whether `reader` has this step's piece from `dealer` already. */
bool tt_node_has_fetched(const struct tt_node_op *op, int reader, int dealer);

static inline bool tt_node_uses_cells(const struct tt_node_op *op)
{
    return op->trades || op->replies;
}

/* Whether to claim a cell's lines while reading them. That helps a Skylake Xeon, and costs a Zen 4
 * up to a fifth. */
static inline bool tt_node_claims(const struct tt_node_op *op)
{
    return tt_node_uses_cells(op) && tt_channel_keeps_to_cache(op->channel);
}

/* Whether two ranks do best to copy their own block side by side with the other's. */
static inline bool tt_node_goes_side_by_side(const struct tt_node_op *op)
{
    return op->trades && tt_node_claims(op) && op->channel->size == 2 &&
           !op->channel->is_any_crowded && !op->blocks.counts &&
           op->blocks.total == 2 * op->blocks.each;
}

/* The block that this rank owns, or -1. */
static inline int tt_node_own_block(const struct tt_node_op *op)
{
    int block = op->channel->rank - op->first_owner;
    return block >= 0 && block < op->owners ? block : -1;
}

/* The payload that `rank` published `steps_ago`. In a trade, it is this rank's copy. */
static inline char *tt_node_payload(const struct tt_node_op *op, int rank, unsigned steps_ago)
{
    const struct tt_channel *channel = op->channel;
    uint64_t step = channel->step - steps_ago;
    if (op->trades)
        return tt_channel_cell(channel, rank, channel->rank);
    if (op->replies)
        return channel->reply_cell + op->step * op->piece;
    if (!op->broad)
        return tt_channel_payload(channel, rank, step, op->drift);
    uint64_t turn = channel->broad_steps - steps_ago;
    return channel->broad +
           ((size_t)rank * TT_BROAD_AREAS + turn % TT_BROAD_AREAS) * TT_BROAD_PAYLOAD +
           turn / TT_BROAD_AREAS * op->drift % TT_BROAD_PAYLOAD;
}

/* What `writer` shows to `reader` in this step. */
static inline char *tt_node_share(const struct tt_node_op *op, int writer, int reader)
{
    if (op->trades)
        return tt_channel_cell(op->channel, writer, reader);
    return tt_node_payload(op, writer, 0) + (size_t)reader * op->piece;
}

static inline size_t tt_node_rank_stride(const struct tt_node_op *op)
{
    if (op->replies)
        return 0;
    return op->broad ? (size_t)TT_BROAD_AREAS * TT_BROAD_PAYLOAD : tt_channel_rank_stride(op->bulk);
}

/* All ranks' payloads at `offset`, with `own` in the stead of this rank's. */
static inline struct tt_operands tt_node_operands(const struct tt_node_op *op, unsigned steps_ago,
                                                  size_t offset, const char *own)
{
    if (op->trades)
        return tt_cell_operands(op->channel, own);
    return (struct tt_operands){
        .count = op->channel->size,
        .own = op->channel->rank,
        .own_data = own,
        .first = tt_node_payload(op, 0, steps_ago) + offset,
        .stride = tt_node_rank_stride(op),
    };
}

/* A rank's part of `bytes` that all reduce together: whole lines, or else whole elements. */
static inline size_t tt_node_slice_bytes(const struct tt_node_op *op, size_t bytes)
{
    size_t unit = op->blocks.unit;
    size_t grain = TT_CACHE_LINE % unit == 0 ? TT_CACHE_LINE : unit;
    return tt_round_up(tt_divide_up(bytes, (size_t)op->channel->size), grain);
}

/* The part of a block that this step handles. */
struct tt_piece {
    size_t in_block;
    size_t in_buffer;
    size_t bytes;
};

static inline struct tt_piece tt_node_piece(const struct tt_node_op *op,
                                            const struct tt_blocks *blocks, int block)
{
    size_t start = op->step * op->piece;
    size_t bytes = tt_clip(start, op->piece, tt_block_bytes(blocks, block, 1));
    if (bytes == 0)
        return (struct tt_piece){0, 0, 0};
    return (struct tt_piece){start, tt_block_offset(blocks, block) + start, bytes};
}

#endif
