/* The ways to end requests that build on tutti_wait: several at once, within a time, early, and by
 * a callback. */
#include "api/requests/request.h"

static bool is_started(const tutti_request *request)
{
    return request && request->is_active;
}

/* Waiting for one request moves them all, so their order does not matter. */
tutti_status tutti_waitall(size_t count, tutti_request **requests)
{
    if (!requests && count > 0)
        return TT_NULL_ARGUMENT("tutti_waitall", "the array of requests");
    struct tt_failure first;
    first.status = TUTTI_OK;
    for (size_t i = 0; i < count; i++) {
        tutti_status status = tutti_wait(&requests[i]);
        if (status != TUTTI_OK && first.status == TUTTI_OK)
            tt_failure_keep(&first, status);
        if (status == TUTTI_ERR_PENDING)
            break;
    }
    return first.status == TUTTI_OK ? TUTTI_OK : tt_failure_raise(&first);
}

struct search {
    tutti_request **requests;
    size_t count;
    size_t found;
};

static bool find_finished(void *argument)
{
    struct search *search = argument;
    for (search->found = 0; search->found < search->count; search->found++) {
        tutti_request *request = search->requests[search->found];
        if (is_started(request) &&
            (request->has_finished_early || tt_request_has_finished(&request->base)))
            return true;
    }
    return false;
}

static tutti_status wait_for_any(struct search *search, double seconds, const char *function)
{
    TT_TRY(tt_check_seconds(seconds, function));
    tutti_request *first = NULL;
    for (size_t i = search->count; i-- > 0;) {
        if (!is_started(search->requests[i]))
            continue;
        first = search->requests[i];
        TT_TRY(tt_check_process(first->comm, function));
    }
    if (!first)
        return TUTTI_OK;
    if (!find_finished(search))
        TT_TRY(tt_request_wait_until(&first->base, find_finished, search, seconds));
    return tutti_wait(&search->requests[search->found]);
}

tutti_status tutti_waitany(size_t count, tutti_request **requests, double seconds, size_t *index)
{
    if ((!requests && count > 0) || !index)
        return TT_NULL_ARGUMENT("tutti_waitany", index ? "the array of requests" : "index");
    struct search search = {requests, count, count};
    tutti_status status = wait_for_any(&search, seconds, "tutti_waitany");
    *index = search.found;
    return status;
}

tutti_status tutti_wait_for(tutti_request **request, double seconds)
{
    if (!request)
        return TT_NULL_ARGUMENT("tutti_wait_for", "the place of the request");
    return wait_for_any(&(struct search){request, 1, 1}, seconds, "tutti_wait_for");
}

tutti_status tutti_cancel(tutti_request *request)
{
    if (!is_started(request))
        return TUTTI_OK;
    TT_TRY(tt_check_process(request->comm, "tutti_cancel"));
    if (!request->base.is_message || request->base.message.is_send)
        return TT_REFUSE(
            "tutti_cancel: only a receive can be cancelled, since other ranks may have "
            "begun on this request; see tutti_comm_abort");
    struct tt_engine *engine = &request->comm->job->engine;
    tt_engine_lock(engine);
    tt_net_unpost(engine->net, &request->base.message.transfer);
    tt_engine_unlock(engine);
    return TUTTI_OK;
}

/* The wait may free the request, so the callback is read first. */
static void end_and_call_back(struct tt_request *base)
{
    tutti_request *request = TT_CONTAINER(base, tutti_request, base);
    tutti_finished_fn *finished = request->finished;
    void *context = request->finished_context;
    tutti_status status = tutti_wait(&request);
    while (status == TUTTI_ERR_PENDING) {
        tt_comm_abort(&request->comm->watch, "it was interrupted");
        status = tutti_wait(&request);
    }
    finished(status, context);
}

tutti_status tutti_when_finished(tutti_request **request, tutti_finished_fn *finished,
                                 void *context)
{
    static const char function[] = "tutti_when_finished";
    if (!request || !finished)
        return TT_NULL_ARGUMENT(function, request ? "the callback" : "the place of the request");
    tutti_request *given = *request;
    if (!is_started(given))
        return TT_REFUSE("%s: the request has not been started, or has been ended", function);
    TT_TRY(tt_check_process(given->comm, function));
    if (!given->is_persistent)
        *request = NULL;
    if (given->has_finished_early)
        given->base.collective.is_done = true;
    given->finished = finished;
    given->finished_context = context;
    given->base.end = end_and_call_back;
    tt_request_detach(&given->base);
    return TUTTI_OK;
}
