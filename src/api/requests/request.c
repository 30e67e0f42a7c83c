#include "api/requests/request.h"

#include <stdlib.h>

#include "api/report/trace.h"

/* A communicator's own spare stays in the job's list of requests. */
static tutti_request *take_spare(tutti_comm *comm)
{
    struct tt_job *job = comm->job;
    tutti_request *taken = atomic_exchange(&comm->spare_request, NULL);
    if (taken)
        return taken;
    tt_engine_lock(&job->engine);
    if (tt_list_is_empty(&job->spare_requests))
        taken = calloc(1, sizeof *taken);
    else
        taken = TT_CONTAINER(tt_list_pop(&job->spare_requests), tutti_request, link);
    if (taken)
        tt_list_append(&job->requests, &taken->link);
    tt_engine_unlock(&job->engine);
    return taken;
}

tutti_status tt_request_new(tutti_comm *comm, enum tt_form form, tutti_request **request)
{
    if (!request)
        return TT_REFUSE("the place for the request is null");
    if (!comm)
        return TT_REFUSE("the communicator is null");
    tutti_request *made = *request = take_spare(comm);
    if (!made)
        return TT_NO_MEMORY("a request");
    comm->holds++;
    made->base.queue = &comm->queue;
    made->comm = comm;
    made->is_persistent = form == TT_PERSISTENT;
    made->is_active = false;
    made->has_finished_early = false;
    made->epilogue.result = NULL;
    return TUTTI_OK;
}

static void release(tutti_request **request)
{
    tutti_comm *comm = (*request)->comm;
    tt_table_clear(&(*request)->table);
    tt_keep_spare_request(comm, *request);
    *request = NULL;
    tt_comm_release(comm);
}

static bool is_timed(const tutti_request *request)
{
    return TT_UNLIKELY(request->comm->is_timed) && !request->base.is_message &&
           !request->has_finished_early;
}

/* These two go around the time that the program spends in Tutti for a request. */
static void enter(tutti_request *request)
{
    if (is_timed(request))
        request->timing.wait_began = tt_now();
}

static void leave(tutti_request *request)
{
    if (!is_timed(request))
        return;
    request->timing.ended = tt_now();
    request->timing.inside += request->timing.ended - request->timing.wait_began;
}

static void start(tutti_request *request)
{
    if (!request->base.is_message)
        tt_count_served(request->comm, request->is_persistent ? TT_PERSISTENT : TT_NON_BLOCKING,
                        tt_call_of(&request->base));
    request->is_active = true;
    enter(request);
    request->timing.entered = request->timing.wait_began;
    request->timing.inside = 0;
    tt_table_scale_input(&request->table);
    tt_request_start(&request->base);
    leave(request);
}

tutti_status tt_request_submit(tutti_request **request, tutti_status checked)
{
    if (checked != TUTTI_OK)
        release(request);
    else if (!(*request)->is_persistent)
        start(*request);
    return checked;
}

tutti_status tutti_start(tutti_request *request)
{
    if (!request)
        return TT_NULL_ARGUMENT("tutti_start", "the request");
    TT_TRY(tt_check_process(request->comm, "tutti_start"));
    if (request->is_active)
        return TT_REFUSE("tutti_start: the request has been started and not yet ended");
    start(request);
    return TUTTI_OK;
}

static tutti_status conclude(tutti_request **request, tutti_status status)
{
    (*request)->is_active = false;
    if (status == TUTTI_OK && is_timed(*request))
        tt_count_time((*request)->comm, tt_call_of(&(*request)->base), &(*request)->timing);
    if (status == TUTTI_OK)
        status = tt_epilogue_run(&(*request)->epilogue, &(*request)->base, (*request)->comm);
    if (!(*request)->is_persistent)
        release(request);
    return status;
}

tutti_status tutti_wait(tutti_request **request)
{
    if (!request)
        return TT_NULL_ARGUMENT("tutti_wait", "the place of the request");
    if (!*request || !(*request)->is_active)
        return TUTTI_OK;
    TT_TRY(tt_check_process((*request)->comm, "tutti_wait"));
    if ((*request)->has_finished_early)
        return conclude(request, TUTTI_OK);
    struct tt_job *job = (*request)->comm->job;
    int64_t began = tt_trace_begin(job);
    enter(*request);
    tutti_status status = tt_request_wait_interruptibly(&(*request)->base);
    leave(*request);
    tt_trace_end(job, &(*request)->base, began, true);
    return status == TUTTI_ERR_PENDING ? status : conclude(request, status);
}

tutti_status tutti_test(tutti_request **request, int *finished)
{
    if (!request || !finished)
        return TT_NULL_ARGUMENT("tutti_test", request ? "finished" : "the place of the request");
    *finished = 1;
    if (!*request || !(*request)->is_active)
        return TUTTI_OK;
    TT_TRY(tt_check_process((*request)->comm, "tutti_test"));
    if ((*request)->has_finished_early)
        return conclude(request, TUTTI_OK);
    bool has_ended = false;
    enter(*request);
    tutti_status status = tt_request_test(&(*request)->base, &has_ended);
    leave(*request);
    *finished = has_ended;
    return has_ended ? conclude(request, status) : TUTTI_OK;
}

int tutti_progress(tutti_comm *comm)
{
    return comm && !tt_is_inherited(comm) && tt_requests_advance(&comm->job->progress);
}

tutti_status tutti_request_free(tutti_request **request)
{
    if (!request)
        return TT_NULL_ARGUMENT("tutti_request_free", "the place of the request");
    TT_TRY(tt_check_process(*request ? (*request)->comm : NULL, "tutti_request_free"));
    if (*request && (*request)->is_active)
        return TT_REFUSE("tutti_request_free: the request has been started and not yet ended");
    if (*request)
        release(request);
    return TUTTI_OK;
}

static void keep_complaint(struct tt_request *request, struct tt_failure *complaint)
{
    char text[TT_MESSAGE_TEXT];
    if (request->is_message && request->message.peer != TUTTI_NOBODY)
        tt_message_text(request->queue->context, &request->message, text);
    else if (!request->is_message)
        tt_signature_text(&tt_call_of(request)->signature, text);
    else
        return;
    tt_failure_keep(complaint, TT_REFUSE("a request was never waited for: %s", text));
}

static void free_requests(struct tt_link *requests)
{
    TT_FOR_EACH (at, requests) {
        tutti_request *request = TT_CONTAINER(at, tutti_request, link);
        tt_table_destroy(&request->table);
        free(request);
    }
    tt_list_init(requests);
}

tutti_status tt_requests_close(struct tt_job *job)
{
    struct tt_failure complaint = {TUTTI_OK, ""};
    TT_FOR_EACH (at, &job->requests) {
        tutti_request *request = TT_CONTAINER(at, tutti_request, link);
        if (request->is_active && complaint.status == TUTTI_OK)
            keep_complaint(&request->base, &complaint);
        if (request->is_active && !request->has_finished_early)
            tt_request_abandon(&request->base);
    }
    TT_FOR_EACH (at, &job->watchdog.watches)
        TT_CONTAINER(at, tutti_comm, watch.link)->spare_request = NULL;
    free_requests(&job->requests);
    free_requests(&job->spare_requests);
    return complaint.status == TUTTI_OK ? TUTTI_OK : tt_failure_raise(&complaint);
}
