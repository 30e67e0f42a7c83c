/* Chooses and opens the job's transports. All ranks take the same steps and reach the same end.
 *
 * Each rank offers all the transports that may be needed in one round, so that one which is missing
 * costs no fence. The first that all have is then tried out, and the third round gives the result.
 */
#include "api/job/transports.h"

#include "base/text.h"
#include "net/shm/shm.h"
#include "net/tcp/tcp.h"
#include "net/verbs/verbs.h"
#include "topo/nics.h"
#include "topo/places.h"

static bool is_allowed(const struct tt_settings *settings, enum tt_transport_id id)
{
    for (int i = 0; i < settings->transport_count; i++)
        if (settings->transports[i] == id)
            return true;
    return false;
}

static bool spans_nodes(const struct tt_job *job)
{
    return job->directory.neighbours < job->boot->size;
}

static tutti_status open_shm(struct tt_job *job, struct tt_transport **transport)
{
    const struct tt_directory *directory = &job->directory;
    if (directory->neighbours == 1)
        return TUTTI_OK;
    if (directory->rendezvous.sharing.status != TUTTI_OK)
        return tt_failure_raise(&directory->rendezvous.sharing);
    TT_TRY(tt_shm_pool_attach(&job->pool, &job->arena, directory->neighbours));
    return tt_shm_open(&job->transport_context, &job->arena, transport);
}

static void offer(struct tt_job *job, struct tt_offers *offers, enum tt_transport_id id,
                  bool is_wanted)
{
    struct tt_transport **transport = &offers->transports[id];
    tutti_status status = TUTTI_OK;
    if (is_wanted && is_allowed(&job->settings, id))
        status = id == TT_TRANSPORT_SHM     ? open_shm(job, transport)
                 : id == TT_TRANSPORT_VERBS ? tt_verbs_open(&job->transport_context, transport)
                                            : tt_tcp_open(&job->transport_context, transport);
    tt_boot_vote(job->boot, status, &offers->opened[id]);
}

static void offer_networks(struct tt_job *job, struct tt_offers *offers, bool are_wanted)
{
    struct tt_boot *boot = job->boot;
    struct tt_listener *liveness = &job->watchdog.liveness;
    offers->has_networks = are_wanted;
    offer(job, offers, TT_TRANSPORT_VERBS, are_wanted);
    offer(job, offers, TT_TRANSPORT_TCP, are_wanted);
    tt_boot_vote(boot, are_wanted ? tt_liveness_open(liveness, &job->addresses) : TUTTI_OK,
                 &offers->liveness);
    struct tt_transport *nic = offers->transports[TT_TRANSPORT_VERBS];
    uint8_t counters = nic && nic->one_sided ? (uint8_t)nic->one_sided->take_counters(nic) : 0;
    offers->counters = tt_boot_post(boot, &counters, sizeof counters);
    tt_verbs_post(boot, nic);
    tt_tcp_post(boot, offers->transports[TT_TRANSPORT_TCP]);
    tt_listener_post(boot, liveness);
    tt_address_book_post(&job->addresses);
}

void tt_transports_offer(struct tt_job *job, struct tt_offers *offers, bool is_ready)
{
    offer(job, offers, TT_TRANSPORT_SHM, is_ready);
    offer_networks(job, offers,
                   is_ready &&
                       (spans_nodes(job) || job->settings.transports[0] != TT_TRANSPORT_SHM));
}

/* hwloc takes milliseconds to load, so one rank asks it, and only if there will be a tree. */
static void find_places(const struct tt_job *job, struct tt_arena_header *header)
{
    hwloc_topology_t topology = NULL;
    if (job->directory.neighbours <= TT_NODE_FAN_IN || job->directory.neighbours > TT_MOST_PLACED ||
        tt_topology_load(NULL, false, &topology) != TUTTI_OK)
        return;
    tt_list_numa_nodes(topology, header->numa_nodes);
    header->placed = 0;
    for (int rank = 0; rank < job->boot->size; rank++) {
        if (!tt_is_neighbour(&job->directory, rank))
            continue;
        const struct tt_host *host = tt_directory_host(&job->directory, rank);
        header->places[header->placed++] =
            (struct tt_placed_rank){rank, tt_place_of(topology, host->first_cpu, host->last_cpu)};
    }
    hwloc_topology_destroy(topology);
}

static void use_shm(struct tt_job *job)
{
    struct tt_engine *engine = &job->engine;
    engine->uses_shm = true;
    if (job->directory.neighbours == 1)
        return;
    engine->arena = &job->arena;
    tt_node_memory_init(&engine->memory, &job->pool, &engine->heap, engine->node,
                        job->directory.local_rank);
    tt_arena_lock(&job->arena);
    if (!job->arena.header->has_places)
        find_places(job, job->arena.header);
    job->arena.header->has_places = true;
    tt_arena_unlock(&job->arena);
}

/* What the ranks have made of an attempt to run the job on some transports. */
struct trial {
    struct tt_ballot network;
    struct tt_ballot liveness;
    struct tt_ballot world;
    struct tt_field domains;
};

static tutti_status try_out(struct tt_job *job, const struct tt_offers *offers,
                            enum tt_transport_id id, struct trial *trial)
{
    struct tt_boot *boot = job->boot;
    struct tt_transport *local = job->engine.arena ? offers->transports[TT_TRANSPORT_SHM] : NULL;
    struct tt_transport *remote = id == TT_TRANSPORT_SHM ? NULL : offers->transports[id];
    bool has_liveness = remote && tt_boot_count(boot, &offers->liveness) == TUTTI_OK;
    struct tt_failure no_liveness;
    tt_failure_keep(&no_liveness, remote ? TUTTI_ERR_TRANSPORT : TUTTI_OK);

    tutti_status status = TUTTI_OK;
    if (remote)
        status = id == TT_TRANSPORT_VERBS ? tt_verbs_prove(remote) : tt_tcp_prove(remote);
    tt_boot_vote(boot, status, &trial->network);
    tt_boot_vote(boot,
                 has_liveness && status == TUTTI_OK ? tt_liveness_prove(&job->watchdog.liveness)
                                                    : tt_failure_raise(&no_liveness),
                 &trial->liveness);
    tt_net_connect(job->engine.net, &job->directory, local, remote);
    job->engine.model.network = id;
    job->engine.model.lacks_cache = remote && remote->lacks_cache;
    job->engine.model.has_multicast = remote && remote->multicast;
    tt_boot_vote(boot, tt_world_open(job, id == TT_TRANSPORT_VERBS ? &offers->counters : NULL),
                 &trial->world);
    uint32_t place = local ? tt_arena_place_of(&job->arena, boot->rank) : 0;
    struct tt_domain domain = {tt_place_socket(place), remote ? remote->nic : 0};
    trial->domains = tt_boot_post(boot, &domain, sizeof domain);
    status = tt_boot_exchange(boot);
    if (status == TUTTI_OK)
        status = tt_boot_count(boot, &trial->network);
    if (status != TUTTI_OK) {
        tt_world_close(job);
        tt_net_connect(job->engine.net, &job->directory, NULL, NULL);
    }
    return status;
}

static tutti_status take_up(struct tt_job *job, struct tt_offers *offers, enum tt_transport_id id)
{
    if (id != TT_TRANSPORT_SHM && !offers->has_networks) {
        offer_networks(job, offers, true);
        TT_TRY(tt_boot_exchange(job->boot));
    }
    TT_TRY(tt_boot_count(job->boot, &offers->opened[id]));
    if (id == TT_TRANSPORT_SHM)
        use_shm(job);
    return TUTTI_OK;
}

/* From here on, the net owns the chosen transports. */
static tutti_status settle(struct tt_job *job, struct tt_offers *offers, const struct trial *trial,
                           const char *reasons)
{
    struct tt_boot *boot = job->boot;
    enum tt_transport_id network = job->engine.model.network;
    offers->transports[network] = NULL;
    if (job->engine.uses_shm)
        offers->transports[TT_TRANSPORT_SHM] = NULL;
    else
        tt_shm_pool_detach(&job->pool);
    TT_TRY(tt_boot_count(boot, &trial->world));
    job->engine.domains = trial->domains;
    tt_context_choose_leaders(&job->world->context);
    if (*reasons && boot->rank == 0 && boot->size > 1)
        tt_say("using %s, because of %s", tt_transport_names[network], reasons);
    bool has_lost_liveness = tt_boot_count(boot, &trial->liveness) != TUTTI_OK;
    if (has_lost_liveness && boot->rank == 0)
        tt_say("a dead rank may pass for a late one, as there are no liveness probes: %s",
               tutti_last_error());
    if (has_lost_liveness || network == TT_TRANSPORT_SHM)
        tt_liveness_close(&job->watchdog.liveness);
    return boot->failure.status;
}

tutti_status tt_transports_choose(struct tt_job *job, struct tt_offers *offers)
{
    const struct tt_settings *settings = &job->settings;
    char reasons[TT_ERROR_MAX] = "";
    struct trial trial;
    for (int i = 0; i < settings->transport_count; i++) {
        enum tt_transport_id id = settings->transports[i];
        tutti_status status = take_up(job, offers, id);
        if (status == TUTTI_OK && id == TT_TRANSPORT_SHM && spans_nodes(job))
            continue;
        if (status == TUTTI_OK)
            status = try_out(job, offers, id, &trial);
        if (status == TUTTI_OK)
            return settle(job, offers, &trial, reasons);
        TT_TRY(job->boot->failure.status);
        tt_append(reasons, sizeof reasons, "%s%s: %s", *reasons ? "; " : "", tt_transport_names[id],
                  tutti_last_error());
    }
    if (!*reasons)
        return TT_FAIL(TUTTI_ERR_TRANSPORT,
                       "the job spans nodes, but TUTTI_TRANSPORTS allows only shm");
    return TT_FAIL(TUTTI_ERR_TRANSPORT, "no transport in TUTTI_TRANSPORTS reaches all ranks: %s",
                   reasons);
}

void tt_offers_close(struct tt_offers *offers)
{
    for (size_t i = 0; i < TT_LENGTH(offers->transports); i++)
        if (offers->transports[i])
            offers->transports[i]->ops->close(offers->transports[i]);
}
