/* The handlers of the collectives, in all their forms. */
#include "mpi/fast.h"
#include "mpi/requests/requests.h"

/* Returns NULL if the call is the host's, as one with a bad root is. */
TT_FOLDED struct tt_shadow *shadow_for(enum tt_collective collective, int root, MPI_Comm comm)
{
    struct tt_shadow *shadow = tt_shadow_for(collective, comm);
    return shadow && root >= 0 && root < shadow->size ? shadow : NULL;
}

TT_FOLDED int serve_fast(const struct tt_mpi_call *call, MPI_Comm comm)
{
    const struct tt_shadow *shadow = shadow_for(call->collective, call->root, comm);
    return shadow ? tt_try_fast(call, shadow) : TT_PASS_ON;
}

TT_FOLDED int start_fast(const struct tt_mpi_call *call, MPI_Comm comm, MPI_Request *request)
{
    struct tt_shadow *shadow = shadow_for(call->collective, call->root, comm);
    return shadow && request ? tt_try_fast_request(call, shadow, request) : TT_PASS_ON;
}

static int run(const struct tt_mpi_call *call, struct tt_shadow *shadow)
{
    struct tt_operation operation;
    int result = tt_operation_open(&operation, call, shadow, TT_MPI_BLOCKING);
    if (result == MPI_SUCCESS)
        result = tt_operation_begin(&operation);
    if (result == MPI_SUCCESS)
        result = tt_mpi_result(shadow, tt_tutti.collective(&operation.call, shadow->comm));
    if (result == MPI_SUCCESS)
        result = tt_operation_end(&operation);
    tt_operation_close(&operation);
    return result;
}

static int serve(const struct tt_mpi_call *call, MPI_Comm comm, enum tt_mpi_form form,
                 MPI_Request *request)
{
    struct tt_shadow *shadow = shadow_for(call->collective, call->root, comm);
    if (!shadow)
        return TT_PASS_ON;
    if (form == TT_MPI_BLOCKING)
        return run(call, shadow);
    return request ? tt_request_make(call, shadow, form, request) : TT_PASS_ON;
}

/* In these macros, `parameters`, `arguments` and `fields` are lists in brackets. The first two
 * end with a comma unless they are empty. */
/* NOLINTBEGIN(bugprone-macro-parentheses): the arguments are types and lists */
/* clang-format off */
#define LIST(...) __VA_ARGS__
#define CALL(fields) (&(struct tt_mpi_call){LIST fields})
#define HOSTS(function) ((__typeof__(serve_##function) *)tt_hosts_function[TT_##function])

/* The fast path gets a description of its own, so that the compiler can keep that in registers. */
#define BLOCKING(name, parameters, arguments, fields) \
    static int serve_MPI_##name(LIST parameters MPI_Comm comm) \
    { \
        int result = serve_fast(CALL(fields), comm); \
        if (result == TT_PASS_ON) \
            result = serve(CALL(fields), comm, TT_MPI_BLOCKING, NULL); \
        if (result != TT_PASS_ON) \
            return result; \
        tt_count_passed_on(#name); \
        return HOSTS(MPI_##name)(LIST arguments comm); \
    }

#define NON_BLOCKING(name, parameters, arguments, fields) \
    static int serve_MPI_##name(LIST parameters MPI_Comm comm, MPI_Request *request) \
    { \
        int result = start_fast(CALL(fields), comm, request); \
        if (result == TT_PASS_ON) \
            result = serve(CALL(fields), comm, TT_MPI_NON_BLOCKING, request); \
        if (result != TT_PASS_ON) \
            return result; \
        tt_count_passed_on(#name); \
        return HOSTS(MPI_##name)(LIST arguments comm, request); \
    }

#define PERSISTENT(prefix, name, parameters, arguments, fields) \
    static int serve_##prefix##_##name(LIST parameters MPI_Comm comm, MPI_Info info, \
                                       MPI_Request *request) \
    { \
        int result = serve(CALL(fields), comm, TT_MPI_PERSISTENT, request); \
        if (result != TT_PASS_ON) \
            return result; \
        result = HOSTS(prefix##_##name)(LIST arguments comm, info, request); \
        if (result == MPI_SUCCESS) \
            tt_remember_passed_on(*request, #name); \
        return result; \
    }

#ifdef OPEN_MPI
#define EXTENSION(name, ...) PERSISTENT(MPIX, name, __VA_ARGS__)
#else
#define EXTENSION(name, ...)
#endif

#define ENTRIES(name, iname, form, ...) \
    BLOCKING(name##form, __VA_ARGS__) \
    NON_BLOCKING(iname##form, __VA_ARGS__) \
    PERSISTENT(MPI, name##_init##form, __VA_ARGS__) \
    EXTENSION(name##_init, __VA_ARGS__)

#define NUMBERS(array) {array, sizeof *(array) > sizeof(int)}

/* Each way to describe a buffer has its parameters, its arguments and its fields. */
#define EVEN(side, Void, Count, Place) Void *side##buf, Count side##count, MPI_Datatype side##type,
#define EVEN_ARGUMENTS(side) side##buf, side##count, side##type,
#define EVEN_FIELDS(side) {side##buf, side##type, .count = side##count}

#define UNEVEN(side, Void, Count, Place) \
    Void *side##buf, const Count side##counts[], const Place side##displs[], \
    MPI_Datatype side##type,
#define UNEVEN_ARGUMENTS(side) side##buf, side##counts, side##displs, side##type,
#define UNEVEN_FIELDS(side) \
    {side##buf, side##type, .counts = NUMBERS(side##counts), \
     .displacements = NUMBERS(side##displs), .is_uneven = true}

#define TYPED(side, Void, Count, Place) \
    Void *side##buf, const Count side##counts[], const Place side##displs[], \
    const MPI_Datatype side##types[],
#define TYPED_ARGUMENTS(side) side##buf, side##counts, side##displs, side##types,
#define TYPED_FIELDS(side) \
    {side##buf, .counts = NUMBERS(side##counts), .displacements = NUMBERS(side##displs), \
     .is_uneven = true, .has_many_types = true, .datatypes = side##types}

#define MOVE(name, iname, collective, IN, OUT, form, Count, Place) \
    ENTRIES(name, iname, form, (IN(send, const void, Count, Place) OUT(recv, void, Count, Place)), \
            (IN##_ARGUMENTS(send) OUT##_ARGUMENTS(recv)), \
            (collective, IN##_FIELDS(send), .out = OUT##_FIELDS(recv)))

#define ROOTED_MOVE(name, iname, collective, IN, OUT, form, Count, Place) \
    ENTRIES(name, iname, form, \
            (IN(send, const void, Count, Place) OUT(recv, void, Count, Place) int root,), \
            (IN##_ARGUMENTS(send) OUT##_ARGUMENTS(recv) root,), \
            (collective, IN##_FIELDS(send), OUT##_FIELDS(recv), .root = root))

#define VECTOR(buffer) {buffer, datatype, .count = count}

#define REDUCTION(name, iname, collective, form, Count) \
    ENTRIES(name, iname, form, \
            (const void *sendbuf, void *recvbuf, Count count, MPI_Datatype datatype, MPI_Op op,), \
            (sendbuf, recvbuf, count, datatype, op,), \
            (collective, VECTOR(sendbuf), VECTOR(recvbuf), .op = op))

#define ALL_ENTRIES(form, Count, Place) \
    ENTRIES(Bcast, Ibcast, form, (void *buffer, Count count, MPI_Datatype datatype, int root,), \
            (buffer, count, datatype, root,), \
            (TT_BCAST, VECTOR(buffer), VECTOR(buffer), .root = root)) \
    ENTRIES(Reduce, Ireduce, form, \
            (const void *sendbuf, void *recvbuf, Count count, MPI_Datatype datatype, MPI_Op op, \
             int root,), \
            (sendbuf, recvbuf, count, datatype, op, root,), \
            (TT_REDUCE, VECTOR(sendbuf), VECTOR(recvbuf), root, op)) \
    ENTRIES(Reduce_scatter, Ireduce_scatter, form, \
            (const void *sendbuf, void *recvbuf, const Count recvcounts[], MPI_Datatype datatype, \
             MPI_Op op,), \
            (sendbuf, recvbuf, recvcounts, datatype, op,), \
            (TT_REDUCE_SCATTER, {sendbuf, datatype, .counts = NUMBERS(recvcounts)}, \
             {recvbuf, .datatype = datatype}, .op = op)) \
    REDUCTION(Allreduce, Iallreduce, TT_ALLREDUCE, form, Count) \
    REDUCTION(Scan, Iscan, TT_SCAN, form, Count) \
    REDUCTION(Exscan, Iexscan, TT_EXSCAN, form, Count) \
    REDUCTION(Reduce_scatter_block, Ireduce_scatter_block, TT_REDUCE_SCATTER_BLOCK, form, Count) \
    ROOTED_MOVE(Gather, Igather, TT_GATHER, EVEN, EVEN, form, Count, Place) \
    ROOTED_MOVE(Gatherv, Igatherv, TT_GATHERV, EVEN, UNEVEN, form, Count, Place) \
    ROOTED_MOVE(Scatter, Iscatter, TT_SCATTER, EVEN, EVEN, form, Count, Place) \
    ROOTED_MOVE(Scatterv, Iscatterv, TT_SCATTERV, UNEVEN, EVEN, form, Count, Place) \
    MOVE(Allgather, Iallgather, TT_ALLGATHER, EVEN, EVEN, form, Count, Place) \
    MOVE(Allgatherv, Iallgatherv, TT_ALLGATHERV, EVEN, UNEVEN, form, Count, Place) \
    MOVE(Alltoall, Ialltoall, TT_ALLTOALL, EVEN, EVEN, form, Count, Place) \
    MOVE(Alltoallv, Ialltoallv, TT_ALLTOALLV, UNEVEN, UNEVEN, form, Count, Place) \
    MOVE(Alltoallw, Ialltoallw, TT_ALLTOALLW, TYPED, TYPED, form, Count, Place) \
    MOVE(Neighbor_allgather, Ineighbor_allgather, TT_NEIGHBOR_ALLGATHER, EVEN, EVEN, form, Count, \
         Place) \
    MOVE(Neighbor_allgatherv, Ineighbor_allgatherv, TT_NEIGHBOR_ALLGATHERV, EVEN, UNEVEN, form, \
         Count, Place) \
    MOVE(Neighbor_alltoall, Ineighbor_alltoall, TT_NEIGHBOR_ALLTOALL, EVEN, EVEN, form, Count, \
         Place) \
    MOVE(Neighbor_alltoallv, Ineighbor_alltoallv, TT_NEIGHBOR_ALLTOALLV, UNEVEN, UNEVEN, form, \
         Count, Place) \
    MOVE(Neighbor_alltoallw, Ineighbor_alltoallw, TT_NEIGHBOR_ALLTOALLW, TYPED, TYPED, form, \
         Count, MPI_Aint)

ENTRIES(Barrier, Ibarrier, , (), (), (.collective = TT_BARRIER))
ALL_ENTRIES(, int, int)
#ifndef OPEN_MPI
ALL_ENTRIES(_c, MPI_Count, MPI_Aint)
#endif
/* clang-format on */
/* NOLINTEND(bugprone-macro-parentheses) */

void tt_handle_collectives(void)
{
#define HANDLE(prefix, name, count) tt_handle(TT_##prefix##_##name, serve_##prefix##_##name);
    TT_COLLECTIVE_FUNCTIONS(HANDLE)
}
