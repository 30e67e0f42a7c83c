/* Counts and prints, for TUTTI_REPORT, which calls ran and which were left to another library. */
#include <inttypes.h>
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
    for (int i = 0; i < TT_COLLECTIVES; i++) {
        const struct tt_passed_on *entry = find_passed_on(job, tt_collective_names[i]);
        print_row(tt_collective_names[i], job->statistics.served[i], entry ? entry->calls : 0);
    }
    for (size_t i = 0; i < job->statistics.passed_on_count; i++) {
        const struct tt_passed_on *entry = &job->statistics.passed_on[i];
        if (tt_find_name(entry->name, tt_collective_names, TT_COLLECTIVES) < 0)
            print_row(entry->name, (struct tt_tally){0, 0}, entry->calls);
    }
}
