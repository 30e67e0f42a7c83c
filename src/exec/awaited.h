/* Says whom an execution waits for, which is nobody while it computes. These functions need the
 * engine's lock. */
#ifndef TT_EXEC_AWAITED_H
#define TT_EXEC_AWAITED_H

#include "exec/execution.h"

enum {
    TT_MAX_AWAITED = 16
};

struct tt_awaited {
    int count;
    int peers[TT_MAX_AWAITED];
    uint64_t traffic; /* grows while a transfer that is under way moves */
};

/* If there are more peers than fit, each `turn` lists the next few. */
struct tt_awaited tt_find_awaited(const struct tt_execution *execution, unsigned turn);

/* Whether only that peer's own call can end the wait. */
bool tt_must_act(const struct tt_execution *execution, int peer);

#endif
