/* What steps do to memory, and the rules that they must keep. */
#include "../support/expect.h"
#include "machine.h"

enum access {
    READ,
    WRITE,
};

/* Some blocks in a row, at a place of one rank. */
struct run {
    struct machine *machine;
    int rank;
    struct tt_place place;
    int block;
    int count;
};

static struct run run_of(struct machine *machine, int rank, const struct tt_step *step,
                         struct tt_place place)
{
    return (struct run){machine, rank, place, step->block, step->count};
}

static bool is_users(struct run run)
{
    return run.place.buffer <= TT_OUT;
}

/* The block that a schedule's block number stands for. */
static int true_block(struct run run, int number)
{
    const int *owners = run.machine->processes[run.rank].schedule->owners;
    return owners && number >= 0 && number < run.machine->layout->size ? owners[number] : number;
}

/* NULL if it is out of bounds. */
static struct cell *cell_of(struct run run, int i)
{
    const struct buffer *buffer = &run.machine->processes[run.rank].buffers[run.place.buffer];
    int index = is_users(run) ? true_block(run, run.place.index + i) : run.place.index + i;
    return index >= buffer->first && index < buffer->end ? &buffer->cells[index - buffer->first]
                                                         : NULL;
}

/* In these, a block's number at its sender says nothing of its number at its receiver. */
static bool renumbers_blocks(const struct machine *machine)
{
    enum tt_collective pattern = tt_shapes[machine->collective].pattern;
    return pattern == TT_ALLTOALL || pattern == TT_HALO;
}

/* Blocks differ in size, except in an alltoall's scratch. So a step must name the blocks that it
 * really handles, and take a run in scratch from where it starts. */
static bool is_as_named(struct run run, int i, const struct cell *cell)
{
    if (renumbers_blocks(run.machine))
        return true;
    return term_block(cell->value) == true_block(run, run.block + i) &&
           (run.place.buffer != TT_TEMP || cell->starts_run == (i == 0));
}

static bool may(enum access access, struct run run)
{
    // NOLINTNEXTLINE(clang-analyzer-core.NullDereference): every run has its machine
    bool is_barrier = run.machine->collective == TT_BARRIER;
    for (int i = 0; i < run.count && !is_barrier; i++) {
        const struct cell *cell = cell_of(run, i);
        if (!cell || (access == WRITE && run.place.buffer == TT_IN))
            return machine_fail(run.machine, run.rank, "an access is out of bounds");
        if (cell->is_receiving || (access == WRITE && cell->senders > 0))
            return machine_fail(run.machine, run.rank, "it touches a block that is under way");
        if (access == READ && cell->value == NO_TERM)
            return machine_fail(run.machine, run.rank, "it reads a block that was never written");
        if (access == READ && !is_as_named(run, i, cell))
            return machine_fail(run.machine, run.rank, "it takes one block for another");
    }
    return true;
}

static bool may_at_once(enum access access, struct run run)
{
    if (run.count > 1 && is_users(run) && run.machine->has_gaps)
        return machine_fail(run.machine, run.rank, "it takes blocks that lie apart for one run");
    return may(access, run);
}

static void store(struct run run, int i, term value)
{
    cell_of(run, i)->value = value;
    cell_of(run, i)->starts_run = i == 0;
}

bool memory_lend(struct machine *machine, int rank, const struct tt_step *step)
{
    bool is_send = step->kind == TT_STEP_SEND;
    struct run run = run_of(machine, rank, step, is_send ? step->from : step->to);
    if (!may_at_once(is_send ? READ : WRITE, run))
        return false;
    for (int i = 0; i < run.count; i++) {
        cell_of(run, i)->senders += is_send;
        cell_of(run, i)->is_receiving = !is_send;
    }
    return true;
}

void memory_take_back(struct machine *machine, int rank, const struct tt_step *step)
{
    struct run run =
        run_of(machine, rank, step, step->kind == TT_STEP_SEND ? step->from : step->to);
    for (int i = 0; i < run.count; i++) {
        cell_of(run, i)->senders = 0;
        cell_of(run, i)->is_receiving = false;
    }
}

bool memory_deliver(struct machine *machine, int sender, const struct tt_step *send, int receiver,
                    const struct tt_step *receive)
{
    if (send->count != receive->count ||
        (!renumbers_blocks(machine) && send->block != receive->block))
        return machine_fail(machine, receiver, "rank %d sends other blocks than it expects",
                            sender);
    for (int i = 0; i < send->count; i++)
        store(run_of(machine, receiver, receive, receive->to), i,
              cell_of(run_of(machine, sender, send, send->from), i)->value);
    return true;
}

/* They may be the same, but not overlap in part. */
static bool lie_well(struct run a, struct run b)
{
    int shift = abs(a.place.index - b.place.index);
    return a.place.buffer != b.place.buffer || shift == 0 || shift >= a.count ||
           machine_fail(a.machine, a.rank, "its source and target overlap");
}

static bool copy_run(struct run to, struct run from)
{
    if (to.count == 1 && cell_of(to, 0) && cell_of(to, 0) == cell_of(from, 0))
        return true;
    if (!may(READ, from) || !may(WRITE, to) || (to.rank == from.rank && !lie_well(to, from)))
        return false;
    for (int i = 0; i < to.count && to.machine->collective != TT_BARRIER; i++)
        store(to, i, cell_of(from, i)->value);
    return true;
}

bool memory_copy(struct machine *machine, int rank, const struct tt_step *step)
{
    struct run to = run_of(machine, rank, step, step->to);
    struct run from = run_of(machine, rank, step, step->from);
    for (int i = 0; i < step->width; i++) {
        if (!copy_run(to, from))
            return false;
        to.place.index += step->to.stride;
        from.place.index += step->from.stride;
    }
    return true;
}

/* The order that the kernels promise. */
static term combine_pairwise(const struct run *operands, int count, int i)
{
    if (count == 1)
        return cell_of(*operands, i)->value;
    int left = 1;
    while (2 * left < count)
        left *= 2;
    term first = combine_pairwise(operands, left, i);
    return term_combine(first, combine_pairwise(operands + left, count - left, i));
}

static bool reduce(struct run to, const struct run *operands, int count, bool completes)
{
    for (int i = 0; i < count; i++)
        if (!may_at_once(READ, operands[i]) ||
            (operands[i].rank == to.rank && !lie_well(to, operands[i])))
            return false;
    if (!may_at_once(WRITE, to))
        return false;
    for (int i = 0; i < to.count && to.machine->collective != TT_BARRIER; i++) {
        term result = combine_pairwise(operands, count, i);
        store(to, i, completes ? term_divide(result) : result);
    }
    return true;
}

bool memory_reduce(struct machine *machine, int rank, const struct tt_step *step)
{
    struct run operands[TT_MAX_RADIX];
    if (step->width < 2 || step->width > TT_MAX_RADIX || step->peer < 0 ||
        step->peer >= step->width)
        return machine_fail(machine, rank, "its operands are out of bounds");
    for (int i = 0; i < step->width; i++) {
        operands[i] = run_of(machine, rank, step, i == step->peer ? step->own : step->from);
        if (i != step->peer)
            operands[i].place.index += (i - (i > step->peer)) * step->count;
    }
    return reduce(run_of(machine, rank, step, step->to), operands, step->width, step->completes);
}

/* The blocks of the `owner`th owner, as the node's rank `local` sees them. */
static struct run owned_run(struct machine *machine, int node, int local, int owner,
                            enum access access)
{
    int rank = tt_layout_rank(machine->layout, node, local);
    const struct tt_step *step = process_step(&machine->processes[rank]);
    struct run run = {machine, rank, access == READ ? step->from : step->to, owner * step->count,
                      step->count};
    run.place.index += run.block;
    return run;
}

static bool serve_owner(struct machine *machine, int node, const struct tt_step *step, int owner)
{
    int size = tt_layout_node_size(machine->layout, node);
    bool reduces = step->kind == TT_STEP_NODE_REDUCE;
    int place = machine_owner(machine, node, step, owner);
    struct run owned = owned_run(machine, node, place, owner, reduces ? WRITE : READ);
    struct run *others = allocate((size_t)size * sizeof *others);
    bool is_sound = true;
    for (int local = 0; local < size; local++) {
        others[local] = owned_run(machine, node, local, owner, reduces ? READ : WRITE);
        if (!reduces && local != place)
            is_sound &= may_at_once(WRITE, others[local]) && copy_run(others[local], owned);
    }
    is_sound &= reduces ? reduce(owned, others, size, false) : may_at_once(READ, owned);
    free(others);
    return is_sound;
}

/* Moves one rank's block to its place in the leader's row, or back. */
static bool serve_member(struct machine *machine, int node, int leader, int local)
{
    int rank = tt_layout_rank(machine->layout, node, local);
    int leaders_rank = tt_layout_rank(machine->layout, node, leader);
    const struct tt_step *step = process_step(&machine->processes[rank]);
    const struct tt_step *leaders = process_step(&machine->processes[leaders_rank]);
    bool gathers = step->kind == TT_STEP_NODE_GATHER;
    struct run own = run_of(machine, rank, step, gathers ? step->from : step->to);
    struct run in_row = run_of(machine, leaders_rank, step, gathers ? leaders->to : leaders->from);
    if (is_users(in_row) && machine->has_gaps)
        return machine_fail(machine, leaders_rank, "its blocks are not in a row");
    in_row.place.index += local;
    struct run to = gathers ? in_row : own;
    return may_at_once(WRITE, to) && copy_run(to, gathers ? own : in_row);
}

/* Finds the other end of an edge by its ordinal, as the pattern in shared memory does. */
static bool serve_edge(struct machine *machine, int rank, int edge)
{
    const struct tt_edges *sources = &machine->processes[rank].graph->sources;
    int writer = sources->ranks[edge];
    const struct tt_edges *theirs = &machine->processes[writer].graph->destinations;
    for (int at = 0; at < theirs->count; at++) {
        if (theirs->ranks[at] != rank || theirs->ordinals[at] != sources->ordinals[edge] ||
            !tt_is_in_halo_step(machine->layout, writer, theirs, at))
            continue;
        return copy_run((struct run){machine, rank, {TT_OUT, sources->blocks[edge], 0}, 0, 1},
                        (struct run){machine, writer, {TT_IN, theirs->blocks[at], 0}, 0, 1});
    }
    return machine_fail(machine, rank, "rank %d has no such edge in the node", writer);
}

static bool serve_halo(struct machine *machine, int node)
{
    for (int local = 0; local < tt_layout_node_size(machine->layout, node); local++) {
        int rank = tt_layout_rank(machine->layout, node, local);
        const struct tt_edges *sources = &machine->processes[rank].graph->sources;
        for (int edge = 0; edge < sources->count; edge++)
            if (tt_is_in_halo_step(machine->layout, rank, sources, edge) &&
                !serve_edge(machine, rank, edge))
                return false;
    }
    return true;
}

/* In place, a rank's result replaces its input, so the last rank is served first. */
static bool serve_scan(struct machine *machine, int node)
{
    int size = tt_layout_node_size(machine->layout, node);
    struct run *inputs = allocate((size_t)size * sizeof *inputs);
    bool is_sound = true;
    for (int local = 0; local < size; local++)
        inputs[local] = owned_run(machine, node, local, 0, READ);
    for (int local = size - 1; local >= 0 && is_sound; local--) {
        int operands = local + (machine->collective == TT_SCAN);
        is_sound = operands == 0 ||
                   reduce(owned_run(machine, node, local, 0, WRITE), inputs, operands, false);
    }
    free(inputs);
    return is_sound;
}

bool memory_node_step(struct machine *machine, int node)
{
    int size = tt_layout_node_size(machine->layout, node);
    int first = tt_layout_rank(machine->layout, node, 0);
    const struct tt_step *step = process_step(&machine->processes[first]);
    if (step->kind == TT_STEP_NODE_HALO)
        return serve_halo(machine, node);
    bool is_for_each = step->kind >= TT_STEP_NODE_GATHER;
    if (is_for_each ? step->width != size || step->peer < 0 || step->peer >= size
        : step->peer == TT_DOMAIN_LEADERS ? step->width != machine->layout->domains
                                          : step->peer < 0 || step->peer + step->width > size)
        return machine_fail(machine, first, "its owners are out of bounds");
    for (int local = 1; local < size; local++) {
        const struct tt_step *other =
            process_step(&machine->processes[tt_layout_rank(machine->layout, node, local)]);
        if (other->kind != step->kind || other->peer != step->peer || other->width != step->width ||
            other->count != step->count)
            return machine_fail(machine, first, "the node's ranks take different steps");
    }
    if (step->kind == TT_STEP_NODE_SCAN)
        return serve_scan(machine, node);
    for (int owner = 0; owner < step->width; owner++)
        if (!(is_for_each ? serve_member(machine, node, step->peer, owner)
                          : serve_owner(machine, node, step, owner)))
            return false;
    return true;
}
