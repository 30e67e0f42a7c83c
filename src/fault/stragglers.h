/* The straggler report, which is the one report for the whole job on who holds a call up.
 *
 * The first rank to lose patience is its origin. Its request goes down a binary tree of all the
 * job's ranks, round any that is silent, and their findings are merged on the way back. A rank that
 * has just taken part starts no report of its own, and if two cross, the lower rank's stands. */
#ifndef TT_FAULT_STRAGGLERS_H
#define TT_FAULT_STRAGGLERS_H

#include "fault/watchdog.h"

struct tt_report_subject {
    uint64_t context;
    uint32_t call;
    uint32_t is_collective; /* else only `awaited` can be late */
    int32_t awaited;
};

/* Whether a wait that has stood still `since` then should start one. */
bool tt_report_is_due(const struct tt_watchdog *watchdog, const struct tt_report_subject *subject,
                      int64_t since);
/* This thread's error message becomes the report's first line. */
void tt_report_start(struct tt_watchdog *watchdog, const struct tt_report_subject *subject);
void tt_report_hear(struct tt_watchdog *watchdog, const struct tt_active_message *message);
bool tt_report_is_open(const struct tt_watchdog *watchdog);
void tt_report_tick(struct tt_watchdog *watchdog);

#endif
