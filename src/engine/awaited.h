/* Whom a collective waits for. These need the engine's lock. */
#ifndef TT_ENGINE_AWAITED_H
#define TT_ENGINE_AWAITED_H

#include "engine/engine.h"

enum {
    TT_MAX_AWAITED = 16
};

struct tt_awaited {
    int count;
    int peers[TT_MAX_AWAITED];
    uint64_t traffic; /* grows while a transfer that is under way moves */
};

/* Of more peers than fit, each `turn` lists the next few. */
struct tt_awaited tt_find_awaited(const struct tt_request *request, unsigned turn);

/* Whether only that peer's own call can end the wait. */
bool tt_must_act(const struct tt_request *request, int peer);

#endif
