/* The control messages that the ranks' watchdogs send each other.
 *
 * They travel in the same streams as the data, so one arrives after all that its sender sent before
 * it. They may be dropped when a stream is full, so whatever matters is repeated. */
#ifndef TT_FAULT_CONTROL_H
#define TT_FAULT_CONTROL_H

#include "fault/watchdog.h"

/* A control message's tag. */
enum tt_control_kind {
    TT_QUESTION,       /* "I wait for you in this call, and these were my last ones." */
    TT_POSITION,       /* "I have finished every call before this one." */
    TT_FREED,          /* "I have freed that communicator." */
    TT_FAILURE,        /* "That communicator has failed for me, so it cannot go on for you." */
    TT_FAILURE_GOSSIP, /* the same, unasked */
    TT_PING,           /* "I wait for you, though in no collective." */
    TT_PONG,
    TT_LEAVING, /* "I am in tutti_finalize." */
    TT_WARNING, /* for rank 0 to print */
    /* These three are for a straggler report, and the last three for an agreement. */
    TT_REPORT_REQUEST,
    TT_REPORT_ACK,
    TT_REPORT_REPLY,
    TT_VOTE_REQUEST,
    TT_VOTE,
    TT_DECISION,
};

static inline void tt_tell(struct tt_watchdog *watchdog, int peer, enum tt_control_kind kind,
                           uint64_t context, const void *data, size_t bytes)
{
    tt_net_send_control(
        watchdog->engine->net,
        &(struct tt_active_message){peer, {context, .tag = kind}, {(void *)data, bytes}});
    tt_watchdog_rouse(watchdog);
}

/* A question and a ping are always answered, so a peer that stays silent becomes a suspect. */
void tt_ask(struct tt_watch *watch, int peer, const struct tt_signature *call);
void tt_ping(struct tt_watch *watch, int peer);
void tt_tell_position(const struct tt_watch *watch, int peer);

/* dispatch.c. Handles all control messages that have come, and returns whether there were any. */
bool tt_control_dispatch(struct tt_watchdog *watchdog);

#endif
