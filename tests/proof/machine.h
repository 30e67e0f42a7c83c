/* Runs the schedules of all ranks on symbolic values, with no buffering at all: a send is over only
 * once its receive has been posted, and a node step is a barrier. Messages are matched by sender in
 * order, and a buffer is off limits from its transfer's start to the wait, so every interleaving of
 * the ranks gives the result of this one. */
#ifndef TESTS_MACHINE_H
#define TESTS_MACHINE_H

#include "plan/plan.h"
#include "terms.h"

struct cell {
    term value;
    uint16_t senders;
    bool is_receiving;
    bool starts_run;
};

/* The cells for the blocks or slots [first, end). */
struct buffer {
    struct cell *cells;
    int first;
    int end;
};

struct process {
    const struct tt_schedule *schedule;
    const struct tt_graph *graph;
    struct buffer buffers[TT_BUFFERS];
    uint64_t *heard;    /* the ranks that it knows to have begun, as bits */
    uint64_t *incoming; /* what it will know after its next wait */
    int step;
    int end;
    int round_start; /* the first step since its last wait */
    int unmatched;
    bool *is_matched; /* by step */
    bool is_queued;
};

struct machine {
    const struct tt_layout *layout;
    enum tt_collective collective;
    bool has_gaps; /* consecutive blocks lie apart in the users' buffers */
    struct process *processes;
    int *queue;
    int queued;
    char fault[256]; /* the first; empty if there is none */
};

void machine_run(struct machine *machine);
/* Always false. */
bool machine_fail(struct machine *machine, int rank, const char *format, ...) TT_PRINTF(3, 4);

/* memory.c: the steps that move values. They return false after a fault. */
bool memory_lend(struct machine *machine, int rank, const struct tt_step *step);
void memory_take_back(struct machine *machine, int rank, const struct tt_step *step);
bool memory_deliver(struct machine *machine, int sender, const struct tt_step *send, int receiver,
                    const struct tt_step *receive);
bool memory_copy(struct machine *machine, int rank, const struct tt_step *step);
bool memory_reduce(struct machine *machine, int rank, const struct tt_step *step);
bool memory_node_step(struct machine *machine, int node);

/* Returns the place on its node of one of a node step's owners. */
static inline int machine_owner(const struct machine *machine, int node, const struct tt_step *step,
                                int owner)
{
    return step->peer == TT_DOMAIN_LEADERS ? tt_layout_domain_leaders(machine->layout, node)[owner]
                                           : step->peer + owner;
}

static inline const struct tt_step *process_step(const struct process *process)
{
    return &process->schedule->steps[process->step];
}

#endif
