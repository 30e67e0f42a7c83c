/* TUTTI_TRACE: when each rank was inside which call, as a file that Perfetto opens. */
#ifndef TT_CORE_TRACE_H
#define TT_CORE_TRACE_H

#include "base/clock.h"
#include "core/job.h"

/* Does nothing unless the setting asks for a trace. Rank 0 finds out now if it cannot write it. */
tutti_status tt_trace_open(struct tt_job *job);
/* Collective if `has_met`. If not, each rank writes a file of its own. */
tutti_status tt_trace_write(struct tt_job *job);

void tt_trace_add(struct tt_job *job, const struct tt_request *request, int64_t began,
                  bool is_wait);

/* Around a call. */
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
