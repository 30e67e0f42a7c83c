#include <stdlib.h>

#include "mpi/calls.h"

int tt_operation_open(struct tt_operation *operation, const struct tt_mpi_call *call,
                      struct tt_shadow *shadow, enum tt_mpi_form form)
{
    operation->shadow = shadow;
    operation->collective = call->collective;
    operation->call = (tutti_call){sizeof(tutti_call), (tutti_collective_kind)call->collective,
                                   .root = call->root};
    tt_buffer_init(&operation->in);
    tt_buffer_init(&operation->out);
    operation->reads_output = false;
    operation->writes_output = true;
    operation->hosts_op.type = NULL;
    operation->gathered = NULL;
    int result = tt_is_halo(call->collective) && !shadow->has_neighbors ? tt_copy_topology(shadow)
                                                                        : MPI_SUCCESS;
    if (result != MPI_SUCCESS)
        return result;
    result = tt_shapes[call->collective].reduces ? tt_describe_reduction(operation, call, form)
                                                 : tt_describe_move(operation, call);
    if (result != MPI_ERR_NO_MEM)
        return result;
    return tt_mpi_abandon(shadow, MPI_ERR_NO_MEM, "%s: out of memory for packed data",
                          tt_collective_names[call->collective]);
}

int tt_operation_begin(const struct tt_operation *operation)
{
    int result = MPI_SUCCESS;
    if (operation->in.is_copy)
        result = tt_buffer_convert(&operation->in, true, operation->shadow);
    if (result == MPI_SUCCESS && operation->out.is_copy && operation->reads_output)
        result = tt_buffer_convert(&operation->out, true, operation->shadow);
    return result;
}

int tt_operation_end(const struct tt_operation *operation)
{
    if (!operation->out.is_copy || !operation->writes_output)
        return MPI_SUCCESS;
    if (operation->gathered)
        tt_reduce_gathered(operation);
    return tt_buffer_convert(&operation->out, false, operation->shadow);
}

void tt_operation_close(struct tt_operation *operation)
{
    tt_buffer_close(&operation->in);
    tt_buffer_close(&operation->out);
    if (operation->hosts_op.type) {
        free(operation->hosts_op.scratch);
        free(operation->gathered);
    }
}
