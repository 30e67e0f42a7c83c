/* The table of shadow communicators, by the handle of MPI's.
 *
 * They are not attributes, since a program's attribute callbacks may call collectives while the
 * host is copying or deleting that very list of attributes. */
#include <search.h>
#include <stdatomic.h>
#include <stdlib.h>

#include "mpi/interposer.h"

/* A derived name is a hash with this bit set. Others are a rank of the job and a serial number. */
#define HASHED_NAME (UINT64_C(1) << 61)

static pthread_rwlock_t lock = PTHREAD_RWLOCK_INITIALIZER;
static void *tree;
static size_t mapped_bytes;

/* MPI reuses the handles of freed communicators, so a thread's memory of its latest answer holds
 * only until the table changes. */
static atomic_ulong epoch = 1;
static _Thread_local struct {
    unsigned long epoch;
    MPI_Comm comm;
    struct tt_shadow *shadow;
} latest __attribute__((tls_model("initial-exec")));

static int by_handle(const void *left, const void *right)
{
    uintptr_t a = (uintptr_t)((const struct tt_shadow *)left)->original;
    uintptr_t b = (uintptr_t)((const struct tt_shadow *)right)->original;
    return (a > b) - (a < b);
}

static struct tt_shadow *find(MPI_Comm comm)
{
    struct tt_shadow **node = tfind(&(struct tt_shadow){.original = comm}, &tree, by_handle);
    return node ? *node : NULL;
}

bool tt_shadow_add(const struct tt_shadow *shadow)
{
    struct tt_shadow *copy = malloc(sizeof *copy);
    if (!copy)
        return false;
    *copy = *shadow;
    pthread_rwlock_wrlock(&lock);
    struct tt_shadow **node = tsearch(copy, &tree, by_handle);
    bool is_added = node && *node == copy;
    mapped_bytes += is_added ? copy->mapped : 0;
    epoch++;
    pthread_rwlock_unlock(&lock);
    if (!is_added)
        free(copy);
    return is_added; // NOLINT(clang-analyzer-unix.Malloc): the tree holds the copy
}

struct tt_shadow *tt_shadow_look_up(MPI_Comm comm)
{
    unsigned long now = atomic_load_explicit(&epoch, memory_order_acquire);
    if (latest.epoch == now && latest.comm == comm)
        return latest.shadow;
    pthread_rwlock_rdlock(&lock);
    latest.shadow = find(comm);
    pthread_rwlock_unlock(&lock);
    latest.epoch = now;
    latest.comm = comm;
    return latest.shadow;
}

uint64_t tt_shadow_next_family(struct tt_shadow *parent)
{
    parent->children++;
    uint64_t hash = tt_hash(TT_HASH_SEED, &parent->name, sizeof parent->name);
    return tt_hash(hash, &parent->children, sizeof parent->children);
}

uint64_t tt_hashed_name(uint64_t hash)
{
    return HASHED_NAME | hash % HASHED_NAME;
}

void tt_shadow_hold(struct tt_shadow *shadow)
{
    if (shadow != &tt_interposer.world)
        shadow->requests++;
}

void tt_shadow_release(struct tt_shadow *shadow)
{
    if (shadow == &tt_interposer.world || atomic_fetch_sub(&shadow->requests, 1) > 0)
        return;
    tt_tutti.comm_free(shadow->comm);
    free(shadow);
}

/* The errors of requests that outlive their communicator go to the interposer's own. */
void tt_shadow_drop(MPI_Comm comm)
{
    pthread_rwlock_wrlock(&lock);
    struct tt_shadow *shadow = find(comm);
    if (shadow) {
        tdelete(shadow, &tree, by_handle);
        mapped_bytes -= shadow->mapped;
        epoch++;
    }
    pthread_rwlock_unlock(&lock);
    if (!shadow)
        return;
    shadow->original = tt_interposer.selves[shadow->job->model];
    tt_shadow_release(shadow);
}

static void visit_node(const void *node, VISIT moment, void *visit)
{
    if (moment == postorder || moment == leaf)
        ((void (*)(const struct tt_shadow *))visit)(*(struct tt_shadow *const *)node);
}

void tt_shadows_visit(void (*visit)(const struct tt_shadow *shadow))
{
    pthread_rwlock_rdlock(&lock);
    twalk_r(tree, visit_node, (void *)visit);
    pthread_rwlock_unlock(&lock);
}

struct selection {
    enum tt_mpi_model model;
    struct tt_shadow *first;
};

static void select_node(const void *node, VISIT moment, void *argument)
{
    struct selection *selection = argument;
    struct tt_shadow *shadow = *(struct tt_shadow *const *)node;
    if ((moment == postorder || moment == leaf) && shadow->job->model == selection->model) {
        shadow->next = selection->first;
        selection->first = shadow;
    }
}

void tt_shadows_drop_all(enum tt_mpi_model model)
{
    struct selection selection = {model, NULL};
    pthread_rwlock_wrlock(&lock);
    twalk_r(tree, select_node, &selection);
    pthread_rwlock_unlock(&lock);
    while (selection.first) {
        MPI_Comm comm = selection.first->original;
        selection.first = selection.first->next;
        tt_shadow_drop(comm);
    }
}

size_t tt_shadows_mapped(void)
{
    pthread_rwlock_rdlock(&lock);
    size_t result = mapped_bytes;
    pthread_rwlock_unlock(&lock);
    return result;
}
