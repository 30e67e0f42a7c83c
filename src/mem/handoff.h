/* Hands a descriptor to chosen processes on this node.
 *
 * Each receiver opens a Unix socket and publishes its address; the giver sends to those addresses
 * only. Nobody listens for requests and nobody blocks, so a stranger can ask for nothing, and a
 * rank that fails holds up no other. */
#ifndef TT_MEM_HANDOFF_H
#define TT_MEM_HANDOFF_H

#include "base/error.h"

/* Linux names an abstract socket that it binds by itself with a zero and five hex digits. */
struct tt_handoff_address {
    char name[6];
};

tutti_status tt_handoff_open(int *receiver, struct tt_handoff_address *address);

static inline bool tt_handoff_is_open(const struct tt_handoff_address *address)
{
    return address->name[1] != '\0';
}

/* Makes a receiver's socket readable, and sends nothing of note. */
void tt_handoff_ring(int sender, const struct tt_handoff_address *to);

tutti_status tt_handoff_send(const struct tt_handoff_address *to, uint64_t secret, int fd);

/* Takes the descriptor that was sent with `secret`, and discards anything else. If it has not come
 * yet, `fd` is -1. */
tutti_status tt_handoff_receive(int receiver, uint64_t secret, int *fd);

#endif
