/* Starts, waits for and ends a collective or a message. These functions take the engine's lock. */
#ifndef TT_PROGRESS_REQUEST_H
#define TT_PROGRESS_REQUEST_H

#include "progress/message.h"

/* The caller sets `queue`, `is_message`, and either the message or the execution's `call`. */
struct tt_request {
    struct tt_call_queue *queue;
    bool is_message;
    struct tt_queued_call collective;
    struct tt_message message;
};

static inline struct tt_call *tt_call_of(struct tt_request *request)
{
    return &request->collective.execution.call;
}

void tt_request_start(struct tt_request *request);
/* These two end a request that has finished, and return its status. */
tutti_status tt_request_wait(struct tt_request *request);
tutti_status tt_request_test(struct tt_request *request, bool *has_ended);
/* Moves all collectives along once. Returns whether any is still unfinished. */
bool tt_requests_advance(struct tt_progress *progress);
/* Ends a request whether it has finished or not. */
void tt_request_abandon(struct tt_request *request);

/* Starts a collective and waits for it. The request may lie on the caller's stack. */
tutti_status tt_request_run(struct tt_request *request);

/* Puts a blocking collective that has begun outside its queue into that, and waits for it. */
tutti_status tt_request_resume(struct tt_request *request);

/* For an inlined small call whose peers are late or disagree. It waits until the node's ranks from
 * `first` up to `end` have published the present step of the latest call, as any call would wait:
 * with progress for all others, and under the watchdog's eye. The small call then goes on. */
tutti_status tt_await_small_step(struct tt_call_queue *queue, int first, int end);

#endif
