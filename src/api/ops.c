/* Users' ops and opaque types. They belong to the process, not to a job. */
#include <stdlib.h>

#include "api/check.h"

struct tt_handles tt_user_ops = {.lock = PTHREAD_MUTEX_INITIALIZER};

tutti_type tutti_opaque_type(size_t bytes)
{
    /* A size out of range gives a type that every call refuses. */
    return TT_OPAQUE_TYPE + (bytes <= TT_WIDEST_ELEMENT ? (int)bytes : 0);
}

tutti_status tutti_op_create(tutti_op_fn *function, void *context, int commutes, tutti_op *op)
{
    if (!function || !op)
        return TT_NULL_ARGUMENT("tutti_op_create", function ? "op" : "the function");
    struct tt_user_op *made = malloc(sizeof *made);
    if (!made)
        return TT_NO_MEMORY("an op");
    *made = (struct tt_user_op){function, context,
                                commutes ? TT_COMMUTING_USER_OP : TT_ORDERED_USER_OP};
    int number = 0;
    tutti_status status = tt_handle_add(&tt_user_ops, made, "ops", &number);
    if (status != TUTTI_OK) {
        free(made);
        return TT_FAIL(status, "tutti_op_create: %s", tutti_last_error());
    }
    *op = TT_FIRST_USER_OP + number;
    return TUTTI_OK;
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
