/* Turns a wait that stands still into a question, a report or an error. */
#ifndef TT_FAULT_STALLS_H
#define TT_FAULT_STALLS_H

#include "fault/watchdog.h"

/* Looks at the communicator's current call, and may fail the communicator. */
void tt_watch_call(struct tt_watch *watch);

/* These two are for waits that are no collective: on a peer, and on something that cannot be asked,
 * such as this rank's own GPU. `progress` is not 0, and changes whenever something moves. `what`
 * and `awaited` are words for messages. They return TUTTI_ERR_TIMEOUT once the wait should be given
 * up. */
tutti_status tt_watch_peer(struct tt_watch *watch, int peer, struct tt_stall *stall,
                           uint64_t progress, const char *what);
tutti_status tt_watch_alone(struct tt_watch *watch, struct tt_stall *stall, uint64_t progress,
                            const char *what, const char *awaited);
/* The same for a receive from any rank. It fails the communicator if one of those is lost, and
 * returns TUTTI_ERR_PEER once all others are in tutti_finalize. */
tutti_status tt_watch_anyone(struct tt_watch *watch, struct tt_stall *stall, const char *what);

/* Adds to this thread's error message which timeout has passed, and returns TUTTI_ERR_TIMEOUT. */
tutti_status tt_time_out(const struct tt_watch *watch);
/* Sets that message to say for whom an unfinished call waits. */
void tt_describe_waiting_call(const struct tt_watch *watch, const struct tt_signature *call);

#endif
