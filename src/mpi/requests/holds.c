/* Puts off the freeing of datatypes and ops that a request will need when it starts or ends. */
#include <search.h>
#include <stdlib.h>

#include "mpi/requests/requests.h"

/* Exactly one of its handles is set. */
struct hold {
    MPI_Datatype type;
    MPI_Op op;
    int requests;
    int frees; /* MPICH gives out one handle several times, and each is freed */
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static void *tree;
static atomic_int held; /* while it is 0, freeing takes no lock */

static int by_handle(const void *left, const void *right)
{
    const struct hold *a = left;
    const struct hold *b = right;
    uintptr_t first = a->type == b->type ? (uintptr_t)a->op : (uintptr_t)a->type;
    uintptr_t second = a->type == b->type ? (uintptr_t)b->op : (uintptr_t)b->type;
    return (first > second) - (first < second);
}

static struct hold *find(struct hold key)
{
    struct hold **node = tfind(&key, &tree, by_handle);
    return node ? *node : NULL;
}

static struct hold *add(struct hold key)
{
    struct hold *hold = malloc(sizeof *hold);
    if (hold)
        *hold = key;
    if (hold && tsearch(hold, &tree, by_handle)) {
        held++;
        return hold;
    }
    free(hold);
    return NULL;
}

static bool take(struct hold key)
{
    pthread_mutex_lock(&lock);
    struct hold *hold = find(key);
    if (!hold)
        hold = add(key);
    if (hold)
        hold->requests++;
    pthread_mutex_unlock(&lock);
    return hold != NULL; // NOLINT(clang-analyzer-unix.Malloc): the tree holds it
}

static void let_go(struct hold key)
{
    pthread_mutex_lock(&lock);
    struct hold *hold = find(key);
    bool is_last = --hold->requests == 0;
    if (is_last) {
        tdelete(hold, &tree, by_handle);
        held--;
    }
    pthread_mutex_unlock(&lock);
    if (!is_last)
        return;
    for (int i = 0; i < hold->frees; i++) {
        if (hold->type)
            tt_host.Type_free(&(MPI_Datatype){hold->type});
        else
            TT_HOSTS(Op_free)(&(MPI_Op){hold->op});
    }
    free(hold);
}

static int count_types(const struct tt_mpi_buffer *buffer)
{
    return !buffer->is_copy ? 0 : buffer->types ? buffer->blocks : 1;
}

static int count_handles(const struct tt_operation *operation)
{
    return count_types(&operation->in) + count_types(&operation->out) +
           (operation->hosts_op.type != NULL);
}

static struct hold handle_at(const struct tt_operation *operation, int index)
{
    int of_input = count_types(&operation->in);
    if (index < of_input)
        return (struct hold){.type = tt_block_type(&operation->in, index)->handle};
    if (index - of_input < count_types(&operation->out))
        return (struct hold){.type = tt_block_type(&operation->out, index - of_input)->handle};
    return (struct hold){.op = operation->hosts_op.op};
}

static void let_go_of_first(const struct tt_operation *operation, int count)
{
    for (int i = 0; i < count; i++)
        let_go(handle_at(operation, i));
}

bool tt_hold_handles(const struct tt_operation *operation)
{
    for (int i = 0; i < count_handles(operation); i++) {
        if (!take(handle_at(operation, i))) {
            let_go_of_first(operation, i);
            return false;
        }
    }
    return true;
}

void tt_release_handles(const struct tt_operation *operation)
{
    let_go_of_first(operation, count_handles(operation));
}

/* Returns whether the handle is held, and so will be freed later. */
static bool put_off(struct hold key)
{
    pthread_mutex_lock(&lock);
    struct hold *hold = find(key);
    if (hold)
        hold->frees++;
    pthread_mutex_unlock(&lock);
    return hold != NULL;
}

static int type_free(MPI_Datatype *type)
{
    if (held == 0 || !type || !*type || !put_off((struct hold){.type = *type}))
        return tt_host.Type_free(type);
    *type = tt_host.null_type;
    return MPI_SUCCESS;
}

static int op_free(MPI_Op *op)
{
    if (held == 0 || !op || !*op || !put_off((struct hold){.op = *op}))
        return TT_HOSTS(Op_free)(op);
    *op = tt_host.null_op;
    return MPI_SUCCESS;
}

void tt_handle_holds(void)
{
    tt_handle(TT_MPI_Type_free, type_free);
    tt_handle(TT_MPI_Op_free, op_free);
}
