/* What ran, and what was left to another library. */
#include <inttypes.h>

#include "base/text.h"
#include "core/job.h"

void tutti_count_passed_on(tutti_comm *world, const char *collective)
{
    if (!world || !collective || !world->job->settings.report)
        return;
    int found = tt_find_name(collective, tt_collective_names, TT_COLLECTIVES);
    if (found >= 0)
        atomic_fetch_add_explicit(&world->job->passed_on[found], 1, memory_order_relaxed);
}

int tutti_is_left_to_host(const tutti_comm *world, const char *collective)
{
    int found = collective ? tt_find_name(collective, tt_collective_names, TT_COLLECTIVES) : -1;
    return world && found >= 0 && (world->job->settings.left_to_host >> found & 1);
}

void tt_report_print(struct tt_job *job)
{
    char transports[TT_ERROR_MAX] = "";
    tt_net_describe(job->engine.net, -1, transports, sizeof transports);
    tt_say("version %s ranks %d on-this-node %d kernels %s", tutti_version(), job->boot->size,
           job->directory.neighbours, tt_simd_names[job->simd]);
    tt_say("transports %s", transports);
    struct tt_transport *remote = tt_net_remote(job->engine.net);
    if (remote && remote->ops->report)
        remote->ops->report(remote);
    for (int i = 0; i < TT_COLLECTIVES; i++) {
        uint64_t passed_on = job->passed_on[i];
        if (job->served[i].calls > 0 || passed_on > 0)
            tt_say("%s served %" PRIu64 " passed-on %" PRIu64 " bytes %" PRIu64,
                   tt_collective_names[i], job->served[i].calls, passed_on, job->served[i].bytes);
    }
}
