/* Peers that have been asked something, and have not answered.
 *
 * Silence alone proves nothing, since a rank may be stopped. So its kernel is asked: by the pulse
 * of shared memory, or by a lifeline. If even that is silent, or the rank runs and is not heard, it
 * is lost only once that has lasted for TUTTI_LOST_AFTER. All these need the engine's lock. */
#ifndef TT_ENGINE_SUSPECTS_H
#define TT_ENGINE_SUSPECTS_H

#include "engine/engine.h"

void tt_suspect(struct tt_engine *engine, int peer);
void tt_suspect_clear(struct tt_engine *engine, int peer);
/* Counts those as lost that are shown to be. */
void tt_suspects_judge(struct tt_engine *engine);
void tt_suspects_free(struct tt_engine *engine);

#endif
