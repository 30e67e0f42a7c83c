/* The collectives that only move data, with any datatypes. */
#include "mpi/calls.h"

static size_t own_size(const struct tt_operation *operation, const struct tt_mpi_buffer *buffer)
{
    return tt_buffer_size(buffer, buffer->blocks > 1 ? operation->shadow->rank : 0);
}

/* Returns whether a buffer has the arrays that its collective needs. */
static bool has_arrays(const struct tt_mpi_data *data, int blocks)
{
    return blocks == 0 || !data->is_uneven ||
           (data->counts.values && data->displacements.values &&
            (data->datatypes || !data->has_many_types));
}

static int describe(struct tt_mpi_buffer *buffer, const struct tt_mpi_data *data, int blocks)
{
    return has_arrays(data, blocks) ? tt_buffer_describe(buffer, data, blocks) : TT_PASS_ON;
}

/* A host lets blocks be shorter than their room in the output. If this rank's own is, all are taken
 * to be as short, and a rank that sends more is reported as a mismatch. */
static int shorten_output(struct tt_operation *operation, const struct tt_mpi_data *given)
{
    const struct tt_shape *shape = &tt_shapes[operation->collective];
    struct tt_mpi_buffer *out = &operation->out;
    if (shape->counts != TT_EVEN_COUNTS || shape->out != TT_ALL_BLOCKS ||
        operation->in.blocks == 0 || out->blocks == 0)
        return MPI_SUCCESS;
    size_t sent = own_size(operation, &operation->in);
    if (sent >= own_size(operation, out) || sent % out->type->size != 0)
        return MPI_SUCCESS;
    struct tt_mpi_data shortened = *given;
    shortened.stride = given->count;
    shortened.count = (MPI_Count)(sent / out->type->size);
    return tt_buffer_describe(out, &shortened, out->blocks);
}

/* Of the two buffers, one has a block for each rank. The other has this rank's alone, except in an
 * alltoall, and is the one that may be MPI_IN_PLACE. */
static int describe_blocks(struct tt_operation *operation, const struct tt_mpi_call *call)
{
    const struct tt_shadow *shadow = operation->shadow;
    const struct tt_shape *shape = &tt_shapes[call->collective];
    bool scatters = shape->out == TT_OWN_BLOCK;
    bool has_all = !shape->has_root || call->root == shadow->rank;
    const struct tt_mpi_data *other = scatters ? &call->out : &call->in;
    bool is_in_place = has_all && other->base == MPI_IN_PLACE;
    operation->call.is_in_place = is_in_place;
    operation->reads_output = is_in_place;
    int result = describe(scatters ? &operation->in : &operation->out,
                          scatters ? &call->in : &call->out, has_all ? shadow->size : 0);
    if (result == MPI_SUCCESS && !is_in_place)
        result = describe(scatters ? &operation->out : &operation->in, other,
                          shape->in == shape->out ? shadow->size : 1);
    if (result == MPI_SUCCESS)
        result = shorten_output(operation, &call->out);
    if (result != MPI_SUCCESS || operation->in.blocks == 0 || operation->out.blocks == 0)
        return result;
    size_t sent = own_size(operation, &operation->in);
    size_t expected = own_size(operation, &operation->out);
    if (sent != expected)
        return tt_mpi_abandon(shadow, MPI_ERR_TRUNCATE,
                              "%s: rank %d sends itself %zu bytes, but expects %zu",
                              tt_collective_names[call->collective], shadow->rank, sent, expected);
    return MPI_SUCCESS;
}

/* The blocks of neighbours that do not exist must stay as they are. */
static int describe_halo(struct tt_operation *operation, const struct tt_mpi_call *call)
{
    const struct tt_shadow *shadow = operation->shadow;
    operation->reads_output = true;
    int result = describe(&operation->in, &call->in,
                          tt_is_halo_gather(call->collective) ? 1 : shadow->out_degree);
    return result == MPI_SUCCESS ? describe(&operation->out, &call->out, shadow->in_degree)
                                 : result;
}

/* MPI forbids overlaps and Tutti refuses them, but hosts serve them and old codes count on that.
 * With a copy, all input is read before any output is written, and the last rank's block lies on
 * top. But the calls with a type for each block mostly send some parts of an array and receive
 * others, so there buffers with gaps are taken to lie in each other's. */
static void copy_if_overlapping(struct tt_operation *operation)
{
    struct tt_mpi_buffer *in = &operation->in;
    struct tt_mpi_buffer *out = &operation->out;
    out->is_copy |= tt_buffer_overlaps_itself(out);
    if (!tt_buffers_overlap(in, out) || (in->types && (in->has_gaps || out->has_gaps)))
        return;
    bool scatters = tt_shapes[operation->collective].out == TT_OWN_BLOCK;
    (scatters ? out : in)->is_copy = true;
}

int tt_describe_move(struct tt_operation *operation, const struct tt_mpi_call *call)
{
    struct tt_mpi_buffer *in = &operation->in;
    struct tt_mpi_buffer *out = &operation->out;
    int result = MPI_SUCCESS;
    if (call->collective == TT_BCAST) {
        operation->reads_output = call->root == operation->shadow->rank;
        operation->writes_output = !operation->reads_output;
        result = tt_buffer_describe(out, &call->out, 1);
    } else if (call->collective != TT_BARRIER) {
        result = (tt_is_halo(call->collective) ? describe_halo : describe_blocks)(operation, call);
    }
    if (result != MPI_SUCCESS)
        return result;
    copy_if_overlapping(operation);
    if (!tt_buffer_open(in) || !tt_buffer_open(out))
        return MPI_ERR_NO_MEM;
    operation->call.in = in->is_copy ? in->packed : in->original;
    operation->call.out = out->is_copy ? out->packed : out->original;
    return MPI_SUCCESS;
}
