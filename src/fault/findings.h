/* What a straggler report finds, and how that is printed. */
#ifndef TT_FAULT_FINDINGS_H
#define TT_FAULT_FINDINGS_H

#include "fault/stragglers.h"

enum {
    TT_MOST_FINDINGS = 32
};

struct tt_finding {
    int32_t rank; /* of the job */
    char text[380];
};

struct tt_findings {
    uint32_t is_superseded; /* another report will be printed instead */
    uint32_t total;
    uint32_t uncounted;
    uint32_t count;
    struct tt_finding lowest[TT_MOST_FINDINGS]; /* by rank */
};

/* The bytes that are in use, and so have to be sent. */
static inline size_t tt_findings_bytes(const struct tt_findings *findings)
{
    return offsetof(struct tt_findings, lowest) + findings->count * sizeof *findings->lowest;
}

/* Adds this rank, if it holds the call up. */
void tt_findings_add_own(struct tt_watchdog *watchdog, struct tt_findings *findings,
                         const struct tt_report_subject *subject);
void tt_findings_add_silent(struct tt_findings *findings, int rank);
/* `more` may come straight from the wire. */
void tt_findings_merge(const struct tt_watchdog *watchdog, struct tt_findings *findings,
                       const struct tt_findings *more);
void tt_findings_print(struct tt_watchdog *watchdog, const struct tt_findings *findings,
                       uint64_t context_id, const char *headline);

#endif
