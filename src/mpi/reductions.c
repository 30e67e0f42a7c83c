/* The reductions, with any datatype and op.
 *
 * A request must move while the program is elsewhere, and the host's op may not run then. So a
 * request with such an op only gathers the operands, and reduces them when the program ends it.
 * That takes memory for each rank's, so the host keeps the large ones. */
#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "mpi/calls.h"

#define MOST_GATHERED TT_MIB

enum {
    /* Among so few ranks, gathering costs little more than any algorithm does, at any size. */
    FEW_RANKS = 4
};

static size_t total_count(const struct tt_mpi_buffer *buffer)
{
    size_t total = 0;
    for (int block = 0; block < buffer->blocks; block++)
        total += tt_block_count(buffer, block);
    return total;
}

static int describe_buffers(struct tt_operation *operation, const struct tt_mpi_call *call)
{
    const struct tt_shadow *shadow = operation->shadow;
    struct tt_mpi_data in = call->in;
    struct tt_mpi_data out = call->out;
    bool has_output = call->collective != TT_REDUCE || call->root == shadow->rank;
    if (call->collective == TT_REDUCE_SCATTER && !in.counts.values)
        return TT_PASS_ON;
    if (call->collective == TT_REDUCE_SCATTER)
        out.count = tt_number(in.counts, shadow->rank);
    if (in.base == MPI_IN_PLACE && has_output)
        in.base = out.base;
    has_output &= call->collective != TT_EXSCAN || shadow->rank > 0;
    int result =
        tt_buffer_describe(&operation->in, &in, tt_has_blocks(call->collective) ? shadow->size : 1);
    if (result == MPI_SUCCESS)
        result = tt_buffer_describe(&operation->out, &out, has_output);
    /* In place, Tutti would leave a result in the rank's own block too, which hosts do not touch.
     */
    bool is_in_place =
        in.base == out.base && (!tt_has_blocks(call->collective) || shadow->rank == 0);
    if (result == MPI_SUCCESS && !is_in_place)
        operation->out.is_copy |= tt_buffers_overlap(&operation->in, &operation->out);
    return result;
}

/* Tutti's pairs have their padding, which a copy keeps it from writing. */
static void pad_pairs(struct tt_mpi_buffer *buffer, const struct tt_mpi_type *type)
{
    buffer->pitch = (size_t)type->extent;
    buffer->is_copy |= buffer->blocks > 0 && !type->is_plain;
}

static int gather_operands(struct tt_operation *operation)
{
    const struct tt_shadow *shadow = operation->shadow;
    enum tt_collective collective = operation->collective;
    const struct tt_mpi_buffer *in = &operation->in;
    size_t size = operation->hosts_op.type->size;
    size_t longest = 0;
    for (int block = 0; block < in->blocks; block++)
        longest = tt_max(longest, tt_block_count(in, block));
    if (longest > INT_MAX ||
        (shadow->size > FEW_RANKS && longest * size > MOST_GATHERED / (size_t)shadow->size))
        return TT_PASS_ON;
    size_t bytes = tt_block_count(in, tt_has_blocks(collective) ? shadow->rank : 0) * size;
    bool receives = collective != TT_REDUCE || operation->call.root == shadow->rank;
    operation->gathered = malloc(receives ? bytes * (size_t)shadow->size + 1 : 1);
    operation->operands =
        tt_is_scan(collective) ? shadow->rank + (collective == TT_SCAN) : shadow->size;
    operation->out.is_copy = operation->out.blocks > 0;
    if (!operation->gathered || !tt_buffer_open(&operation->in) || !tt_buffer_open(&operation->out))
        return MPI_ERR_NO_MEM;
    operation->call.kind = collective == TT_REDUCE                 ? TUTTI_GATHER
                           : collective == TT_REDUCE_SCATTER       ? TUTTI_ALLTOALLV
                           : collective == TT_REDUCE_SCATTER_BLOCK ? TUTTI_ALLTOALL
                                                                   : TUTTI_ALLGATHER;
    operation->call.in = in->is_copy ? in->packed : in->original;
    operation->call.out = (tutti_buffer){operation->gathered, bytes, .type = TUTTI_U8};
    return MPI_SUCCESS;
}

/* The operands are combined in the pairwise order that TUTTI_REPRODUCIBLE promises. The result of
 * each range replaces its last operand. */
void tt_reduce_gathered(const struct tt_operation *operation)
{
    size_t bytes = operation->call.out.count;
    size_t operands = (size_t)operation->operands;
    char *all = operation->gathered;
    if (bytes == 0)
        return;
    for (size_t half = 1; half < operands; half *= 2) {
        for (size_t right = half; right < operands; right += 2 * half) {
            char *last = all + (tt_min(right + half, operands) - 1) * bytes;
            tt_hosts_op_apply(&operation->hosts_op, last, all + (right - 1) * bytes, last,
                              bytes / operation->hosts_op.type->size);
        }
    }
    memcpy(operation->out.packed.base, all + (operands - 1) * bytes, bytes);
}

int tt_describe_reduction(struct tt_operation *operation, const struct tt_mpi_call *call,
                          enum tt_mpi_form form)
{
    const struct tt_mpi_type *type = tt_type_find(call->in.datatype);
    const struct tt_mpi_op *known = tt_op_find(call->op);
    struct tt_mpi_buffer *in = &operation->in;
    struct tt_mpi_buffer *out = &operation->out;
    if (!type)
        return MPI_ERR_NO_MEM;
    if (type->size == 0 || type->size > TT_WIDEST_ELEMENT ||
        (known && !(known->op_class & type->ops)))
        return TT_PASS_ON;
    int result = describe_buffers(operation, call);
    if (result != MPI_SUCCESS)
        return result;
    tutti_type element = known ? type->equal : 0;
    if (element) {
        operation->call.op = known->equal;
        pad_pairs(in, type);
        pad_pairs(out, type);
    } else {
        operation->hosts_op = (struct tt_hosts_op){type, .op = call->op};
        if (!tt_hosts_op_prepare(&operation->hosts_op, total_count(in)))
            return MPI_ERR_NO_MEM;
        if (form != TT_MPI_BLOCKING)
            return gather_operands(operation);
        operation->call.op = tt_hosts_op_lend(&operation->hosts_op);
        element = tt_tutti.opaque_type(type->size);
    }
    /* Tutti takes one type for both buffers, so with gaps it gets a copy of both or of neither. */
    bool packs = !type->is_plain && (in->is_copy || out->is_copy);
    in->is_copy |= packs;
    out->is_copy |= packs && out->blocks > 0;
    if (!operation->call.op || !tt_buffer_open(in) || !tt_buffer_open(out))
        return MPI_ERR_NO_MEM;
    operation->call.in = in->original;
    operation->call.in.type = type->is_plain || packs || !type->layout ? element : type->layout;
    operation->call.in.base = in->is_copy ? in->packed.base : in->original.base;
    operation->call.out.base = out->is_copy ? out->packed.base : out->original.base;
    return MPI_SUCCESS;
}
