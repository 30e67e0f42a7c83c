#include "workload.h"

#include <stdlib.h>

#include "cuda.h"

#define PAGE (4 * TT_KIB)

static enum tt_collective pattern_of(const struct workload *work)
{
    return tt_shapes[work->collective].pattern;
}

static void make_patterns(struct workload *work)
{
    if (!tt_shapes[work->collective].reduces) {
        pattern_of_noise(&work->input, work->type);
        work->result = work->input;
        return;
    }
    int ranks =
        tt_is_scan(work->collective) ? work->rank + (work->collective == TT_SCAN) : work->size;
    pattern_of_ranks(&work->input, work->type, work->op,
                     (struct rank_range){work->rank, work->rank + 1, work->size, 1});
    pattern_of_ranks(&work->result, work->type, work->op,
                     (struct rank_range){0, ranks, work->size, work->size});
}

static char *allocate(const struct workload *work, size_t bytes)
{
    void *memory = NULL;
    if (!work->allocator)
        return aligned_alloc(PAGE, bytes);
    return tutti_alloc(bytes, work->allocator, &memory) == TUTTI_OK ? memory : NULL;
}

static void release(const struct workload *work, char *memory)
{
    if (work->allocator)
        tutti_free(memory, work->allocator);
    else
        free(memory);
}

bool workload_open(struct workload *work)
{
    make_patterns(work);
    if (workload_bytes(work) >= (double)PTRDIFF_MAX)
        return false;
    size_t room = tt_round_up((size_t)workload_bytes(work) + 1, PAGE);
    work->counts = calloc((size_t)work->size, sizeof *work->counts);
    work->out = allocate(work, room);
    work->in = work->in_place || work->collective == TT_BCAST ? work->out : allocate(work, room);
    work->given_out = work->is_on_gpu ? cuda_allocate(room, false) : work->out;
    work->given_in = work->in == work->out ? work->given_out
                     : work->is_on_gpu     ? cuda_allocate(room, false)
                                           : work->in;
    return work->in && work->out && work->given_in && work->given_out && work->counts;
}

void workload_close(struct workload *work)
{
    if (work->is_on_gpu && work->given_in != work->given_out)
        cuda_free(work->given_in);
    if (work->is_on_gpu)
        cuda_free(work->given_out);
    if (work->in != work->out)
        release(work, work->in);
    release(work, work->out);
    free(work->counts);
}

static char *block_at(const struct workload *work, char *buffer, int block)
{
    return buffer + (size_t)block * work->count * tt_type_size(work->type);
}

/* Each block of a call starts at its own place in the pattern, so a misplaced one is wrong. */
static size_t phase_of(const struct workload *work, int sender, int block)
{
    bool sender_matters = tt_has_blocks(work->collective) && !tt_shapes[work->collective].reduces;
    return work->phase + (size_t)block + (sender_matters ? (size_t)sender * 37 : 0);
}

/* In place, a rank's own block lies within the buffer that has them all. */
static char *own_block(const struct workload *work, char *buffer)
{
    bool has_all = !tt_shapes[work->collective].has_root || work->rank == work->root;
    return block_at(work, buffer, work->in_place && has_all ? work->rank : 0);
}

void workload_prepare(const struct workload *work)
{
    const struct tt_shape *shape = &tt_shapes[work->collective];
    for (int rank = 0; rank < work->size && shape->counts != TT_EVEN_COUNTS; rank++)
        work->counts[rank] = work->count;
    if ((shape->pattern == TT_BCAST || shape->pattern == TT_SCATTER) && work->rank != work->root)
        return;
    if (shape->in == TT_OWN_BLOCK)
        pattern_fill(&work->input, own_block(work, work->in), work->count,
                     phase_of(work, work->rank, work->rank));
    else
        for (int block = 0; block < (shape->in == TT_VECTOR ? 1 : work->size); block++)
            pattern_fill(&work->input, block_at(work, work->in, block), work->count,
                         phase_of(work, work->rank, block));
    /* If this fails, the result is wrong. */
    if (work->is_on_gpu && cuda_copy(work->given_in, work->in, (size_t)workload_bytes(work)))
        cuda_finish();
}

tutti_status workload_call(const struct workload *work, tutti_comm *comm)
{
    const char *in = work->given_in;
    char *out = work->given_out;
    size_t count = work->count;
    const size_t *counts = work->counts;
    tutti_type type = work->type;
    switch (work->collective) {
    case TT_BCAST:
        return tutti_bcast(out, count, type, work->root, comm);
    case TT_ALLREDUCE:
        return tutti_allreduce(in, out, count, type, work->op, comm);
    case TT_REDUCE:
        return tutti_reduce(in, out, count, type, work->op, work->root, comm);
    case TT_SCAN:
        return tutti_scan(in, out, count, type, work->op, comm);
    case TT_EXSCAN:
        return tutti_exscan(in, out, count, type, work->op, comm);
    case TT_ALLGATHER:
        return tutti_allgather(in, out, count, type, comm);
    case TT_GATHER:
        return tutti_gather(in, out, count, type, work->root, comm);
    case TT_SCATTER:
        return tutti_scatter(in, out, count, type, work->root, comm);
    case TT_ALLTOALL:
        return tutti_alltoall(in, out, count, type, comm);
    case TT_REDUCE_SCATTER_BLOCK:
        return tutti_reduce_scatter_block(in, out, count, type, work->op, comm);
    case TT_ALLGATHERV:
        return tutti_allgatherv(in, count, out, counts, NULL, type, comm);
    case TT_GATHERV:
        return tutti_gatherv(in, count, out, counts, NULL, type, work->root, comm);
    case TT_SCATTERV:
        return tutti_scatterv(in, counts, NULL, out, count, type, work->root, comm);
    case TT_ALLTOALLV:
        return tutti_alltoallv(in, counts, NULL, out, counts, NULL, type, comm);
    case TT_REDUCE_SCATTER:
        return tutti_reduce_scatter(in, out, counts, type, work->op, comm);
    default:
        return tutti_barrier(comm);
    }
}

static bool holds(const struct workload *work, const char *block, int sender, int number)
{
    return pattern_matches(&work->result, block, work->count, phase_of(work, sender, number));
}

bool workload_is_right(const struct workload *work)
{
    enum tt_collective pattern = pattern_of(work);
    if (((pattern == TT_REDUCE || pattern == TT_GATHER) && work->rank != work->root) ||
        (pattern == TT_EXSCAN && work->rank == 0))
        return true;
    if (work->is_on_gpu && !cuda_copy(work->out, work->given_out, (size_t)workload_bytes(work)))
        return false;
    if (tt_shapes[pattern].out == TT_VECTOR)
        return holds(work, work->out, work->root, 0);
    if (tt_shapes[pattern].out == TT_OWN_BLOCK)
        return holds(work, pattern == TT_SCATTER ? own_block(work, work->out) : work->out,
                     work->root, work->rank);
    bool is_right = true;
    for (int sender = 0; sender < work->size; sender++)
        is_right &= holds(work, block_at(work, work->out, sender), sender,
                          pattern == TT_ALLTOALL ? work->rank : sender);
    return is_right;
}

double workload_bytes(const struct workload *work)
{
    return (double)work->count * (double)tt_type_size(work->type) *
           (tt_has_blocks(work->collective) ? work->size : 1);
}

double workload_bus_factor(const struct workload *work)
{
    double others = (work->size - 1.0) / work->size;
    return work->collective == TT_ALLREDUCE  ? 2 * others
           : tt_has_blocks(work->collective) ? others
                                             : 1;
}
