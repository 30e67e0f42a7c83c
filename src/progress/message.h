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
    int peer; /* a rank of the communicator, or TUTTI_NOBODY */
    int tag;
    char *data;
    size_t bytes;
    size_t unit;
    size_t *received; /* if set, a shorter message will do, and its elements are counted here */

    struct tt_gpu *gpu; /* NULL if the data is on the host */
    bool is_for_nic;
    struct tt_transfer transfer;
    struct tt_stall stall;
    bool has_timed_out;
};

/* Finds out where the data is, and waits for the CUDA streams that the message is to follow. It
 * takes the engine's lock if it must. If it fails, so does the communicator. */
void tt_message_prepare(struct tt_message *message, struct tt_call_queue *queue);

/* These four need the lock. The last cancels a message that is not done. */
void tt_message_start(struct tt_message *message, struct tt_call_queue *queue);
bool tt_message_is_over(const struct tt_message *message, const struct tt_call_queue *queue);
void tt_message_watch(struct tt_message *message, struct tt_call_queue *queue);
tutti_status tt_message_end(struct tt_message *message, struct tt_call_queue *queue);

/* Such as "a receive on rank 0 (a) of 8 bytes with tag 5 from rank 1 (b)". Returns `text`. */
const char *tt_message_text(const struct tt_context *context, const struct tt_message *message,
                            char text[TT_MESSAGE_TEXT]);

#endif
