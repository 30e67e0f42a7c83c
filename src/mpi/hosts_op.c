/* Where Tutti has no kernel of its own, as for a user's op or a long double, the host's
 * MPI_Reduce_local combines the data. That is called only on the program's threads. */
#include <stdlib.h>
#include <string.h>

#include "mpi/calls.h"

/* A type with gaps is unpacked this many bytes at a time, unless one element is wider. */
#define SCRATCH_BYTES (16 * TT_KIB)

/* A blocking call runs its op on the calling thread, so two of Tutti's ops serve for all. */
static _Thread_local const struct tt_hosts_op *lent __attribute__((tls_model("initial-exec")));
static _Atomic tutti_op stand_ins[2]; /* by whether they commute */

void tt_hosts_op_apply(const struct tt_hosts_op *hosts_op, void *out, const void *a, const void *b,
                       size_t count)
{
    const struct tt_mpi_type *type = hosts_op->type;
    if (type->is_plain) {
        if (out != b)
            memcpy(out, b, count * type->size);
        tt_host.Reduce_local(a, out, (int)count, type->handle, hosts_op->op);
        return;
    }
    void *const *operands = hosts_op->operands;
    for (size_t done = 0; done < count; done += hosts_op->batch) {
        size_t batch = tt_min(hosts_op->batch, count - done);
        size_t offset = done * type->size;
        tt_unpack(type, operands[0], (char *)a + offset, batch, type->size);
        tt_unpack(type, operands[1], (char *)b + offset, batch, type->size);
        tt_host.Reduce_local(operands[0], operands[1], (int)batch, type->handle, hosts_op->op);
        tt_pack(type, operands[1], (char *)out + offset, batch, type->size);
    }
}

static void apply_lent(void *out, const void *a, const void *b, size_t count, void *unused)
{
    (void)unused;
    tt_hosts_op_apply(lent, out, a, b, count);
}

/* If two threads make a stand-in at once, each is as good as the other. */
tutti_op tt_hosts_op_lend(const struct tt_hosts_op *hosts_op)
{
    int commutes = 0;
    tt_host.Op_commutative(hosts_op->op, &commutes);
    lent = hosts_op;
    tutti_op op = stand_ins[commutes != 0];
    if (op == 0 && tt_tutti.op_create(apply_lent, NULL, commutes, &op) == TUTTI_OK)
        stand_ins[commutes != 0] = op;
    return op;
}

/* The bytes that an op may touch for one element, from its address. That is its whole extent, since
 * an op that assigns a struct also copies the members that the type leaves out. But data may lie
 * anywhere, even outside that extent. */
static void measure_element(const struct tt_mpi_type *type, MPI_Count *lowest, MPI_Count *span)
{
    MPI_Count lower_bound = 0;
    MPI_Count extent = 0;
    MPI_Count first = 0;
    MPI_Count length = 0;
    tt_host.Type_get_extent_x(type->handle, &lower_bound, &extent);
    tt_host.Type_get_true_extent_x(type->handle, &first, &length);
    extent = llabs(extent);
    /* The struct starts at the element's address even if the type leaves out its first members. */
    MPI_Count start = lower_bound > 0 && lower_bound < extent ? 0 : lower_bound;
    *lowest = start < first && first - start < 2 * extent ? start : first;
    *span = first - *lowest + (length > extent ? length : extent);
}

/* An extent may be negative. Gaps are zeros, so that an op reads nothing undefined. */
bool tt_hosts_op_prepare(struct tt_hosts_op *hosts_op, size_t count)
{
    const struct tt_mpi_type *type = hosts_op->type;
    if (type->is_plain)
        return true;
    MPI_Count lowest = 0;
    MPI_Count span = 0;
    measure_element(type, &lowest, &span);
    size_t stride = (size_t)labs(type->extent);
    hosts_op->batch = tt_max(tt_min(stride > 0 ? SCRATCH_BYTES / stride : 1, count), 1);
    size_t others = (hosts_op->batch - 1) * stride;
    size_t start = (size_t)lowest - (type->extent < 0 ? others : 0);
    size_t room = tt_round_up((size_t)span + others + TT_CACHE_LINE, TT_CACHE_LINE);
    hosts_op->scratch = calloc(1, 2 * room + TT_CACHE_LINE);
    uintptr_t aligned = tt_round_up((uintptr_t)hosts_op->scratch, TT_CACHE_LINE);
    for (size_t i = 0; i < 2; i++)
        hosts_op->operands[i] = tt_pointer(aligned + i * room - (start - start % TT_CACHE_LINE));
    return hosts_op->scratch != NULL;
}
