/* The patterns for more than TT_NODE_FAN_IN ranks, which go by the node's tree.
 *
 * Short data moves between the leaders of the groups, one step up and one step down, and so does a
 * broadcast of any length. Other long data is cut into slices, which all members of a group share
 * the work on. Either way, a byte crosses between two groups at most once in each direction. */
#ifndef TT_SHM_TREE_TREE_H
#define TT_SHM_TREE_TREE_H

#include "shm/pattern.h"

/* With more than this in all blocks together, the leaders' copies would take too long. */
#define TT_SHORT_GATHER (32 * TT_KIB)
/* Up to this, the blocks that one rank has for a row of others fill a few lines. */
#define TT_SHORT_ALLTOALL 32

/* These reduce the whole vector, for all ranks if `is_for_all`, and else for the owners. With
 * `keeps_order`, they give the same bits as the flat patterns. */
void tt_tree_start_short_reduce(struct tt_node_op *op);
void tt_tree_start_long_reduce(struct tt_node_op *op);

void tt_tree_start_bcast(struct tt_node_op *op);
void tt_tree_start_long_allgather(struct tt_node_op *op);
void tt_tree_start_scan(struct tt_node_op *op, bool includes_own);
/* In these, every rank owns a block. Without a root, the gather is an allgather. */
void tt_tree_start_short_gather(struct tt_node_op *op);
void tt_tree_start_short_scatter(struct tt_node_op *op);
void tt_tree_start_short_alltoall(struct tt_node_op *op);

static inline const struct tt_tree *tt_tree_of(const struct tt_node_op *op)
{
    return op->keeps_order ? op->channel->large->by_rank : op->channel->large->by_place;
}

/* These are room for a list of the present step's sources, and for one of its readers. */
static inline int *tt_source_list(const struct tt_node_op *op)
{
    return op->channel->large->lists[TT_SLOTS];
}

static inline int *tt_reader_list(const struct tt_node_op *op)
{
    return op->channel->large->lists[op->channel->step % TT_SLOTS];
}

static inline struct tt_ranks tt_ranks_of(const struct tt_tree *tree, struct tt_members run)
{
    return (struct tt_ranks){run.first, run.end, tree->ranks};
}

/* edges.c has the edges between the leaders, for the op's root. */

/* Returns at how many levels this rank leads its group. */
int tt_tree_own_reach(const struct tt_node_op *op);
/* Returns -1 for the root. */
int tt_tree_parent(const struct tt_node_op *op);

/* These are a pattern's sources and readers. The first two are for one that goes up in its first
 * phase, and down in any other. The last two are for one that only goes down. The root counts as
 * its own reader on the way up, so that it has a payload to work in. */
struct tt_ranks tt_sources_up_then_down(const struct tt_node_op *op);
struct tt_ranks tt_readers_up_then_down(const struct tt_node_op *op);
struct tt_ranks tt_sources_down(const struct tt_node_op *op);
struct tt_ranks tt_readers_down(const struct tt_node_op *op);

/* Both return what has gone up to the root. The first is for a rank that is about to pass that
 * down, and the second for one that has published the last phase. */
const char *tt_payload_from_above(const struct tt_node_op *op);
const char *tt_tree_result(const struct tt_node_op *op);

#endif
