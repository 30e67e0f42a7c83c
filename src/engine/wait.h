/* One thread's waiting, for the engine's own parts. */
#ifndef TT_ENGINE_WAIT_H
#define TT_ENGINE_WAIT_H

#include "engine/engine.h"

struct tt_waiter {
    struct tt_request *request; /* NULL if it waits for none in particular */
    bool is_helper;             /* it shares a core with the program, and may not call into it */
    unsigned spins;
    int64_t idle_since; /* 0 until the clock has been read */
};

/* One round of progress, and a pause if it brought nothing. Called with the lock, which it lets go
 * of in between. */
void tt_wait_a_little(struct tt_engine *engine, struct tt_waiter *waiter);

/* The same until notices have left, within a limit. This thread's error message stays. */
void tt_wait_for_backlog(struct tt_engine *engine, int64_t at_least);
/* For a call that is about to return an error. */
void tt_linger_if_failed(struct tt_context *context);

#endif
