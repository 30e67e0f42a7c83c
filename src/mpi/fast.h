/* The short way. Most calls have one predefined type and buffers that lie apart, and
 * need nothing translated but handles and counts. With a constant collective, the compiler keeps
 * only that one's part of this. */
#ifndef TT_MPI_FAST_H
#define TT_MPI_FAST_H

#include "mpi/requests/requests.h"

enum {
    /* Among more ranks, the general way's cost is lost in the call's own. */
    TT_MOST_FAST_BLOCKS = 16,
    TT_MOST_FAST_PACKED = 1024,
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

/* A call whose blocks all have `count` elements, in Tutti's terms. */
struct tt_even_call {
    const void *in;
    void *out;
    size_t count;
    tutti_type type;
    tutti_op op;
};

#define TT_IN_EITHER_FORM(name, ...)                                                               \
    (request ? tt_tutti.i##name(__VA_ARGS__, request) : tt_tutti.name(__VA_ARGS__))

/* It is non-blocking if there is a `request`. */
TT_FOLDED tutti_status tt_call_evenly(enum tt_collective collective, struct tt_even_call call,
                                      int root, tutti_comm *comm, tutti_request **request)
{
    switch (collective) {
    case TT_BARRIER:
        return TT_IN_EITHER_FORM(barrier, comm);
    case TT_BCAST:
        return TT_IN_EITHER_FORM(bcast, call.out, call.count, call.type, root, comm);
    case TT_ALLREDUCE:
        return TT_IN_EITHER_FORM(allreduce, call.in, call.out, call.count, call.type, call.op,
                                 comm);
    case TT_REDUCE:
        return TT_IN_EITHER_FORM(reduce, call.in, call.out, call.count, call.type, call.op, root,
                                 comm);
    case TT_SCAN:
        return TT_IN_EITHER_FORM(scan, call.in, call.out, call.count, call.type, call.op, comm);
    case TT_EXSCAN:
        return TT_IN_EITHER_FORM(exscan, call.in, call.out, call.count, call.type, call.op, comm);
    case TT_REDUCE_SCATTER_BLOCK:
        return TT_IN_EITHER_FORM(reduce_scatter_block, call.in, call.out, call.count, call.type,
                                 call.op, comm);
    case TT_ALLGATHER:
        return TT_IN_EITHER_FORM(allgather, call.in, call.out, call.count, call.type, comm);
    case TT_GATHER:
        return TT_IN_EITHER_FORM(gather, call.in, call.out, call.count, call.type, root, comm);
    case TT_SCATTER:
        return TT_IN_EITHER_FORM(scatter, call.in, call.out, call.count, call.type, root, comm);
    default:
        return TT_IN_EITHER_FORM(alltoall, call.in, call.out, call.count, call.type, comm);
    }
}

/* Returns NULL unless the type's elements are plain bytes. */
TT_FOLDED const struct tt_mpi_type *tt_plain_type(MPI_Datatype handle)
{
    const struct tt_mpi_type *type = tt_type_find(handle);
    return type && type->is_plain ? type : NULL;
}

/* Returns false if the call must take the general way. A user's op is lent by way of `users`, and
 * is not taken if that is NULL. */
TT_FOLDED bool tt_read_even(const struct tt_mpi_call *call, const struct tt_shadow *shadow,
                            struct tt_hosts_op *users, struct tt_even_call *even)
{
    const struct tt_shape *shape = &tt_shapes[call->collective];
    *even = (struct tt_even_call){0};
    if (call->collective == TT_BARRIER || shape->counts != TT_EVEN_COUNTS)
        return call->collective == TT_BARRIER;
    const struct tt_mpi_type *type = tt_plain_type(call->out.datatype);
    bool is_in_place = call->in.base == MPI_IN_PLACE;
    if (!type || call->out.count < 0 || call->out.base == MPI_IN_PLACE ||
        (is_in_place
             ? shape->has_root
             : call->in.datatype != call->out.datatype || call->in.count != call->out.count))
        return false;
    size_t count = (size_t)call->out.count;
    if (TT_UNLIKELY(tt_needs_a_copy(call, count * type->size, shadow)))
        return false;
    *even = (struct tt_even_call){is_in_place ? call->out.base : call->in.base,
                                  (void *)call->out.base, count * type->size, TUTTI_U8, 0};
    if (!shape->reduces)
        return true;
    const struct tt_mpi_op *known = tt_op_find(call->op);
    even->count = count;
    even->type = known ? type->equal : type->layout;
    if (known) {
        even->op = known->equal;
        return type->equal && (known->op_class & type->ops);
    }
    if (!users || type->size == 0 || type->size > TT_WIDEST_ELEMENT)
        return false;
    users->type = type;
    users->op = call->op;
    even->op = tt_hosts_op_lend(users);
    return even->op != 0;
}

/* Packing a few bytes on the stack is quicker than describing their gaps to Tutti. */
static __attribute__((noinline)) int tt_try_packed_bcast(struct tt_mpi_data data, int root,
                                                         const struct tt_shadow *shadow)
{
    char packed[TT_MOST_FAST_PACKED];
    const struct tt_mpi_type *type = tt_type_find(data.datatype);
    size_t count = (size_t)data.count;
    if (!type || !type->layout || type->size == 0 || !data.base || data.base == MPI_IN_PLACE ||
        count == 0 || count > sizeof packed || count * type->size > sizeof packed ||
        tt_elements_are_on_gpu(type, data.base, count))
        return TT_PASS_ON;
    if (shadow->rank == root)
        tt_tutti.pack(data.base, count, type->layout, packed);
    tutti_status status = tt_tutti.bcast(packed, count * type->size, TUTTI_U8, root, shadow->comm);
    if (status == TUTTI_OK && shadow->rank != root)
        tt_tutti.unpack((void *)data.base, count, type->layout, packed);
    return tt_mpi_result(shadow, status);
}

/* Gives a buffer's blocks in bytes, and returns where the last ends. That is SIZE_MAX unless they
 * lie in the order of their ranks. */
TT_FOLDED size_t tt_read_ascending(const struct tt_mpi_data *data, int blocks,
                                   struct tt_fast_blocks *read)
{
    const struct tt_mpi_type *type = data->has_many_types ? NULL : tt_plain_type(data->datatype);
    if (!data->counts.values || !data->displacements.values || (!type && !data->datatypes))
        return SIZE_MAX;
    size_t end = 0;
    for (int block = 0; block < blocks; block++) {
        MPI_Count count = tt_number(data->counts, block);
        MPI_Count place = tt_number(data->displacements, block);
        if (data->has_many_types && count > 0)
            type = tt_plain_type(data->datatypes[block]);
        if (count < 0 || (count > 0 && (!type || place < 0)))
            return SIZE_MAX;
        size_t start = count == 0 ? end : (size_t)place * (data->has_many_types ? 1 : type->size);
        if (start < end)
            return SIZE_MAX;
        read->counts[block] = count == 0 ? 0 : (size_t)count * type->size;
        read->offsets[block] = start;
        end = start + read->counts[block];
    }
    return end;
}

TT_FOLDED int tt_try_all_to_all(const struct tt_mpi_call *call, const struct tt_shadow *shadow)
{
    struct tt_fast_blocks in;
    struct tt_fast_blocks out;
    size_t in_bytes = tt_read_ascending(&call->in, shadow->size, &in);
    size_t out_bytes = tt_read_ascending(&call->out, shadow->size, &out);
    if (in_bytes == SIZE_MAX || out_bytes == SIZE_MAX || !tt_lie_apart(call, in_bytes, out_bytes) ||
        in.counts[shadow->rank] != out.counts[shadow->rank])
        return TT_PASS_ON;
    if (call->collective == TT_ALLTOALLV)
        return tt_mpi_result(shadow, tt_tutti.alltoallv(call->in.base, in.counts, in.offsets,
                                                        (void *)call->out.base, out.counts,
                                                        out.offsets, TUTTI_U8, shadow->comm));
    tutti_type bytes[TT_MOST_FAST_BLOCKS];
    for (int block = 0; block < TT_MOST_FAST_BLOCKS; block++)
        bytes[block] = TUTTI_U8;
    return tt_mpi_result(shadow,
                         tt_tutti.alltoallw(call->in.base, in.counts, (ptrdiff_t *)in.offsets,
                                            bytes, (void *)call->out.base, out.counts,
                                            (ptrdiff_t *)out.offsets, bytes, shadow->comm));
}

/* This is for the v calls in which one buffer has only this rank's block. */
TT_FOLDED int tt_try_own_and_all(const struct tt_mpi_call *call, const struct tt_shadow *shadow)
{
    bool scatters = call->collective == TT_SCATTERV;
    const struct tt_mpi_data *own = scatters ? &call->out : &call->in;
    const struct tt_mpi_data *all = scatters ? &call->in : &call->out;
    const struct tt_mpi_type *type = tt_plain_type(own->datatype);
    struct tt_fast_blocks blocks;
    if (!type || own->count < 0)
        return TT_PASS_ON;
    size_t bytes = (size_t)own->count * type->size;
    if (call->collective == TT_ALLGATHERV || call->root == shadow->rank) {
        size_t reach = tt_read_ascending(all, shadow->size, &blocks);
        if (reach == SIZE_MAX || blocks.counts[shadow->rank] != bytes ||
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

/* These two return TT_PASS_ON, having done nothing, if the call must take the general way. */
TT_FOLDED int tt_try_fast_request(const struct tt_mpi_call *call, struct tt_shadow *shadow,
                                  MPI_Request *handle)
{
    struct tt_even_call even;
    struct tt_mpi_request *request =
        tt_read_even(call, shadow, NULL, &even) ? tt_request_open(shadow, false) : NULL;
    if (!request)
        return TT_PASS_ON;
    return tt_request_launch(
        request,
        tt_call_evenly(call->collective, even, call->root, shadow->comm, &request->request),
        handle);
}

TT_FOLDED int tt_try_fast(const struct tt_mpi_call *call, const struct tt_shadow *shadow)
{
    enum tt_collective collective = call->collective;
    struct tt_hosts_op users;
    struct tt_even_call even;
    if (tt_read_even(call, shadow, &users, &even))
        return tt_mpi_result(shadow,
                             tt_call_evenly(collective, even, call->root, shadow->comm, NULL));
    if (collective == TT_BCAST)
        return tt_try_packed_bcast(call->out, call->root, shadow);
    if (call->in.base == MPI_IN_PLACE || call->out.base == MPI_IN_PLACE)
        return TT_PASS_ON;
    if (collective == TT_NEIGHBOR_ALLGATHER || collective == TT_NEIGHBOR_ALLTOALL)
        return tt_try_even_halo(call, shadow);
    if (shadow->size > TT_MOST_FAST_BLOCKS)
        return TT_PASS_ON;
    if (collective == TT_ALLGATHERV || collective == TT_GATHERV || collective == TT_SCATTERV)
        return tt_try_own_and_all(call, shadow);
    bool is_all_to_all = collective == TT_ALLTOALLV || collective == TT_ALLTOALLW;
    return is_all_to_all ? tt_try_all_to_all(call, shadow) : TT_PASS_ON;
}

#endif
