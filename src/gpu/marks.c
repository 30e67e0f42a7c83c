#include "gpu/marks.h"

#include <stdlib.h>

struct mark {
    struct tt_link link;
    tt_cuda_context context;
    tt_cuda_event event;
    size_t tag;
};

static void drop(struct mark *mark)
{
    if (mark->event)
        TT_CUDA(mark->context, cuEventDestroy, mark->event);
    tt_list_remove(&mark->link);
    free(mark);
}

static tutti_status record(struct mark *mark, tt_cuda_stream stream)
{
    TT_TRY(TT_CUDA(mark->context, cuEventCreate, &mark->event, TT_CUDA_NO_TIMING));
    return TT_CUDA(mark->context, cuEventRecord, mark->event, stream);
}

tutti_status tt_marks_add(struct tt_link *marks, tt_cuda_context context, tt_cuda_stream stream,
                          size_t tag)
{
    struct mark *mark = malloc(sizeof *mark);
    if (!mark)
        return TT_NO_MEMORY("a CUDA event");
    *mark = (struct mark){.context = context, .tag = tag};
    tt_list_append(marks, &mark->link);
    tutti_status status = record(mark, stream);
    if (status != TUTTI_OK)
        drop(mark);
    return status;
}

tutti_status tt_marks_add_default(struct tt_link *marks, tt_cuda_context context)
{
    TT_TRY(tt_cuda_check("cuCtxPushCurrent", tt_cuda.cuCtxPushCurrent(context)));
    int result = tt_cuda.cuStreamQuery(NULL);
    TT_TRY(tt_cuda_leave("cuStreamQuery", result == TT_CUDA_NOT_READY ? 0 : result));
    return result == 0 ? TUTTI_OK : tt_marks_add(marks, context, NULL, 0);
}

tutti_status tt_marks_poll(struct tt_link *marks, size_t *tag)
{
    TT_FOR_EACH (at, marks) {
        struct mark *mark = TT_CONTAINER(at, struct mark, link);
        int result = tt_cuda.cuEventQuery(mark->event);
        if (result == TT_CUDA_NOT_READY)
            break;
        TT_TRY(tt_cuda_check("cuEventQuery", result));
        if (tag)
            *tag = mark->tag;
        drop(mark);
    }
    return TUTTI_OK;
}

void tt_marks_clear(struct tt_link *marks)
{
    TT_FOR_EACH (at, marks)
        drop(TT_CONTAINER(at, struct mark, link));
}

void tt_marks_move(struct tt_link *to, struct tt_link *from)
{
    tt_list_init(to);
    while (!tt_list_is_empty(from))
        tt_list_append(to, tt_list_pop(from));
}
