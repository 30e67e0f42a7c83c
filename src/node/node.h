/* Collectives within a node, straight on shared memory.
 *
 * Each is a pattern: what a rank writes in a step, whose slots it then waits for, and what it does
 * with them. One resumable loop runs all patterns. Every rank takes the same number of steps. */
#ifndef TT_NODE_NODE_H
#define TT_NODE_NODE_H

#include "base/blocks.h"
#include "mem/heap.h"
#include "node/channel.h"
#include "reduce/reduce.h"

struct tt_node_op;

/* The ranks from `first` to below `end`, or those at these indexes of `list`. */
struct tt_sources {
    int first;
    int end;
    const int *list;
};

struct tt_node_pattern {
    const char *name;
    /* Fills this step's payload. It may read the previous step's, from that step's sources. */
    void (*write)(const struct tt_node_op *op, char *payload);
    struct tt_sources (*sources)(const struct tt_node_op *op);
    void (*read)(const struct tt_node_op *op);
    bool synchronizes; /* no rank finishes before all have begun */
    bool waits_first;  /* for its sources, and only then writes */
    /* Optional: work that needs no source, and so fills the wait. */
    void (*meanwhile)(const struct tt_node_op *op);
};

struct tt_node_op {
    /* Set by the caller. */
    struct tt_channel *channel;
    const struct tt_signature *signature;
    const struct tt_reduction *reduction;
    int divisor;
    const char *in;
    char *out;
    struct tt_blocks blocks; /* block i belongs to rank first_owner + i */
    int first_owner;
    int owners;
    int root;             /* of a gather, a scatter or a rooted reduce */
    bool keeps_order;     /* of the operands */
    struct tt_heap *heap; /* NULL unless `in` and `out` are the program's buffers */

    /* Set by the function that starts it. */
    const struct tt_node_pattern *pattern;
    size_t piece; /* bytes of a block that one step handles */
    size_t steps;
    size_t in_slot; /* bytes of the payload, unless `bulk` */
    bool bulk;      /* the payload is too large for the slot */
    bool broad;     /* and for its bulk area */
    bool trades;    /* it goes in cells instead */
    bool replies;   /* or in the reply cell */
    bool outgrows_cache;
    bool may_fetch;                        /* the same on all ranks */
    bool overwrites_input;                 /* whose lines it has just read into the cache */
    const struct tt_node_pattern *in_heap; /* in its stead, if the sources offer their buffers */
    size_t drift;                          /* 0 unless `bulk` */

    /* Where it stands. */
    size_t step;
    bool published;
    bool has_offered;  /* its buffers, in this step */
    bool reads_offers; /* the ranks work on each other's buffers */
    int sources_seen;
    int awaited; /* the rank that it waits for, or that disagrees */
    uint64_t awaited_step;
};

enum tt_node_state {
    TT_NODE_WAITING,
    TT_NODE_DONE,
    TT_NODE_MISMATCH,
    TT_NODE_FAILED, /* this thread's error message says why */
};

/* Reading this much more from other cores takes about as long as one more step. */
#define TT_WORTH_A_STEP (4 * TT_KIB)

/* Below this, two copies cost less than the second step of a call on the heap. */
#define TT_WORTH_OFFERING (8 * TT_KIB)

/* Up to this many bytes, an allreduce on 2 to TT_NODE_FAN_IN ranks is one exchange. In that a rank
 * reads ranks - 1 vectors, and in slices fewer than two. */
static inline size_t tt_most_to_exchange(int ranks)
{
    return ranks <= 2 ? SIZE_MAX : TT_WORTH_A_STEP / (size_t)(ranks - 2);
}

/* The same for a reduce. Its root reads ranks - 1 vectors by itself, and about three with help. */
static inline size_t tt_most_for_root_alone(int ranks)
{
    return ranks <= 4 ? SIZE_MAX : TT_WORTH_A_STEP;
}

/* All ranks get the reduction of the one block. With no elements, it is a barrier. */
void tt_node_start_allreduce(struct tt_node_op *op);
/* Each owner gets the reduction of its block of all ranks' `in`, at `out`. */
void tt_node_start_reduce(struct tt_node_op *op);
/* Each owner's block, at `in`, goes to its place in all ranks' `out`. */
void tt_node_start_share(struct tt_node_op *op);

/* The root gets the reduction of the one block. */
void tt_node_start_rooted_reduce(struct tt_node_op *op);
/* Each rank gets that of the ranks before it, and of its own if `includes_own`. */
void tt_node_start_scan(struct tt_node_op *op, bool includes_own);
/* In these, each rank owns a block. `in` or `out` is that one block, as in the API. */
void tt_node_start_gather(struct tt_node_op *op);
void tt_node_start_scatter(struct tt_node_op *op);
void tt_node_start_alltoall(struct tt_node_op *op);

/* What all ranks have in their cells for this one, with `own` in the stead of its own. */
static inline struct tt_operands tt_cell_operands(const struct tt_channel *channel, const char *own)
{
    const char *first = tt_channel_cell(channel, 0, channel->rank);
    return (struct tt_operands){channel->size, channel->rank, own, first,
                                .stride =
                                    (size_t)(tt_channel_cell(channel, 1, channel->rank) - first)};
}

/* Goes as far as it can without waiting. */
enum tt_node_state tt_node_advance(struct tt_node_op *op);

/* For an op that is given up: whatever others go on to read from this rank's buffers is void. */
void tt_node_withdraw(const struct tt_node_op *op);

/* After TT_NODE_WAITING: a cheap test to spin on. */
static inline bool tt_node_can_advance(const struct tt_node_op *op)
{
    return tt_channel_has_published(op->channel, op->awaited, op->awaited_step);
}

/* After TT_NODE_WAITING: waits a short while. False once its patience is over. */
bool tt_node_await(const struct tt_node_op *op);
/* On a shared core: whether it first spins for a moment, and whether for the whole piece. */
bool tt_node_is_worth_keeping_core(const struct tt_node_op *op);
bool tt_node_would_yield_in_vain(const struct tt_node_op *op);

/* After TT_NODE_MISMATCH: what the rank `awaited` called. */
const struct tt_signature *tt_node_their_signature(const struct tt_node_op *op);

#endif
