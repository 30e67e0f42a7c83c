#include "proof.h"

#include <string.h>

#include "../support/expect.h"

void claim_build(struct claim *claim)
{
    int size = claim->layout->size;
    claim->schedules = allocate((size_t)size * sizeof *claim->schedules);
    for (int rank = 0; rank < size; rank++)
        EXPECT(tt_plan_build(&claim->plan, claim->problem.collective, claim->layout,
                             (struct tt_role){rank, claim->root, claim->in_place,
                                              claim->halo ? &claim->halo->graphs[rank] : NULL},
                             &claim->schedules[rank]) == TUTTI_OK,
               "%s", tutti_last_error());
}

void claim_destroy(struct claim *claim)
{
    for (int rank = 0; rank < claim->layout->size; rank++)
        tt_schedule_destroy(&claim->schedules[rank]);
    free(claim->schedules);
}

static enum tt_collective pattern_of(const struct claim *claim)
{
    return tt_shapes[claim->problem.collective].pattern;
}

/* The blocks that the user's buffer has on this rank, by the API's contract. */
static struct buffer users_buffer(const struct claim *claim, int rank, enum tt_buffer which)
{
    enum tt_collective pattern = pattern_of(claim);
    enum tt_holding holding = which == TT_IN ? tt_shapes[pattern].in : tt_shapes[pattern].out;
    bool is_roots_alone =
        which == TT_IN ? pattern == TT_SCATTER : pattern == TT_GATHER || pattern == TT_REDUCE;
    if ((is_roots_alone && rank != claim->root) ||
        (which == TT_OUT && pattern == TT_EXSCAN && rank == 0))
        return (struct buffer){NULL, 0, 0};
    if (claim->halo) {
        const struct tt_graph *graph = &claim->halo->graphs[rank];
        return (struct buffer){NULL, 0,
                               (which == TT_IN ? graph->destinations : graph->sources).degree};
    }
    if (holding == TT_OWN_BLOCK)
        return (struct buffer){NULL, rank, rank + 1};
    return (struct buffer){NULL, 0, claim->schedules[rank].blocks};
}

static int length_of(struct buffer buffer)
{
    return buffer.end - buffer.first;
}

/* All of a process's cells are one allocation, which starts with its scratch. */
static void lay_out(const struct claim *claim, int rank, struct process *process)
{
    const struct tt_schedule *schedule = process->schedule;
    struct buffer *buffers = process->buffers;
    buffers[TT_IN] = users_buffer(claim, rank, TT_IN);
    buffers[TT_OUT] = users_buffer(claim, rank, TT_OUT);
    buffers[TT_WORK] = (struct buffer){NULL, schedule->work_first, schedule->work_end};
    buffers[TT_TEMP] = (struct buffer){NULL, 0, schedule->temp_slots};
    size_t count = 0;
    for (int i = 0; i < TT_BUFFERS; i++)
        count += (size_t)length_of(buffers[i]);
    struct cell *cells = allocate(count * sizeof *cells);
    for (int i = TT_TEMP; i >= TT_IN; cells += length_of(buffers[i--]))
        buffers[i].cells = cells;

    bool in_is_smaller = length_of(buffers[TT_IN]) <= length_of(buffers[TT_OUT]);
    struct buffer *inner = &buffers[in_is_smaller ? TT_IN : TT_OUT];
    const struct buffer *outer = &buffers[in_is_smaller ? TT_OUT : TT_IN];
    if ((claim->in_place || pattern_of(claim) == TT_BCAST) && length_of(*inner) > 0)
        inner->cells = outer->cells + (inner->first - outer->first);
    for (int block = buffers[TT_IN].first; block < buffers[TT_IN].end; block++)
        buffers[TT_IN].cells[block - buffers[TT_IN].first].value = term_input(rank, block);
}

static void open_process(const struct claim *claim, int rank, int strand, struct process *process)
{
    const struct tt_schedule *schedule = &claim->schedules[rank];
    size_t words =
        pattern_of(claim) == TT_BARRIER ? tt_divide_up((size_t)claim->layout->size, 64) : 0;
    *process = (struct process){
        .schedule = schedule,
        .graph = claim->halo ? &claim->halo->graphs[rank] : NULL,
        .heard = allocate((2 * words + 1) * sizeof(uint64_t)),
        .step = schedule->start[strand],
        .end = schedule->start[strand + 1],
        .round_start = schedule->start[strand],
        .is_matched = allocate((size_t)schedule->length),
    };
    process->incoming = process->heard + words;
    for (size_t word = 0; word < words; word++)
        process->heard[word] = word == (size_t)rank / 64 ? UINT64_C(1) << rank % 64 : 0;
    lay_out(claim, rank, process);
}

static void close_process(struct process *process)
{
    free(process->buffers[TT_TEMP].cells);
    free(process->heard);
    free(process->is_matched);
}

static term output_of(const struct process *process, int block)
{
    const struct buffer *out = &process->buffers[TT_OUT];
    return out->cells[block - out->first].value;
}

static const char *judge_reduction(const struct claim *claim, int rank, int block, term value)
{
    enum tt_collective pattern = pattern_of(claim);
    int ranks = pattern == TT_SCAN ? rank + 1 : pattern == TT_EXSCAN ? rank : claim->layout->size;
    if (!tt_is_scan(pattern) && ranks > 1 && value != NO_TERM) {
        value = term_dividend(value);
        if (value == NO_TERM)
            return "is not divided";
    }
    if (!term_has_each_once(value, ranks) || term_block(value) != block)
        return "does not hold each contribution once";
    if (claim->problem.order >= TT_RANK_ORDER && !term_is_in_rank_order(value, ranks))
        return "is not in rank order";
    if (claim->problem.order == TT_PAIRWISE_ORDER && !term_is_pairwise_tree(value, ranks))
        return "is not in pairwise order";
    return NULL;
}

static const char *judge_block(const struct claim *claim, const struct machine *machine, int rank,
                               int block)
{
    enum tt_collective pattern = pattern_of(claim);
    term value = output_of(&machine->processes[rank], block);
    if (claim->halo) {
        struct origin origin = claim->halo->origins[rank][block];
        term expected =
            origin.rank == TUTTI_NOBODY ? NO_TERM : term_input(origin.rank, origin.block);
        return value == expected ? NULL : "is the wrong one";
    }
    if (pattern == TT_ALLREDUCE && rank > 0)
        return term_equal(value, output_of(&machine->processes[0], block))
                   ? NULL
                   : "differs from rank 0's";
    if (tt_shapes[pattern].reduces)
        return judge_reduction(claim, rank, block, value);
    int source = pattern == TT_BCAST || pattern == TT_SCATTER ? claim->root : block;
    return value == term_input(source, pattern == TT_ALLTOALL ? rank : block) ? NULL
                                                                              : "is the wrong one";
}

static void judge(const struct claim *claim, struct machine *machine, int rank)
{
    const struct process *process = &machine->processes[rank];
    if (pattern_of(claim) == TT_BARRIER) {
        for (int other = 0; other < claim->layout->size; other++)
            if (!(process->heard[other / 64] >> other % 64 & 1))
                machine_fail(machine, rank, "it can leave before rank %d has come", other);
        return;
    }
    for (int block = process->buffers[TT_OUT].first; block < process->buffers[TT_OUT].end;
         block++) {
        const char *flaw = judge_block(claim, machine, rank, block);
        if (flaw)
            machine_fail(machine, rank, "output block %d %s", block, flaw);
    }
}

static bool has_gaps(const struct claim *claim)
{
    enum tt_collective collective = claim->problem.collective;
    bool has_offsets = tt_shapes[collective].counts != TT_EVEN_COUNTS &&
                       collective != TT_REDUCE_SCATTER && !claim->plan.pads;
    return tt_has_blocks(collective) &&
           (has_offsets || claim->plan.chunk < claim->problem.bytes || claim->schedules->owners);
}

const char *claim_refute(const struct claim *claim)
{
    static struct machine machine;
    size_t size = (size_t)claim->layout->size;
    machine = (struct machine){claim->layout, claim->problem.collective, has_gaps(claim),
                               allocate(size * sizeof *machine.processes),
                               allocate(size * sizeof *machine.queue)};
    for (int strand = 0; strand < claim->schedules->strands && !*machine.fault; strand++) {
        terms_reset(claim->layout->size, claim->halo ? MOST_NEIGHBORS : claim->schedules->blocks);
        for (int rank = 0; rank < (int)size; rank++)
            open_process(claim, rank, strand, &machine.processes[rank]);
        machine_run(&machine);
        for (int rank = 0; rank < (int)size && !*machine.fault; rank++)
            judge(claim, &machine, rank);
        for (int rank = 0; rank < (int)size; rank++)
            close_process(&machine.processes[rank]);
    }
    free(machine.processes);
    free(machine.queue);
    return *machine.fault ? machine.fault : NULL;
}
