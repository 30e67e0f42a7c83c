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

    /* These are for a detached request. `end` is called without the lock, once it is over. */
    struct tt_link link;
    void (*end)(struct tt_request *request);
};

static inline struct tt_call *tt_call_of(struct tt_request *request)
{
    return &request->collective.execution.call;
}

/* These two need the lock. */
static inline bool tt_request_is_over(const struct tt_request *request)
{
    if (request->is_message)
        return tt_message_is_over(&request->message, request->queue);
    return request->collective.is_done;
}

/* The same for whoever waits for it. A message is watched only then, as many are posted early. */
static inline bool tt_request_look_at(struct tt_request *request)
{
    if (request->is_message && !tt_request_is_over(request))
        tt_message_watch(&request->message, request->queue);
    return tt_request_is_over(request);
}

void tt_request_start(struct tt_request *request);
/* These three end a request that has finished, and return its status. If the program interrupts the
 * wait, the first aborts the communicator, and the second returns TUTTI_ERR_PENDING. */
tutti_status tt_request_wait(struct tt_request *request);
tutti_status tt_request_wait_interruptibly(struct tt_request *request);
tutti_status tt_request_test(struct tt_request *request, bool *has_ended);

/* Returns whether a wait would end it at once. */
bool tt_request_has_finished(struct tt_request *request);
/* Waits as for `request`, but until `holds`, which is called without the lock, returns true. After
 * so many seconds or an interruption it returns TUTTI_ERR_PENDING. It ends no request. */
tutti_status tt_request_wait_until(struct tt_request *request, bool (*holds)(void *argument),
                                   void *argument, double seconds);

/* Leaves a started request to the helper. The caller has set its `end`. */
void tt_request_detach(struct tt_request *request);
/* Ends all detached requests on this thread, once the helper has stopped. It waits for those that
 * can still finish, and cancels the messages that nothing has matched. */
void tt_requests_end_detached(struct tt_progress *progress);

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
