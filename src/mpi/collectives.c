/* The calls that Tutti serves. Arguments that MPI forbids go to the host, for its usual errors. */
#include "mpi/interposer.h"

TT_EXPORT int MPI_Barrier(MPI_Comm comm)
{
    tutti_comm *twin = tt_mpi_twin(comm);
    if (twin)
        return tt_mpi_result(tutti_barrier(twin), comm);
    tutti_count_passed_on(tt_mpi_world, "barrier");
    return PMPI_Barrier(comm);
}

TT_EXPORT int MPI_Allreduce(const void *in, void *out, int count, MPI_Datatype datatype,
                            MPI_Op mpi_op, MPI_Comm comm)
{
    tutti_type type = 0;
    tutti_op op = 0;
    bool is_known =
        count >= 0 && out != MPI_IN_PLACE && tt_mpi_reduction(datatype, mpi_op, &type, &op);
    tutti_comm *twin = is_known ? tt_mpi_twin(comm) : NULL;
    if (!twin) {
        tutti_count_passed_on(tt_mpi_world, "allreduce");
        return PMPI_Allreduce(in, out, count, datatype, mpi_op, comm);
    }
    return tt_mpi_result(
        tutti_allreduce(in == MPI_IN_PLACE ? out : in, out, (size_t)count, type, op, twin), comm);
}

/* Ranks may describe the same bytes with different datatypes, so every datatype is served. */
TT_EXPORT int MPI_Bcast(void *buffer, int count, MPI_Datatype datatype, int root, MPI_Comm comm)
{
    tutti_comm *twin = tt_mpi_twin(comm);
    if (!twin || count < 0 || root < 0 || root >= tutti_size(twin) || buffer == MPI_IN_PLACE ||
        datatype == MPI_DATATYPE_NULL) {
        tutti_count_passed_on(tt_mpi_world, "bcast");
        return PMPI_Bcast(buffer, count, datatype, root, comm);
    }
    bool is_root = tutti_rank(twin) == root;
    struct tt_mpi_bytes bytes;
    int result = tt_mpi_bytes_open(buffer, count, datatype, is_root, &bytes);
    if (result != MPI_SUCCESS)
        PMPI_Comm_call_errhandler(comm, result);
    /* A null buffer has the call refused, so that the other ranks do not wait for this one. */
    void *data = result == MPI_SUCCESS ? bytes.data : NULL;
    int moved = tt_mpi_result(tutti_bcast(data, bytes.size, TUTTI_U8, root, twin), comm);
    result = tt_mpi_bytes_close(buffer, count, datatype, !is_root && moved == MPI_SUCCESS, &bytes);
    return moved != MPI_SUCCESS ? moved : result;
}
