/* What a census finds, and how that reads. */
#ifndef TT_ENGINE_FINDINGS_H
#define TT_ENGINE_FINDINGS_H

#include "engine/census.h"

enum {
    TT_MOST_FINDINGS = 32
};

struct tt_finding {
    int32_t rank; /* of the job */
    char text[380];
};

struct tt_findings {
    uint32_t is_superseded; /* another census will report */
    uint32_t total;
    uint32_t uncounted;
    uint32_t count;
    struct tt_finding lowest[TT_MOST_FINDINGS]; /* by rank */
};

/* Of those in use. */
static inline size_t tt_findings_bytes(const struct tt_findings *findings)
{
    return offsetof(struct tt_findings, lowest) + findings->count * sizeof *findings->lowest;
}

/* Adds this rank, if it holds the call up. */
void tt_findings_add_own(struct tt_engine *engine, struct tt_findings *findings,
                         const struct tt_census_subject *subject);
void tt_findings_add_silent(struct tt_findings *findings, int rank);
/* `more` may come straight from the wire. */
void tt_findings_merge(const struct tt_engine *engine, struct tt_findings *findings,
                       const struct tt_findings *more);
void tt_findings_print(struct tt_engine *engine, const struct tt_findings *findings,
                       uint64_t context_id, const char *headline);

#endif
