/* The order in which steps run. */
#include "machine.h"

#include <stdarg.h>
#include <stdio.h>

bool machine_fail(struct machine *machine, int rank, const char *format, ...)
{
    if (*machine->fault)
        return false;
    int used = snprintf(machine->fault, sizeof machine->fault, "rank %d, step %d: ", rank,
                        machine->processes[rank].step);
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(machine->fault + used, sizeof machine->fault - (size_t)used, format, arguments);
    va_end(arguments);
    return false;
}

static void wake(struct machine *machine, int rank)
{
    if (!machine->processes[rank].is_queued)
        machine->queue[machine->queued++] = rank;
    machine->processes[rank].is_queued = true;
}

/* Only a barrier has no data to show who has heard from whom. */
static void tell(const struct machine *machine, uint64_t *to, const uint64_t *from)
{
    for (int word = 0; machine->collective == TT_BARRIER && word * 64 < machine->layout->size;
         word++)
        to[word] |= from[word];
}

/* The peer's oldest open step that goes with `step`, or -1. */
static int find_counterpart(const struct process *peer, int rank, const struct tt_step *step)
{
    enum tt_step_kind wanted = step->kind == TT_STEP_SEND ? TT_STEP_RECEIVE : TT_STEP_SEND;
    for (int at = peer->round_start; at < peer->step; at++) {
        const struct tt_step *other = &peer->schedule->steps[at];
        if (other->kind == wanted && other->peer == rank && !peer->is_matched[at])
            return at;
    }
    return -1;
}

static bool post(struct machine *machine, int rank, const struct tt_step *step)
{
    struct process *self = &machine->processes[rank];
    if (step->peer < 0 || step->peer >= machine->layout->size || step->peer == rank)
        return machine_fail(machine, rank, "the peer %d is out of bounds", step->peer);
    if (!memory_lend(machine, rank, step))
        return false;
    struct process *peer = &machine->processes[step->peer];
    int at = find_counterpart(peer, rank, step);
    if (at < 0) {
        self->unmatched++;
        return true;
    }
    self->is_matched[self->step] = peer->is_matched[at] = true;
    if (--peer->unmatched == 0)
        wake(machine, step->peer);
    if (step->kind == TT_STEP_SEND) {
        tell(machine, peer->incoming, self->heard);
        return memory_deliver(machine, rank, step, step->peer, &peer->schedule->steps[at]);
    }
    tell(machine, self->incoming, peer->heard);
    return memory_deliver(machine, step->peer, &peer->schedule->steps[at], rank, step);
}

static bool end_round(struct machine *machine, int rank)
{
    struct process *self = &machine->processes[rank];
    if (self->unmatched > 0)
        return false;
    int transfers = 0;
    for (; self->round_start < self->step; self->round_start++) {
        const struct tt_step *step = &self->schedule->steps[self->round_start];
        if (step->kind == TT_STEP_SEND || step->kind == TT_STEP_RECEIVE) {
            memory_take_back(machine, rank, step);
            transfers++;
        }
    }
    self->round_start++;
    tell(machine, self->heard, self->incoming);
    return transfers <= self->schedule->transfers ||
           machine_fail(machine, rank, "its transfers are out of bounds");
}

static bool is_node_step(const struct process *process)
{
    return process->step < process->end && process_step(process)->kind >= TT_STEP_NODE_REDUCE;
}

/* The last of a node's ranks to come takes the step for all. */
static void meet_in_node(struct machine *machine, int rank)
{
    const struct tt_layout *layout = machine->layout;
    int node = layout->node_of[rank];
    int size = tt_layout_node_size(layout, node);
    for (int local = 0; local < size; local++)
        if (!is_node_step(&machine->processes[tt_layout_rank(layout, node, local)]))
            return;
    if (!memory_node_step(machine, node))
        return;
    const struct tt_step *step = process_step(&machine->processes[rank]);
    struct process *owner =
        &machine->processes[tt_layout_rank(layout, node, machine_owner(machine, node, step, 0))];
    bool goes_up = step->kind == TT_STEP_NODE_REDUCE || step->kind == TT_STEP_NODE_GATHER;
    for (int local = 0; local < size; local++) {
        struct process *other = &machine->processes[tt_layout_rank(layout, node, local)];
        tell(machine, (goes_up ? owner : other)->heard, (goes_up ? other : owner)->heard);
        other->step++;
        wake(machine, tt_layout_rank(layout, node, local));
    }
}

/* False if the rank cannot go on. */
static bool take_step(struct machine *machine, int rank)
{
    const struct tt_step *step = process_step(&machine->processes[rank]);
    switch (step->kind) {
    case TT_STEP_SEND:
    case TT_STEP_RECEIVE:
        return post(machine, rank, step);
    case TT_STEP_WAIT:
        return end_round(machine, rank);
    case TT_STEP_MULTICAST: /* the proof is of the tree that it falls back on */
        return true;
    case TT_STEP_COPY:
        return memory_copy(machine, rank, step);
    case TT_STEP_REDUCE:
        return memory_reduce(machine, rank, step);
    default:
        meet_in_node(machine, rank);
        return false;
    }
}

static void check_end(struct machine *machine, int rank)
{
    const struct process *process = &machine->processes[rank];
    if (process->step < process->end)
        machine_fail(machine, rank, "deadlock");
    for (int at = process->round_start; at < process->step; at++)
        if (process->schedule->steps[at].kind <= TT_STEP_RECEIVE)
            machine_fail(machine, rank, "it ends without waiting for a transfer");
}

void machine_run(struct machine *machine)
{
    for (int rank = 0; rank < machine->layout->size; rank++)
        wake(machine, rank);
    while (machine->queued > 0 && !*machine->fault) {
        int rank = machine->queue[--machine->queued];
        struct process *process = &machine->processes[rank];
        process->is_queued = false;
        while (process->step < process->end && take_step(machine, rank))
            process->step++;
    }
    for (int rank = 0; rank < machine->layout->size; rank++)
        check_end(machine, rank);
}
