/* Chooses and opens the job's transports. All ranks take the same steps and reach the same end. */
#include <unistd.h>

#include "api/job.h"
#include "base/text.h"
#include "mem/handoff.h"
#include "net/shm/shm.h"
#include "net/tcp/tcp.h"
#include "net/verbs/verbs.h"
#include "topo/nics.h"
#include "topo/places.h"

struct handoff_record {
    uint64_t inboxes; /* where they lie in the arena; set by the node's first rank */
    struct tt_handoff_address address;
};

static int first_neighbour(const struct tt_job *job)
{
    int rank = 0;
    while (!tt_is_neighbour(&job->directory, rank))
        rank++;
    return rank;
}

/* hwloc takes milliseconds to load, so one rank asks it, and only if there will be a tree. */
static void find_places(const struct tt_job *job, struct tt_arena_header *header)
{
    hwloc_topology_t topology = NULL;
    if (job->directory.neighbours <= TT_NODE_FAN_IN || job->directory.neighbours > TT_MOST_PLACED ||
        tt_topology_load(NULL, false, &topology) != TUTTI_OK)
        return;
    for (int rank = 0; rank < job->boot->size; rank++) {
        if (!tt_is_neighbour(&job->directory, rank))
            continue;
        struct tt_host host = tt_directory_host(&job->directory, rank);
        header->places[header->placed++] =
            (struct tt_placed_rank){rank, tt_place_of(topology, host.first_cpu, host.last_cpu)};
    }
    hwloc_topology_destroy(topology);
}

static tutti_status create_arena(struct tt_job *job, struct handoff_record *record)
{
    TT_TRY(tt_arena_create(&job->arena));
    find_places(job, job->arena.header);
    record->inboxes = tt_arena_reserve(&job->arena, tt_shm_bytes(job->directory.neighbours));
    return TUTTI_OK;
}

static tutti_status post_arena(struct tt_job *job, int round)
{
    for (int rank = job->boot->rank + 1; rank < job->boot->size; rank++) {
        struct handoff_record theirs;
        if (!tt_is_neighbour(&job->directory, rank))
            continue;
        TT_TRY(tt_boot_fetch(job->boot, round, rank, &theirs, sizeof theirs));
        TT_TRY(tt_handoff_send(&theirs.address, job->transport_context.secret, job->arena.fd));
    }
    return TUTTI_OK;
}

static tutti_status open_inboxes(struct tt_job *job, int round, int mailbox,
                                 struct tt_transport **local)
{
    if (mailbox >= 0) {
        int fd = -1;
        TT_TRY(tt_handoff_receive(mailbox, job->transport_context.secret, &fd));
        TT_TRY(tt_arena_attach(&job->arena, fd));
    }
    struct handoff_record first;
    TT_TRY(tt_boot_fetch(job->boot, round, first_neighbour(job), &first, sizeof first));
    return tt_shm_open(&job->transport_context, &job->arena, first.inboxes, local);
}

/* Each node's first rank makes the arena, and posts it to the others. */
static tutti_status share_arena(struct tt_job *job, int *mailbox, struct tt_transport **local)
{
    struct tt_boot *boot = job->boot;
    bool is_alone = job->directory.neighbours == 1;
    bool is_giver = !is_alone && first_neighbour(job) == boot->rank;
    struct handoff_record mine = {0};
    tutti_status status = TUTTI_OK;
    if (!is_alone)
        status = is_giver ? create_arena(job, &mine) : tt_handoff_open(mailbox, &mine.address);
    TT_TRY(tt_boot_agree(boot, status));

    int round = 0;
    TT_TRY(tt_boot_publish(boot, &mine, sizeof mine, &round));
    TT_TRY(tt_boot_agree(boot, is_giver ? post_arena(job, round) : TUTTI_OK));
    status = is_alone ? TUTTI_OK : open_inboxes(job, round, *mailbox, local);
    tt_boot_forget(boot, round);
    return tt_boot_agree(boot, status);
}

static tutti_status open_shm(struct tt_job *job, struct tt_transport **local)
{
    int mailbox = -1;
    tutti_status status = share_arena(job, &mailbox, local);
    if (mailbox >= 0)
        close(mailbox);
    if (status != TUTTI_OK && *local) {
        (*local)->ops->close(*local);
        *local = NULL;
    }
    job->engine.uses_shm = status == TUTTI_OK;
    job->engine.arena = *local ? &job->arena : NULL;
    return status;
}

static tutti_status open_transport(struct tt_job *job, enum tt_transport_id id,
                                   struct tt_transport **local, struct tt_transport **remote)
{
    if (id == TT_TRANSPORT_SHM)
        return open_shm(job, local);
    if (id == TT_TRANSPORT_VERBS)
        return tt_verbs_open(&job->transport_context, remote);
    return tt_tcp_open(&job->transport_context, remote);
}

tutti_status tt_job_connect(struct tt_job *job)
{
    const struct tt_settings *settings = &job->settings;
    bool spans_nodes = job->directory.neighbours < job->boot->size;
    struct tt_transport *local = NULL;
    struct tt_transport *remote = NULL;
    char reasons[TT_ERROR_MAX] = "";
    bool reaches_all = false;
    for (int i = 0; i < settings->transport_count && !reaches_all; i++) {
        enum tt_transport_id id = settings->transports[i];
        if (open_transport(job, id, &local, &remote) != TUTTI_OK)
            tt_append(reasons, sizeof reasons, "%s%s: %s", *reasons ? "; " : "",
                      tt_transport_names[id], tutti_last_error());
        reaches_all = remote || (job->engine.uses_shm && !spans_nodes);
    }
    tt_net_connect(job->engine.net, &job->directory, local, remote);
    if (!reaches_all && !*reasons)
        return TT_FAIL(TUTTI_ERR_TRANSPORT,
                       "the job spans nodes, but TUTTI_TRANSPORTS allows only shm");
    if (!reaches_all)
        return TT_FAIL(TUTTI_ERR_TRANSPORT,
                       "no transport in TUTTI_TRANSPORTS reaches all ranks: %s", reasons);

    enum tt_transport_id network = remote ? remote->ops->id : TT_TRANSPORT_SHM;
    job->engine.model.network = network;
    if (*reasons && job->boot->rank == 0 && job->boot->size > 1)
        tt_say("using %s, because of %s", tt_transport_names[network], reasons);
    if (remote && tt_liveness_open(&job->watchdog.liveness, &job->addresses) != TUTTI_OK &&
        job->boot->rank == 0)
        tt_say("a dead rank may pass for a late one, as there are no liveness probes: %s",
               tutti_last_error());
    return TUTTI_OK;
}
