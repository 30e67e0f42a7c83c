/* Fails a communicator, and spreads the news to its other ranks. */
#ifndef TT_FAULT_FAILURE_H
#define TT_FAULT_FAILURE_H

#include "fault/control.h"

/* Fails the communicator's calls, present and future, with this thread's error message. The first
 * failure is the one that stays. Queued calls end when their queue is next advanced. */
void tt_comm_fail(struct tt_watch *watch, tutti_status status);
/* The same because of the loss of `peer`, a rank of the job. */
void tt_comm_fail_by_loss(struct tt_watch *watch, int peer, tutti_status status);
/* The same because this rank aborts it. It sets the message, and returns TUTTI_ERR_ABORTED. */
tutti_status tt_comm_fail_by_choice(struct tt_watch *watch, const char *reason);

/* These two take the lock. The first fails the communicator from any thread, whose own error
 * message stays as it is. The second counts a call that this rank has refused, for the reason in
 * that message, so that ranks which did make the call get an error and not a wait. It returns
 * `status`.
 */
void tt_comm_abort(struct tt_watch *watch, const char *reason);
tutti_status tt_comm_refuse(struct tt_watch *watch, tutti_status status);

/* `kind` is TT_FAILURE or TT_FAILURE_GOSSIP. */
void tt_tell_failure(const struct tt_watch *watch, int peer, enum tt_control_kind kind);
void tt_hear_failure(struct tt_watch *watch, const struct tt_active_message *message);

/* Warnings go up a tree to rank 0, which prints one line however many ranks warn at about the same
 * time. */
void tt_spread_warning(struct tt_watchdog *watchdog, const char *text);

#endif
