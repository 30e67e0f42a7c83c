/* The executor's side of a broadcast by multicast. net/multicast/group.h has the protocol. */
#ifndef TT_EXEC_MULTICAST_H
#define TT_EXEC_MULTICAST_H

#include "exec/execution.h"

/* Makes a TT_STEP_MULTICAST on the bytes at `data`. Unless it fails, it sets `state`. */
tutti_status tt_multicast_move(struct tt_execution *execution, const struct tt_move *move,
                               char *data, enum tt_broadcast_state *state);

#endif
