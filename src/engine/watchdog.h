/* Turns a call that stands still into a report or an error. All need the engine's lock. */
#ifndef TT_ENGINE_WATCHDOG_H
#define TT_ENGINE_WATCHDOG_H

#include "engine/engine.h"

/* Looks at every call under way, if that is due. */
void tt_watchdog_watch(struct tt_engine *engine, int64_t now);
/* A message is watched only while the program waits for it, since many are posted long before. */
void tt_watchdog_watch_message(struct tt_message *message, struct tt_context *context, int64_t now);
void tt_watchdog_read_notices(struct tt_engine *engine);

/* For a wait on `peer` in a window. `progress` is not 0, and changes whenever something moves. */
tutti_status tt_watchdog_watch_access(struct tt_context *context, int peer, struct tt_stall *stall,
                                      uint64_t progress);

#endif
