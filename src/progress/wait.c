#include "progress/wait.h"

#include <poll.h>
#include <sched.h>

#include "base/clock.h"
#include "fault/failure.h"
#include "progress/helper.h"
#include "progress/jobs.h"

/* Sleeping costs tens of microseconds, which is noise after a wait this long. */
#define SLEEP_AFTER (2 * TT_MILLISECOND)
#define HELPER_SLEEPS_AFTER (100 * TT_MICROSECOND)
/* Until then, a wait makes no system call. */
#define YIELD_AFTER (50 * TT_MICROSECOND)
/* Not all that a rank may wait for can wake it, so it sleeps for only a fraction of its wait. */
#define SLEEP_FRACTION 32
#define SHORTEST_SLEEP (50 * TT_MICROSECOND)
#define LONGEST_SLEEP (4 * TT_MILLISECOND)
#define INTERRUPT_INTERVAL (20 * TT_MILLISECOND)
#define DRAIN_LIMIT (10 * TT_SECOND)
#define BACKLOG_LIMIT (200 * TT_MILLISECOND)
#define LINGER (30 * TT_MILLISECOND)

enum {
    SPINS_BETWEEN_CHECKS = 64,
    YIELDS_BETWEEN_CHECKS = 4,
};

struct tt_waiter tt_wait_begin(struct tt_progress *progress, struct tt_call_queue *queue)
{
    progress->watchdog->own.waiters++;
    if (queue)
        queue->waiters++;
    progress->helper.has_taken_over = false;
    return (struct tt_waiter){progress, .queue = queue, .is_interruptible = true};
}

void tt_wait_end(struct tt_waiter *waiter)
{
    waiter->progress->watchdog->own.waiters--;
    if (waiter->queue)
        waiter->queue->waiters--;
    tt_helper_wake(waiter->progress);
}

/* A waiter whose call is in the node sleeps on the channel's futex, and any other on the network.
 */
static struct tt_channel *channel_to_sleep_on(const struct tt_waiter *waiter)
{
    struct tt_context *context = waiter->queue ? waiter->queue->context : NULL;
    bool is_in_node =
        context && context->current && !context->is_computing && context->current->in_node;
    return is_in_node ? &context->channel : NULL;
}

static void sleep_a_little(struct tt_waiter *waiter, int64_t waited)
{
    struct tt_engine *engine = waiter->progress->engine;
    int64_t limit = waited / SLEEP_FRACTION;
    limit = limit < SHORTEST_SLEEP ? SHORTEST_SLEEP : limit > LONGEST_SLEEP ? LONGEST_SLEEP : limit;
    struct tt_channel *channel = channel_to_sleep_on(waiter);
    struct pollfd network = {channel ? -1 : tt_net_arm(engine->net), POLLIN, 0};
    if (channel)
        tt_channel_arm(channel);
    /* What came before the arming would wake nobody. */
    tt_waiter_poll(waiter);
    if (waiter->round.has_moved || waiter->round.had_control_messages)
        return;
    tt_engine_unlock(engine);
    struct timespec timeout = tt_timespec(limit);
    if (channel)
        tt_channel_sleep(channel, limit);
    else
        ppoll(&network, 1, &timeout, NULL);
    tt_engine_lock(engine);
}

/* Gives the watchdog its turn, sleeps if it is time to, and returns how long nothing has moved. */
static int64_t check_up(struct tt_waiter *waiter)
{
    int64_t now = tt_progress_watch(waiter->progress);
    if (waiter->idle_since == 0)
        waiter->idle_since = now;
    int64_t waited = now - waiter->idle_since;
    /* Asleep, a rank would hold up the transfers of the runtime that has given an idle callback. */
    bool may_sleep = waiter->is_helper || !waiter->progress->idle;
    if (may_sleep && waited >= (waiter->is_helper ? HELPER_SLEEPS_AFTER : SLEEP_AFTER)) {
        sleep_a_little(waiter, waited);
        waiter->spins = SPINS_BETWEEN_CHECKS - 1;
    }
    return waited;
}

static void ask_for_interruption(struct tt_waiter *waiter)
{
    const struct tt_progress *progress = waiter->progress;
    int64_t now = tt_now();
    if (now < waiter->next_interrupt)
        return;
    if (waiter->next_interrupt != 0)
        waiter->is_interrupted = progress->interrupt(progress->interrupt_context) != 0;
    waiter->next_interrupt = now + INTERRUPT_INTERVAL;
}

/* Does what a thread of the program owes to others while it waits. It does not hold the lock. */
static void look_outside(struct tt_waiter *waiter)
{
    const struct tt_progress *progress = waiter->progress;
    if (progress->idle)
        progress->idle(progress->idle_context);
    if (progress->interrupt && waiter->is_interruptible)
        ask_for_interruption(waiter);
    if (tt_other_jobs_poll(progress)) {
        waiter->idle_since = 0;
        waiter->spins = SPINS_BETWEEN_CHECKS - 1;
    }
}

void tt_waiter_pause(struct tt_waiter *waiter)
{
    struct tt_progress *progress = waiter->progress;
    bool has_moved = waiter->round.has_moved;
    /* A late peer keeps answering the watchdog, which brings a call no nearer to its end. */
    if (has_moved && !(waiter->queue && waiter->round.had_control_messages))
        waiter->idle_since = 0;
    bool shares_core = progress->engine->node.is_oversubscribed || waiter->is_helper;
    /* Spins count even while things move, so that a busy communicator cannot hide a stalled one. */
    bool is_due =
        ++waiter->spins % (shares_core ? YIELDS_BETWEEN_CHECKS : SPINS_BETWEEN_CHECKS) == 0;
    bool has_spun_enough = is_due && check_up(waiter) >= YIELD_AFTER;
    tt_engine_unlock(progress->engine);
    if (is_due && !waiter->is_helper)
        look_outside(waiter);
    if (!has_moved && (shares_core || has_spun_enough))
        sched_yield();
    else
        tt_relax();
    tt_engine_lock(progress->engine);
}

void tt_wait_a_little(struct tt_waiter *waiter)
{
    struct tt_rank_state *own = &waiter->progress->watchdog->own;
    own->waiters += !waiter->is_helper;
    tt_waiter_poll(waiter);
    tt_waiter_pause(waiter);
    own->waiters -= !waiter->is_helper;
}

tutti_status tt_abort_if_interrupted(const struct tt_waiter *waiter, struct tt_call_queue *queue)
{
    if (!waiter->is_interrupted)
        return TUTTI_OK;
    return tt_comm_fail_by_choice(queue->watch, "it was interrupted");
}

/* Waits until control messages have left, within a limit. This thread's error message stays. */
static void wait_for_backlog(struct tt_progress *progress, int64_t at_least)
{
    struct tt_failure kept;
    struct tt_waiter waiter = {.progress = progress};
    tt_failure_keep(&kept, TUTTI_OK);
    int64_t start = tt_now();
    while (tt_now() - start <
           (tt_net_has_backlog(progress->engine->net) ? BACKLOG_LIMIT : at_least))
        tt_wait_a_little(&waiter);
    tt_failure_raise(&kept);
}

void tt_linger(struct tt_progress *progress)
{
    wait_for_backlog(progress, LINGER);
}

void tt_linger_if_failed(struct tt_call_queue *queue)
{
    if (!tt_has_failed(queue->context) || queue->has_lingered || queue->context->layout.size == 1)
        return;
    queue->has_lingered = true;
    tt_linger(queue->progress);
}

static tutti_status await_agreement(struct tt_call_queue *queue, struct tt_verdict *verdict)
{
    struct tt_agreement *agreement = NULL;
    TT_TRY(tt_agreement_begin(queue->watch, &agreement));
    struct tt_waiter waiter = {.progress = queue->progress, .is_interruptible = true};
    bool is_over = false;
    tutti_status status = tt_agreement_advance(agreement, verdict, &is_over);
    while (status == TUTTI_OK && !is_over) {
        tt_wait_a_little(&waiter);
        status = tt_abort_if_interrupted(&waiter, queue);
        if (status == TUTTI_OK)
            status = tt_agreement_advance(agreement, verdict, &is_over);
    }
    wait_for_backlog(queue->progress, 0);
    tt_agreement_end(agreement);
    return status;
}

tutti_status tt_agree_on_survivors(struct tt_call_queue *queue, struct tt_verdict *verdict)
{
    tt_engine_lock(queue->progress->engine);
    tutti_status status = await_agreement(queue, verdict);
    tt_engine_unlock(queue->progress->engine);
    return status;
}

void tt_wait_until_drained(struct tt_progress *progress)
{
    struct tt_waiter waiter = {.progress = progress};
    int64_t deadline = tt_now() + DRAIN_LIMIT;
    tt_engine_lock(progress->engine);
    while (!tt_net_is_drained(progress->engine->net) && tt_now() < deadline)
        tt_wait_a_little(&waiter);
    tt_engine_unlock(progress->engine);
}
