/* How messages name ranks, communicators and calls. Each function returns its `text`. */
#ifndef TT_EXEC_NAMING_H
#define TT_EXEC_NAMING_H

#include "exec/context.h"

enum {
    TT_RANK_TEXT = TT_HOST_NAME_MAX + 48,
    TT_COMM_TEXT = 48,
    TT_CALL_TEXT = TT_COMM_TEXT + 24,
    TT_FULL_CALL_TEXT = TT_CALL_TEXT + TT_SIGNATURE_TEXT + 2,
};

/* Finds a job rank's rank in the communicator, or returns -1. Unless the two are the same, that
 * takes a linear search. */
int tt_context_rank_of(const struct tt_context *context, int job_rank);

/* Such as "rank 3 (node17)". `peer` is a job rank, and is named by its rank in the communicator. */
const char *tt_rank_text(const struct tt_context *context, int peer, char text[TT_RANK_TEXT]);
const char *tt_own_rank_text(const struct tt_context *context, char text[TT_RANK_TEXT]);

/* "world", or such as "communicator 0.3". */
const char *tt_comm_text(const struct tt_context *context, char text[TT_COMM_TEXT]);

/* Such as "call 1042 on world", and "call 1042 on world, allreduce of 99 f32 with sum". */
const char *tt_call_text(const struct tt_context *context, uint32_t call, char text[TT_CALL_TEXT]);
const char *tt_full_call_text(const struct tt_context *context, const struct tt_signature *call,
                              char text[TT_FULL_CALL_TEXT]);

/* The name of the algorithm that the latest call ran. */
const char *tt_last_algorithm_text(const struct tt_context *context, char text[TT_PLAN_TEXT]);

/* Adds this rank's latest few calls to `text`, the newest first. */
void tt_append_history(const struct tt_context *context, char *text, size_t room);

#endif
