/* TUTTI_TRACE: when each rank was inside which call, as a file that Perfetto opens. */
#ifndef TT_API_TRACE_H
#define TT_API_TRACE_H

#include "api/job.h"
#include "base/clock.h"

enum {
    TT_TRACE_EVENTS = 1 << 16, /* a rank keeps its latest */
};

struct tt_trace_event {
    int64_t began;
    int64_t ended;
    uint64_t context;
    struct tt_signature signature; /* of a message: its bytes, and its peer for a root */
    uint8_t is_message;
    uint8_t is_send;
    uint8_t is_wait;
    uint8_t unused[5];
};

struct tt_trace {
    _Atomic uint64_t added;
    int64_t start;
    struct tt_trace_event events[TT_TRACE_EVENTS];
};

/* Does nothing unless the setting asks for a trace. Rank 0 finds out now if it cannot write it. */
tutti_status tt_trace_open(struct tt_job *job);
/* Rank 0 collects one file if the last meeting took place. If not, each rank writes its own. */
tutti_status tt_trace_write(struct tt_job *job);

void tt_trace_add(struct tt_job *job, const struct tt_request *request, int64_t began,
                  bool is_wait);

/* A traced call lies between these two. */
static inline int64_t tt_trace_begin(const struct tt_job *job)
{
    return TT_UNLIKELY(job->trace) ? tt_now() : 0;
}

static inline void tt_trace_end(struct tt_job *job, const struct tt_request *request, int64_t began,
                                bool is_wait)
{
    if (TT_UNLIKELY(began != 0))
        tt_trace_add(job, request, began, is_wait);
}

#endif
