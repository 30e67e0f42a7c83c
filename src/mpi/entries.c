/* The handlers of the blocking collectives. */
#include "base/shape.h"
#include "mpi/calls.h"

/* Tutti takes one address for both buffers to mean in place, and refuses any other overlap. To a
 * host, they are just two buffers. */
TT_FOLDED bool needs_a_copy(const struct tt_mpi_call *call, size_t bytes,
                            const struct tt_shadow *shadow)
{
    const struct tt_shape *shape = &tt_shapes[call->collective];
    uintptr_t in = (uintptr_t)call->in.base;
    uintptr_t out = (uintptr_t)call->out.base;
    size_t all = bytes * (size_t)shadow->size;
    if (call->in.base == MPI_IN_PLACE)
        return shape->out == TT_OWN_BLOCK && shadow->rank > 0;
    if (shape->in == TT_VECTOR && in == out)
        return false;
    return in < out + (shape->out == TT_ALL_BLOCKS ? all : bytes) &&
           out < in + (shape->in == TT_ALL_BLOCKS ? all : bytes);
}

/* Returns NULL if the call is the host's, as one with a bad root is. */
TT_FOLDED const struct tt_shadow *shadow_for(const struct tt_mpi_call *call, MPI_Comm comm)
{
    const struct tt_shadow *shadow = tt_shadow_for(call->collective, comm);
    return shadow && call->root >= 0 && call->root < shadow->size ? shadow : NULL;
}

/* Most calls have one predefined type and even counts, and need nothing translated but handles. */
TT_FOLDED int take_fast_path(const struct tt_mpi_call *call, MPI_Comm comm)
{
    const struct tt_shape *shape = &tt_shapes[call->collective];
    const struct tt_shadow *shadow = shadow_for(call, comm);
    if (!shadow || shape->counts != TT_EVEN_COUNTS)
        return TT_PASS_ON;
    const struct tt_mpi_type *type = tt_type_bucket(call->out.datatype);
    bool is_in_place = call->in.base == MPI_IN_PLACE;
    if (!type->is_plain || call->out.count < 0 || call->out.base == MPI_IN_PLACE ||
        (is_in_place
             ? shape->has_root
             : call->in.datatype != call->out.datatype || call->in.count != call->out.count))
        return TT_PASS_ON;
    const struct tt_mpi_op *op = shape->reduces ? tt_op_find(call->op) : NULL;
    if (shape->reduces && (!op || !type->equal || !(op->op_class & type->ops)))
        return TT_PASS_ON;
    size_t count = (size_t)call->out.count;
    if (TT_UNLIKELY(needs_a_copy(call, count * type->size, shadow)))
        return TT_PASS_ON;
    return tt_mpi_result(
        shadow,
        tt_call_evenly(call->collective, is_in_place ? call->out.base : call->in.base,
                       (void *)call->out.base, op ? count : count * type->size,
                       op ? type->equal : TUTTI_U8, op ? op->equal : 0, call->root, shadow->comm));
}

static int serve_in_full(const struct tt_mpi_call *call, MPI_Comm comm)
{
    const struct tt_shadow *shadow = shadow_for(call, comm);
    int result = TT_PASS_ON;
    if (shadow)
        result = (tt_shapes[call->collective].reduces ? tt_mpi_reduce : tt_mpi_move)(call, shadow);
    if (result == TT_PASS_ON)
        tt_count_passed_on(tt_collective_names[call->collective]);
    return result;
}

static int serve_Barrier(MPI_Comm comm)
{
    const struct tt_shadow *shadow = tt_shadow_for(TT_BARRIER, comm);
    if (shadow)
        return tt_mpi_result(shadow, tt_tutti.barrier(shadow->comm));
    tt_count_passed_on(tt_collective_names[TT_BARRIER]);
    return TT_HOSTS(Barrier)(comm);
}

/* Defines the handler of MPI_`name`. Its `parameters` and `arguments` are lists in brackets. The
 * fast path gets a description of its own, so that the compiler can keep that one in registers. */
#define ENTRY(name, parameters, arguments, ...)                                                    \
    static int serve_##name parameters                                                             \
    {                                                                                              \
        int result = take_fast_path(&(struct tt_mpi_call){__VA_ARGS__}, comm);                     \
        if (result == TT_PASS_ON)                                                                  \
            result = serve_in_full(&(struct tt_mpi_call){__VA_ARGS__}, comm);                      \
        return result == TT_PASS_ON ? TT_HOSTS(name) arguments : result;                           \
    }

#define EVEN(buffer, type, elements)                                                               \
    {                                                                                              \
        buffer, type, .count = (elements)                                                          \
    }
#define NUMBERS(array)                                                                             \
    {                                                                                              \
        array, sizeof *(array) > sizeof(int)                                                       \
    }
#define UNEVEN(buffer, type, sizes, places)                                                        \
    {                                                                                              \
        buffer, type, .counts = NUMBERS(sizes), .displacements = NUMBERS(places)                   \
    }

/* NOLINTBEGIN(bugprone-macro-parentheses): the arguments are types */
/* clang-format off */
#define REDUCTION(name, collective, Count) \
    ENTRY(name, (const void *sendbuf, void *recvbuf, Count count, MPI_Datatype datatype, \
                 MPI_Op op, MPI_Comm comm), \
          (sendbuf, recvbuf, count, datatype, op, comm), \
          collective, EVEN(sendbuf, datatype, count), EVEN(recvbuf, datatype, count), .op = op)

#define EXCHANGE(name, collective, Count) \
    ENTRY(name, (const void *sendbuf, Count sendcount, MPI_Datatype sendtype, \
                 void *recvbuf, Count recvcount, MPI_Datatype recvtype, MPI_Comm comm), \
          (sendbuf, sendcount, sendtype, recvbuf, recvcount, recvtype, comm), \
          collective, EVEN(sendbuf, sendtype, sendcount), .out = EVEN(recvbuf, recvtype, recvcount))

#define ROOTED(name, collective, Count) \
    ENTRY(name, (const void *sendbuf, Count sendcount, MPI_Datatype sendtype, \
                 void *recvbuf, Count recvcount, MPI_Datatype recvtype, int root, MPI_Comm comm), \
          (sendbuf, sendcount, sendtype, recvbuf, recvcount, recvtype, root, comm), \
          collective, EVEN(sendbuf, sendtype, sendcount), EVEN(recvbuf, recvtype, recvcount), \
          .root = root)

#define ALL_ENTRIES(form, Count, Place) \
    REDUCTION(Allreduce##form, TT_ALLREDUCE, Count) \
    REDUCTION(Scan##form, TT_SCAN, Count) \
    REDUCTION(Exscan##form, TT_EXSCAN, Count) \
    REDUCTION(Reduce_scatter_block##form, TT_REDUCE_SCATTER_BLOCK, Count) \
    EXCHANGE(Allgather##form, TT_ALLGATHER, Count) \
    EXCHANGE(Alltoall##form, TT_ALLTOALL, Count) \
    ROOTED(Gather##form, TT_GATHER, Count) \
    ROOTED(Scatter##form, TT_SCATTER, Count) \
    \
    ENTRY(Bcast##form, \
          (void *buffer, Count count, MPI_Datatype datatype, int root, MPI_Comm comm), \
          (buffer, count, datatype, root, comm), \
          TT_BCAST, EVEN(buffer, datatype, count), EVEN(buffer, datatype, count), .root = root) \
    ENTRY(Reduce##form, \
          (const void *sendbuf, void *recvbuf, Count count, MPI_Datatype datatype, MPI_Op op, \
           int root, MPI_Comm comm), \
          (sendbuf, recvbuf, count, datatype, op, root, comm), \
          TT_REDUCE, EVEN(sendbuf, datatype, count), EVEN(recvbuf, datatype, count), root, op) \
    ENTRY(Reduce_scatter##form, \
          (const void *sendbuf, void *recvbuf, const Count recvcounts[], MPI_Datatype datatype, \
           MPI_Op op, MPI_Comm comm), \
          (sendbuf, recvbuf, recvcounts, datatype, op, comm), \
          TT_REDUCE_SCATTER, {sendbuf, datatype, .counts = NUMBERS(recvcounts)}, \
          EVEN(recvbuf, datatype, 0), .op = op) \
    ENTRY(Allgatherv##form, \
          (const void *sendbuf, Count sendcount, MPI_Datatype sendtype, void *recvbuf, \
           const Count recvcounts[], const Place displs[], MPI_Datatype recvtype, MPI_Comm comm), \
          (sendbuf, sendcount, sendtype, recvbuf, recvcounts, displs, recvtype, comm), \
          TT_ALLGATHERV, EVEN(sendbuf, sendtype, sendcount), \
          .out = UNEVEN(recvbuf, recvtype, recvcounts, displs)) \
    ENTRY(Gatherv##form, \
          (const void *sendbuf, Count sendcount, MPI_Datatype sendtype, void *recvbuf, \
           const Count recvcounts[], const Place displs[], MPI_Datatype recvtype, int root, \
           MPI_Comm comm), \
          (sendbuf, sendcount, sendtype, recvbuf, recvcounts, displs, recvtype, root, comm), \
          TT_GATHERV, EVEN(sendbuf, sendtype, sendcount), \
          UNEVEN(recvbuf, recvtype, recvcounts, displs), .root = root) \
    ENTRY(Scatterv##form, \
          (const void *sendbuf, const Count sendcounts[], const Place displs[], \
           MPI_Datatype sendtype, void *recvbuf, Count recvcount, MPI_Datatype recvtype, int root, \
           MPI_Comm comm), \
          (sendbuf, sendcounts, displs, sendtype, recvbuf, recvcount, recvtype, root, comm), \
          TT_SCATTERV, UNEVEN(sendbuf, sendtype, sendcounts, displs), \
          EVEN(recvbuf, recvtype, recvcount), .root = root) \
    ENTRY(Alltoallv##form, \
          (const void *sendbuf, const Count sendcounts[], const Place sdispls[], \
           MPI_Datatype sendtype, void *recvbuf, const Count recvcounts[], const Place rdispls[], \
           MPI_Datatype recvtype, MPI_Comm comm), \
          (sendbuf, sendcounts, sdispls, sendtype, recvbuf, recvcounts, rdispls, recvtype, comm), \
          TT_ALLTOALLV, UNEVEN(sendbuf, sendtype, sendcounts, sdispls), \
          .out = UNEVEN(recvbuf, recvtype, recvcounts, rdispls))
/* clang-format on */
/* NOLINTEND(bugprone-macro-parentheses) */

ALL_ENTRIES(, int, int)
#ifdef TT_HAS_LARGE_COUNTS
ALL_ENTRIES(_c, MPI_Count, MPI_Aint)
#endif

void tt_handle_collectives(void)
{
#define HANDLE(prefix, name, count) tt_handle(TT_##prefix##_##name, serve_##name);
    TT_SERVED(HANDLE)
}
