/* Users' ops and types. They belong to the process, not to a job. */
#include <stdlib.h>

#include "api/check.h"

enum {
    FIRST_HANDLE = 0x10000,
    MOST_OPS = 1 << 20,
};

struct user_op {
    tutti_op_fn *function; /* NULL if the entry is free */
    void *context;
    bool commutes;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct user_op *ops;
static size_t capacity;

tutti_type tutti_opaque_type(size_t bytes)
{
    /* A size out of range gives a type that every call refuses. */
    return TT_OPAQUE_TYPE + (bytes <= TT_WIDEST_ELEMENT ? (int)bytes : 0);
}

static tutti_status add(struct user_op added, tutti_op *op)
{
    size_t index = 0;
    while (index < capacity && ops[index].function)
        index++;
    if (index == MOST_OPS)
        return TT_FAIL(TUTTI_ERR_RESOURCE, "tutti_op_create: at most %d ops can exist at once",
                       MOST_OPS);
    if (index == capacity) {
        size_t larger = tt_max(2 * capacity, 8);
        struct user_op *grown = realloc(ops, larger * sizeof *ops);
        if (!grown)
            return TT_NO_MEMORY("an op");
        memset(grown + capacity, 0, (larger - capacity) * sizeof *ops);
        ops = grown;
        capacity = larger;
    }
    ops[index] = added;
    *op = FIRST_HANDLE + (int)index;
    return TUTTI_OK;
}

tutti_status tutti_op_create(tutti_op_fn *function, void *context, int commutes, tutti_op *op)
{
    if (!function || !op)
        return TT_NULL_ARGUMENT("tutti_op_create", function ? "op" : "the function");
    pthread_mutex_lock(&lock);
    tutti_status status = add((struct user_op){function, context, commutes != 0}, op);
    pthread_mutex_unlock(&lock);
    return status;
}

/* If there is no such op, the result's function is NULL. */
static struct user_op look_up(tutti_op op, bool removes)
{
    struct user_op found = {0};
    pthread_mutex_lock(&lock);
    if (op >= FIRST_HANDLE && (size_t)(op - FIRST_HANDLE) < capacity) {
        found = ops[op - FIRST_HANDLE];
        if (removes)
            ops[op - FIRST_HANDLE].function = NULL;
    }
    pthread_mutex_unlock(&lock);
    return found;
}

tutti_status tutti_op_free(tutti_op op)
{
    if (!look_up(op, true).function)
        return TT_REFUSE("tutti_op_free: %d is no op from tutti_op_create", op);
    return TUTTI_OK;
}

tutti_status tt_check_user_op(tutti_type type, tutti_op op, struct tt_call *call)
{
    struct user_op found = look_up(op, false);
    if (!found.function)
        return TT_REFUSE("%d is no op", op);
    call->reduction = (struct tt_reduction){found.function, found.context,
                                            .unit = tt_type_size(type), .needs_own_output = true};
    call->signature.op = found.commutes ? TT_COMMUTING_USER_OP : TT_ORDERED_USER_OP;
    call->problem.order = found.commutes ? TT_ANY_ORDER : TT_RANK_ORDER;
    return TUTTI_OK;
}
