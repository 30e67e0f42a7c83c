/* A collective call in MPI's terms, for all its forms and languages. */
#ifndef TT_MPI_CALLS_H
#define TT_MPI_CALLS_H

#include "mpi/buffers.h"

/* A reduction describes both buffers alike. A broadcast has only `out`. */
struct tt_mpi_call {
    enum tt_collective collective;
    struct tt_mpi_data in;
    struct tt_mpi_data out;
    int root;
    MPI_Op op;
};

/* These return an MPI error code, or TT_PASS_ON. */

/* moves.c. Ranks may describe the same bytes with different datatypes, so all types are served. */
int tt_mpi_move(const struct tt_mpi_call *call, const struct tt_shadow *shadow);

/* reductions.c */
int tt_mpi_reduce(const struct tt_mpi_call *call, const struct tt_shadow *shadow);

/* Makes a call whose blocks all have `count` elements. With a constant collective, the switch
 * goes. */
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

#endif
