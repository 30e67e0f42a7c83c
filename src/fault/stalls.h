/* Turns a wait that stands still into a question, a report or an error. */
#ifndef TT_FAULT_STALLS_H
#define TT_FAULT_STALLS_H

#include "fault/watchdog.h"

/* Looks at the communicator's current call, and may fail the communicator. */
void tt_watch_call(struct tt_watch *watch);

/* These two are for waits that are no collective: on a peer, and on this rank's own GPU. `progress`
 * is not 0, and changes whenever something moves. `what` and `awaited` are words for messages. They
 * return TUTTI_ERR_TIMEOUT once the wait should be given up. */
tutti_status tt_watch_peer(struct tt_watch *watch, int peer, struct tt_stall *stall,
                           uint64_t progress, const char *what);
tutti_status tt_watch_gpu(struct tt_watch *watch, struct tt_stall *stall, uint64_t progress,
                          const char *what, const char *awaited);

#endif
