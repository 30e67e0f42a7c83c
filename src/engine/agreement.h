/* The living ranks of a communicator agree on who is gone, even as more of them die.
 *
 * The chair is the lowest rank that is not lost. It summons the others, and once each has cast a
 * ballot or is lost, it tells them the decision. A rank that knows the decision keeps it, and
 * answers any later summons or ballot with it. So if the chair dies half way, the next one either
 * finds that decision or may be sure that no survivor holds it. */
#ifndef TT_ENGINE_AGREEMENT_H
#define TT_ENGINE_AGREEMENT_H

#include "engine/engine.h"

struct tt_verdict {
    bool *is_gone;   /* the caller's, by rank */
    uint32_t serial; /* of the lowest survivor, for a new communicator */
};

/* Waits. It takes the engine's lock, and can be called once for a context. */
tutti_status tt_agree_on_survivors(struct tt_context *context, struct tt_verdict *verdict);

void tt_agreement_hear(struct tt_engine *engine, const struct tt_letter *notice);
void tt_agreements_free(struct tt_engine *engine);

#endif
