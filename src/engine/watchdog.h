/* Turns a wait that stands still into a question, a report or an error. All need the engine's lock.
 */
#ifndef TT_ENGINE_WATCHDOG_H
#define TT_ENGINE_WATCHDOG_H

#include "engine/engine.h"

/* Moves the engine's clock on, and does whatever is due. Calls are watched only `with_calls`. */
void tt_watchdog_watch(struct tt_engine *engine, int64_t now, bool with_calls);

/* For a wait on `peer` that is no collective. `progress` is not 0, and changes whenever something
 * moves. True once the wait should be given up. */
bool tt_watchdog_watch_peer(struct tt_context *context, int peer, struct tt_stall *stall,
                            uint64_t progress, const char *what);

/* For tt_net_on_wait: a dead peer is found out sooner than the NIC would give up. */
void tt_watchdog_watch_cancellation(void *engine, int peer);

/* A message is watched only while the program waits for it, since many are posted long before. */
void tt_watchdog_watch_message(struct tt_message *message, struct tt_context *context);

/* The same for a wait on this rank's own GPU, which it reports by itself. */
bool tt_watchdog_watch_gpu(struct tt_context *context, struct tt_stall *stall, uint64_t progress,
                           const char *what, const char *awaited);

#endif
