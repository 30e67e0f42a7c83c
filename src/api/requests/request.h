/* The requests that programs hold. */
#ifndef TT_API_REQUESTS_REQUEST_H
#define TT_API_REQUESTS_REQUEST_H

#include "api/collectives.h"

struct tutti_request {
    struct tt_request base;
    struct tt_link link; /* in the job's requests, or its spares */
    tutti_comm *comm;
    bool is_persistent;
    bool is_active;
    bool has_finished_early; /* as a small call, so `base` has only its signature */
    struct tt_epilogue epilogue;
    struct tt_table table;
    struct tt_timing timing;
    tutti_finished_fn *finished; /* these two are for a detached request */
    void *finished_context;
};

/* `request` and `comm` may be NULL, which it refuses. */
tutti_status tt_request_new(tutti_comm *comm, enum tt_form form, tutti_request **request);
/* Starts a non-blocking request, or keeps a persistent one. If `checked` is an error, it frees
 * it. */
tutti_status tt_request_submit(tutti_request **request, tutti_status checked);

/* Makes `request`, which may be NULL, the communicator's spare. The job gets the one that was. */
static inline void tt_keep_spare_request(tutti_comm *comm, tutti_request *request)
{
    tutti_request *earlier = atomic_exchange(&comm->spare_request, request);
    if (!earlier)
        return;
    tt_engine_lock(&comm->job->engine);
    tt_list_remove(&earlier->link);
    tt_list_append(&comm->job->spare_requests, &earlier->link);
    tt_engine_unlock(&comm->job->engine);
}

/* Stands in for tt_request_submit if the call has been made as a small one. */
static inline void tt_request_finish_early(tutti_request *request)
{
    request->is_active = true;
    request->has_finished_early = true;
    request->base.is_message = false;
    tt_history_latest(&request->comm->context.history, &tt_call_of(&request->base)->signature);
}

/* Frees all of a job's requests. Fails if some had been started and not ended. */
tutti_status tt_requests_close(struct tt_job *job);

#endif
