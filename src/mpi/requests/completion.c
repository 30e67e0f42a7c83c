/* MPI's wait and test calls, on any mix of the host's requests and the interposer's.
 *
 * The host gets each array whole, and passes over the tokens in it. A wait tests in a loop for as
 * long as a collective needs moving, and then leaves the rest of the waiting to the host. */
#include "mpi/requests/requests.h"

/* MPI_Request_get_status_all and its like differ from the tests only in that they end no request.
 */
typedef int all_fn(int count, MPI_Request *handles, int *flag, MPI_Status *statuses);
typedef int any_fn(int count, MPI_Request *handles, int *index, int *flag, MPI_Status *status);
typedef int some_fn(int count, MPI_Request *handles, int *done, int *indices, MPI_Status *statuses);

#define HOSTS(type, name) ((type *)tt_hosts_function[TT_MPI_##name])

/* Returns NULL unless the handle is that of an active request of the interposer's. */
static struct tt_mpi_request *active_at(const MPI_Request *handles, int index)
{
    struct tt_mpi_request *request = handles ? tt_request_find(handles[index]) : NULL;
    return request && request->state != TT_REQUEST_IDLE ? request : NULL;
}

static void empty_status(const struct tt_mpi_request *request, MPI_Status *status)
{
    if (status != MPI_STATUS_IGNORE)
        TT_HOSTS(Request_get_status)(request->token, &(int){0}, status);
}

static int conclude(struct tt_mpi_request *request, MPI_Request *handle, bool ends)
{
    return ends ? tt_request_retire(request, handle) : request->result;
}

/* Adds one request's outcome to the `result` for an array of `count` statuses. */
static int note_outcome(int result, int outcome, MPI_Status *statuses, int count, int index)
{
    bool has_statuses = statuses != MPI_STATUSES_IGNORE;
    for (int i = 0; has_statuses && result == MPI_SUCCESS && outcome != MPI_SUCCESS && i < count;
         i++)
        statuses[i].MPI_ERROR = MPI_SUCCESS;
    if (result == MPI_SUCCESS && outcome != MPI_SUCCESS)
        result = MPI_ERR_IN_STATUS;
    if (has_statuses && result != MPI_SUCCESS)
        statuses[index].MPI_ERROR = outcome;
    return result;
}

int tt_wait_for_host(MPI_Request *handle, MPI_Status *status)
{
    while (tt_requests_progress()) {
        int is_done = 0;
        int result = TT_HOSTS(Test)(handle, &is_done, status);
        if (is_done || result != MPI_SUCCESS)
            return result;
    }
    return TT_HOSTS(Wait)(handle, status);
}

static int wait_one(MPI_Request *handle, MPI_Status *status)
{
    if (!tt_has_active_requests())
        return TT_HOSTS(Wait)(handle, status);
    struct tt_mpi_request *request = active_at(handle, 0);
    if (!request)
        return tt_wait_for_host(handle, status);
    tt_request_poll(request, true);
    empty_status(request, status);
    return tt_request_retire(request, handle);
}

/* Returns TT_PASS_ON if the request is the host's. */
static int test_own(MPI_Request *handle, int *flag, MPI_Status *status, bool ends)
{
    struct tt_mpi_request *request = flag ? active_at(handle, 0) : NULL;
    if (!request) {
        tt_requests_progress();
        return TT_PASS_ON;
    }
    *flag = tt_request_poll(request, false);
    if (!*flag)
        return MPI_SUCCESS;
    empty_status(request, status);
    return conclude(request, handle, ends);
}

static int test_one(MPI_Request *handle, int *flag, MPI_Status *status)
{
    int result = tt_has_active_requests() ? test_own(handle, flag, status, true) : TT_PASS_ON;
    return result == TT_PASS_ON ? TT_HOSTS(Test)(handle, flag, status) : result;
}

static int get_status(MPI_Request handle, int *flag, MPI_Status *status)
{
    int result = tt_has_active_requests() ? test_own(&handle, flag, status, false) : TT_PASS_ON;
    return result == TT_PASS_ON ? TT_HOSTS(Request_get_status)(handle, flag, status) : result;
}

/* Returns whether all the interposer's requests in the array are complete. */
static bool poll_all(int count, const MPI_Request *handles, bool waits)
{
    for (int i = 0; i < count; i++) {
        struct tt_mpi_request *request = active_at(handles, i);
        if (request && !tt_request_poll(request, waits))
            return false;
    }
    return true;
}

static int conclude_all(int result, int count, MPI_Request *handles, MPI_Status *statuses,
                        bool ends)
{
    for (int i = 0; i < count; i++) {
        struct tt_mpi_request *request = active_at(handles, i);
        if (request)
            result = note_outcome(result, conclude(request, &handles[i], ends), statuses, count, i);
    }
    return result;
}

static int wait_all(int count, MPI_Request *handles, MPI_Status *statuses)
{
    if (!tt_has_active_requests())
        return TT_HOSTS(Waitall)(count, handles, statuses);
    poll_all(count, handles, true);
    int is_done = 0;
    int result = MPI_SUCCESS;
    while (!is_done && result == MPI_SUCCESS && tt_requests_progress())
        result = TT_HOSTS(Testall)(count, handles, &is_done, statuses);
    if (!is_done && result == MPI_SUCCESS)
        result = TT_HOSTS(Waitall)(count, handles, statuses);
    return conclude_all(result, count, handles, statuses, true);
}

static int look_at_all(int count, MPI_Request *handles, int *flag, MPI_Status *statuses, bool ends)
{
    all_fn *hosts = ends ? HOSTS(all_fn, Testall) : HOSTS(all_fn, Request_get_status_all);
    if (!tt_has_active_requests() || !flag)
        return hosts(count, handles, flag, statuses);
    tt_requests_progress();
    *flag = poll_all(count, handles, false);
    int result = *flag ? hosts(count, handles, flag, statuses) : MPI_SUCCESS;
    return *flag ? conclude_all(result, count, handles, statuses, ends) : result;
}

static bool has_own(int count, const MPI_Request *handles)
{
    for (int i = 0; i < count; i++)
        if (active_at(handles, i))
            return true;
    return false;
}

static int look_at_any(int count, MPI_Request *handles, int *index, int *flag, MPI_Status *status,
                       bool ends)
{
    any_fn *hosts = ends ? HOSTS(any_fn, Testany) : HOSTS(any_fn, Request_get_status_any);
    if (!tt_has_active_requests() || !index || !flag)
        return hosts(count, handles, index, flag, status);
    tt_requests_progress();
    int result = hosts(count, handles, index, flag, status);
    if (result != MPI_SUCCESS || (*flag && *index != MPI_UNDEFINED))
        return result;
    for (int i = 0; i < count; i++) {
        struct tt_mpi_request *request = active_at(handles, i);
        if (!request)
            continue;
        *flag = tt_request_poll(request, false);
        if (*flag) {
            *index = i;
            empty_status(request, status);
            return conclude(request, &handles[i], ends);
        }
    }
    return MPI_SUCCESS;
}

static int wait_any(int count, MPI_Request *handles, int *index, MPI_Status *status)
{
    while (tt_has_active_requests() && (has_own(count, handles) || tt_requests_progress())) {
        int is_done = 0;
        int result = look_at_any(count, handles, index, &is_done, status, true);
        if (is_done || result != MPI_SUCCESS)
            return result;
    }
    return TT_HOSTS(Waitany)(count, handles, index, status);
}

static int look_at_some(int count, MPI_Request *handles, int *done, int *indices,
                        MPI_Status *statuses, bool ends)
{
    some_fn *hosts = ends ? HOSTS(some_fn, Testsome) : HOSTS(some_fn, Request_get_status_some);
    if (!tt_has_active_requests() || !done || !indices)
        return hosts(count, handles, done, indices, statuses);
    tt_requests_progress();
    int result = hosts(count, handles, done, indices, statuses);
    for (int i = 0; i < count && (result == MPI_SUCCESS || *done > 0); i++) {
        struct tt_mpi_request *request = active_at(handles, i);
        if (request && *done == MPI_UNDEFINED)
            *done = 0;
        if (!request || !tt_request_poll(request, false))
            continue;
        int at = (*done)++;
        indices[at] = i;
        if (statuses != MPI_STATUSES_IGNORE)
            empty_status(request, &statuses[at]);
        result = note_outcome(result, conclude(request, &handles[i], ends), statuses, *done, at);
    }
    return result;
}

static int wait_some(int count, MPI_Request *handles, int *done, int *indices, MPI_Status *statuses)
{
    while (tt_has_active_requests() && (has_own(count, handles) || tt_requests_progress())) {
        int result = look_at_some(count, handles, done, indices, statuses, true);
        if (result != MPI_SUCCESS || *done != 0)
            return result;
    }
    return TT_HOSTS(Waitsome)(count, handles, done, indices, statuses);
}

static int test_all(int count, MPI_Request *handles, int *flag, MPI_Status *statuses)
{
    return look_at_all(count, handles, flag, statuses, true);
}

static int get_status_all(int count, MPI_Request *handles, int *flag, MPI_Status *statuses)
{
    return look_at_all(count, handles, flag, statuses, false);
}

static int test_any(int count, MPI_Request *handles, int *index, int *flag, MPI_Status *status)
{
    return look_at_any(count, handles, index, flag, status, true);
}

static int get_status_any(int count, MPI_Request *handles, int *index, int *flag,
                          MPI_Status *status)
{
    return look_at_any(count, handles, index, flag, status, false);
}

static int test_some(int count, MPI_Request *handles, int *done, int *indices, MPI_Status *statuses)
{
    return look_at_some(count, handles, done, indices, statuses, true);
}

static int get_status_some(int count, MPI_Request *handles, int *done, int *indices,
                           MPI_Status *statuses)
{
    return look_at_some(count, handles, done, indices, statuses, false);
}

void tt_handle_completions(void)
{
    tt_handle(TT_MPI_Wait, wait_one);
    tt_handle(TT_MPI_Waitall, wait_all);
    tt_handle(TT_MPI_Waitany, wait_any);
    tt_handle(TT_MPI_Waitsome, wait_some);
    tt_handle(TT_MPI_Test, test_one);
    tt_handle(TT_MPI_Testall, test_all);
    tt_handle(TT_MPI_Testany, test_any);
    tt_handle(TT_MPI_Testsome, test_some);
    tt_handle(TT_MPI_Request_get_status, get_status);
    tt_handle(TT_MPI_Request_get_status_all, get_status_all);
    tt_handle(TT_MPI_Request_get_status_any, get_status_any);
    tt_handle(TT_MPI_Request_get_status_some, get_status_some);
}
