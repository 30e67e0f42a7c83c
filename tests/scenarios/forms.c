#include "../support/affine.h"
#include "call.h"

#define IN_FORM(name, ...)                                                                         \
    (form == BLOCKING ? tutti_##name(__VA_ARGS__)                                                  \
                      : (form == PERSISTENT ? tutti_##name##_init                                  \
                                            : tutti_i##name)(__VA_ARGS__, &trial->request))

static const size_t *offsets_of(const struct buffer *buffer)
{
    return buffer->is_packed ? NULL : buffer->offsets;
}

static char *as_given(const struct trial *trial, const char *address)
{
    return twin_address(&trial->in.twin, twin_address(&trial->out.twin, address));
}

static tutti_status dispatch(struct trial *trial, tutti_type type, tutti_op op)
{
    enum form form = trial->call.form;
    const char *in = as_given(trial, trial->in_argument);
    char *out = as_given(trial, trial->out_argument);
    size_t count = trial->own_count;
    int root = trial->call.root;
    tutti_comm *comm = trial->comm;
    const struct buffer *from = &trial->in;
    const struct buffer *to = &trial->out;
    switch (trial->call.kind) {
    case BCAST:
        return IN_FORM(bcast, out, count, type, root, comm);
    case ALLREDUCE:
        return IN_FORM(allreduce, in, out, count, type, op, comm);
    case REDUCE:
        return IN_FORM(reduce, in, out, count, type, op, root, comm);
    case SCAN:
        return IN_FORM(scan, in, out, count, type, op, comm);
    case EXSCAN:
        return IN_FORM(exscan, in, out, count, type, op, comm);
    case ALLGATHER:
        return IN_FORM(allgather, in, out, count, type, comm);
    case GATHER:
        return IN_FORM(gather, in, out, count, type, root, comm);
    case SCATTER:
        return IN_FORM(scatter, in, out, count, type, root, comm);
    case ALLTOALL:
        return IN_FORM(alltoall, in, out, count, type, comm);
    case REDUCE_SCATTER_BLOCK:
        return IN_FORM(reduce_scatter_block, in, out, count, type, op, comm);
    case ALLGATHERV:
        return IN_FORM(allgatherv, in, count, out, to->counts, offsets_of(to), type, comm);
    case GATHERV:
        return IN_FORM(gatherv, in, count, out, to->counts, offsets_of(to), type, root, comm);
    case SCATTERV:
        return IN_FORM(scatterv, in, from->counts, offsets_of(from), out, count, type, root, comm);
    case ALLTOALLV:
        return IN_FORM(alltoallv, in, from->counts, offsets_of(from), out, to->counts,
                       offsets_of(to), type, comm);
    case REDUCE_SCATTER:
        return IN_FORM(reduce_scatter, in, out, from->counts, type, op, comm);
    default:
        return IN_FORM(barrier, comm);
    }
}

void trial_call(struct trial *trial)
{
    struct inputs inputs = trial->call.inputs;
    tutti_op op = inputs.op;
    if (inputs.op >= COMPOSE)
        EXPECT_OK(tutti_op_create(op == COMPOSE ? compose_affines : add_up_affines, NULL,
                                  op == ADD_UP, &op));
    EXPECT_OK(dispatch(
        trial, inputs.type == AFFINE ? tutti_opaque_type(sizeof(struct affine)) : inputs.type, op));
    if (inputs.op >= COMPOSE)
        EXPECT_OK(tutti_op_free(op));
}
