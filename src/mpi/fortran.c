/* MPI's names in Fortran, where the host's bindings would go round the C ones.
 *
 * Open MPI's always do. MPICH's do so only in mpi_f08, for calls without a buffer. In mpi_f08 a
 * handle is a record of one integer and the error code is optional, so one function serves all. */
#include "mpi/interposer.h"

#ifdef OPEN_MPI
#define ALSO_FOR_MPIF_H(name)                                                                      \
    TT_EXPORT __typeof__(mpi_##name##_f08_) mpi_##name##_                                          \
        __attribute__((alias("mpi_" #name "_f08_")));
#define COMM (tt_host_load() ? tt_host.Comm_f2c(*comm) : NULL)
#else
#define ALSO_FOR_MPIF_H(name)
#define COMM MPI_Comm_f2c(*comm)
#endif

/* Defines `name` with the parameters that follow `call`, and then the error code. */
#define BINDING(name, call, ...)                                                                   \
    TT_EXPORT void mpi_##name##_f08_(__VA_ARGS__ MPI_Fint *error);                                 \
    TT_EXPORT void mpi_##name##_f08_(__VA_ARGS__ MPI_Fint *error)                                  \
    {                                                                                              \
        int result = call;                                                                         \
        if (error)                                                                                 \
            *error = result;                                                                       \
    }                                                                                              \
    ALSO_FOR_MPIF_H(name)

typedef const MPI_Fint *integer;

BINDING(init, MPI_Init(NULL, NULL), )
BINDING(init_thread, MPI_Init_thread(NULL, NULL, *required, provided), integer required,
        MPI_Fint *provided, )
BINDING(barrier, MPI_Barrier(COMM), integer comm, )

#ifdef OPEN_MPI

/* Fortran's MPI_IN_PLACE and MPI_BOTTOM are variables, known by their addresses. */
static void *buffer(void *address)
{
    tt_host_load();
    if (address == tt_host.fortran_in_place)
        return MPI_IN_PLACE;
    return address == tt_host.fortran_bottom ? MPI_BOTTOM : address;
}

static MPI_Datatype type_of(integer handle)
{
    return tt_host_load() ? tt_host.Type_f2c(*handle) : NULL;
}

static MPI_Op op_of(integer handle)
{
    return tt_host_load() ? tt_host.Op_f2c(*handle) : NULL;
}

#define REDUCTION(name, in_c)                                                                      \
    BINDING(name, in_c(buffer(in), buffer(out), *count, type_of(type), op_of(op), COMM), void *in, \
            void *out, integer count, integer type, integer op, integer comm, )

#define EXCHANGE(name, in_c)                                                                       \
    BINDING(name,                                                                                  \
            in_c(buffer(in), *in_count, type_of(in_type), buffer(out), *out_count,                 \
                 type_of(out_type), COMM),                                                         \
            void *in, integer in_count, integer in_type, void *out, integer out_count,             \
            integer out_type, integer comm, )

#define ROOTED(name, in_c)                                                                         \
    BINDING(name,                                                                                  \
            in_c(buffer(in), *in_count, type_of(in_type), buffer(out), *out_count,                 \
                 type_of(out_type), *root, COMM),                                                  \
            void *in, integer in_count, integer in_type, void *out, integer out_count,             \
            integer out_type, integer root, integer comm, )

REDUCTION(allreduce, MPI_Allreduce)
REDUCTION(scan, MPI_Scan)
REDUCTION(exscan, MPI_Exscan)
REDUCTION(reduce_scatter_block, MPI_Reduce_scatter_block)
EXCHANGE(allgather, MPI_Allgather)
EXCHANGE(alltoall, MPI_Alltoall)
ROOTED(gather, MPI_Gather)
ROOTED(scatter, MPI_Scatter)

BINDING(bcast, MPI_Bcast(buffer(data), *count, type_of(type), *root, COMM), void *data,
        integer count, integer type, integer root, integer comm, )
BINDING(reduce, MPI_Reduce(buffer(in), buffer(out), *count, type_of(type), op_of(op), *root, COMM),
        void *in, void *out, integer count, integer type, integer op, integer root, integer comm, )
BINDING(reduce_scatter,
        MPI_Reduce_scatter(buffer(in), buffer(out), counts, type_of(type), op_of(op), COMM),
        void *in, void *out, integer counts, integer type, integer op, integer comm, )
BINDING(allgatherv,
        MPI_Allgatherv(buffer(in), *count, type_of(in_type), buffer(out), counts, places,
                       type_of(out_type), COMM),
        void *in, integer count, integer in_type, void *out, integer counts, integer places,
        integer out_type, integer comm, )
BINDING(gatherv,
        MPI_Gatherv(buffer(in), *count, type_of(in_type), buffer(out), counts, places,
                    type_of(out_type), *root, COMM),
        void *in, integer count, integer in_type, void *out, integer counts, integer places,
        integer out_type, integer root, integer comm, )
BINDING(scatterv,
        MPI_Scatterv(buffer(in), counts, places, type_of(in_type), buffer(out), *count,
                     type_of(out_type), *root, COMM),
        void *in, integer counts, integer places, integer in_type, void *out, integer count,
        integer out_type, integer root, integer comm, )
BINDING(alltoallv,
        MPI_Alltoallv(buffer(in), in_counts, in_places, type_of(in_type), buffer(out), out_counts,
                      out_places, type_of(out_type), COMM),
        void *in, integer in_counts, integer in_places, integer in_type, void *out,
        integer out_counts, integer out_places, integer out_type, integer comm, )

#endif
