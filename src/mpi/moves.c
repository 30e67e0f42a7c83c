/* The collectives that only move data, with any datatypes. */
#include "base/shape.h"
#include "mpi/calls.h"

/* Of the two buffers, one has a block for each rank. The other has this rank's alone, except in an
 * alltoall, and is the one that may be MPI_IN_PLACE. */
struct move {
    const struct tt_mpi_call *call;
    const struct tt_twin *twin;
    struct tt_mpi_buffer in;
    struct tt_mpi_buffer out;
    struct tt_mpi_buffer *all;
    struct tt_mpi_buffer *other;
    bool is_in_place;
};

static bool describe(struct move *move)
{
    const struct tt_mpi_call *call = move->call;
    const struct tt_shape *shape = &tt_shapes[call->collective];
    bool scatters = shape->out == TT_OWN_BLOCK;
    bool has_all = !shape->has_root || call->root == move->twin->rank;
    const struct tt_mpi_data *all = scatters ? &call->in : &call->out;
    const struct tt_mpi_data *other = scatters ? &call->out : &call->in;
    move->all = scatters ? &move->in : &move->out;
    move->other = scatters ? &move->out : &move->in;
    move->is_in_place = has_all && other->base == MPI_IN_PLACE;
    int other_blocks = move->is_in_place ? 0 : shape->in == shape->out ? move->twin->size : 1;
    if (shape->counts != TT_EVEN_COUNTS &&
        ((has_all && (!all->counts.values || !all->displacements.values)) ||
         (shape->in == shape->out && !move->is_in_place &&
          (!other->counts.values || !other->displacements.values))))
        return false;
    if (!tt_buffer_describe(move->all, all, has_all ? move->twin->size : 0) ||
        !tt_buffer_describe(move->other, other, other_blocks))
        return false;
    /* To Tutti, one address for both means in place. To MPI, the blocks may just lie apart. */
    if (has_all && other_blocks > 0 && shape->counts != TT_EVEN_COUNTS && all->base == other->base)
        move->other->is_copy = true;
    return true;
}

static size_t own_size(const struct move *move, const struct tt_mpi_buffer *buffer)
{
    return tt_buffer_size(buffer, buffer->blocks > 1 ? move->twin->rank : 0);
}

static tutti_status call_tutti(const struct move *move)
{
    const struct tt_mpi_buffer *all = move->all;
    const char *in = move->is_in_place ? all->bytes : move->in.bytes;
    char *out = move->is_in_place ? all->bytes : move->out.bytes;
    size_t own = own_size(move, all->blocks > 0 ? all : move->other);
    int root = move->call->root;
    tutti_comm *comm = move->twin->comm;
    switch (move->call->collective) {
    case TT_ALLGATHERV:
        return tt_tutti.allgatherv(in, own, out, all->sizes, all->offsets, TUTTI_U8, comm);
    case TT_GATHERV:
        return tt_tutti.gatherv(in, own, out, all->sizes, all->offsets, TUTTI_U8, root, comm);
    case TT_SCATTERV:
        return tt_tutti.scatterv(in, all->sizes, all->offsets, out, own, TUTTI_U8, root, comm);
    case TT_ALLTOALLV:
        return tt_tutti.alltoallv(in, move->in.sizes, move->in.offsets, out, all->sizes,
                                  all->offsets, TUTTI_U8, comm);
    default:
        return tt_call_evenly(move->call->collective, in, out, own, TUTTI_U8, 0, root, comm);
    }
}

static int fill(const struct move *move)
{
    const struct tt_twin *twin = move->twin;
    if (!move->is_in_place || move->in.blocks > 0)
        return tt_buffer_fill(&move->in, 0, move->in.blocks, twin);
    if (tt_shapes[move->call->collective].in == TT_OWN_BLOCK)
        return tt_buffer_fill(&move->out, twin->rank, 1, twin);
    return tt_buffer_fill(&move->out, 0, move->out.blocks, twin);
}

static int run(struct move *move)
{
    const struct tt_twin *twin = move->twin;
    const char *name = tt_collective_names[move->call->collective];
    if (move->in.blocks > 0 && move->out.blocks > 0 &&
        own_size(move, &move->in) != own_size(move, &move->out))
        return tt_mpi_abandon(twin, MPI_ERR_TRUNCATE,
                              "%s: rank %d sends itself %zu bytes, but expects %zu", name,
                              twin->rank, own_size(move, &move->in), own_size(move, &move->out));
    if (!tt_buffer_open(&move->in) || !tt_buffer_open(&move->out))
        return tt_mpi_abandon(twin, MPI_ERR_NO_MEM, "%s: out of memory for packed data", name);
    int result = fill(move);
    if (result == MPI_SUCCESS)
        result = tt_mpi_result(twin, call_tutti(move));
    return result == MPI_SUCCESS ? tt_buffer_drain(&move->out, 0, move->out.blocks, twin) : result;
}

static int broadcast(const struct tt_mpi_call *call, const struct tt_twin *twin)
{
    struct tt_mpi_buffer data;
    if (!tt_buffer_describe(&data, &call->out, 1))
        return TT_PASS_ON;
    if (!tt_buffer_open(&data))
        return tt_mpi_abandon(twin, MPI_ERR_NO_MEM, "bcast: out of memory for packed data");
    bool is_root = twin->rank == call->root;
    int result = tt_buffer_fill(&data, 0, is_root, twin);
    if (result == MPI_SUCCESS)
        result = tt_mpi_result(
            twin, tt_tutti.bcast(data.bytes, data.total, TUTTI_U8, call->root, twin->comm));
    if (result == MPI_SUCCESS)
        result = tt_buffer_drain(&data, 0, !is_root, twin);
    tt_buffer_close(&data);
    return result;
}

int tt_mpi_move(const struct tt_mpi_call *call, const struct tt_twin *twin)
{
    if (call->collective == TT_BCAST)
        return broadcast(call, twin);
    struct move move = {call, .twin = twin};
    if (!describe(&move))
        return TT_PASS_ON;
    int result = run(&move);
    tt_buffer_close(&move.in);
    tt_buffer_close(&move.out);
    return result;
}
