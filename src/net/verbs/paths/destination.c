/* Keeps what is known of remote ports: their address handles, and whether they answer.
 *
 * That is the same for all ranks of a node, and costly to find out. So it is kept for good, while
 * the record of a rank may come and go. An alltoall among any number of ranks then probes each node
 * once. */
#include <stdlib.h>

#include "net/verbs/state.h"

static struct tt_index_key key_of(const struct tt_path *path)
{
    const struct ibv_ah_attr *route = &path->route;
    int ends = (route->dlid << 8 | route->grh.sgid_index) * TT_MAX_RAILS + path->rail->index;
    return (struct tt_index_key){route->grh.dgid.global.subnet_prefix,
                                 route->grh.dgid.global.interface_id, ends};
}

static struct tt_destination *find(const struct tt_path *path)
{
    struct tt_index_entry *entry =
        tt_index_find(&path->rail->verbs->destination_index, key_of(path));
    return entry ? TT_CONTAINER(entry, struct tt_destination, entry) : NULL;
}

/* Returns NULL if there is no memory. */
static struct tt_destination *destination_of(struct tt_path *path)
{
    struct tt_verbs *verbs = path->rail->verbs;
    if (!path->destination)
        path->destination = find(path);
    if (path->destination)
        return path->destination;
    struct tt_destination *made = path->destination = calloc(1, sizeof *made);
    if (!made)
        return NULL;
    made->resolution.pd = path->rail->pd;
    made->resolution.route = path->route;
    tt_list_append(&verbs->destinations, &made->link);
    tt_index_add(&verbs->destination_index, &made->entry, key_of(path));
    return made;
}

struct tt_pairing *tt_path_pairing(const struct tt_path *path)
{
    uint64_t name = tt_hash(TT_HASH_SEED, path->theirs->name, sizeof path->theirs->name);
    struct tt_pairing *pairings = path->rail->verbs->pairings[path->rail->index];
    int at = 0;
    while (at + 1 < TT_PAIRINGS && pairings[at].name != name && pairings[at].name != 0)
        at++;
    if (pairings[at].name != name)
        pairings[at] = (struct tt_pairing){.name = name};
    return &pairings[at];
}

bool tt_path_is_proven(const struct tt_path *path)
{
    const struct tt_destination *destination = find(path);
    return destination && destination->has_answered && !path->rail->trouble;
}

void tt_path_set_proven(struct tt_path *path, bool is_proven)
{
    if (destination_of(path))
        path->destination->has_answered = is_proven;
    tt_path_pairing(path)->has_answered |= is_proven;
}

bool tt_path_is_resolved(struct tt_path *path, bool *has_timed_out)
{
    struct tt_destination *destination = path->destination;
    if (destination->resolution.is_under_way)
        return false;
    *has_timed_out = destination->resolution.cause == ETIMEDOUT;
    if (*has_timed_out && destination->has_news) {
        destination->has_news = false;
        tt_path_pairing(path)->timeouts++;
    }
    return true;
}

/* ARP may lose a packet like anything else, so its silence is only a reason to ask again. */
enum tt_addressing tt_path_address(struct tt_path *path)
{
    if (path->ah)
        return TT_HAS_ADDRESS;
    struct tt_destination *destination = destination_of(path);
    if (!destination) {
        tt_set_error("out of memory for an address");
        return TT_HAS_NO_ADDRESS;
    }
    struct tt_resolution *resolution = &destination->resolution;
    bool has_timed_out = false;
    if (!tt_path_is_resolved(path, &has_timed_out))
        return TT_AWAITS_ADDRESS;
    if (!resolution->ah && !destination->has_news) {
        destination->has_news = true;
        if (!path->rail->nic.is_infiniband) {
            tt_resolve_later(&path->rail->verbs->resolver, resolution);
            return TT_AWAITS_ADDRESS;
        }
        tt_resolve_now(resolution);
    }
    destination->has_news = false;
    path->ah = resolution->ah;
    if (path->ah)
        return TT_HAS_ADDRESS;
    tt_ibv_fail("ibv_create_ah", resolution->cause);
    return TT_HAS_NO_ADDRESS;
}

struct tt_deferred *tt_path_defer(struct tt_path *path)
{
    if (path->deferred)
        return path->deferred;
    path->deferred = calloc(1, sizeof *path->deferred);
    if (!path->deferred)
        return NULL;
    path->deferred->path = path;
    path->remote->holds++;
    tt_list_append(&path->rail->verbs->deferred, &path->deferred->link);
    return path->deferred;
}

void tt_destinations_destroy(struct tt_verbs *verbs)
{
    tt_resolver_close(&verbs->resolver);
    TT_FOR_EACH (at, &verbs->destinations) {
        struct tt_destination *destination = TT_CONTAINER(at, struct tt_destination, link);
        if (destination->resolution.ah)
            tt_ibv.destroy_ah(destination->resolution.ah);
        free(destination);
    }
    tt_index_destroy(&verbs->destination_index);
}
