/* The collectives that only move data, with any datatypes. */
#include "base/shape.h"
#include "mpi/calls.h"

/* Of the two buffers, one has a block for each rank. The other has this rank's alone, except in an
 * alltoall, and is the one that may be MPI_IN_PLACE. */
struct move {
    const struct tt_mpi_call *call;
    const struct tt_shadow *shadow;
    struct tt_mpi_buffer in;
    struct tt_mpi_buffer out;
    struct tt_mpi_buffer *all;
    struct tt_mpi_buffer *other;
    bool is_in_place;
    struct tt_mpi_data shortened; /* stands in for the call's output, if that is not filled */
};

static size_t own_size(const struct move *move, const struct tt_mpi_buffer *buffer)
{
    return tt_buffer_size(buffer, buffer->blocks > 1 ? move->shadow->rank : 0);
}

/* A host lets blocks be shorter than their room in the output. If this rank's own is, all are taken
 * to be as short, and a rank that sends more is reported as a mismatch. */
static void shorten_output(struct move *move)
{
    const struct tt_shape *shape = &tt_shapes[move->call->collective];
    struct tt_mpi_buffer *out = &move->out;
    if (shape->counts != TT_EVEN_COUNTS || shape->out != TT_ALL_BLOCKS || move->in.blocks == 0 ||
        out->blocks == 0)
        return;
    size_t sent = own_size(move, &move->in);
    if (sent >= own_size(move, out) || sent % out->pitch != 0)
        return;
    move->shortened = *out->given;
    move->shortened.stride = out->given->count;
    move->shortened.count = (MPI_Count)(sent / out->pitch);
    out->given = &move->shortened;
    out->is_copy = true;
}

static bool describe(struct move *move)
{
    const struct tt_mpi_call *call = move->call;
    const struct tt_shape *shape = &tt_shapes[call->collective];
    bool scatters = shape->out == TT_OWN_BLOCK;
    bool has_all = !shape->has_root || call->root == move->shadow->rank;
    const struct tt_mpi_data *all = scatters ? &call->in : &call->out;
    const struct tt_mpi_data *other = scatters ? &call->out : &call->in;
    move->all = scatters ? &move->in : &move->out;
    move->other = scatters ? &move->out : &move->in;
    move->is_in_place = has_all && other->base == MPI_IN_PLACE;
    int other_blocks = move->is_in_place ? 0 : shape->in == shape->out ? move->shadow->size : 1;
    if (shape->counts != TT_EVEN_COUNTS &&
        ((has_all && (!all->counts.values || !all->displacements.values)) ||
         (shape->in == shape->out && !move->is_in_place &&
          (!other->counts.values || !other->displacements.values))))
        return false;
    if (!tt_buffer_describe(move->all, all, has_all ? move->shadow->size : 0) ||
        !tt_buffer_describe(move->other, other, other_blocks))
        return false;
    shorten_output(move);
    /* MPI forbids these overlaps and Tutti refuses them, but hosts serve them and old codes count
     * on that. With a copy, all input is read before any output is written, and the last rank's
     * block lies on top. */
    move->out.is_copy |= tt_buffer_overlaps_itself(&move->out);
    move->other->is_copy |= tt_buffers_overlap(move->all, move->other);
    return true;
}

static tutti_status call_tutti(const struct move *move)
{
    const struct tt_mpi_buffer *all = move->all;
    const char *in = move->is_in_place ? all->bytes : move->in.bytes;
    char *out = move->is_in_place ? all->bytes : move->out.bytes;
    size_t own = own_size(move, all->blocks > 0 ? all : move->other);
    int root = move->call->root;
    tutti_comm *comm = move->shadow->comm;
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
    const struct tt_shadow *shadow = move->shadow;
    if (!move->is_in_place || move->in.blocks > 0)
        return tt_buffer_fill(&move->in, 0, move->in.blocks, shadow);
    if (tt_shapes[move->call->collective].in == TT_OWN_BLOCK)
        return tt_buffer_fill(&move->out, shadow->rank, 1, shadow);
    return tt_buffer_fill(&move->out, 0, move->out.blocks, shadow);
}

static int run(struct move *move)
{
    const struct tt_shadow *shadow = move->shadow;
    const char *name = tt_collective_names[move->call->collective];
    if (move->in.blocks > 0 && move->out.blocks > 0 &&
        own_size(move, &move->in) != own_size(move, &move->out))
        return tt_mpi_abandon(shadow, MPI_ERR_TRUNCATE,
                              "%s: rank %d sends itself %zu bytes, but expects %zu", name,
                              shadow->rank, own_size(move, &move->in), own_size(move, &move->out));
    if (!tt_buffer_open(&move->in) || !tt_buffer_open(&move->out))
        return tt_mpi_abandon(shadow, MPI_ERR_NO_MEM, "%s: out of memory for packed data", name);
    int result = fill(move);
    if (result == MPI_SUCCESS)
        result = tt_mpi_result(shadow, call_tutti(move));
    return result == MPI_SUCCESS ? tt_buffer_drain(&move->out, 0, move->out.blocks, shadow)
                                 : result;
}

static int broadcast(const struct tt_mpi_call *call, const struct tt_shadow *shadow)
{
    struct tt_mpi_buffer data;
    if (!tt_buffer_describe(&data, &call->out, 1))
        return TT_PASS_ON;
    if (!tt_buffer_open(&data))
        return tt_mpi_abandon(shadow, MPI_ERR_NO_MEM, "bcast: out of memory for packed data");
    bool is_root = shadow->rank == call->root;
    int result = tt_buffer_fill(&data, 0, is_root, shadow);
    if (result == MPI_SUCCESS)
        result = tt_mpi_result(
            shadow, tt_tutti.bcast(data.bytes, data.total, TUTTI_U8, call->root, shadow->comm));
    if (result == MPI_SUCCESS)
        result = tt_buffer_drain(&data, 0, !is_root, shadow);
    tt_buffer_close(&data);
    return result;
}

int tt_mpi_move(const struct tt_mpi_call *call, const struct tt_shadow *shadow)
{
    if (call->collective == TT_BCAST)
        return broadcast(call, shadow);
    struct move move = {call, .shadow = shadow};
    if (!describe(&move))
        return TT_PASS_ON;
    int result = run(&move);
    tt_buffer_close(&move.in);
    tt_buffer_close(&move.out);
    return result;
}
