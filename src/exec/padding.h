/* Lets gatherv, scatterv and alltoallv use the algorithms that take few rounds.
 *
 * Those forward blocks through ranks that do not know their sizes. So the ranks first run a survey,
 * which is an allreduce that finds the largest block. If that is small, every block is padded to
 * it, with its true size in front, and the call runs as one with even counts. */
#ifndef TT_EXEC_PADDING_H
#define TT_EXEC_PADDING_H

#include "exec/call.h"

struct tt_execution;

struct tt_padding {
    enum {
        TT_SURVEY_UNDECIDED,
        TT_SURVEY_NEVER,
        TT_SURVEY_ALWAYS
    } survey[TT_COLLECTIVES];
    struct tt_call stage;
    uint64_t largest;
    bool is_padded;
    char *memory;
    size_t capacity;
};

/* Returns what the execution must run first: its own call, or a survey. */
const struct tt_call *tt_padding_first_stage(struct tt_execution *execution);
/* Follows a stage other than the call itself. It sets the next one, or NULL if the call is over. */
tutti_status tt_padding_next_stage(struct tt_execution *execution);

#endif
