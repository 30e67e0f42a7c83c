/* A collective call in MPI's terms, for all its forms and languages, and the same in Tutti's. */
#ifndef TT_MPI_CALLS_H
#define TT_MPI_CALLS_H

#include "base/shape.h"
#include "mpi/types/buffers.h"

enum tt_mpi_form {
    TT_MPI_BLOCKING,
    TT_MPI_NON_BLOCKING,
    TT_MPI_PERSISTENT,
};

/* A reduction describes both buffers alike. A broadcast has only `out`. */
struct tt_mpi_call {
    enum tt_collective collective;
    struct tt_mpi_data in;
    struct tt_mpi_data out;
    int root;
    MPI_Op op;
};

/* An op that only the host's MPI_Reduce_local can apply, such as a user's. */
struct tt_hosts_op {
    const struct tt_mpi_type *type;
    MPI_Op op;
    /* If the type is not plain, the op works in two buffers of `batch` elements. */
    size_t batch;
    void *scratch;
    void *operands[2];
};

/* An operation is a call that has been translated. It must stay where it is. */
struct tt_operation {
    const struct tt_shadow *shadow;
    enum tt_collective collective;
    tutti_call call;
    struct tt_mpi_buffer in;
    struct tt_mpi_buffer out;
    bool reads_output; /* so a copy of that must be filled too */
    bool writes_output;
    struct tt_hosts_op hosts_op; /* it has no type unless it is needed */

    /* A request with the host's op gathers the operands, and reduces the first so many as it ends.
     */
    char *gathered;
    int operands;
};

/* These return an MPI error code, and have raised it. The first may also return TT_PASS_ON, and the
 * operation must be closed whatever it returns. The next two go around each run of the call. */
int tt_operation_open(struct tt_operation *operation, const struct tt_mpi_call *call,
                      struct tt_shadow *shadow, enum tt_mpi_form form);
int tt_operation_begin(const struct tt_operation *operation);
int tt_operation_end(const struct tt_operation *operation);
void tt_operation_close(struct tt_operation *operation);

/* These describe the buffers and the call. They may return MPI_ERR_NO_MEM without raising it.
 * Ranks may describe the same bytes with different datatypes, so a move is served with any. */
int tt_describe_move(struct tt_operation *operation, const struct tt_mpi_call *call);
int tt_describe_reduction(struct tt_operation *operation, const struct tt_mpi_call *call,
                          enum tt_mpi_form form);
/* Fills the copy of the output from what a request has gathered. */
void tt_reduce_gathered(const struct tt_operation *operation);

/* hosts_op.c */
/* Makes room for the op to work on up to `count` elements. Returns false if there is none. */
bool tt_hosts_op_prepare(struct tt_hosts_op *hosts_op, size_t count);
/* Sets out = a op b, on packed elements. `out` may be `b`. */
void tt_hosts_op_apply(const struct tt_hosts_op *hosts_op, void *out, const void *a, const void *b,
                       size_t count);
/* Returns an op of Tutti's that stands for this one in the thread's next blocking call, or 0 if
 * there is no memory. */
tutti_op tt_hosts_op_lend(const struct tt_hosts_op *hosts_op);

#endif
