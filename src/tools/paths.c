/* Runs a checked job of all ranks over each way that Tutti has of moving data between nodes. */
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "api/job.h"
#include "base/text.h"
#include "tools/ports.h"
#include "tools/report.h"
#include "tools/workload.h"

#define TRIAL_TIMEOUT "30"

struct path {
    const char *name;
    const char *network;
    const char *off; /* features, beside those that the user has turned off */
    const char *variable;
    const char *value;
    bool needs_dc;
};

static const struct path paths[] = {
    {"default", "verbs", .off = "none"},
    {"dc", "verbs", "none", "TUTTI_RC_PEERS", "0", true},
    {"dc-no-streams", "verbs", "streams", "TUTTI_RC_PEERS", "0", true},
    {"rc", "verbs", "dc,failover", "TUTTI_ALGORITHM", .value = "bcast:multicast"},
    {"rc-plain", "verbs",
     "dc,srq,atomics,odp,cache,extended,thread-domain,relaxed-ordering,memory-windows,multicast",
     "TUTTI_RAILS", .value = "1"},
    {"rdmacm", "verbs", "none", "TUTTI_RDMACM", .value = "1"},
    {"tcp", "tcp", .off = "none"},
};

struct outcome {
    bool has_started;
    bool has_passed;
    char host[TT_HOST_NAME_MAX];
    char words[TT_ERROR_MAX]; /* why it has failed, or else its first rail's features */
    bool has_dc;
    int gigabits; /* of the rails that it stripes over */
    uint64_t multicasts;
    struct tt_speed speed;
};

static int gather_records(const void *mine, void *all, size_t bytes, void *world)
{
    return tutti_allgather(mine, all, bytes, TUTTI_U8, world) != TUTTI_OK;
}

static void describe_transport(const tutti_comm *trial, struct outcome *outcome)
{
    struct tt_net *net = trial->job->engine.net;
    struct tt_transport *transport = tt_net_remote(net);
    if (!transport || transport->ops->id != TT_TRANSPORT_VERBS)
        return;
    tt_engine_lock(&trial->job->engine);
    struct tt_rails_in_use rails = tt_look_at_rails(transport);
    tt_append(outcome->words, sizeof outcome->words, "%s", rails.features);
    outcome->has_dc = rails.has_dc;
    outcome->gigabits = rails.gigabits;
    outcome->multicasts = tt_net_groups(net)->datagrams;
    tt_engine_unlock(&trial->job->engine);
}

static struct outcome run_trial(tutti_comm *world)
{
    struct outcome outcome = {0};
    tutti_group group = {sizeof group, tutti_rank(world), tutti_size(world), gather_records,
                         .context = world};
    tutti_comm *trial = NULL;
    gethostname(outcome.host, sizeof outcome.host - 1);
    outcome.has_started =
        tutti_init(&(tutti_options){sizeof(tutti_options), .group = &group}, &trial) == TUTTI_OK;
    outcome.has_passed = outcome.has_started && tt_run_checked_calls(trial) == TUTTI_OK &&
                         tt_measure_speed(trial, &outcome.speed) == TUTTI_OK;
    if (outcome.has_passed)
        describe_transport(trial, &outcome);
    else
        tt_append(outcome.words, sizeof outcome.words, "%s", tutti_last_error());
    if (outcome.has_started && !outcome.has_passed)
        tutti_comm_abort(trial, outcome.words);
    if (outcome.has_started)
        tutti_finalize(trial);
    return outcome;
}

static void print_passed(const struct path *path, const struct outcome *outcomes, int count)
{
    const struct outcome *slowest = NULL;
    uint64_t multicasts = 0;
    for (const struct outcome *outcome = outcomes; outcome < outcomes + count; outcome++) {
        double rate = outcome->speed.gigabytes_a_second;
        if (rate > 0 && (!slowest || rate < slowest->speed.gigabytes_a_second))
            slowest = outcome;
        multicasts += outcome->multicasts;
    }
    tt_check_print("passed %s: allreduce of 8 bytes in %.1f us", path->name,
                   outcomes->speed.allreduce_microseconds);
    if (slowest)
        tt_check_print("; slowest pair %.3f GB/s, at %s", slowest->speed.gigabytes_a_second,
                       slowest->host);
    if (slowest && slowest->gigabits > 0)
        tt_check_print(", which is %.0f%% of its %d Gbit/s",
                       800 * slowest->speed.gigabytes_a_second / slowest->gigabits,
                       slowest->gigabits);
    tt_check_print(multicasts > 0 ? "; multicast has arrived\n" : "\n");
    if (*outcomes->words)
        tt_check_print("  features:%s\n", outcomes->words);
}

/* Returns whether the path needs fixing. One that Tutti takes only if asked to may be missing. */
static bool print_outcome(const struct path *path, const struct outcome *outcomes, int count)
{
    const struct outcome *first = NULL;
    int failures = 0;
    for (const struct outcome *outcome = outcomes; outcome < outcomes + count; outcome++) {
        failures += !outcome->has_passed;
        if (!first && !outcome->has_passed)
            first = outcome;
    }
    bool is_missing = first && !first->has_started && strcmp(path->name, "rdmacm") == 0;
    if (!first)
        print_passed(path, outcomes, count);
    else if (is_missing)
        tt_check_print("skipped %s: %s\n", path->name, first->words);
    else
        tt_check_print("fix: the path %s has failed on %d of %d ranks, first on %s: %s\n",
                       path->name, failures, count, first->host, first->words);
    return first && !is_missing;
}

/* The path's own variable gets the user's value back afterwards. */
static struct outcome run_path(const struct path *path, tutti_comm *world, bool spans_nodes,
                               const char *users_off)
{
    char text[TT_SETTING_MAX] = "";
    tt_append(text, sizeof text, "%s%s", spans_nodes ? "shm," : "", path->network);
    setenv("TUTTI_TRANSPORTS", text, 1);
    snprintf(text, sizeof text, "%s,%s", path->off, users_off);
    setenv("TUTTI_VERBS_OFF", text, 1);
    if (!path->variable)
        return run_trial(world);
    const char *users = getenv(path->variable);
    snprintf(text, sizeof text, "%s", users ? users : "");
    setenv(path->variable, path->value, 1);
    struct outcome outcome = run_trial(world);
    setenv(path->variable, text, 1);
    return outcome;
}

tutti_status tt_check_paths(tutti_comm *world, bool has_rdma, int *fixes)
{
    char users_off[TT_SETTING_MAX / 2] = "";
    const char *given = getenv("TUTTI_VERBS_OFF");
    tt_append(users_off, sizeof users_off, "%s", given && *given ? given : "none");
    setenv("TUTTI_TIMEOUT", TRIAL_TIMEOUT, 1);
    int count = tutti_size(world);
    struct outcome *outcomes =
        tutti_rank(world) == 0 ? calloc((size_t)count, sizeof *outcomes) : NULL;
    uint8_t has_dc = false;
    tutti_status status = TUTTI_OK;
    for (const struct path *path = paths; path < paths + TT_LENGTH(paths) && status == TUTTI_OK;
         path++) {
        if ((strcmp(path->network, "verbs") == 0 && !has_rdma) || (path->needs_dc && !has_dc))
            continue;
        struct outcome own = run_path(path, world, world->context.layout.nodes > 1, users_off);
        status = tutti_gather(&own, outcomes, sizeof own, TUTTI_U8, 0, world);
        if (status == TUTTI_OK && outcomes)
            *fixes += print_outcome(path, outcomes, count);
        has_dc |= own.has_dc;
        if (status == TUTTI_OK)
            status = tutti_allreduce(&has_dc, &has_dc, 1, TUTTI_U8, TUTTI_MAX, world);
    }
    free(outcomes);
    return status;
}
