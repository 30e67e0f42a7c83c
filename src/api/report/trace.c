#include "api/report/trace.h"

void tt_trace_add(struct tt_job *job, const struct tt_request *request, int64_t began, bool is_wait)
{
    struct tt_trace_event event = {began, tt_now(), request->queue->context->id,
                                   .is_message = request->is_message, .is_wait = is_wait};
    if (request->is_message) {
        event.signature.count = request->message.bytes;
        event.signature.root = request->message.peer;
        event.is_send = request->message.is_send;
    } else {
        event.signature = request->collective.execution.call.signature;
    }
    if (!request->queue->context->is_shadow)
        job->trace->events[job->trace->added++ % TT_TRACE_EVENTS] = event;
}
