/* The requests that programs hold. */
#ifndef TT_API_REQUEST_H
#define TT_API_REQUEST_H

#include "api/collectives.h"

struct tutti_request {
    struct tt_request base;
    struct tt_link link; /* in the job's requests, or its spares */
    tutti_comm *comm;
    bool is_persistent;
    bool is_active;
    struct tt_epilogue epilogue;
    struct tt_table table;
    struct tt_timing timing;
};

/* `request` and `comm` may be NULL, which it refuses. */
tutti_status tt_request_new(tutti_comm *comm, enum tt_form form, tutti_request **request);
/* Starts a non-blocking request, or keeps a persistent one. If `checked` is an error, it frees
 * it. */
tutti_status tt_request_submit(tutti_request **request, tutti_status checked);

/* Frees all of a job's requests. Fails if some had been started and not ended. */
tutti_status tt_requests_close(struct tt_job *job);

/* Defines tutti_iNAME and tutti_NAME_init, by way of the file's own `make`. */
#define TT_REQUEST_FORMS(name, arguments, ...)                                                     \
    tutti_status tutti_i##name(__VA_ARGS__, tutti_request **request)                               \
    {                                                                                              \
        return make(arguments, comm, TT_NON_BLOCKING, request);                                    \
    }                                                                                              \
    tutti_status tutti_##name##_init(__VA_ARGS__, tutti_request **request)                         \
    {                                                                                              \
        return make(arguments, comm, TT_PERSISTENT, request);                                      \
    }

#endif
