/* Collectives within a node, straight on shared memory.
 *
 * Each is a *pattern*, which says what a rank writes in a step, whose slots it then waits for, and
 * what it does with them. One resumable loop runs all patterns. Every rank takes the same number of
 * steps. */
#ifndef TT_SHM_NODE_H
#define TT_SHM_NODE_H

#include "base/blocks.h"
#include "base/graph.h"
#include "mem/heap.h"
#include "shm/layout.h"

struct tt_node_op;

enum tt_node_state {
    TT_NODE_WAITING,
    TT_NODE_DONE,
    TT_NODE_MISMATCH,
    TT_NODE_FAILED, /* this thread's error message says why */
};

struct tt_node_pattern {
    const char *name;
    /* Fills this step's payload. It may read the previous step's payloads, of that step's sources.
     * It is NULL for an op that only waits. */
    void (*write)(const struct tt_node_op *op);
    struct tt_ranks (*sources)(const struct tt_node_op *op);

    /* All the rest is optional. */
    void (*read)(const struct tt_node_op *op);
    /* Returns the ranks that have this one among their sources, if those are not all. A rank that
     * has no readers gets no payload. */
    struct tt_ranks (*readers)(const struct tt_node_op *op);
    bool synchronizes; /* no rank finishes before all have begun */
    bool waits_first;  /* for its sources, and only then writes */
    /* This is work that needs no source, and so fills the wait for them. */
    void (*meanwhile)(const struct tt_node_op *op);
    /* Returns the size of a placed payload, if that varies. */
    size_t (*payload_bytes)(const struct tt_node_op *op);
    /* If `write` would only copy from the input in this step, this returns from where. Memory from
     * tutti_alloc is then lent to the readers instead. */
    const char *(*input)(const struct tt_node_op *op);
    /* This comes once the sources have published, and again for as long as it waits. */
    enum tt_node_state (*settle)(struct tt_node_op *op);
};

/* Where an op stands. Each piece of its data takes the same number of phases, a step each. */
struct tt_node_position {
    uint64_t first_step;
    size_t piece;
    size_t part; /* these three are for blocks that flow through rings */
    int blocks_taken;
    bool has_more_parts;
    bool is_swapping; /* an alltoallv uses the swap buffers */
    int phase;
    int sources_seen;
    bool has_published;
    bool has_lent_buffers; /* to the other ranks, in this step */
    bool has_lent_input;   /* as a payload, in any step */
    bool has_borrowed;     /* it has read another rank's buffer */
    bool is_zero_copy;     /* it has done one or the other */
};

/* The part of a rank's graph that lies within its node. The edges name ranks of the channel, and
 * leave out the loops, which lead from the rank to itself. */
struct tt_node_graph {
    struct tt_edges sources;
    struct tt_edges destinations;
    int loops;
    const int *loop_sources; /* these two are blocks of the input and of the output */
    const int *loop_targets;
};

struct tt_node_op {
    /* The caller sets these. */
    struct tt_channel *channel;
    const struct tt_signature *signature;
    const struct tt_reduction *reduction;
    int divisor;
    const char *in;
    char *out;
    struct tt_blocks blocks;           /* block i belongs to rank first_owner + i */
    const struct tt_blocks *in_blocks; /* of a scatterv, an alltoallv or a halo exchange */
    const struct tt_node_graph *graph; /* of a halo exchange; it must outlast the channel */
    int first_owner;
    int owners;
    /* If this is set, block i belongs to rank owner_list[i] instead. The slots remember it as their
     * readers, so it must outlast the op by TT_SLOTS steps. */
    const int *owner_list;
    int root;             /* of a gather, a scatter or a rooted reduce; else -1 */
    bool keeps_order;     /* of the operands */
    bool is_whole_call;   /* else it works on a chunk, which the next move will read again */
    struct tt_heap *heap; /* NULL if no buffer is to be lent */

    /* The function that starts it sets these. */
    const struct tt_node_pattern *pattern;
    const struct tt_node_pattern *zero_copy; /* it takes over if the buffers are in the heap */
    struct tt_payloads payloads;
    size_t payload_bytes;
    size_t pieces;
    int phases;
    bool is_for_all; /* every rank gets the whole vector */
    bool outgrows_cache;

    struct tt_node_position at;
    /* This is the rank that it waits for, or that disagrees. It waits for the word to reach the
     * value. */
    int awaited;
    const _Atomic uint64_t *awaited_word;
    uint64_t awaited_value;
    size_t sent; /* these two differ after a mismatch in which the signatures do not */
    size_t expected;
};

/* Reading this much more from other cores takes about as long as one more step. */
#define TT_WORTH_A_STEP (4 * TT_KIB)

/* Below this, two copies cost less than the further steps of a zero-copy call. */
#define TT_ZERO_COPY_FROM (8 * TT_KIB)

/* Up to this many bytes, an allreduce on at most TT_NODE_FAN_IN ranks is one exchange, in which a
 * rank reads all the others' vectors. In slices it reads less than two, but takes a step more. */
static inline size_t tt_most_to_exchange(int ranks)
{
    return ranks <= 2 ? SIZE_MAX : TT_WORTH_A_STEP / (size_t)(ranks - 2);
}

/* Up to this many bytes, the root of a reduce reads all the others' vectors by itself. If they help
 * it with slices, it reads about three. */
static inline size_t tt_most_for_root_alone(int ranks)
{
    return ranks <= 4 ? SIZE_MAX : TT_WORTH_A_STEP;
}

/* All ranks get the reduction of the one block. With no elements, it is a barrier. */
void tt_node_start_allreduce(struct tt_node_op *op);
/* Each owner gets the reduction of its block of all ranks' `in`, at `out`. */
void tt_node_start_reduce(struct tt_node_op *op);
/* Each owner's block, at `in`, goes to its place in all ranks' `out`. With one owner, it is a
 * broadcast. */
void tt_node_start_allgather(struct tt_node_op *op);
/* The root gets the reduction of the one block. */
void tt_node_start_rooted_reduce(struct tt_node_op *op);
/* Each rank gets the reduction of the ranks before it, and of its own if `includes_own`. */
void tt_node_start_scan(struct tt_node_op *op, bool includes_own);
/* In these three, each rank owns a block. `in` or `out` is that one block, as in the API. */
void tt_node_start_gather(struct tt_node_op *op);
void tt_node_start_scatter(struct tt_node_op *op);
void tt_node_start_alltoall(struct tt_node_op *op);
/* These are for counts that only some ranks know. Without a root, the second is an alltoallv. */
void tt_node_start_gatherv(struct tt_node_op *op);
void tt_node_start_scatterv(struct tt_node_op *op);
/* Its blocks must have `counts`, in bytes. */
void tt_node_start_halo(struct tt_node_op *op);
/* It only waits until the owners have published the channel's present step, with this signature. */
void tt_node_start_waiting(struct tt_node_op *op);

/* Goes as far as it can without waiting. */
enum tt_node_state tt_node_advance(struct tt_node_op *op);

/* For an op that is given up. Whatever others go on to read from this rank's buffers is void. */
void tt_node_withdraw(const struct tt_node_op *op);

/* A cheap test for whether advancing the op would get anywhere. */
static inline bool tt_node_can_advance(const struct tt_node_op *op)
{
    return tt_has_reached(op->awaited_word, op->awaited_value);
}

/* Waits a few microseconds at most for that, and returns whether it came. */
static inline bool tt_node_await(const struct tt_node_op *op)
{
    return tt_channel_await(op->channel, op->awaited_word, op->awaited_value, false);
}

static inline const char *tt_node_pattern_name(const struct tt_node_op *op)
{
    return op->at.is_zero_copy ? "zero-copy" : op->pattern->name;
}

/* After TT_NODE_MISMATCH, this is what the rank `awaited` has called. */
static inline const struct tt_signature *tt_node_their_signature(const struct tt_node_op *op)
{
    return &tt_channel_slot(op->channel, op->awaited, op->channel->step)->signature;
}

#endif
