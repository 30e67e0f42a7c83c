#include "fault/watchdog.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/clock.h"
#include "fault/agreement.h"
#include "fault/failure.h"
#include "fault/stragglers.h"
#include "fault/suspects.h"

#define WATCH_INTERVAL (20 * TT_MILLISECOND)
#define HOUSEKEEPING_INTERVAL (80 * TT_MILLISECOND)
/* A longer gap between two readings of the clock means that the process was stopped. */
#define LONGEST_TICK (500 * TT_MILLISECOND)

void tt_watchdog_init(struct tt_watchdog *watchdog, struct tt_engine *engine)
{
    watchdog->engine = engine;
    watchdog->liveness.fd = -1;
    tt_list_init(&watchdog->watches);
    tt_list_init(&watchdog->suspects);
    tt_list_init(&watchdog->agreements);
}

void tt_watchdog_destroy(struct tt_watchdog *watchdog)
{
    tt_suspects_free(watchdog);
    tt_agreements_free(watchdog);
    tt_liveness_close(&watchdog->liveness);
    free(watchdog->report);
    free(watchdog->has_left);
}

void tt_watch_open(struct tt_watch *watch, struct tt_watchdog *watchdog, struct tt_context *context)
{
    *watch = (struct tt_watch){.watchdog = watchdog,
                               .context = context,
                               .timeout = watchdog->engine->settings->timeout,
                               .dead_rank = -1};
    tt_engine_lock(watchdog->engine);
    tt_list_append(&watchdog->watches, &watch->link);
    tt_engine_unlock(watchdog->engine);
}

void tt_watch_close(struct tt_watch *watch)
{
    struct tt_rank_state *own = &watch->watchdog->own;
    tt_engine_lock(watch->watchdog->engine);
    tt_list_remove(&watch->link);
    if (watch->context->id & TT_NAMED_BY_CALLER)
        own->freed[own->freed_count++ % TT_REMEMBERED_FREES] = watch->context->id;
    tt_engine_unlock(watch->watchdog->engine);
    free(watch->refusals.reason);
}

void tt_watchdog_do_housekeeping(struct tt_watchdog *watchdog)
{
    struct tt_engine *engine = watchdog->engine;
    tt_liveness_answer(&watchdog->liveness);
    const char *warning = tt_net_do_housekeeping(engine->net);
    if (!warning)
        return;
    char text[2 * TT_ERROR_MAX];
    snprintf(text, sizeof text, "rank %d (%s): %s", engine->rank,
             tt_directory_host(engine->directory, engine->rank)->name, warning);
    tt_spread_warning(watchdog, text);
}

static void read_clock(struct tt_run_clock *clock, int64_t now)
{
    int64_t passed = now - clock->read_at;
    clock->now += passed < LONGEST_TICK ? passed : LONGEST_TICK;
    clock->read_at = now;
}

bool tt_watchdog_tick(struct tt_watchdog *watchdog, int64_t now)
{
    struct tt_run_clock *clock = &watchdog->clock;
    read_clock(clock, now);
    if (clock->now >= clock->next_housekeeping) {
        clock->next_housekeeping = clock->now + HOUSEKEEPING_INTERVAL;
        tt_watchdog_do_housekeeping(watchdog);
    }
    if (clock->now < clock->next_watch)
        return false;
    clock->next_watch = clock->now + WATCH_INTERVAL;
    tt_suspects_judge(watchdog);
    tt_report_tick(watchdog);
    return true;
}

void tt_watchdog_await_cancellation(void *argument, int peer)
{
    struct tt_watchdog *watchdog = argument;
    read_clock(&watchdog->clock, tt_now());
    tt_suspect(watchdog, peer);
    tt_suspects_judge(watchdog);
}
