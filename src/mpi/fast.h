/* The short way for blocking calls. Most have one predefined type and buffers that lie apart, and
 * need nothing translated but handles and counts. With a constant collective, the compiler keeps
 * only that one's part of this. */
#ifndef TT_MPI_FAST_H
#define TT_MPI_FAST_H

#include "mpi/calls.h"

enum {
    /* Among more ranks, the general way's cost is lost in the call's own. */
    TT_MOST_FAST_BLOCKS = 16
};

struct tt_fast_blocks {
    size_t counts[TT_MOST_FAST_BLOCKS];
    size_t offsets[TT_MOST_FAST_BLOCKS];
};

TT_FOLDED bool tt_lie_apart(const struct tt_mpi_call *call, size_t in_bytes, size_t out_bytes)
{
    uintptr_t in = (uintptr_t)call->in.base;
    uintptr_t out = (uintptr_t)call->out.base;
    return in != out && (in >= out + out_bytes || out >= in + in_bytes);
}

/* Tutti takes one address for both buffers to mean in place, and refuses any other overlap. To a
 * host, they are just two buffers. */
TT_FOLDED bool tt_needs_a_copy(const struct tt_mpi_call *call, size_t bytes,
                               const struct tt_shadow *shadow)
{
    const struct tt_shape *shape = &tt_shapes[call->collective];
    size_t all = bytes * (size_t)shadow->size;
    if (call->in.base == MPI_IN_PLACE)
        return shape->out == TT_OWN_BLOCK && shadow->rank > 0;
    if (shape->in == TT_VECTOR && call->in.base == call->out.base)
        return false;
    return !tt_lie_apart(call, shape->in == TT_ALL_BLOCKS ? all : bytes,
                         shape->out == TT_ALL_BLOCKS ? all : bytes);
}

TT_FOLDED tutti_status tt_call_evenly(enum tt_collective collective, const void *in, void *out,
                                      size_t count, tutti_type type, tutti_op op, int root,
                                      tutti_comm *comm)
{
    switch (collective) {
    case TT_BCAST:
        return tt_tutti.bcast(out, count, type, root, comm);
    case TT_ALLREDUCE:
        return tt_tutti.allreduce(in, out, count, type, op, comm);
    case TT_REDUCE:
        return tt_tutti.reduce(in, out, count, type, op, root, comm);
    case TT_SCAN:
        return tt_tutti.scan(in, out, count, type, op, comm);
    case TT_EXSCAN:
        return tt_tutti.exscan(in, out, count, type, op, comm);
    case TT_REDUCE_SCATTER_BLOCK:
        return tt_tutti.reduce_scatter_block(in, out, count, type, op, comm);
    case TT_ALLGATHER:
        return tt_tutti.allgather(in, out, count, type, comm);
    case TT_GATHER:
        return tt_tutti.gather(in, out, count, type, root, comm);
    case TT_SCATTER:
        return tt_tutti.scatter(in, out, count, type, root, comm);
    default:
        return tt_tutti.alltoall(in, out, count, type, comm);
    }
}

TT_FOLDED int tt_try_even(const struct tt_mpi_call *call, const struct tt_shadow *shadow)
{
    const struct tt_shape *shape = &tt_shapes[call->collective];
    const struct tt_mpi_type *type = tt_type_bucket(call->out.datatype);
    bool is_in_place = call->in.base == MPI_IN_PLACE;
    if (!type->is_plain || call->out.count < 0 || call->out.base == MPI_IN_PLACE ||
        (is_in_place
             ? shape->has_root
             : call->in.datatype != call->out.datatype || call->in.count != call->out.count))
        return TT_PASS_ON;
    size_t count = (size_t)call->out.count;
    if (TT_UNLIKELY(tt_needs_a_copy(call, count * type->size, shadow)))
        return TT_PASS_ON;
    const struct tt_mpi_op *known = shape->reduces ? tt_op_find(call->op) : NULL;
    if (known && (!type->equal || !(known->op_class & type->ops)))
        return TT_PASS_ON;
    struct tt_hosts_op users;
    tutti_op op = known ? known->equal : 0;
    if (shape->reduces && !known) {
        users.type = type;
        users.op = call->op;
        op = tt_hosts_op_lend(&users);
    }
    if (shape->reduces && !op)
        return TT_PASS_ON;
    return tt_mpi_result(
        shadow, tt_call_evenly(call->collective, is_in_place ? call->out.base : call->in.base,
                               (void *)call->out.base, shape->reduces ? count : count * type->size,
                               known            ? type->equal
                               : shape->reduces ? type->layout
                                                : TUTTI_U8,
                               op, call->root, shadow->comm));
}

/* Gives a buffer's blocks in bytes, and returns where the last ends. That is SIZE_MAX unless they
 * lie in the order of their ranks. */
TT_FOLDED size_t tt_read_ascending(const struct tt_mpi_data *data, int blocks, size_t unit,
                                   struct tt_fast_blocks *read)
{
    if (!data->counts.values || !data->displacements.values)
        return SIZE_MAX;
    MPI_Count end = 0;
    for (int block = 0; block < blocks; block++) {
        MPI_Count count = tt_number(data->counts, block);
        MPI_Count start = count > 0 ? tt_number(data->displacements, block) : end;
        if (count < 0 || start < end)
            return SIZE_MAX;
        end = start + count;
        read->counts[block] = (size_t)count * unit;
        read->offsets[block] = (size_t)start * unit;
    }
    return (size_t)end * unit;
}

TT_FOLDED int tt_try_alltoallv(const struct tt_mpi_call *call, const struct tt_shadow *shadow)
{
    const struct tt_mpi_type *type = tt_type_bucket(call->out.datatype);
    struct tt_fast_blocks in;
    struct tt_fast_blocks out;
    if (!type->is_plain || call->in.datatype != call->out.datatype)
        return TT_PASS_ON;
    size_t in_bytes = tt_read_ascending(&call->in, shadow->size, type->size, &in);
    size_t out_bytes = tt_read_ascending(&call->out, shadow->size, type->size, &out);
    if (in_bytes == SIZE_MAX || out_bytes == SIZE_MAX || !tt_lie_apart(call, in_bytes, out_bytes) ||
        tt_number(call->in.counts, shadow->rank) != tt_number(call->out.counts, shadow->rank))
        return TT_PASS_ON;
    return tt_mpi_result(shadow, tt_tutti.alltoallv(call->in.base, in.counts, in.offsets,
                                                    (void *)call->out.base, out.counts, out.offsets,
                                                    TUTTI_U8, shadow->comm));
}

/* This is for the v calls in which one buffer has only this rank's block. */
TT_FOLDED int tt_try_own_and_all(const struct tt_mpi_call *call, const struct tt_shadow *shadow)
{
    bool scatters = call->collective == TT_SCATTERV;
    const struct tt_mpi_data *own = scatters ? &call->out : &call->in;
    const struct tt_mpi_data *all = scatters ? &call->in : &call->out;
    const struct tt_mpi_type *type = tt_type_bucket(own->datatype);
    struct tt_fast_blocks blocks;
    if (!type->is_plain || own->count < 0)
        return TT_PASS_ON;
    size_t bytes = (size_t)own->count * type->size;
    if (call->collective == TT_ALLGATHERV || call->root == shadow->rank) {
        size_t reach = tt_read_ascending(all, shadow->size, type->size, &blocks);
        if (reach == SIZE_MAX || all->datatype != own->datatype ||
            tt_number(all->counts, shadow->rank) != own->count ||
            !tt_lie_apart(call, scatters ? reach : bytes, scatters ? bytes : reach))
            return TT_PASS_ON;
    }
    const void *in = call->in.base;
    void *out = (void *)call->out.base;
    tutti_status status = scatters ? tt_tutti.scatterv(in, blocks.counts, blocks.offsets, out,
                                                       bytes, TUTTI_U8, call->root, shadow->comm)
                          : call->collective == TT_GATHERV
                              ? tt_tutti.gatherv(in, bytes, out, blocks.counts, blocks.offsets,
                                                 TUTTI_U8, call->root, shadow->comm)
                              : tt_tutti.allgatherv(in, bytes, out, blocks.counts, blocks.offsets,
                                                    TUTTI_U8, shadow->comm);
    return tt_mpi_result(shadow, status);
}

TT_FOLDED int tt_try_even_halo(const struct tt_mpi_call *call, const struct tt_shadow *shadow)
{
    const struct tt_mpi_type *type = tt_type_bucket(call->out.datatype);
    bool gathers = call->collective == TT_NEIGHBOR_ALLGATHER;
    size_t bytes = (size_t)call->out.count * type->size;
    if (!shadow->has_neighbors || !type->is_plain || call->out.count < 0 ||
        call->in.datatype != call->out.datatype || call->in.count != call->out.count ||
        !tt_lie_apart(call, bytes * (gathers ? 1 : (size_t)shadow->out_degree),
                      bytes * (size_t)shadow->in_degree))
        return TT_PASS_ON;
    return tt_mpi_result(shadow,
                         (gathers ? tt_tutti.neighbor_allgather : tt_tutti.neighbor_alltoall)(
                             call->in.base, (void *)call->out.base, bytes, TUTTI_U8, shadow->comm));
}

/* Returns TT_PASS_ON, having done nothing, if the call must take the general way. */
TT_FOLDED int tt_try_fast(const struct tt_mpi_call *call, const struct tt_shadow *shadow)
{
    enum tt_collective collective = call->collective;
    if (collective == TT_BARRIER)
        return tt_mpi_result(shadow, tt_tutti.barrier(shadow->comm));
    if (tt_shapes[collective].counts == TT_EVEN_COUNTS)
        return tt_try_even(call, shadow);
    if (call->in.base == MPI_IN_PLACE || call->out.base == MPI_IN_PLACE)
        return TT_PASS_ON;
    if (collective == TT_NEIGHBOR_ALLGATHER || collective == TT_NEIGHBOR_ALLTOALL)
        return tt_try_even_halo(call, shadow);
    if (shadow->size > TT_MOST_FAST_BLOCKS)
        return TT_PASS_ON;
    if (collective == TT_ALLGATHERV || collective == TT_GATHERV || collective == TT_SCATTERV)
        return tt_try_own_and_all(call, shadow);
    return collective == TT_ALLTOALLV ? tt_try_alltoallv(call, shadow) : TT_PASS_ON;
}

#endif
