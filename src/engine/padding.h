/* Gives calls with private counts the algorithms that take few rounds.
 *
 * Those pass blocks on through ranks that do not know their sizes. So the ranks first survey the
 * largest block. If it is small, each block travels in that much room, behind its true size. */
#ifndef TT_ENGINE_PADDING_H
#define TT_ENGINE_PADDING_H

#include "engine/call.h"

struct tt_request;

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

/* What the request must run first: its own call, or a survey. */
const struct tt_call *tt_padding_first_stage(struct tt_request *request);
/* After a stage other than its own call: sets the next, or NULL if it is over. */
tutti_status tt_padding_next_stage(struct tt_request *request);

#endif
