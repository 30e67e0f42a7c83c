#include "gpu/cuda/events.h"

#include <stdlib.h>

struct event {
    struct tt_link link;
    tt_cuda_context context;
    tt_cuda_event event;
    size_t tag;
};

static void drop(struct event *event)
{
    if (event->event)
        TT_CUDA(event->context, cuEventDestroy, event->event);
    tt_list_remove(&event->link);
    free(event);
}

static tutti_status record(struct event *event, tt_cuda_stream stream)
{
    TT_TRY(TT_CUDA(event->context, cuEventCreate, &event->event, TT_CUDA_NO_TIMING));
    return TT_CUDA(event->context, cuEventRecord, event->event, stream);
}

tutti_status tt_events_add(struct tt_link *events, tt_cuda_context context, tt_cuda_stream stream,
                           size_t tag)
{
    struct event *event = malloc(sizeof *event);
    if (!event)
        return TT_NO_MEMORY("a CUDA event");
    *event = (struct event){.context = context, .tag = tag};
    tt_list_append(events, &event->link);
    tutti_status status = record(event, stream);
    if (status != TUTTI_OK)
        drop(event);
    return status;
}

tutti_status tt_events_add_default(struct tt_link *events, tt_cuda_context context)
{
    TT_TRY(tt_cuda_check("cuCtxPushCurrent", tt_cuda.cuCtxPushCurrent(context)));
    int result = tt_cuda.cuStreamQuery(NULL);
    TT_TRY(tt_cuda_leave("cuStreamQuery", result == TT_CUDA_NOT_READY ? 0 : result));
    return result == 0 ? TUTTI_OK : tt_events_add(events, context, NULL, 0);
}

tutti_status tt_events_poll(struct tt_link *events, size_t *tag)
{
    TT_FOR_EACH (at, events) {
        struct event *event = TT_CONTAINER(at, struct event, link);
        int result = tt_cuda.cuEventQuery(event->event);
        if (result == TT_CUDA_NOT_READY)
            break;
        TT_TRY(tt_cuda_check("cuEventQuery", result));
        if (tag)
            *tag = event->tag;
        drop(event);
    }
    return TUTTI_OK;
}

void tt_events_clear(struct tt_link *events)
{
    TT_FOR_EACH (at, events)
        drop(TT_CONTAINER(at, struct event, link));
}

void tt_events_move(struct tt_link *to, struct tt_link *from)
{
    tt_list_init(to);
    while (!tt_list_is_empty(from))
        tt_list_append(to, tt_list_pop(from));
}
