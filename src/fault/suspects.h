/* A suspect is a peer that has been asked something, and has not answered.
 *
 * Silence alone proves nothing, since a rank may be stopped. So the suspect's kernel is asked: on
 * this node through the lock that the rank holds on the shared memory, and on another by a liveness
 * probe. If even the kernel is silent, or the rank runs and yet is not heard, it is lost only once
 * that has lasted for TUTTI_LOST_AFTER. */
#ifndef TT_FAULT_SUSPECTS_H
#define TT_FAULT_SUSPECTS_H

#include "fault/watchdog.h"

void tt_suspect(struct tt_watchdog *watchdog, int peer);
/* Wakes the helper thread of a peer that has been sent a control message unasked. A neighbour's is
 * woken by the message itself. */
void tt_knock(struct tt_watchdog *watchdog, int peer);
void tt_suspect_clear(struct tt_watchdog *watchdog, int peer);
/* Gives up the suspects that are proved dead, or have been silent for too long. */
void tt_suspects_judge(struct tt_watchdog *watchdog);
void tt_suspects_free(struct tt_watchdog *watchdog);

#endif
