/* What the ranks' watchdogs tell each other. All these need the engine's lock. */
#ifndef TT_ENGINE_NOTICES_H
#define TT_ENGINE_NOTICES_H

#include "engine/engine.h"

/* A notice's tag. */
enum tt_notice_kind {
    TT_QUESTION,  /* "I wait for you in this call, and these were my last ones" */
    TT_POSITION,  /* "I have finished every call before this one" */
    TT_FREED,     /* "I have freed that communicator" */
    TT_FAILURE,   /* "so it has failed for me, and cannot go on for you" */
    TT_RUMOUR,    /* the same, unasked */
    TT_ROLL_CALL, /* "I wait for you, though in no collective" */
    TT_PRESENT,
    TT_FAREWELL, /* "I am in tutti_finalize" */
    TT_WARNING,  /* for rank 0 to print */
    TT_CENSUS_ORDER,
    TT_CENSUS_RECEIPT,
    TT_CENSUS_RETURN,
    TT_SUMMONS, /* these three are an agreement's */
    TT_BALLOT,
    TT_DECISION,
};

static inline void tt_notify(struct tt_engine *engine, int peer, enum tt_notice_kind kind,
                             uint64_t context, const void *data, size_t bytes)
{
    tt_net_notify(engine->net,
                  &(struct tt_letter){peer, {context, .tag = kind}, {(void *)data, bytes}});
}

/* Both are always answered, so a peer that stays silent becomes a suspect. */
void tt_ask(struct tt_context *context, int peer, const struct tt_signature *call);
void tt_call_roll(struct tt_engine *engine, uint64_t context, int peer);

void tt_spread_failure(struct tt_context *context);
/* However many ranks warn at about the same time, rank 0 prints one line. */
void tt_spread_warning(struct tt_engine *engine, const char *text);

/* `are_calls_current` if they have used all that came before the notices. True if there were any.
 */
bool tt_notices_read(struct tt_engine *engine, bool are_calls_current);

#endif
