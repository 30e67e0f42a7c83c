#include "engine/suspects.h"

#include <stdlib.h>

#include "base/clock.h"

/* A rank that runs has answered by then. */
#define PROBE_AFTER (200 * TT_MILLISECOND)
#define FORGET_AFTER (12 * TT_SECOND)
#define STOPPED_AFTER TT_SECOND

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
    int64_t running_since; /* and silent all the while */
    bool is_probed;
    struct tt_probe probe;
};

static struct suspect *find(struct tt_engine *engine, int peer, int *count)
{
    TT_FOR_EACH (at, &engine->suspects) {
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

void tt_suspect(struct tt_engine *engine, int peer)
{
    if (tt_net_loss(engine->net, peer) || tt_net_check_pulse(engine->net, peer))
        return;
    int count = 0;
    struct suspect *suspect = find(engine, peer, &count);
    if (!suspect && count < MOST_SUSPECTS && (suspect = malloc(sizeof *suspect))) {
        *suspect = (struct suspect){.peer = peer,
                                    .traffic = tt_net_bytes_moved(engine->net, peer),
                                    .first_asked = engine->clock,
                                    .running_since = engine->clock};
        tt_list_append(&engine->suspects, &suspect->link);
    }
    if (suspect)
        suspect->last_asked = engine->clock;
}

void tt_suspect_clear(struct tt_engine *engine, int peer)
{
    struct suspect *suspect = find(engine, peer, &(int){0});
    if (suspect)
        release(suspect);
}

/* Its other ranks are lost too, and finding that out one by one would take long. */
static void lose_node(struct tt_engine *engine, int peer)
{
    const struct tt_directory *directory = engine->directory;
    for (int rank = 0; rank < directory->boot->size; rank++) {
        if (directory->nodes[rank] != directory->nodes[peer] || tt_is_neighbour(directory, rank))
            continue;
        tt_set_error(
            "its node has not answered for %g s (TUTTI_LOST_AFTER): it is down, or cut off",
            engine->settings->lost_after);
        tt_net_give_up(engine->net, rank, false);
    }
}

static void lose_link(struct tt_engine *engine, int peer)
{
    double seconds = engine->settings->lost_after;
    const char *outage = tt_net_outage(engine->net, peer);
    char link[TT_ERROR_MAX / 2] = "";
    tt_net_describe(engine->net, peer, link, sizeof link);
    if (outage)
        tt_set_error("%s; it has not come back in %g s (TUTTI_LOST_AFTER)", outage, seconds);
    else
        tt_set_error("it runs, but nothing has come from it for %g s (TUTTI_LOST_AFTER) over %s; "
                     "that network is down",
                     seconds, link);
    tt_net_give_up(engine->net, peer, false);
}

static bool has_lasted_too_long(const struct tt_engine *engine, int64_t since)
{
    double limit = engine->settings->lost_after;
    return limit > 0 && (double)(engine->clock - since) / TT_SECOND >= limit;
}

/* A rank whose kernel accepts the call, and that does not answer it, is stopped and only late. */
static void judge(struct tt_engine *engine, struct suspect *suspect)
{
    int64_t now = engine->clock;
    if (!suspect->is_probed && now - suspect->first_asked >= PROBE_AFTER)
        suspect->is_probed = tt_probe_start(&suspect->probe, &engine->lifeline, suspect->peer, now);
    enum tt_sign sign = suspect->is_probed ? tt_probe_read(&suspect->probe, now) : TT_SIGN_NONE;
    if (sign == TT_SIGN_RUNS && now - suspect->last_ran > STOPPED_AFTER &&
        now - suspect->first_asked > STOPPED_AFTER)
        suspect->running_since = now;
    if (sign == TT_SIGN_RUNS)
        suspect->last_ran = now;
    /* Without a lifeline, only the transport can tell a lost link from a stopped rank. */
    bool is_cut_off = suspect->is_probed ? sign == TT_SIGN_RUNS
                                         : tt_net_outage(engine->net, suspect->peer) != NULL;
    if (sign == TT_SIGN_ENDED) {
        tt_set_error("its process has ended");
        tt_net_give_up(engine->net, suspect->peer, true);
    } else if (suspect->is_probed && has_lasted_too_long(engine, suspect->probe.last_sign)) {
        lose_node(engine, suspect->peer);
    } else if (is_cut_off && has_lasted_too_long(engine, suspect->running_since) &&
               now - suspect->last_asked < STOPPED_AFTER) {
        lose_link(engine, suspect->peer);
    }
}

void tt_suspects_judge(struct tt_engine *engine)
{
    TT_FOR_EACH (at, &engine->suspects) {
        struct suspect *suspect = TT_CONTAINER(at, struct suspect, link);
        if (tt_net_loss(engine->net, suspect->peer) ||
            tt_net_bytes_moved(engine->net, suspect->peer) != suspect->traffic ||
            engine->clock - suspect->last_asked > FORGET_AFTER)
            release(suspect);
        else
            judge(engine, suspect);
    }
}

void tt_suspects_free(struct tt_engine *engine)
{
    TT_FOR_EACH (at, &engine->suspects)
        release(TT_CONTAINER(at, struct suspect, link));
}
