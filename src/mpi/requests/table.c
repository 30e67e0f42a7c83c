#include "mpi/requests/table.h"

#include <stdlib.h>

enum {
    BUCKET_BITS = 12
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct tt_mpi_request *_Atomic buckets[1 << BUCKET_BITS];
static struct tt_mpi_request *spares[TT_MPI_MODELS];

static void lock_table(void)
{
    if (tt_interposer.has_threads)
        pthread_mutex_lock(&lock);
}

static void unlock_table(void)
{
    if (tt_interposer.has_threads)
        pthread_mutex_unlock(&lock);
}

static struct tt_mpi_request *_Atomic *bucket_of(MPI_Request handle)
{
    return &buckets[(uint32_t)(uintptr_t)handle * UINT32_C(0x9e3779b1) >> (32 - BUCKET_BITS)];
}

/* Open MPI 5's Fortran bindings write into the request of a persistent collective, so that token
 * must be one. It copies a byte, since one with nothing to do is a smaller object. */
static int make_token(MPI_Comm self, bool is_persistent, MPI_Request *token)
{
    static char bytes[2];
    int (*allgather_init)(const void *, int, MPI_Datatype, void *, int, MPI_Datatype, MPI_Comm,
                          MPI_Info, MPI_Request *) = tt_hosts_function[TT_MPI_Allgather_init];
    if (tt_host_abi() == TT_ABI_OPENMPI && is_persistent && allgather_init)
        return allgather_init(bytes, 1, tt_host.packed, bytes + 1, 1, tt_host.packed, self,
                              tt_host.null_info, token);
    return tt_host.Recv_init(bytes, 0, tt_host.packed, 0, 0, self, token);
}

static struct tt_mpi_request *make(enum tt_mpi_model model, bool is_persistent)
{
    struct tt_mpi_request *request = calloc(1, sizeof *request);
    if (!request ||
        make_token(tt_interposer.selves[model], is_persistent, &request->token) != MPI_SUCCESS) {
        free(request);
        return NULL;
    }
    request->model = model;
    request->is_persistent = is_persistent;
    lock_table();
    request->next_in_bucket = *bucket_of(request->token);
    *bucket_of(request->token) = request;
    unlock_table();
    return request;
}

struct tt_mpi_request *tt_request_take(enum tt_mpi_model model, bool is_persistent)
{
    lock_table();
    struct tt_mpi_request *request = is_persistent ? NULL : spares[model];
    if (request)
        spares[model] = request->next;
    unlock_table();
    return request ? request : make(model, is_persistent);
}

static void destroy(struct tt_mpi_request *request)
{
    lock_table();
    struct tt_mpi_request *_Atomic *place = bucket_of(request->token);
    while (*place != request)
        place = &(*place)->next_in_bucket;
    *place = request->next_in_bucket;
    unlock_table();
    TT_HOSTS(Request_free)(&request->token);
    free(request);
}

void tt_request_give_back(struct tt_mpi_request *request)
{
    if (request->is_persistent) {
        destroy(request);
        return;
    }
    lock_table();
    request->next = spares[request->model];
    spares[request->model] = request;
    unlock_table();
}

struct tt_mpi_request *tt_request_find(MPI_Request handle)
{
    if (!*bucket_of(handle))
        return NULL;
    lock_table();
    struct tt_mpi_request *request = *bucket_of(handle);
    while (request && request->token != handle)
        request = request->next_in_bucket;
    unlock_table();
    return request;
}

void tt_requests_visit(void (*visit)(const struct tt_shadow *shadow))
{
    lock_table();
    for (size_t i = 0; i < TT_LENGTH(buckets); i++)
        for (struct tt_mpi_request *at = buckets[i]; at; at = at->next_in_bucket)
            if (at->is_persistent && at->state == TT_REQUEST_RUNNING)
                visit(&(struct tt_shadow){at->parent->original, .comm = at->own.comm});
    unlock_table();
}

void tt_requests_clear(enum tt_mpi_model model, void (*close)(struct tt_mpi_request *request))
{
    spares[model] = NULL;
    for (size_t i = 0; i < TT_LENGTH(buckets); i++) {
        for (struct tt_mpi_request *at = buckets[i], *next = NULL; at; at = next) {
            next = at->next_in_bucket;
            if (at->model == model && at->parent)
                close(at);
            if (at->model == model)
                destroy(at);
        }
    }
}
