/* Argument checks. They are on the path of every call, so they are inline. */
#ifndef TT_API_CHECK_H
#define TT_API_CHECK_H

#include "api/job.h"

#define TT_REFUSE(...) TT_FAIL(TUTTI_ERR_ARGUMENT, __VA_ARGS__)

#define TT_OVERLAP_ADVICE                                                                          \
    "the input and output buffers overlap; to work in place, pass the same pointer for both"

/* Checks a count and a type, and gives the bytes that so many elements take. */
static inline tutti_status tt_check_count(size_t count, tutti_type type, size_t *bytes)
{
    size_t unit = tt_type_size(type);
    if (TT_UNLIKELY(type == TT_OPAQUE_TYPE))
        return TT_REFUSE("an opaque type must have from 1 to %d bytes", TT_WIDEST_ELEMENT);
    if (TT_UNLIKELY(unit == 0))
        return TT_REFUSE("%d is no type", type);
    if (TT_UNLIKELY(__builtin_mul_overflow(count, unit, bytes) || *bytes > PTRDIFF_MAX))
        return TT_REFUSE("a count of %zu %s overflows the address space", count,
                         tt_type_name(type));
    return TUTTI_OK;
}

static inline tutti_status tt_check_buffer(const void *buffer, size_t bytes, const char *name)
{
    if (TT_UNLIKELY(!buffer && bytes > 0))
        return TT_REFUSE("the %s buffer is null", name);
    if (TT_UNLIKELY((uintptr_t)buffer + bytes < bytes))
        return TT_REFUSE("the count overflows the address space from the %s buffer on", name);
    return TUTTI_OK;
}

static inline tutti_status tt_check_buffers(const void *in, size_t in_bytes, const void *out,
                                            size_t out_bytes)
{
    TT_TRY(tt_check_buffer(in, in_bytes, "input"));
    TT_TRY(tt_check_buffer(out, out_bytes, "output"));
    uintptr_t from = (uintptr_t)in;
    uintptr_t to = (uintptr_t)out;
    if (TT_UNLIKELY(from != to && in_bytes > 0 && out_bytes > 0 && from < to + out_bytes &&
                    to < from + in_bytes))
        return TT_REFUSE(TT_OVERLAP_ADVICE);
    return TUTTI_OK;
}

static inline tutti_status tt_check_rank(int rank, const char *role, const tutti_comm *comm)
{
    if (TT_UNLIKELY(rank < 0 || rank >= comm->context.layout.size))
        return TT_REFUSE("%s %d is not one of the ranks 0 to %d", role, rank,
                         comm->context.layout.size - 1);
    return TUTTI_OK;
}

static inline tutti_status tt_check_seconds(double seconds, const char *function)
{
    if (seconds >= 0)
        return TUTTI_OK;
    return TT_REFUSE("%s: the seconds are %g, and must be 0 or more", function, seconds);
}

enum {
    TT_FIRST_USER_OP = 0x10000
};

struct tt_user_op {
    tutti_op_fn *function; /* NULL for a scaled sum */
    void *context;
    uint8_t in_signature;
    double factor;
};

extern struct tt_handles tt_user_ops;

/* Returns NULL if there is no such op. */
static inline const struct tt_user_op *tt_find_user_op(tutti_op op)
{
    return tt_handle_find(&tt_user_ops, (unsigned)op - TT_FIRST_USER_OP);
}

tutti_status tt_check_user_op(tutti_type type, tutti_op op, struct tt_call *call);

/* Checks an op, and sets up the call's reduction. The type must have been checked. */
static inline tutti_status tt_check_op(tutti_type type, tutti_op op, const tutti_comm *comm,
                                       struct tt_call *call)
{
    const struct tt_job *job = comm->job;
    bool is_built_in = op > 0 && op < TT_OPS;
    call->signature.type = (uint16_t)type;
    call->signature.op = (uint8_t)op;
    if (TT_UNLIKELY(!is_built_in))
        TT_TRY(tt_check_user_op(type, op, call));
    else if (TT_UNLIKELY(type >= TT_TYPES ||
                         !tt_reduction_init(&call->reduction, job->kernels, type, op)))
        return TT_REFUSE("the op %s does not fit the type %s", tt_op_name(op), tt_type_name(type));
    call->reduction.scratch = comm->context.scratch;
    if (TT_UNLIKELY(op == TUTTI_AVG && tt_is_scan(call->problem.collective)))
        return TT_REFUSE("the op avg does not fit a scan");
    call->problem.is_wide =
        call->reduction.unit * (size_t)comm->context.layout.most > TT_BULK_PAYLOAD;

    /* The built-in ops on integers give the same result in any order. */
    if (TT_UNLIKELY(job->settings.reproducible) && (!is_built_in || type > TUTTI_U64)) {
        call->problem.order = TT_PAIRWISE_ORDER;
        call->reduction.resets_rounding = true;
        if (is_built_in)
            tt_reduction_make_reproducible(&call->reduction, job->kernels, type, op);
    }
    return TUTTI_OK;
}

#endif
