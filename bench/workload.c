#include "workload.h"

#include <stdlib.h>

#define PAGE (4 * TT_KIB)

bool workload_exists(enum tt_collective collective)
{
    return collective < TT_COLLECTIVES;
}

bool workload_open(struct workload *work)
{
    if (work->collective == TT_ALLREDUCE) {
        pattern_of_ranks(&work->input, work->type, work->op,
                         (struct rank_range){work->rank, work->rank + 1, work->size, 1});
        pattern_of_ranks(&work->result, work->type, work->op,
                         (struct rank_range){0, work->size, work->size, work->size});
    } else {
        pattern_of_noise(&work->input, work->type);
        work->result = work->input;
    }
    if (workload_bytes(work) >= (double)PTRDIFF_MAX)
        return false;
    size_t room = tt_round_up((size_t)workload_bytes(work) + 1, PAGE);
    work->out = aligned_alloc(PAGE, room);
    work->in =
        work->in_place || work->collective == TT_BCAST ? work->out : aligned_alloc(PAGE, room);
    return work->in && work->out;
}

void workload_close(struct workload *work)
{
    if (work->in != work->out)
        free(work->in);
    free(work->out);
}

void workload_prepare(const struct workload *work)
{
    if (work->collective != TT_BCAST || work->rank == work->root)
        pattern_fill(&work->input, work->in, work->count, work->phase);
}

tutti_status workload_call(const struct workload *work, tutti_comm *comm)
{
    switch (work->collective) {
    case TT_BCAST:
        return tutti_bcast(work->out, work->count, work->type, work->root, comm);
    case TT_ALLREDUCE:
        return tutti_allreduce(work->in, work->out, work->count, work->type, work->op, comm);
    default:
        return tutti_barrier(comm);
    }
}

bool workload_is_right(const struct workload *work)
{
    return pattern_matches(&work->result, work->out, work->count, work->phase);
}

double workload_bytes(const struct workload *work)
{
    return (double)work->count * (double)tt_type_size(work->type);
}

double workload_bus_factor(const struct workload *work)
{
    return work->collective == TT_ALLREDUCE ? 2.0 * (work->size - 1) / work->size : 1;
}
