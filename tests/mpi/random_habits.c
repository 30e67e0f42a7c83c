/* What libraries and old codes do around their collectives. */
#include <pthread.h>

#include "differential.h"

enum constructor {
    DUP,
    IDUP,
    SPLIT,
    SPLIT_TYPE,
    CREATE,
    CREATE_GROUP,
    CART_SUB,
    DIST_GRAPH,
    MERGE,
    CONSTRUCTORS,
};

/* The ranks of the world that have this one's parity. */
static void make_half(int rank, int size, enum constructor constructor, MPI_Comm *comm)
{
    MPI_Group world;
    MPI_Group half;
    MPI_Comm_group(MPI_COMM_WORLD, &world);
    MPI_Group_range_incl(world, 1, (int[][3]){{rank % 2, size - 1, 2}}, &half);
    if (constructor == CREATE)
        MPI_Comm_create(MPI_COMM_WORLD, half, comm);
    else
        MPI_Comm_create_group(MPI_COMM_WORLD, half, 1, comm);
    MPI_Group_free(&half);
    MPI_Group_free(&world);
}

static void make_by_two_steps(int rank, int size, enum constructor constructor, MPI_Comm *comm)
{
    MPI_Comm first;
    MPI_Comm between;
    if (constructor == CART_SUB) {
        int sides[2] = {0, 0};
        MPI_Dims_create(size, 2, sides);
        MPI_Cart_create(MPI_COMM_WORLD, 2, sides, (int[]){0, 1}, 0, &first);
        MPI_Cart_sub(first, (int[]){1, 0}, comm);
    } else {
        make_half(rank, size, CREATE, &first);
        MPI_Intercomm_create(first, 0, MPI_COMM_WORLD, 1 - rank % 2, 2, &between);
        MPI_Intercomm_merge(between, 1 - rank % 2, comm);
        MPI_Comm_free(&between);
    }
    MPI_Comm_free(&first);
}

/* The world has two ranks or more. */
const char *replace_comm(MPI_Comm *comm)
{
    int rank = 0;
    int size = 0;
    MPI_Request request;
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    MPI_Comm_free(comm);
    enum constructor constructor = (enum constructor)shared_choice(CONSTRUCTORS);
    switch (constructor) {
    case DUP:
        MPI_Comm_dup(shared_choice(2) ? MPI_COMM_WORLD : MPI_COMM_SELF, comm);
        break;
    case IDUP:
        MPI_Comm_idup(MPI_COMM_WORLD, comm, &request);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        break;
    case SPLIT:
        MPI_Comm_split(MPI_COMM_WORLD, own_choice(4) == 0, own_choice(100), comm);
        break;
    case SPLIT_TYPE:
        MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, -rank, MPI_INFO_NULL, comm);
        break;
    case CREATE:
    case CREATE_GROUP:
        make_half(rank, size, constructor, comm);
        break;
    case DIST_GRAPH:
        MPI_Dist_graph_create_adjacent(MPI_COMM_WORLD, 1, &rank, (int[]){1}, 1, &rank, (int[]){1},
                                       MPI_INFO_NULL, 0, comm);
        break;
    default:
        make_by_two_steps(rank, size, constructor, comm);
    }
    return "a new communicator";
}

static void absorb_sum(struct step *step, MPI_Comm comm)
{
    int sum = own_choice(1000);
    MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_INT, MPI_SUM, comm);
    absorb(step, &sum, sizeof sum);
}

static int sum_on_copy(MPI_Comm comm, int key, void *step, void *value, void *copy, int *copies)
{
    (void)key;
    absorb_sum(step, comm);
    *(void **)copy = value;
    *copies = 1;
    return MPI_SUCCESS;
}

static int barrier_on_delete(MPI_Comm comm, int key, void *value, void *step)
{
    (void)key;
    (void)step;
    return value ? MPI_Barrier(comm) : MPI_SUCCESS;
}

/* Just two barriers are made on communicators that are being freed. The next gets such a handle. */
const char *call_from_callbacks(struct step *step)
{
    int keys[8];
    int count = 1 + shared_choice(LENGTH(keys));
    int waiting = shared_choice(count);
    MPI_Comm first;
    MPI_Comm second;
    MPI_Comm_dup(step->comm, &first);
    for (int i = 0; i < count; i++) {
        MPI_Comm_create_keyval(sum_on_copy, barrier_on_delete, &keys[i], step);
        MPI_Comm_set_attr(first, keys[i], i == waiting ? step : NULL);
    }
    MPI_Comm_dup(first, &second);
    for (int i = 0; i < count; i++) {
        int found = 0;
        MPI_Comm_get_attr(second, keys[i], &(void *){NULL}, &found);
        EXPECT(found, "attribute %d of %d is copied", i, count);
    }
    MPI_Comm_free(&second);
    MPI_Comm_free(&first);
    for (int i = 0; i < count; i++)
        MPI_Comm_free_keyval(&keys[i]);
    MPI_Comm_split(step->comm, step->rank % 2, 0, &first);
    absorb_sum(step, first);
    MPI_Comm_free(&first);
    return "callbacks";
}

static _Thread_local int modulus;

static void add_modulo(void *in, void *inout, int *count, MPI_Datatype *type)
{
    (void)type;
    EXPECT(modulus > 0, "an op runs on a thread that did not call it");
    for (int i = 0; i < *count; i++)
        ((int *)inout)[i] = (((int *)inout)[i] + ((int *)in)[i]) % modulus;
}

struct worker {
    MPI_Comm comm;
    MPI_Op op;
    int modulus;
    useconds_t delay;
    int values[300];
};

static void *work(void *argument)
{
    struct worker *worker = argument;
    modulus = worker->modulus;
    for (int round = 0; round < 2; round++) {
        usleep(worker->delay);
        MPI_Allreduce(MPI_IN_PLACE, worker->values, LENGTH(worker->values), MPI_INT, worker->op,
                      worker->comm);
    }
    return NULL;
}

/* An MPI op has no context, so each thread keeps its op's parameter to itself. */
const char *reduce_on_threads(struct step *step)
{
    struct worker workers[2];
    pthread_t threads[LENGTH(workers)];
    for (struct worker *worker = workers; worker < workers + LENGTH(workers); worker++) {
        MPI_Comm_dup(step->comm, &worker->comm);
        MPI_Op_create(add_modulo, 1, &worker->op);
        worker->modulus = 2 + shared_choice(1000);
        worker->delay = (useconds_t)own_choice(1000);
        for (size_t i = 0; i < LENGTH(worker->values); i++)
            worker->values[i] = own_choice(worker->modulus);
    }
    for (size_t i = 0; i < LENGTH(workers); i++)
        EXPECT(pthread_create(&threads[i], NULL, work, &workers[i]) == 0, "no thread");
    for (size_t i = 0; i < LENGTH(workers); i++)
        pthread_join(threads[i], NULL);
    for (struct worker *worker = workers; worker < workers + LENGTH(workers); worker++) {
        absorb(step, worker->values, sizeof worker->values);
        MPI_Op_free(&worker->op);
        MPI_Comm_free(&worker->comm);
    }
    return "threads";
}

enum offence {
    ALLGATHER_FROM_FRONT,
    GATHER_FROM_FRONT,
    SCATTER_TO_FRONT,
    REDUCE_ONTO_ITSELF,
    BLOCKS_OVERLAP,
    OFFENCES,
};

/* Where blocks overlap, they hold the same values, so the order of arrival does not matter. */
static void gather_overlapping(const struct step *step, int *data, int count)
{
    struct table table;
    int pitch = shared_choice(count);
    for (int rank = 0; rank < step->size; rank++) {
        table.counts[rank] = count;
        table.places[rank] = (step->size - 1 - rank) * pitch;
    }
    int *own = allocate((size_t)count * sizeof *own);
    for (int i = 0; i < count; i++)
        own[i] = -(table.places[step->rank] + i);
    if (step->in_place || step->size == 1)
        MPI_Gatherv(own, count, MPI_INT, data, table.counts, table.places, MPI_INT, step->root,
                    step->comm);
    else
        MPI_Allgatherv(own, count, MPI_INT, data, table.counts, table.places, MPI_INT, step->comm);
    free(own);
}

/* MPI forbids all these, and Open MPI serves them, though the collectives that are the reference
 * here get the reduction wrong. MPICH serves only the last. */
const char *pass_forbidden_buffers(struct step *step)
{
    enum offence offence = (enum offence)shared_choice(OFFENCES);
    int count = offence == REDUCE_ONTO_ITSELF ? 1 : 1 + shared_count();
    size_t bytes = (size_t)count * (size_t)step->size * sizeof(int);
    int *data = allocate(bytes);
    for (size_t i = 0, first = (size_t)own_choice(1 << 20); i < bytes / sizeof *data; i++)
        data[i] = (int)(first + i);
    int *copy = memcpy(allocate(bytes), data, bytes);
    const int *in = data;
#ifndef OPEN_MPI
    in = is_reference() ? copy : data;
#endif
    if (offence == ALLGATHER_FROM_FRONT)
        MPI_Allgather(in, count, MPI_INT, data, count, MPI_INT, step->comm);
    else if (offence == GATHER_FROM_FRONT)
        MPI_Gather(in, count, MPI_INT, data, count, MPI_INT, 0, step->comm);
    else if (offence == SCATTER_TO_FRONT)
        MPI_Scatter(in, count, MPI_INT, data, count, MPI_INT, step->root, step->comm);
    else if (offence == REDUCE_ONTO_ITSELF)
        MPI_Allreduce(is_reference() ? copy : data, data, 1, MPI_INT, MPI_SUM, step->comm);
    else
        gather_overlapping(step, data, count);
    absorb(step, data, bytes);
    free(data);
    free(copy);
    static const char *const names[OFFENCES] = {"allgather from the front", "gather from the front",
                                                "scatter to the front", "reduce onto itself",
                                                "overlapping blocks"};
    return names[offence];
}
