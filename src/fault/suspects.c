#include "fault/suspects.h"

#include <stdlib.h>

#include "base/clock.h"

/* A rank that runs has answered by then, so only others are probed. */
#define PROBE_AFTER (200 * TT_MILLISECOND)
#define FORGET_AFTER (12 * TT_SECOND)
#define STOPPED_AFTER TT_SECOND
#define KNOCK_FOR (3 * TT_SECOND)

enum {
    MOST_SUSPECTS = 64 /* each holds descriptors */
};

struct suspect {
    struct tt_link link;
    int peer;
    uint64_t traffic;
    int64_t first_asked;
    int64_t last_asked;
    int64_t last_ran;
    int64_t running_since; /* it has run since then, and has been silent all the while */
    bool is_probed;
    bool is_only_knocked; /* it owes no answer, and the probe is there to wake it */
    struct tt_probe probe;
};

static struct suspect *find(struct tt_watchdog *watchdog, int peer, int *count)
{
    TT_FOR_EACH (at, &watchdog->suspects) {
        struct suspect *suspect = TT_CONTAINER(at, struct suspect, link);
        if (suspect->peer == peer)
            return suspect;
        ++*count;
    }
    return NULL;
}

static void release(struct suspect *suspect)
{
    if (suspect->is_probed)
        tt_probe_stop(&suspect->probe);
    tt_list_remove(&suspect->link);
    free(suspect);
}

/* Returns NULL if there is no room for another. */
static struct suspect *find_or_add(struct tt_watchdog *watchdog, int peer)
{
    int count = 0;
    struct suspect *suspect = find(watchdog, peer, &count);
    tt_watchdog_rouse(watchdog);
    if (suspect || count >= MOST_SUSPECTS)
        return suspect;
    suspect = malloc(sizeof *suspect);
    if (!suspect)
        return NULL;
    *suspect =
        (struct suspect){.peer = peer, .last_asked = watchdog->clock.now, .is_only_knocked = true};
    tt_list_append(&watchdog->suspects, &suspect->link);
    return suspect;
}

void tt_suspect(struct tt_watchdog *watchdog, int peer)
{
    if (tt_net_loss(watchdog->engine->net, peer) ||
        tt_net_check_liveness(watchdog->engine->net, peer))
        return;
    struct suspect *suspect = find_or_add(watchdog, peer);
    if (!suspect)
        return;
    if (suspect->is_only_knocked) {
        suspect->traffic = tt_net_bytes_moved(watchdog->engine->net, peer);
        suspect->first_asked = watchdog->clock.now;
        suspect->running_since = watchdog->clock.now;
        suspect->is_only_knocked = false;
    }
    suspect->last_asked = watchdog->clock.now;
}

void tt_knock(struct tt_watchdog *watchdog, int peer)
{
    struct tt_net *net = watchdog->engine->net;
    if (tt_net_loss(net, peer) || tt_net_transport_to(net, peer) == TT_TRANSPORT_SHM)
        return;
    struct tt_failure earlier;
    tt_failure_keep(&earlier, TUTTI_OK);
    struct suspect *suspect = find_or_add(watchdog, peer);
    if (suspect && !suspect->is_probed)
        suspect->is_probed =
            tt_probe_start(&suspect->probe, &watchdog->liveness, peer, watchdog->clock.now);
    tt_failure_raise(&earlier);
}

void tt_suspect_clear(struct tt_watchdog *watchdog, int peer)
{
    struct suspect *suspect = find(watchdog, peer, &(int){0});
    if (suspect)
        release(suspect);
}

/* A silent node's other ranks are lost too, and finding that out one by one would take long. */
static void lose_node(struct tt_watchdog *watchdog, int peer)
{
    const struct tt_directory *directory = watchdog->engine->directory;
    for (int rank = 0; rank < directory->boot->size; rank++) {
        if (directory->nodes[rank] != directory->nodes[peer] || tt_is_neighbour(directory, rank))
            continue;
        tt_set_error(
            "its node has not answered for %g s (TUTTI_LOST_AFTER): it is down, or cut off",
            watchdog->engine->settings->lost_after);
        tt_net_give_up(watchdog->engine->net, rank, false);
    }
}

static void lose_link(struct tt_watchdog *watchdog, int peer)
{
    double seconds = watchdog->engine->settings->lost_after;
    const char *outage = tt_net_outage(watchdog->engine->net, peer);
    char link[TT_ERROR_MAX / 2] = "";
    tt_net_describe(watchdog->engine->net, peer, link, sizeof link);
    if (outage)
        tt_set_error("%s; it has not come back in %g s (TUTTI_LOST_AFTER)", outage, seconds);
    else
        tt_set_error("it runs, but nothing has come from it for %g s (TUTTI_LOST_AFTER) over %s; "
                     "that network is down",
                     seconds, link);
    tt_net_give_up(watchdog->engine->net, peer, false);
}

static bool has_lasted_too_long(const struct tt_watchdog *watchdog, int64_t since)
{
    double limit = watchdog->engine->settings->lost_after;
    return limit > 0 && (double)(watchdog->clock.now - since) / TT_SECOND >= limit;
}

/* If the kernel accepts the probe and the rank does not answer it, the rank is stopped, and so only
 * late. */
static void judge(struct tt_watchdog *watchdog, struct suspect *suspect)
{
    int64_t now = watchdog->clock.now;
    if (!suspect->is_probed && now - suspect->first_asked >= PROBE_AFTER)
        suspect->is_probed =
            tt_probe_start(&suspect->probe, &watchdog->liveness, suspect->peer, now);
    enum tt_sign sign = suspect->is_probed ? tt_probe_read(&suspect->probe, now) : TT_SIGN_NONE;
    if (sign == TT_SIGN_RUNS && now - suspect->last_ran > STOPPED_AFTER &&
        now - suspect->first_asked > STOPPED_AFTER)
        suspect->running_since = now;
    if (sign == TT_SIGN_RUNS)
        suspect->last_ran = now;
    /* Without a probe, only the transport can tell a lost link from a stopped rank. */
    bool is_cut_off = suspect->is_probed
                          ? sign == TT_SIGN_RUNS
                          : tt_net_outage(watchdog->engine->net, suspect->peer) != NULL;
    if (sign == TT_SIGN_ENDED) {
        tt_set_error("its process has ended");
        tt_net_give_up(watchdog->engine->net, suspect->peer, true);
    } else if (suspect->is_probed && has_lasted_too_long(watchdog, suspect->probe.last_sign)) {
        lose_node(watchdog, suspect->peer);
    } else if (is_cut_off && has_lasted_too_long(watchdog, suspect->running_since) &&
               now - suspect->last_asked < STOPPED_AFTER) {
        lose_link(watchdog, suspect->peer);
    }
}

static bool is_settled(const struct tt_watchdog *watchdog, struct suspect *suspect)
{
    int64_t now = watchdog->clock.now;
    if (suspect->is_only_knocked)
        return !suspect->is_probed || tt_probe_read(&suspect->probe, now) != TT_SIGN_NONE ||
               now - suspect->last_asked > KNOCK_FOR;
    return tt_net_loss(watchdog->engine->net, suspect->peer) ||
           tt_net_bytes_moved(watchdog->engine->net, suspect->peer) != suspect->traffic ||
           now - suspect->last_asked > FORGET_AFTER;
}

void tt_suspects_judge(struct tt_watchdog *watchdog)
{
    TT_FOR_EACH (at, &watchdog->suspects) {
        struct suspect *suspect = TT_CONTAINER(at, struct suspect, link);
        if (is_settled(watchdog, suspect))
            release(suspect);
        else if (!suspect->is_only_knocked)
            judge(watchdog, suspect);
    }
}

void tt_suspects_free(struct tt_watchdog *watchdog)
{
    TT_FOR_EACH (at, &watchdog->suspects)
        release(TT_CONTAINER(at, struct suspect, link));
}
