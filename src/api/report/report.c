/* Counts and prints, for TUTTI_REPORT, which calls ran and which were left to another library. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "api/job.h"
#include "base/text.h"

struct tt_passed_on {
    char name[32];
    uint64_t calls;
};

enum {
    MOST_NAMES = 128
};

static struct tt_passed_on *find_passed_on(const struct tt_job *job, const char *name)
{
    for (size_t i = 0; i < job->statistics.passed_on_count; i++)
        if (tt_same_name(job->statistics.passed_on[i].name, name))
            return &job->statistics.passed_on[i];
    return NULL;
}

static struct tt_passed_on *add_passed_on(struct tt_job *job, const char *name)
{
    if (!job->statistics.passed_on)
        job->statistics.passed_on = calloc(MOST_NAMES, sizeof *job->statistics.passed_on);
    if (!job->statistics.passed_on || job->statistics.passed_on_count == MOST_NAMES ||
        strlen(name) >= sizeof job->statistics.passed_on->name)
        return NULL;
    struct tt_passed_on *entry = &job->statistics.passed_on[job->statistics.passed_on_count++];
    for (size_t i = 0; name[i]; i++)
        entry->name[i] = (char)(name[i] >= 'A' && name[i] <= 'Z' ? name[i] - 'A' + 'a' : name[i]);
    return entry;
}

void tutti_count_passed_on(tutti_comm *world, const char *collective)
{
    if (!world || !collective || !world->job->settings.report || tt_is_inherited(world))
        return;
    struct tt_job *job = world->job;
    pthread_mutex_lock(&job->statistics.lock);
    struct tt_passed_on *entry = find_passed_on(job, collective);
    if (!entry)
        entry = add_passed_on(job, collective);
    if (entry)
        entry->calls++;
    pthread_mutex_unlock(&job->statistics.lock);
}

int tutti_is_left_to_host(const tutti_comm *world, const char *collective)
{
    int found = collective ? tt_find_name(collective, tt_collective_names, TT_COLLECTIVES) : -1;
    return world && found >= 0 && (world->job->settings.left_to_host >> found & 1);
}

static void print_row(const char *name, struct tt_tally served, uint64_t passed_on)
{
    if (served.calls > 0 || passed_on > 0)
        tt_say("%s served %" PRIu64 " passed-on %" PRIu64 " bytes %" PRIu64, name, served.calls,
               passed_on, served.bytes);
}

/* What it prints of the calls that were passed on is not printed again. */
static void print_form(struct tt_job *job, enum tt_collective collective, enum tt_form form)
{
    struct tt_statistics *statistics = &job->statistics;
    struct tt_tally served = {0, 0};
    for (enum tt_form each = 0; each < TT_FORMS; each++) {
        if (form != (statistics->has_row_for_each_form ? each : TT_BLOCKING))
            continue;
        served.calls += statistics->served[each][collective].calls;
        served.bytes += statistics->served[each][collective].bytes;
    }
    char name[sizeof statistics->passed_on->name];
    snprintf(name, sizeof name, "%s%s%s", form == TT_NON_BLOCKING ? "i" : "",
             tt_collective_names[collective], form == TT_PERSISTENT ? "_init" : "");
    struct tt_passed_on *entry = find_passed_on(job, name);
    print_row(name, served, entry ? entry->calls : 0);
    if (entry)
        entry->calls = 0;
}

void tt_statistics_print(struct tt_job *job)
{
    char transports[TT_ERROR_MAX] = "";
    tt_net_describe(job->engine.net, -1, transports, sizeof transports);
    tt_say("version %s ranks %d on-this-node %d kernels %s", PACKAGE_VERSION, job->boot->size,
           job->directory.neighbours, tt_simd_names[job->simd]);
    tt_say("transports %s", transports);
    struct tt_transport *remote = tt_net_remote(job->engine.net);
    if (remote && remote->ops->report)
        remote->ops->report(remote);
    for (enum tt_form form = 0; form < TT_FORMS; form++)
        for (enum tt_collective collective = 0; collective < TT_COLLECTIVES; collective++)
            print_form(job, collective, form);
    for (size_t i = 0; i < job->statistics.passed_on_count; i++) {
        const struct tt_passed_on *entry = &job->statistics.passed_on[i];
        print_row(entry->name, (struct tt_tally){0, 0}, entry->calls);
    }
    tt_profile_print(job->statistics.profile);
}
