/* A schedule is one rank's part in an algorithm, as data.
 *
 * It speaks of blocks, not bytes, so it does not depend on the size of the message. The executor
 * cuts a large message into chunks and runs the schedule on several of them at once. A chunk of a
 * vector is cut into the schedule's blocks. If the call has a block for each rank, a chunk is the
 * same part of each of those. */
#ifndef TT_PLAN_SCHEDULE_H
#define TT_PLAN_SCHEDULE_H

#include "base/util.h"

enum tt_buffer {
    TT_IN,
    TT_OUT,
    TT_WORK, /* scratch in which blocks follow each other without gaps */
    TT_TEMP, /* scratch, in slots as large as the largest block */
    TT_BUFFERS,
};

struct tt_place {
    enum tt_buffer buffer;
    int index;  /* of a block, or in TT_TEMP of a slot */
    int stride; /* how far a copy moves on each time that it repeats */
};

enum tt_step_kind {
    /* A send or a receive only starts, and is complete after the next TT_STEP_WAIT. Its `width`
     * counts the strand's earlier ones of its kind with that peer, and so pairs the two. */
    TT_STEP_SEND,    /* `from` to `peer` */
    TT_STEP_RECEIVE, /* `to` from `peer` */
    TT_STEP_WAIT,
    TT_STEP_COPY, /* `width` times; the only step that can take blocks which lie apart */
    /* This reduces `width` operands into `to`. The operand `own` is number `peer` among them, and
     * the others follow each other from `from` on. */
    TT_STEP_REDUCE,
    /* The next `width` steps broadcast `to` by a tree, in which `peer` is this rank's parent, or
     * -1. Where multicast works, this does that instead, and skips them. */
    TT_STEP_MULTICAST,
    /* All the node's ranks take the next two steps together. From the node's rank `peer` on,
     * `width` ranks own `count` blocks each; if `peer` is TT_DOMAIN_LEADERS, those do. A strand has
     * at most two such steps. */
    TT_STEP_NODE_REDUCE,    /* all ranks' `from` is reduced into the owners' `to` */
    TT_STEP_NODE_ALLGATHER, /* all ranks get the owners' `from` in their `to` */
    /* This is the call's scan or exscan among the node's ranks, from their `from` into their `to`.
     */
    TT_STEP_NODE_SCAN,
    /* In these two, each of the node's `width` ranks has one block, and `peer` has them all in a
     * row. They count among the two node steps. */
    TT_STEP_NODE_GATHER,
    TT_STEP_NODE_SCATTER,
    /* Each of the node's ranks exchanges the blocks of those edges that tt_is_in_halo_step. */
    TT_STEP_NODE_HALO,
};

struct tt_step {
    enum tt_step_kind kind;
    int peer;
    int width;
    /* These are the blocks that the data stands for, wherever it is kept. They give its size. */
    int block;
    int count;
    struct tt_place to;
    struct tt_place from;
    struct tt_place own;
    bool completes; /* after this reduction, an average is divided */
};

enum {
    TT_MAX_STRANDS = 2,
    TT_DOMAIN_LEADERS = -1,
};

struct tt_schedule {
    struct tt_step *steps;
    int length;
    int capacity;
    bool is_out_of_memory; /* a step was dropped for want of memory */

    /* A strand is a whole algorithm, such as one of the two trees of a double tree. It has the
     * steps [start[i], start[i + 1]). Chunks take turns on the strands. */
    int strands;
    int start[TT_MAX_STRANDS + 1];

    int local_rank; /* the place on its node of the rank whose schedule this is */
    int domain;     /* that it leads, or -1 */
    int blocks;     /* that a chunk is cut into */
    /* Block i belongs to rank owners[i], or to rank i if this is NULL. */
    const int *owners;
    int work_first; /* TT_WORK holds the blocks [work_first, work_end) */
    int work_end;
    int temp_slots;
    int transfers; /* the most that are under way at once */
};

/* Returns which of a node step's owners the schedule's rank is, or -1. */
static inline int tt_owner_index(const struct tt_schedule *schedule, const struct tt_step *step)
{
    if (step->peer == TT_DOMAIN_LEADERS)
        return schedule->domain;
    int index = schedule->local_rank - step->peer;
    return index >= 0 && index < step->width ? index : -1;
}

void tt_schedule_destroy(struct tt_schedule *schedule);

#endif
