/* Users' ops and opaque types. They belong to the process, not to a job. */
#include <stdlib.h>

#include "api/collectives.h"

struct tt_handles tt_user_ops = {.lock = PTHREAD_MUTEX_INITIALIZER};

tutti_type tutti_opaque_type(size_t bytes)
{
    /* A size out of range gives a type that every call refuses. */
    return TT_OPAQUE_TYPE + (bytes <= TT_WIDEST_ELEMENT ? (int)bytes : 0);
}

static tutti_status add_op(struct tt_user_op description, const char *function, tutti_op *op)
{
    struct tt_user_op *made = malloc(sizeof *made);
    if (!made)
        return TT_NO_MEMORY("an op");
    *made = description;
    int number = 0;
    tutti_status status = tt_handle_add(&tt_user_ops, made, "ops", &number);
    if (status != TUTTI_OK) {
        free(made);
        return TT_FAIL(status, "%s: %s", function, tutti_last_error());
    }
    *op = TT_FIRST_USER_OP + number;
    return TUTTI_OK;
}

tutti_status tutti_op_create(tutti_op_fn *function, void *context, int commutes, tutti_op *op)
{
    if (!function || !op)
        return TT_NULL_ARGUMENT("tutti_op_create", function ? "op" : "the function");
    uint8_t in_signature = commutes ? TT_COMMUTING_USER_OP : TT_ORDERED_USER_OP;
    return add_op((struct tt_user_op){function, context, .in_signature = in_signature},
                  "tutti_op_create", op);
}

tutti_status tutti_op_create_scaled_sum(double factor, tutti_op *op)
{
    if (!op)
        return TT_NULL_ARGUMENT("tutti_op_create_scaled_sum", "op");
    return add_op((struct tt_user_op){.factor = factor}, "tutti_op_create_scaled_sum", op);
}

tutti_status tutti_op_free(tutti_op op)
{
    struct tt_user_op *found = tt_handle_remove(&tt_user_ops, (unsigned)op - TT_FIRST_USER_OP);
    if (!found)
        return TT_REFUSE("tutti_op_free: %d is no op from tutti_op_create", op);
    free(found);
    return TUTTI_OK;
}

tutti_status tt_check_user_op(tutti_type type, tutti_op op, struct tt_call *call)
{
    const struct tt_user_op *found = tt_find_user_op(op);
    if (!found)
        return TT_REFUSE("%d is no op", op);
    call->reduction = (struct tt_reduction){found->function, found->context,
                                            .unit = tt_type_size(type), .needs_own_output = true};
    call->signature.op = found->in_signature;
    call->problem.order =
        found->in_signature == TT_COMMUTING_USER_OP ? TT_ANY_ORDER : TT_RANK_ORDER;
    return TUTTI_OK;
}

static tutti_status count_inputs(const struct tt_arguments *arguments, const tutti_comm *comm,
                                 size_t *count)
{
    int blocks = tt_has_blocks(arguments->collective) ? tutti_size(comm) : 1;
    *count = 0;
    for (int block = 0; block < blocks; block++)
        if (__builtin_add_overflow(
                *count, arguments->counts ? arguments->counts[block] : arguments->count, count))
            return TT_REFUSE("the counts overflow the address space");
    return TUTTI_OK;
}

tutti_status tt_lower_scaled_sum(struct tt_arguments *arguments, const tutti_comm *comm,
                                 struct tt_table *table)
{
    const struct tt_job *job = comm->job;
    bool scales_into_output = arguments->collective == TT_ALLREDUCE;
    size_t count = 0;
    size_t bytes = 0;
    TT_TRY(count_inputs(arguments, comm, &count));
    TT_TRY(tt_check_count(count, arguments->type, &bytes));
    if (!tt_can_scale(arguments->type))
        return TT_REFUSE("a scaled sum does not fit the type %s", tt_type_name(arguments->type));
    TT_TRY(tt_check_buffers(arguments->in, bytes, arguments->out, scales_into_output ? bytes : 0));
    if (tt_gpu_allocation_at(arguments->in).is_on_gpu ||
        (scales_into_output && tt_gpu_allocation_at(arguments->out).is_on_gpu))
        return TT_REFUSE("a scaled sum does not take GPU memory");
    if (!scales_into_output) {
        table->scaled = malloc(tt_max(bytes, 1));
        if (!table->scaled)
            return TT_NO_MEMORY("the scaled input");
    }
    table->scaling = (struct tt_scaling){job->kernels,
                                         arguments->in,
                                         scales_into_output ? arguments->out : table->scaled,
                                         count,
                                         arguments->type,
                                         tt_find_user_op(arguments->op)->factor,
                                         job->settings.reproducible};
    arguments->in = table->scaling.to;
    arguments->op = TUTTI_SUM;
    return TUTTI_OK;
}
