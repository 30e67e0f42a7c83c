/* The progress engine. Whichever thread waits or tests in Tutti polls the transports, advances the
 * communicators' queues, and gives the watchdog its turn.
 *
 * A communicator that some threads wait on is advanced by those alone, so no thread is held up by
 * another's reductions. A blocking call is advanced only by its caller, on whose thread a user's op
 * therefore runs. */
#ifndef TT_PROGRESS_PROGRESS_H
#define TT_PROGRESS_PROGRESS_H

#include "fault/watchdog.h"
#include "gpu/call.h"

/* The rank's own thread. */
struct tt_helper {
    bool is_running;
    bool is_released;
    pthread_t thread;
    pthread_cond_t is_needed;

    /* These are for a helper that backs the program up. */
    bool is_backup;
    bool is_watching;    /* the program has lately left a call unfinished, so it looks in often */
    bool has_taken_over; /* it moves the calls until the program comes back to them */
    bool has_helped;     /* since its last look */
    unsigned visits;     /* of the program's, since then */
    int64_t look_interval;
};

struct tt_progress {
    struct tt_engine *engine;
    struct tt_watchdog *watchdog;
    struct tt_gpus *gpus;
    void (*idle)(void *context); /* another runtime's, or NULL */
    void *idle_context;
    int (*interrupt)(void *context); /* the program's, or NULL */
    void *interrupt_context;
    struct tt_link link; /* among the process's jobs */
    atomic_bool is_listed;
    tt_active_handler *on_active_message; /* NULL until a layer above has a use for them */
    void *handler_context;

    /* The engine's lock guards these. */
    struct tt_link active; /* the queues that hold a call */
    int open_messages;     /* started and not yet ended */
    uint64_t started_messages;
    int open_windows;
    struct tt_link detached; /* the requests that the helper is to end */
    int64_t waiter_seen_at;  /* when a thread that waits last gave the watchdog its turn */
    struct tt_helper helper;
};

/* A communicator's calls that have yet to end, with its state in each layer below. */
struct tt_call_queue {
    struct tt_progress *progress;
    struct tt_context *context;
    struct tt_watch *watch;
    struct tt_gpu_comm *gpu;

    /* The engine's lock guards these. */
    struct tt_link calls;
    struct tt_link active_link;
    int waiters;
    bool has_lingered;
};

/* A collective call in its communicator's queue. */
struct tt_queued_call {
    struct tt_link link;
    bool is_done;
    bool is_blocking;
    pthread_t caller; /* if it is blocking */
    tutti_status status;
    struct tt_gpu_call *gpu_call; /* NULL unless GPU memory may be involved */
    struct tt_execution execution;
};

/* All these need the engine's lock, and may let go of it in between. */

/* Adds a call to the queue, and if it is the only one, advances it as far as it can go. */
void tt_enqueue(struct tt_call_queue *queue, struct tt_queued_call *call);

/* What a round of progress has brought. */
struct tt_round {
    bool has_moved;
    bool had_control_messages;
};

/* Does one round of everything. `own` is the queue that this thread waits on, or NULL. */
struct tt_round tt_progress_poll(struct tt_progress *progress, struct tt_call_queue *own);
/* The same without the collectives, whose reductions would run the program's ops. It returns
 * whether anything happened. */
bool tt_progress_answer(struct tt_progress *progress);
/* Gives the watchdog its turn, and returns the time. */
int64_t tt_progress_watch(struct tt_progress *progress);

#endif
