/* A send or receive of the program's own. It goes straight to the transports, past the queue of
 * collectives. Its failure is its own too: the communicator stays usable, unless a rank is lost. */
#ifndef TT_PROGRESS_MESSAGE_H
#define TT_PROGRESS_MESSAGE_H

#include "progress/progress.h"

enum {
    TT_MESSAGE_TEXT = 2 * TT_RANK_TEXT + 80
};

struct tt_message {
    /* The caller sets these. */
    bool is_send;
    int peer; /* a rank of the communicator, TUTTI_NOBODY or TT_ANY_PEER */
    int tag;
    char *data;
    size_t bytes;
    size_t unit;
    size_t *received; /* if set, a shorter message will do, and its elements are counted here */
    int *sender;      /* if set, it gets the rank whose message was received */

    struct tt_gpu *gpu; /* NULL if the data is on the host */
    bool is_for_nic;
    struct tt_transfer transfer;
    struct tt_stall stall;
    tutti_status given_up; /* why this rank waits for it no more, or TUTTI_OK */
};

/* Finds out where the data is, and waits for the CUDA streams that the message is to follow. It
 * takes the engine's lock if it must. If it fails, so does the communicator. */
void tt_message_prepare(struct tt_message *message, struct tt_call_queue *queue);

/* These four need the lock. The last cancels a message that is not done. */
static inline bool tt_message_is_over(const struct tt_message *message,
                                      const struct tt_call_queue *queue)
{
    const struct tt_transfer *transfer = &message->transfer;
    if (transfer->done || message->given_up != TUTTI_OK || tt_has_failed(queue->context))
        return true;
    return transfer->peer != TT_ANY_PEER && queue->watch->watchdog->has_left[transfer->peer] &&
           !queue->context->is_shadow && tt_transfer_is_unmatched(transfer);
}

void tt_message_start(struct tt_message *message, struct tt_call_queue *queue);
void tt_message_watch(struct tt_message *message, struct tt_call_queue *queue);
tutti_status tt_message_end(struct tt_message *message, struct tt_call_queue *queue);

/* Such as "a receive on rank 0 (a) of 8 bytes with tag 5 from rank 1 (b)". Returns `text`. */
const char *tt_message_text(const struct tt_context *context, const struct tt_message *message,
                            char text[TT_MESSAGE_TEXT]);

#endif
