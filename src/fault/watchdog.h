/* The watchdog finds out who is late, wrong or dead.
 *
 * It looks at what the executor waits for, and the executor does not know of it. A rank that has
 * waited a while asks the peers that it waits for, and only those, where they are. Their answers
 * show a mismatch, their silence makes them suspects, and a long wait earns a straggler report.
 *
 * All the functions in this folder need the engine's lock, unless they say that they take it. */
#ifndef TT_FAULT_WATCHDOG_H
#define TT_FAULT_WATCHDOG_H

#include <sys/eventfd.h>

#include "exec/execution.h"
#include "exec/naming.h"
#include "net/tcp/liveness.h"

enum {
    TT_REMEMBERED_FREES = 64
};

/* Counts the nanoseconds for which this process has been seen to run. It skips the time for which
 * the process was stopped, so a job that is suspended as a whole blames nobody when it wakes. */
struct tt_run_clock {
    int64_t now;
    int64_t read_at;
    int64_t next_watch;
    int64_t next_housekeeping;
    int64_t warned_at; /* by tt_now; 0 if this rank has never passed a warning on */
};

/* What this rank says of itself when it is asked. */
struct tt_rank_state {
    int waiters; /* threads of the program that wait in Tutti just now */
    bool has_progress_thread;
    bool is_leaving;                     /* it is in tutti_finalize */
    int shrinks;                         /* that are under way */
    uint64_t freed[TT_REMEMBERED_FREES]; /* the latest such ids that were TT_NAMED_BY_CALLER */
    unsigned freed_count;
};

struct tt_watchdog {
    struct tt_engine *engine;
    struct tt_run_clock clock;
    struct tt_rank_state own;
    bool *has_left; /* by job rank: it has said that it is in tutti_finalize */
    struct tt_listener liveness;
    struct tt_link watches;
    struct tt_link suspects;
    struct tt_link agreements;
    struct tt_report *report; /* the latest on stragglers, or NULL */
    bool is_dozing;           /* the helper thread sleeps until `alarm`, an eventfd, is written */
    int alarm;
};

/* Has the helper thread see to what this rank has just begun, in case the program returns to its
 * own work. */
static inline void tt_watchdog_rouse(struct tt_watchdog *watchdog)
{
    if (watchdog->is_dozing)
        eventfd_write(watchdog->alarm, 1);
    watchdog->is_dozing = false;
}

/* How long a wait has stood still. */
struct tt_stall {
    uint64_t progress; /* a number that changes whenever the wait gets anywhere */
    int64_t since;
    int64_t next_question;
    unsigned questions; /* rounds of them */
    bool is_reported;   /* by this rank alone, as it waits for no other */
};

/* The latest run of calls whose arguments this rank refused. */
struct tt_refusals {
    uint32_t first;
    uint32_t last;
    char *reason; /* of the first; NULL if there has been none */
};

/* A peer's signature has shown that the two ranks disagreed on some earlier call. The present call
 * is held back until the peer has said which, so that the error can name it. */
struct tt_inquiry {
    int64_t deadline; /* 0 if there is no inquiry */
    int peer;
};

/* The watchdog's state for one communicator. */
struct tt_watch {
    struct tt_link link;
    struct tt_watchdog *watchdog;
    struct tt_context *context;
    double timeout;       /* in seconds; 0: never */
    bool has_own_timeout; /* and not that of TUTTI_TIMEOUT */
    struct tt_stall stall;
    struct tt_refusals refusals;
    struct tt_inquiry inquiry;
    uint32_t failed_call;
    int dead_rank; /* of the job, if a death made the communicator fail; else -1 */
};

/* These four need no lock. A watchdog must be zeroed at first. */
void tt_watchdog_init(struct tt_watchdog *watchdog, struct tt_engine *engine);
void tt_watchdog_destroy(struct tt_watchdog *watchdog);
void tt_watch_open(struct tt_watch *watch, struct tt_watchdog *watchdog,
                   struct tt_context *context);
void tt_watch_close(struct tt_watch *watch);

/* Returns NULL if this rank has no communicator with that id. */
static inline struct tt_watch *tt_watch_find(struct tt_watchdog *watchdog, uint64_t id)
{
    TT_FOR_EACH (at, &watchdog->watches)
        if (TT_CONTAINER(at, struct tt_watch, link)->context->id == id)
            return TT_CONTAINER(at, struct tt_watch, link);
    return NULL;
}

/* Moves the clock on, and does the work that is due. Returns whether it is time to look at the
 * calls that are under way. */
bool tt_watchdog_tick(struct tt_watchdog *watchdog, int64_t now);
/* Answers liveness probes, and passes on the transports' warnings. A tick does so now and then. */
void tt_watchdog_do_housekeeping(struct tt_watchdog *watchdog);

/* For tt_net_on_wait, with the watchdog as its argument. A cancellation that waits for a dead peer
 * then ends sooner than the NIC's retries would. */
void tt_watchdog_await_cancellation(void *argument, int peer);

#endif
