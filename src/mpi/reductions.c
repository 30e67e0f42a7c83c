/* The reductions, with any datatype and op. Where Tutti has no kernel of its own, as for a user's
 * op or a long double, it moves the data and the host's MPI_Reduce_local combines it. */
#include <stdlib.h>
#include <string.h>

#include "base/shape.h"
#include "mpi/calls.h"

/* A type with gaps is unpacked this many bytes at a time, unless one element is wider. */
#define SCRATCH_BYTES (16 * TT_KIB)

struct reduction {
    const struct tt_mpi_call *call;
    const struct tt_shadow *shadow;
    struct tt_mpi_type type;
    tutti_type element;
    tutti_op op;
    struct tt_mpi_buffer in;
    struct tt_mpi_buffer out;

    /* If the type is not plain, the host's op works in two buffers of `batch` elements. */
    size_t batch;
    void *scratch;
    void *operands[2];
};

static void combine_by_host(void *out, const void *a, const void *b, size_t count, void *context)
{
    const struct reduction *reduction = context;
    const struct tt_mpi_type *type = &reduction->type;
    MPI_Op op = reduction->call->op;
    if (type->is_plain) {
        tt_host.Reduce_local(a, memcpy(out, b, count * type->size), (int)count, type->handle, op);
        return;
    }
    void *const *operands = reduction->operands;
    for (size_t done = 0; done < count; done += reduction->batch) {
        size_t batch = tt_min(reduction->batch, count - done);
        size_t offset = done * type->size;
        tt_unpack(type, operands[0], (char *)a + offset, batch, type->size);
        tt_unpack(type, operands[1], (char *)b + offset, batch, type->size);
        tt_host.Reduce_local(operands[0], operands[1], (int)batch, type->handle, op);
        tt_pack(type, operands[1], (char *)out + offset, batch, type->size);
    }
}

/* The bytes that an op may touch for one element, from its address. That is its whole extent, since
 * an op that assigns a struct also copies the members that the type leaves out. But data may lie
 * anywhere, even outside that extent. */
static void measure_element(const struct tt_mpi_type *type, MPI_Count *lowest, MPI_Count *span)
{
    MPI_Count lower_bound = 0;
    MPI_Count extent = 0;
    MPI_Count first = 0;
    MPI_Count length = 0;
    tt_host.Type_get_extent_x(type->handle, &lower_bound, &extent);
    tt_host.Type_get_true_extent_x(type->handle, &first, &length);
    extent = llabs(extent);
    /* The struct starts at the element's address even if the type leaves out its first members. */
    MPI_Count start = lower_bound > 0 && lower_bound < extent ? 0 : lower_bound;
    *lowest = start < first && first - start < 2 * extent ? start : first;
    *span = first - *lowest + (length > extent ? length : extent);
}

/* An extent may be negative. Gaps are zeros, so that an op reads nothing undefined. */
static bool make_scratch(struct reduction *reduction)
{
    MPI_Count lowest = 0;
    MPI_Count span = 0;
    measure_element(&reduction->type, &lowest, &span);
    size_t stride = (size_t)labs(reduction->type.extent);
    reduction->batch = stride > 0 ? tt_max(SCRATCH_BYTES / stride, 1) : 1;
    reduction->batch =
        tt_max(tt_min(reduction->batch, reduction->in.total / reduction->in.pitch), 1);
    size_t others = (reduction->batch - 1) * stride;
    size_t start = (size_t)lowest - (reduction->type.extent < 0 ? others : 0);
    size_t room = tt_round_up((size_t)span + others + TT_CACHE_LINE, TT_CACHE_LINE);
    reduction->scratch = calloc(1, 2 * room + TT_CACHE_LINE);
    uintptr_t aligned = tt_round_up((uintptr_t)reduction->scratch, TT_CACHE_LINE);
    for (size_t i = 0; i < 2; i++)
        reduction->operands[i] = tt_pointer(aligned + i * room - (start - start % TT_CACHE_LINE));
    return reduction->scratch != NULL;
}

static bool borrow_hosts_op(struct reduction *reduction)
{
    int commutes = 0;
    tt_host.Op_commutative(reduction->call->op, &commutes);
    reduction->element = tt_tutti.opaque_type(reduction->type.size);
    return (reduction->type.is_plain || make_scratch(reduction)) &&
           tt_tutti.op_create(combine_by_host, reduction, commutes, &reduction->op) == TUTTI_OK;
}

static bool describe(struct reduction *reduction, struct tt_mpi_data *in, struct tt_mpi_data *out)
{
    const struct tt_mpi_call *call = reduction->call;
    const struct tt_shadow *shadow = reduction->shadow;
    const struct tt_mpi_type *type = &reduction->type;
    const struct tt_mpi_op *known = tt_op_find(call->op);
    if (type->size == 0 || type->size > TT_WIDEST_ELEMENT ||
        (known && !(known->op_class & type->ops)))
        return false;
    reduction->element = known ? type->equal : 0;
    reduction->op = reduction->element ? known->equal : 0;

    bool has_output = call->collective != TT_REDUCE || call->root == shadow->rank;
    if (call->collective == TT_REDUCE_SCATTER && !in->counts.values)
        return false;
    if (call->collective == TT_REDUCE_SCATTER)
        out->count = tt_number(in->counts, shadow->rank);
    if (in->base == MPI_IN_PLACE && has_output)
        in->base = out->base;
    has_output &= call->collective != TT_EXSCAN || shadow->rank > 0;
    if (!tt_buffer_describe(&reduction->in, in,
                            tt_has_blocks(call->collective) ? shadow->size : 1) ||
        !tt_buffer_describe(&reduction->out, out, has_output))
        return false;
    if (reduction->element)
        reduction->in.pitch = reduction->out.pitch = (size_t)type->extent;
    /* In place, Tutti would leave a result in the rank's own block too, which hosts do not touch.
     */
    bool is_in_place =
        in->base == out->base && (!tt_has_blocks(call->collective) || shadow->rank == 0);
    reduction->out.is_copy |= !is_in_place && tt_buffers_overlap(&reduction->in, &reduction->out);
    return true;
}

static tutti_status call_tutti(struct reduction *reduction)
{
    const struct tt_mpi_call *call = reduction->call;
    struct tt_mpi_buffer *in = &reduction->in;
    if (call->collective != TT_REDUCE_SCATTER)
        return tt_call_evenly(call->collective, in->bytes, reduction->out.bytes,
                              (size_t)call->in.count, reduction->element, reduction->op, call->root,
                              reduction->shadow->comm);
    for (int block = 0; block < in->blocks; block++)
        in->sizes[block] /= in->pitch;
    return tt_tutti.reduce_scatter(in->bytes, reduction->out.bytes, in->sizes, reduction->element,
                                   reduction->op, reduction->shadow->comm);
}

static int run(struct reduction *reduction)
{
    bool is_hosts = !reduction->element;
    if (!tt_buffer_open(&reduction->in) || !tt_buffer_open(&reduction->out) ||
        (is_hosts && !borrow_hosts_op(reduction)))
        return tt_mpi_abandon(reduction->shadow, MPI_ERR_NO_MEM,
                              "%s: out of memory for packed data",
                              tt_collective_names[reduction->call->collective]);
    const struct tt_shadow *shadow = reduction->shadow;
    int result = tt_buffer_fill(&reduction->in, 0, reduction->in.blocks, shadow);
    if (result == MPI_SUCCESS)
        result = tt_mpi_result(shadow, call_tutti(reduction));
    if (result == MPI_SUCCESS)
        result = tt_buffer_drain(&reduction->out, 0, reduction->out.blocks, shadow);
    if (is_hosts)
        tt_tutti.op_free(reduction->op);
    return result;
}

int tt_mpi_reduce(const struct tt_mpi_call *call, const struct tt_shadow *shadow)
{
    struct reduction reduction = {call, shadow, .type = tt_type_read(call->in.datatype)};
    struct tt_mpi_data in = call->in;
    struct tt_mpi_data out = call->out;
    if (!describe(&reduction, &in, &out))
        return TT_PASS_ON;
    int result = run(&reduction);
    tt_buffer_close(&reduction.in);
    tt_buffer_close(&reduction.out);
    free(reduction.scratch);
    return result;
}
