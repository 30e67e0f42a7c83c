/* The host MPI and libtutti, both found at run time.
 *
 * The interposer links to neither. So it works under any MPI of its ABI, whatever that calls its
 * library and whenever the program loads it; the host's own PMIx and hwloc are loaded before Tutti
 * asks for them; and a shell or a child that inherits LD_PRELOAD loads nothing more. */
#ifndef TT_MPI_HOST_H
#define TT_MPI_HOST_H

#include <tutti.h>

#include "base/util.h"
#include "mpi/functions.h"

enum tt_abi {
    TT_ABI_OPENMPI,
    TT_ABI_MPICH,
    TT_ABI_STANDARD,
    TT_ABI_UNKNOWN,
};

#if defined TT_STANDARD_ABI
#define TT_OWN_ABI TT_ABI_STANDARD
#elif defined OPEN_MPI
#define TT_OWN_ABI TT_ABI_OPENMPI
#else
#define TT_OWN_ABI TT_ABI_MPICH
#endif

enum tt_abi tt_host_abi(void);

/* Returns whether the process has loaded an MPI by now. */
bool tt_host_find(void);

/* These return NULL if the host has none of that name. */
void *tt_host_variable(const char *name);
void *tt_host_function(const char *name);
/* Returns that function of a PMPI tool that lies between the interposer and the host, or NULL. */
void *tt_tool_function(const char *name, const void *hosts);

#ifdef OPEN_MPI
/* Its predefined handles are addresses in its library. Finding one is slow, so keep it. */
#undef OMPI_PREDEFINED_GLOBAL
#define OMPI_PREDEFINED_GLOBAL(type, global) ((type)tt_host_variable(#global))
#endif

/* clang-format off */
#define TT_HOST_SERVICES(X) \
    X(Iprobe) X(Isend) X(Issend) X(Irecv) X(Recv_init) X(Sendrecv) X(Cancel) X(Query_thread) \
    X(Allreduce) \
    X(Allgather) X(Error_string) X(Comm_rank) X(Comm_size) X(Comm_dup) X(Comm_create_group) \
    X(Comm_free) X(Comm_group) X(Comm_test_inter) X(Comm_create_keyval) X(Comm_free_keyval) \
    X(Comm_set_attr) X(Comm_call_errhandler) X(Comm_get_errhandler) X(Comm_set_errhandler) \
    X(Errhandler_free) X(Group_difference) X(Group_translate_ranks) X(Group_size) X(Group_free) \
    X(Topo_test) X(Cartdim_get) X(Cart_get) X(Graph_neighbors_count) X(Graph_neighbors) \
    X(Dist_graph_neighbors_count) X(Dist_graph_neighbors) X(Type_size_x) X(Type_get_extent_x) \
    X(Type_get_true_extent_x) X(Type_get_envelope) X(Type_get_contents) X(Type_contiguous) \
    X(Type_create_struct) X(Type_commit) X(Type_free) X(Type_create_keyval) X(Type_free_keyval) \
    X(Type_set_attr) X(Type_get_attr) X(Pack) X(Unpack) X(Op_commutative) X(Reduce_local)

#ifdef TT_HAS_LARGE_TYPES
#define TT_HOST_CALLS(X) TT_HOST_SERVICES(X) X(Type_get_envelope_c) X(Type_get_contents_c)
#else
#define TT_HOST_CALLS(X) TT_HOST_SERVICES(X)
#endif

#define TT_LIBRARY_CALLS(X) \
    X(init) X(finalize) X(last_error) X(rank) X(size) X(comm_create) X(comm_create_named) \
    X(comm_free) X(comm_abort) X(comm_set_graph) X(comm_set_grid) X(declare_dead) X(op_create) \
    X(opaque_type) X(type_create) X(type_free) X(type_describe) X(pack) X(unpack) \
    X(count_passed_on) X(is_left_to_host) X(barrier) X(bcast) X(allreduce) X(reduce) X(scan) \
    X(exscan) X(allgather) X(gather) X(scatter) X(alltoall) X(allgatherv) X(gatherv) X(scatterv) \
    X(alltoallv) X(reduce_scatter_block) X(neighbor_allgather) X(neighbor_alltoall) \
    X(collective) X(icollective) X(collective_init) X(alltoallw) \
    X(ibarrier) X(ibcast) X(iallreduce) X(ireduce) X(iscan) X(iexscan) X(iallgather) X(igather) \
    X(iscatter) X(ialltoall) X(ireduce_scatter_block) X(start) X(wait) X(test) X(progress) \
    X(request_free)
/* clang-format on */

#define TT_HOST_FIELD(name) __typeof__(PMPI_##name) *name;     // NOLINT(bugprone-macro-*)
#define TT_LIBRARY_FIELD(name) __typeof__(tutti_##name) *name; // NOLINT(bugprone-macro-*)

/* The large-count calls are NULL in a host that is older than the mpi.h of this build. */
extern struct tt_host_mpi {
    MPI_Comm world;
    MPI_Comm null_comm;
    MPI_Datatype null_type;
    MPI_Request null_request;
    MPI_Op null_op;
    MPI_Info null_info;
    MPI_Datatype packed;
    MPI_Datatype integer;
    MPI_Errhandler errors_return;
    TT_HOST_CALLS(TT_HOST_FIELD)
} tt_host;

extern struct tt_library {
    TT_LIBRARY_CALLS(TT_LIBRARY_FIELD)
} tt_tutti;

/* Fills `tt_host`. Returns false if the host is of another ABI. */
bool tt_host_load(void);

/* Fills `tt_tutti`. Returns NULL, or why it cannot. */
const char *tt_library_load(void);

#endif
