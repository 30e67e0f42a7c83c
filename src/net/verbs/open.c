/* Starts the transport: chooses ports, opens them, and checks that they reach other nodes. */
#include <errno.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <unistd.h>

#include "base/clock.h"
#include "gpu/cuda/gpu.h"
#include "net/verbs/state.h"
#include "net/verbs/verbs.h"

#define LONGEST_GREETING 20.0 /* seconds */
/* A rank answers probes for this much longer, in case a neighbour's last datagram was lost. */
#define LINGER (100 * TT_MILLISECOND)
/* Taking turns only spreads the load, so a rank waits no longer for its neighbours' preferences. */
#define LONGEST_WAIT_FOR_TURN (2 * TT_SECOND)

struct opener {
    struct tt_verbs *verbs;
    struct tt_ports ports;
    struct tt_nic_choice choice;
};

static tutti_status look_around(struct opener *opener)
{
    struct tt_verbs *verbs = opener->verbs;
    const struct tt_transport_context *context = &verbs->context;
    struct tt_nics *nics = &opener->ports.nics;
    TT_TRY(tt_ports_list(context->settings, &opener->ports));
    TT_TRY(tt_nics_choose(nics, 0, TT_MAX_RAILS, &opener->choice));
    char gpu[TT_BUS_ID_TEXT];
    bool serves_gpu = context->settings->gpu.uses_rdma && tt_gpu_current_bus_id(gpu);
    /* hwloc takes milliseconds to load, so it is asked only if its answer can matter. */
    if (opener->choice.count > 1 || context->directory->neighbours > 1)
        tt_nics_measure_here(nics, context->boot->arena, serves_gpu ? gpu : NULL);
    verbs->contacts = calloc((size_t)context->boot->size, sizeof *verbs->contacts);
    verbs->nic_distances = calloc((size_t)context->boot->size, sizeof *verbs->nic_distances);
    if (!verbs->contacts || !verbs->nic_distances)
        return TT_NO_MEMORY("the table of contacts");
    return tt_nics_choose(nics, 0, TT_MAX_RAILS, &opener->choice);
}

/* Counts the node's earlier ranks that like the same ports best, so that each starts at another. */
static int find_turn(const struct opener *opener)
{
    const struct tt_transport_context *context = &opener->verbs->context;
    int own = context->directory->local_rank;
    if (!context->boot->arena || own >= TT_MOST_PLACED)
        return own;
    _Atomic uint64_t *preferences = context->boot->arena->header->port_preferences;
    preferences[own] = opener->choice.equals | 1;
    int64_t deadline = tt_now() + (opener->choice.count > 1 ? LONGEST_WAIT_FOR_TURN : 0);
    int turn = 0;
    for (int local = 0; local < own; local++) {
        while (preferences[local] == 0 && tt_now() < deadline)
            usleep(500);
        turn += preferences[local] == preferences[own];
    }
    return turn;
}

static tutti_status watch(const struct tt_verbs *verbs, int fd)
{
    if (epoll_ctl(verbs->epoll, EPOLL_CTL_ADD, fd, &(struct epoll_event){.events = EPOLLIN}) == 0)
        return TUTTI_OK;
    return tt_ibv_fail("epoll_ctl", errno);
}

static tutti_status open_rail(struct opener *opener, int chosen)
{
    struct tt_verbs *verbs = opener->verbs;
    int index = opener->choice.indexes[chosen];
    struct tt_rail *rail = &verbs->rails[verbs->rail_count];
    *rail = (struct tt_rail){verbs,
                             &verbs->context.settings->verbs,
                             opener->ports.nics.nics[index],
                             opener->ports.ports[index],
                             verbs->context.secret,
                             .index = verbs->rail_count,
                             .peers = verbs->context.boot->size};
    bool is_spare = chosen >= opener->choice.near && verbs->rail_count > 0;
    TT_TRY(tt_rail_open_proven(rail, is_spare, verbs->context.boot->arena));
    tutti_status status = watch(verbs, rail->channel->fd);
    if (status == TUTTI_OK && tt_rail_uses_cm(rail))
        status = tt_cm_listen(rail);
    if (status != TUTTI_OK) {
        tt_rail_close(rail);
        return status;
    }
    verbs->address.rails[verbs->rail_count++] = rail->address;
    verbs->near_count += !is_spare;
    return TUTTI_OK;
}

static tutti_status open_rails(struct opener *opener)
{
    struct tt_verbs *verbs = opener->verbs;
    verbs->epoll = epoll_create1(EPOLL_CLOEXEC);
    tutti_status status = TUTTI_OK;
    /* One rail is enough. If it had to be small, the memory that can be locked is nearly used
     * up. */
    for (int i = 0;
         i < opener->choice.count && (verbs->rail_count == 0 || !verbs->rails->size.is_small); i++)
        status = open_rail(opener, i);
    if (verbs->rail_count == 0)
        return status;
    const struct tt_nic *first = &verbs->rails->nic;
    verbs->base.nic =
        (uint16_t)(tt_hash(TT_HASH_SEED, first->device, strlen(first->device)) + first->number);
    verbs->address.rail_count = (uint8_t)verbs->rail_count;
    verbs->address.near_count = (uint8_t)verbs->near_count;
    tt_registry_open(&verbs->registry, verbs->rails, verbs->rail_count, verbs->context.boot->rank,
                     verbs->context.heap);
    verbs->address.features = verbs->rails->features;
    tt_one_sided_open(verbs, &verbs->address.counters);
    return verbs->cm_events ? watch(verbs, verbs->cm_events->fd) : TUTTI_OK;
}

/* A rank that has been heard may itself have heard nothing, while ARP holds this one's hellos up.
 */
static bool can_be_answered(const struct tt_remote *remote)
{
    bool can = false;
    for (int i = 0; i < remote->path_count; i++)
        can |= remote->paths[i].has_answered && remote->paths[i].ah;
    return can;
}

/* Probes a rank's paths if that is due, and returns whether hellos can go both ways on any. */
static bool greet(struct tt_remote *remote)
{
    if (tt_timer_is_due(&remote->next_try) && !remote->has_echoed) {
        remote->paths_tried = tt_min_int(2 * remote->paths_tried + 1, remote->path_count);
        for (int i = 0; i < remote->paths_tried; i++)
            tt_hello_send(&remote->paths[i], TT_HELLO_PROBE);
    }
    return can_be_answered(remote);
}

static tutti_status blame_silence(const struct tt_remote *remote, double seconds)
{
    char paths[TT_ERROR_MAX] = "";
    for (int i = 0; i < remote->path_count; i++)
        tt_path_describe(&remote->paths[i], paths, sizeof paths);
    return TT_FAIL(
        TUTTI_ERR_TRANSPORT,
        "rank %d (%s) has not answered within %g s, so the two ports may not be connected:%s",
        remote->rank, tt_directory_host(remote->verbs->context.directory, remote->rank)->name,
        seconds, paths);
}

static tutti_status await_greetings(struct tt_verbs *verbs, struct tt_remote *const *remotes,
                                    int count)
{
    double timeout = verbs->context.settings->timeout;
    double seconds = timeout > 0 && timeout < LONGEST_GREETING ? timeout : LONGEST_GREETING;
    int64_t deadline = tt_now() + (int64_t)(seconds * TT_SECOND);
    for (int64_t last_silence = tt_now();; usleep(200)) {
        bool is_over = true;
        TT_TRY(tt_boot_check(verbs->context.boot));
        while (tt_verbs_ops.poll(&verbs->base))
            continue;
        for (int i = 0; i < count; i++) {
            if (!greet(remotes[i]))
                last_silence = tt_now();
            if (!can_be_answered(remotes[i]) && last_silence > deadline)
                return blame_silence(remotes[i], seconds);
            if (remotes[i]->has_failed)
                return TUTTI_ERR_TRANSPORT;
            is_over &= remotes[i]->has_called && remotes[i]->has_echoed;
        }
        if (is_over || tt_now() - last_silence > LINGER)
            return TUTTI_OK;
    }
}

/* Only now is every rank known to be listening, so only now does silence prove anything. Each rank
 * greets the one before and the one after it, if they are on other nodes. */
static tutti_status greet_neighbours(struct tt_verbs *verbs)
{
    const struct tt_boot *boot = verbs->context.boot;
    struct tt_remote *remotes[2];
    int count = 0;
    for (int side = -1; side <= 1 && !tt_rail_uses_cm(verbs->rails); side += 2) {
        int rank = (boot->rank + side + boot->size) % boot->size;
        if (tt_is_neighbour(verbs->context.directory, rank))
            continue;
        remotes[count] = tt_remote_get(verbs, rank);
        if (!remotes[count])
            return TUTTI_ERR_TRANSPORT;
        remotes[count++]->holds++;
    }
    tutti_status status = await_greetings(verbs, remotes, count);
    while (count > 0) {
        remotes[--count]->holds--;
        remotes[count]->next_try = (struct tt_timer){0, 0};
    }
    return status;
}

static tutti_status start(struct opener *opener)
{
    struct tt_verbs *verbs = opener->verbs;
    struct tt_nics *nics = &opener->ports.nics;
    TT_TRY(tt_index_init(&verbs->destination_index));
    TT_TRY(look_around(opener));
    verbs->address.distance = nics->nics[opener->choice.indexes[0]].distance;
    TT_TRY(tt_nics_choose(nics, find_turn(opener), verbs->context.settings->verbs.rails,
                          &opener->choice));
    return open_rails(opener);
}

tutti_status tt_verbs_open(const struct tt_transport_context *context,
                           struct tt_transport **transport)
{
    struct tt_verbs *verbs = calloc(1, sizeof *verbs);
    struct opener *opener = calloc(1, sizeof *opener);
    if (!verbs || !opener) {
        free(verbs);
        free(opener);
        return TT_NO_MEMORY("the verbs transport");
    }
    verbs->base.ops = &tt_verbs_ops;
    verbs->context = *context;
    verbs->epoll = -1;
    tt_list_init(&verbs->remotes);
    tt_list_init(&verbs->owing);
    tt_list_init(&verbs->connections);
    tt_list_init(&verbs->destinations);
    tt_list_init(&verbs->deferred);
    tt_list_init(&verbs->registry.all);
    tt_resolver_open(&verbs->resolver);
    opener->verbs = verbs;
    tutti_status status = start(opener);
    free(opener);
    if (status != TUTTI_OK) {
        tt_verbs_ops.close(&verbs->base);
        return status;
    }
    *transport = &verbs->base;
    return TUTTI_OK;
}

void tt_verbs_post(struct tt_boot *boot, struct tt_transport *transport)
{
    static const struct tt_verbs_address none;
    struct tt_verbs *verbs = transport ? tt_verbs_of(transport) : NULL;
    struct tt_field field = tt_boot_post(boot, verbs ? &verbs->address : &none, sizeof none);
    if (verbs)
        verbs->addresses = field;
}

/* One line for the whole job names the first port on which a feature has failed. */
static void tell_of_failure(const struct tt_verbs *verbs, enum tt_feature feature)
{
    const struct tt_boot *boot = verbs->context.boot;
    const struct tt_rail_address *first = NULL;
    int first_rank = 0;
    int ranks = 0;
    for (int rank = boot->size - 1; rank >= 0; rank--) {
        const struct tt_verbs_address *theirs = tt_boot_read(boot, verbs->addresses, rank);
        for (int i = 0; i < tt_min_int(theirs->rail_count, TT_MAX_RAILS); i++) {
            if (theirs->rails[i].failed >> feature & 1) {
                first = &theirs->rails[i];
                first_rank = rank;
                ranks++;
                break;
            }
        }
    }
    if (first)
        tt_say("%s has failed its loopback test on %.*s of %s, so %d of %d ranks do without it",
               tt_feature_names[feature], (int)sizeof first->name, first->name,
               tt_directory_host(verbs->context.directory, first_rank)->name, ranks, boot->size);
}

tutti_status tt_verbs_prove(struct tt_transport *transport)
{
    struct tt_verbs *verbs = tt_verbs_of(transport);
    const struct tt_boot *boot = verbs->context.boot;
    unsigned common = ~0U;
    unsigned failed = 0;
    for (int rank = 0; rank < boot->size; rank++) {
        const struct tt_verbs_address *theirs = tt_boot_read(boot, verbs->addresses, rank);
        verbs->nic_distances[rank] = theirs->distance;
        common &= theirs->features;
        for (int i = 0; i < tt_min_int(theirs->rail_count, TT_MAX_RAILS); i++)
            failed |= theirs->rails[i].failed;
    }
    for (enum tt_feature feature = 0; feature < TT_FEATURES && boot->rank == 0; feature++)
        if (failed >> feature & 1)
            tell_of_failure(verbs, feature);
    transport->multicast = common >> TT_FEATURE_MULTICAST & 1 ? &tt_verbs_multicast_ops : NULL;
    transport->lacks_cache = !(common >> TT_FEATURE_CACHE & 1);
    transport->nic_distances = verbs->nic_distances;
    TT_TRY(greet_neighbours(verbs));
    /* Until now a failure was the transport's own, and another may yet take its place. */
    transport->net = verbs->context.net;
    return TUTTI_OK;
}
