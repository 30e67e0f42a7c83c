/* The one report for the job on who holds a call up.
 *
 * The first rank to lose patience orders a census. It goes down a binary tree of all the job's
 * ranks, round any that is silent, and the findings are merged on their way back. Having been
 * counted keeps a rank from ordering another, and of two that cross, the lower rank's stands. All
 * these need the engine's lock. */
#ifndef TT_ENGINE_CENSUS_H
#define TT_ENGINE_CENSUS_H

#include "engine/engine.h"

struct tt_census_subject {
    uint64_t context;
    uint32_t call;
    uint32_t is_collective; /* else only `awaited` can be late */
    int32_t awaited;
};

/* For a wait that has stood still `since` then. */
bool tt_census_is_due(const struct tt_engine *engine, const struct tt_census_subject *subject,
                      int64_t since);
/* This thread's error message is the report's first line. */
void tt_census_start(struct tt_engine *engine, const struct tt_census_subject *subject);
void tt_census_hear(struct tt_engine *engine, const struct tt_letter *notice);
void tt_census_tick(struct tt_engine *engine);

#endif
