#include "mpi/requests/requests.h"

static struct tt_mpi_request *_Atomic freed; /* while they ran */
static atomic_bool has_persistents;          /* until one is made, MPI_Start looks nothing up */

/* The parent's original changes if the program frees that. */
static const struct tt_shadow *shadow_of(struct tt_mpi_request *request)
{
    if (!request->is_persistent)
        return request->parent;
    request->own.original = request->parent->original;
    return &request->own;
}

/* Tutti keeps a request that is still running until the job ends. */
static void release(struct tt_mpi_request *request)
{
    if (request->is_persistent)
        tt_tutti.request_free(&request->request);
    if (request->own.comm)
        tt_tutti.comm_free(request->own.comm);
    if (request->has_holds)
        tt_release_handles(&request->operation);
    if (request->has_operation && request->state != TT_REQUEST_RUNNING)
        tt_operation_close(&request->operation);
    if (request->state != TT_REQUEST_IDLE)
        tt_interposer.active--;
    tt_shadow_release(request->parent);
    request->parent = NULL;
    request->request = NULL;
    request->has_operation = false;
    request->has_holds = false;
    request->state = TT_REQUEST_IDLE;
}

static void discard(struct tt_mpi_request *request)
{
    release(request);
    tt_request_give_back(request);
}

static void add_to_freed(struct tt_mpi_request *request)
{
    request->next = freed;
    while (!atomic_compare_exchange_weak(&freed, &request->next, request))
        continue;
}

static int note_start(struct tt_mpi_request *request, tutti_status status)
{
    if (status != TUTTI_OK)
        return tt_mpi_raise(shadow_of(request), status);
    request->state = TT_REQUEST_RUNNING;
    tt_interposer.active++;
    return MPI_SUCCESS;
}

static int start(struct tt_mpi_request *request)
{
    const struct tt_shadow *shadow = shadow_of(request);
    int result = tt_operation_begin(&request->operation);
    if (result != MPI_SUCCESS)
        return result;
    tutti_status status =
        request->is_persistent
            ? tt_tutti.start(request->request)
            : tt_tutti.icollective(&request->operation.call, shadow->comm, &request->request);
    return note_start(request, status);
}

/* Ranks may start their persistent collectives in different orders, and a communicator of Tutti's
 * runs its calls in one. So each gets a communicator of its own. */
static int make_persistent(struct tt_mpi_request *request, const struct tt_mpi_call *call)
{
    struct tt_shadow *parent = request->parent;
    struct tt_shadow *own = &request->own;
    *own = (struct tt_shadow){
        parent->original, NULL,        parent->rank,
        parent->size,     parent->job, .name = tt_hashed_name(tt_shadow_next_family(parent))};
    has_persistents = true;
    int result = tt_mpi_result(
        own, tt_tutti.comm_create_named(parent->comm, own->name, NULL, 0, &own->comm));
    if (result == MPI_SUCCESS)
        result = tt_operation_open(&request->operation, call, own, TT_MPI_PERSISTENT);
    if (result == MPI_SUCCESS)
        result = tt_mpi_result(
            own, tt_tutti.collective_init(&request->operation.call, own->comm, &request->request));
    return result;
}

static void reap_freed(bool waits)
{
    struct tt_mpi_request *list = atomic_exchange(&freed, NULL);
    for (struct tt_mpi_request *next = NULL; list; list = next) {
        next = list->next;
        if (tt_request_poll(list, waits)) {
            discard(list);
        } else {
            add_to_freed(list);
        }
    }
}

struct tt_mpi_request *tt_request_open(struct tt_shadow *shadow, bool is_persistent)
{
    struct tt_mpi_request *request = tt_request_take(shadow->job->model, is_persistent);
    if (request) {
        request->parent = shadow;
        tt_shadow_hold(shadow);
    }
    return request;
}

static int hand_out(struct tt_mpi_request *request, int result, MPI_Request *handle)
{
    if (result == MPI_SUCCESS)
        *handle = request->token;
    else
        discard(request);
    return result;
}

int tt_request_launch(struct tt_mpi_request *request, tutti_status status, MPI_Request *handle)
{
    return hand_out(request, note_start(request, status), handle);
}

/* Under a limit, another communicator might find no room when it is too late to fall back. */
int tt_request_make(const struct tt_mpi_call *call, struct tt_shadow *shadow, enum tt_mpi_form form,
                    MPI_Request *handle)
{
    bool is_persistent = form == TT_MPI_PERSISTENT;
    const char *name = tt_collective_names[call->collective];
    if (is_persistent && shadow->is_limited)
        return TT_PASS_ON;
    struct tt_mpi_request *request = tt_request_open(shadow, is_persistent);
    if (!request)
        return tt_mpi_abandon(shadow, MPI_ERR_NO_MEM, "%s: out of memory for a request", name);
    struct tt_operation *operation = &request->operation;
    request->has_operation = true;
    int result = is_persistent ? make_persistent(request, call)
                               : tt_operation_open(operation, call, shadow, form);
    if (result == MPI_SUCCESS && (operation->in.is_copy || operation->out.is_copy)) {
        request->has_holds = tt_hold_handles(operation);
        if (!request->has_holds)
            result = tt_mpi_abandon(shadow_of(request), MPI_ERR_NO_MEM,
                                    "%s: out of memory for a request", name);
    }
    if (result == MPI_SUCCESS && !is_persistent)
        result = start(request);
    return hand_out(request, result, handle);
}

bool tt_request_poll(struct tt_mpi_request *request, bool waits)
{
    if (request->state == TT_REQUEST_COMPLETE)
        return true;
    int has_ended = waits;
    tutti_status status =
        waits ? tt_tutti.wait(&request->request) : tt_tutti.test(&request->request, &has_ended);
    if (!has_ended)
        return false;
    request->state = TT_REQUEST_COMPLETE;
    request->result = tt_mpi_result(shadow_of(request), status);
    if (request->result == MPI_SUCCESS && request->has_operation)
        request->result = tt_operation_end(&request->operation);
    return true;
}

int tt_request_retire(struct tt_mpi_request *request, MPI_Request *handle)
{
    int result = request->result;
    if (request->is_persistent) {
        request->state = TT_REQUEST_IDLE;
        tt_interposer.active--;
        return result;
    }
    discard(request);
    *handle = tt_host.null_request;
    return result;
}

bool tt_requests_progress(void)
{
    bool has_more = false;
    if (TT_UNLIKELY(freed))
        reap_freed(false);
    for (const struct tt_mpi_job *job = tt_interposer.jobs; job; job = job->next)
        has_more |= tt_tutti.progress(job->world);
    return has_more;
}

void tt_requests_finish_freed(void)
{
    reap_freed(true);
}

void tt_requests_close(enum tt_mpi_model model)
{
    tt_requests_finish_freed();
    tt_requests_clear(model, release);
}

static struct tt_mpi_request *find_persistent(const MPI_Request *handle)
{
    return has_persistents && handle ? tt_request_find(*handle) : NULL;
}

static int start_one(MPI_Request *handle)
{
    struct tt_mpi_request *request = find_persistent(handle);
    if (!request) {
        tt_count_starts(1, handle);
        return TT_HOSTS(Start)(handle);
    }
    if (!request->is_persistent || request->state != TT_REQUEST_IDLE)
        return tt_mpi_fail(request->parent ? request->parent->original : tt_self(), MPI_ERR_REQUEST,
                           "MPI_Start: the request is active, or is not persistent");
    return start(request);
}

static int start_all(int count, MPI_Request *handles)
{
    bool has_own = false;
    for (int i = 0; has_persistents && handles && i < count; i++)
        has_own |= find_persistent(&handles[i]) != NULL;
    if (!has_own) {
        tt_count_starts(count, handles);
        return TT_HOSTS(Startall)(count, handles);
    }
    int result = MPI_SUCCESS;
    for (int i = 0; i < count && result == MPI_SUCCESS; i++)
        result = start_one(&handles[i]);
    return result;
}

/* MPI forbids freeing a collective that runs, but some hosts let it finish unseen. */
static int request_free(MPI_Request *handle)
{
    struct tt_mpi_request *request = handle ? tt_request_find(*handle) : NULL;
    if (!request && handle)
        tt_forget_passed_on(*handle);
    if (!request || !request->parent)
        return TT_HOSTS(Request_free)(handle);
    *handle = tt_host.null_request;
    if (request->state == TT_REQUEST_RUNNING)
        add_to_freed(request);
    else
        discard(request);
    return MPI_SUCCESS;
}

void tt_handle_requests(void)
{
    tt_handle(TT_MPI_Start, start_one);
    tt_handle(TT_MPI_Startall, start_all);
    tt_handle(TT_MPI_Request_free, request_free);
}
