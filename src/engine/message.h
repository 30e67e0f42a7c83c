/* A send or receive of the program's own. It goes straight to the net, past the queue of
 * collectives, and its failure is its own: the communicator stays usable, unless a rank is lost. */
#ifndef TT_ENGINE_MESSAGE_H
#define TT_ENGINE_MESSAGE_H

#include "engine/context.h"
#include "net/net.h"

struct tt_message {
    /* Set by the caller. */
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

/* Takes the lock if it must, and waits for the CUDA streams that the message is to follow. A
 * failure is the context's. */
void tt_message_prepare(struct tt_message *message, struct tt_context *context);

/* All these need the engine's lock. */
void tt_message_start(struct tt_message *message, struct tt_context *context);
bool tt_message_is_over(const struct tt_message *message, const struct tt_context *context);
/* Cancels it if it is not done. */
tutti_status tt_message_end(struct tt_message *message, struct tt_context *context);

#endif
