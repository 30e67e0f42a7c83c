/* The MPI functions that the interposer stands in for. Each is listed as X(prefix, name, number of
 * arguments), and is exported both as MPI_name and as PMPI_name.
 *
 * An interposer serves hosts that are newer than the mpi.h of its build, so the lists go by what
 * any host of the ABI may have. */
#ifndef TT_MPI_FUNCTIONS_H
#define TT_MPI_FUNCTIONS_H

#include <stdint.h>

#ifdef TT_STANDARD_ABI
#include "mpi/standard_abi.h"
#else
#include <mpi.h>
#endif

/* clang-format off */
#define TT_BLOCKING_FORM(X, form) \
    X(MPI, Bcast##form, 5) X(MPI, Allreduce##form, 6) X(MPI, Reduce##form, 7) \
    X(MPI, Scan##form, 6) X(MPI, Exscan##form, 6) X(MPI, Allgather##form, 7) \
    X(MPI, Gather##form, 8) X(MPI, Scatter##form, 8) X(MPI, Alltoall##form, 7) \
    X(MPI, Allgatherv##form, 8) X(MPI, Gatherv##form, 9) X(MPI, Scatterv##form, 9) \
    X(MPI, Alltoallv##form, 9) X(MPI, Alltoallw##form, 9) X(MPI, Reduce_scatter##form, 6) \
    X(MPI, Reduce_scatter_block##form, 6) X(MPI, Neighbor_allgather##form, 7) \
    X(MPI, Neighbor_allgatherv##form, 8) X(MPI, Neighbor_alltoall##form, 7) \
    X(MPI, Neighbor_alltoallv##form, 9) X(MPI, Neighbor_alltoallw##form, 9)

#define TT_NON_BLOCKING_FORM(X, form) \
    X(MPI, Ibcast##form, 6) X(MPI, Iallreduce##form, 7) X(MPI, Ireduce##form, 8) \
    X(MPI, Iscan##form, 7) X(MPI, Iexscan##form, 7) X(MPI, Iallgather##form, 8) \
    X(MPI, Igather##form, 9) X(MPI, Iscatter##form, 9) X(MPI, Ialltoall##form, 8) \
    X(MPI, Iallgatherv##form, 9) X(MPI, Igatherv##form, 10) X(MPI, Iscatterv##form, 10) \
    X(MPI, Ialltoallv##form, 10) X(MPI, Ialltoallw##form, 10) X(MPI, Ireduce_scatter##form, 7) \
    X(MPI, Ireduce_scatter_block##form, 7) X(MPI, Ineighbor_allgather##form, 8) \
    X(MPI, Ineighbor_allgatherv##form, 9) X(MPI, Ineighbor_alltoall##form, 8) \
    X(MPI, Ineighbor_alltoallv##form, 10) X(MPI, Ineighbor_alltoallw##form, 10)

#define TT_PERSISTENT_FORM(X, P, form) \
    X(P, Bcast_init##form, 7) X(P, Allreduce_init##form, 8) X(P, Reduce_init##form, 9) \
    X(P, Scan_init##form, 8) X(P, Exscan_init##form, 8) X(P, Allgather_init##form, 9) \
    X(P, Gather_init##form, 10) X(P, Scatter_init##form, 10) X(P, Alltoall_init##form, 9) \
    X(P, Allgatherv_init##form, 10) X(P, Gatherv_init##form, 11) X(P, Scatterv_init##form, 11) \
    X(P, Alltoallv_init##form, 11) X(P, Alltoallw_init##form, 11) \
    X(P, Reduce_scatter_init##form, 8) X(P, Reduce_scatter_block_init##form, 8) \
    X(P, Neighbor_allgather_init##form, 9) X(P, Neighbor_allgatherv_init##form, 10) \
    X(P, Neighbor_alltoall_init##form, 9) X(P, Neighbor_alltoallv_init##form, 11) \
    X(P, Neighbor_alltoallw_init##form, 11)

/* Open MPI 4 has persistent collectives as an extension, and no Open MPI has large counts. */
#ifdef OPEN_MPI
#define TT_EXTENSIONS(X) X(MPIX, Barrier_init, 3) TT_PERSISTENT_FORM(X, MPIX, )
#else
#define TT_EXTENSIONS(X) \
    TT_BLOCKING_FORM(X, _c) TT_NON_BLOCKING_FORM(X, _c) TT_PERSISTENT_FORM(X, MPI, _c)
#endif
#if MPI_VERSION >= 4 && !defined OPEN_MPI
#define TT_HAS_LARGE_TYPES
#endif

#define TT_COLLECTIVE_FUNCTIONS(X) \
    X(MPI, Barrier, 1) X(MPI, Ibarrier, 2) X(MPI, Barrier_init, 3) TT_BLOCKING_FORM(X, ) \
    TT_NON_BLOCKING_FORM(X, ) TT_PERSISTENT_FORM(X, MPI, ) TT_EXTENSIONS(X)

/* These may be given the interposer's requests, or must move them while they wait. */
#define TT_REQUEST_FUNCTIONS(X) \
    X(MPI, Start, 1) X(MPI, Startall, 2) X(MPI, Request_free, 1) \
    X(MPI, Wait, 2) X(MPI, Waitall, 3) X(MPI, Waitany, 4) X(MPI, Waitsome, 5) \
    X(MPI, Test, 3) X(MPI, Testall, 4) X(MPI, Testany, 5) X(MPI, Testsome, 5) \
    X(MPI, Request_get_status, 3) X(MPI, Request_get_status_all, 4) \
    X(MPI, Request_get_status_any, 5) X(MPI, Request_get_status_some, 5) \
    X(MPI, Send, 6) X(MPI, Ssend, 6) X(MPI, Recv, 7) X(MPI, Sendrecv, 12) \
    X(MPI, Probe, 4) X(MPI, Iprobe, 5) X(MPI, Type_free, 1) X(MPI, Op_free, 1)

/* These take a communicator first, and last the place for a new one, which they finish making. */
#define TT_CONSTRUCTORS(X) \
    X(MPI, Comm_dup, 2) X(MPI, Comm_dup_with_info, 3) X(MPI, Comm_create, 3) \
    X(MPI, Comm_create_group, 4) X(MPI, Comm_split, 4) X(MPI, Comm_split_type, 5) \
    X(MPI, Intercomm_merge, 3) X(MPI, Cart_create, 6) X(MPI, Cart_sub, 3) \
    X(MPI, Graph_create, 6) X(MPI, Dist_graph_create, 9) X(MPI, Dist_graph_create_adjacent, 10) \
    X(MPIX, Comm_shrink, 2)

#define TT_ALL_FUNCTIONS(X) \
    TT_COLLECTIVE_FUNCTIONS(X) TT_REQUEST_FUNCTIONS(X) TT_CONSTRUCTORS(X) \
    X(MPI, Init, 2) X(MPI, Init_thread, 4) X(MPI, Error_string, 3) \
    X(MPI, Session_init, 3) X(MPI, Session_finalize, 1) \
    X(MPI, Comm_idup, 3) X(MPI, Comm_idup_with_info, 4) X(MPI, Comm_create_from_group, 5) \
    X(MPI, Comm_free, 1) X(MPI, Comm_disconnect, 1) X(MPIX, Comm_revoke, 1)

/* Every argument of these functions is an integer or a pointer, and on Linux each such argument
 * fills one register or one slot of the stack. So a function can hand its arguments on as words,
 * without knowing their types, or even the ABI of the MPI that they are for. TT_WORDS(3, word) is
 * `word w1, word w2, word w3`, and without the type it names them. */
typedef uintptr_t tt_word;
#define TT_WORDS(count, type) TT_WORDS_##count(type)
#define TT_WORDS_1(type) type w1
#define TT_WORDS_2(type) TT_WORDS_1(type), type w2
#define TT_WORDS_3(type) TT_WORDS_2(type), type w3
#define TT_WORDS_4(type) TT_WORDS_3(type), type w4
#define TT_WORDS_5(type) TT_WORDS_4(type), type w5
#define TT_WORDS_6(type) TT_WORDS_5(type), type w6
#define TT_WORDS_7(type) TT_WORDS_6(type), type w7
#define TT_WORDS_8(type) TT_WORDS_7(type), type w8
#define TT_WORDS_9(type) TT_WORDS_8(type), type w9
#define TT_WORDS_10(type) TT_WORDS_9(type), type w10
#define TT_WORDS_11(type) TT_WORDS_10(type), type w11
#define TT_WORDS_12(type) TT_WORDS_11(type), type w12
#define TT_CALL_WITH_WORDS(function, count) \
    ((int (*)(TT_WORDS(count, tt_word)))(function))(TT_WORDS(count, ))
/* clang-format on */

#define TT_NUMBER_FUNCTION(prefix, name, count) TT_##prefix##_##name,
enum tt_mpi_function {
    TT_ALL_FUNCTIONS(TT_NUMBER_FUNCTION) TT_MPI_FUNCTIONS
};

/* This has the host's own version of each function, or NULL where the host has none. */
extern void *tt_hosts_function[TT_MPI_FUNCTIONS];
/* This gives the host's function with its real type, if this mpi.h declares it. */
#define TT_HOSTS(name) ((__typeof__(PMPI_##name) *)tt_hosts_function[TT_MPI_##name])

/* This has the handler of each function, which takes its calls if the host has it at all. */
extern void *tt_handlers[TT_MPI_FUNCTIONS];

static inline void tt_handle(enum tt_mpi_function function, void *handler)
{
    tt_handlers[function] = handler;
}

#endif
