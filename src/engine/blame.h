/* Says who and why. Each of these sets this thread's error message and returns its status. Peers
 * are passed as ranks of the job, and named as ranks of the communicator. */
#ifndef TT_ENGINE_BLAME_H
#define TT_ENGINE_BLAME_H

#include "engine/engine.h"

enum {
    TT_RANK_TEXT = TT_HOST_NAME_MAX + 48,
    TT_COMM_TEXT = 48,
    TT_CALL_TEXT = TT_COMM_TEXT + 24,
    TT_MESSAGE_TEXT = 2 * TT_RANK_TEXT + 80,
};

/* Such as "rank 3 (node17)". Returns `text`. */
const char *tt_rank_text(const struct tt_context *context, int peer, char text[TT_RANK_TEXT]);

/* "world", or such as "communicator 0.3". Returns `text`. */
const char *tt_comm_text(const struct tt_context *context, char text[TT_COMM_TEXT]);

/* Such as "call 1042 on world". Returns `text`. */
const char *tt_call_text(const struct tt_context *context, uint32_t call, char text[TT_CALL_TEXT]);

/* Adds this rank's latest calls, up to `most` of them. */
void tt_append_history(const struct tt_context *context, size_t most, char *text, size_t room);

/* Such as "a receive on rank 0 (a) of 8 bytes with tag 5 from rank 1 (b)". Returns `text`. */
const char *tt_message_text(const struct tt_context *context, const struct tt_message *message,
                            char text[TT_MESSAGE_TEXT]);

/* The peer that a request's node operation waits for. */
int tt_awaited_in_node(const struct tt_request *request);

bool tt_has_refused(const struct tt_context *context, uint32_t call);
/* Another rank made a call that this one refused. */
tutti_status tt_blame_refusal(const struct tt_context *context);

tutti_status tt_blame_mismatch(const struct tt_context *context, int peer,
                               const struct tt_signature *mine, const struct tt_signature *theirs);
/* The same for a signature that came with data. If the two differ only in their pasts, it opens an
 * inquiry, and the call waits for that. */
tutti_status tt_blame_signature(const struct tt_request *request, int peer,
                                const struct tt_signature *theirs);
tutti_status tt_blame_past(const struct tt_context *context, int peer, uint32_t call);
tutti_status tt_blame_loss(struct tt_request *request, int peer);
/* The two agree on the call, but not on the size of a block. */
tutti_status tt_blame_size(const struct tt_request *request, int peer, size_t sent,
                           size_t expected);
tutti_status tt_blame_transfer(struct tt_request *request, const struct tt_transfer *transfer);

#endif
