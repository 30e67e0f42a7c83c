/* Large messages: RDMA writes straight into the peer's buffer, striped over the rails.
 *
 * Nothing is ordered across queue pairs, so each stripe has a marker behind it on its own. */
#include "net/verbs/state.h"

/* A stripe of less than this is not worth a request of its own. */
#define SMALLEST_STRIPE (8 * TT_KIB)

struct stripes {
    int count;
    struct tt_path *paths[TT_MAX_RAILS];
};

/* Finds working paths that share no rail, among the rails that are bits of the two masks. Only the
 * first path may use a rail that is far from this rank. */
static struct stripes find_stripes(struct tt_remote *remote, unsigned own_rails,
                                   unsigned their_rails)
{
    struct stripes stripes = {0};
    for (struct tt_path *path = remote->paths; path < remote->paths + remote->path_count; path++) {
        bool is_free =
            (own_rails >> path->rail->index & 1) && (their_rails >> path->their_rail & 1);
        if (!path->is_open || path->is_closed || !is_free ||
            (stripes.count > 0 && path->rail->index >= remote->verbs->near_count))
            continue;
        stripes.paths[stripes.count++] = path;
        own_rails &= ~(1U << path->rail->index);
        their_rails &= ~(1U << path->their_rail);
    }
    return stripes;
}

static unsigned near_rails(const struct tt_verbs *verbs)
{
    return (1U << verbs->near_count) - 1;
}

static struct tt_registration *register_memory(struct tt_verbs *verbs, struct tt_remote *remote,
                                               struct iovec data, bool is_target, unsigned rails,
                                               struct tt_region *region)
{
    struct tt_registration *registration =
        tt_registry_get(&verbs->registry, data, is_target, verbs->rails, rails);
    *region = (struct tt_region){registration, remote->rank, false};
    remote->holds += registration != NULL;
    return registration;
}

void tt_direct_register_target(struct tt_transport *self, int peer, struct iovec data,
                               struct tt_region *region, struct tt_target *target)
{
    struct tt_verbs *verbs = tt_verbs_of(self);
    struct tt_remote *remote = tt_remote_get(verbs, peer);
    unsigned rails = near_rails(verbs) | 1U << verbs->contacts[peer].heard_on;
    const struct tt_registration *registration =
        remote ? register_memory(verbs, remote, data, true, rails, region) : NULL;
    if (!registration)
        return;
    *target = (struct tt_target){(uintptr_t)data.iov_base, .rails = rails};
    for (int i = 0; i < TT_MAX_RAILS; i++)
        target->keys[i] = rails >> i & 1 ? registration->regions[i]->rkey : 0;
}

void tt_direct_register_source(struct tt_transport *self, int peer, struct iovec data,
                               struct tt_region *region, const struct tt_target *target)
{
    struct tt_verbs *verbs = tt_verbs_of(self);
    struct tt_remote *remote = tt_remote_get(verbs, peer);
    if (!remote)
        return;
    tt_paths_survey(remote);
    struct stripes stripes = find_stripes(remote, ~0U, target->rails);
    if (stripes.count == 0)
        return;
    const struct tt_path *first = stripes.paths[0];
    register_memory(verbs, remote, data, false, near_rails(verbs) | 1U << first->rail->index,
                    region);
    region->may_lose_writes = remote->can_fail_over;
    for (const struct tt_path *path = remote->paths; path < remote->paths + remote->path_count;
         path++)
        region->may_lose_writes |= path->has_dc && path->rail->streams > 1 &&
                                   !(path->connection && path->connection->can_send);
}

void tt_direct_deregister(struct tt_transport *self, struct tt_region *region, bool has_failed)
{
    struct tt_verbs *verbs = tt_verbs_of(self);
    tt_registry_put(&verbs->registry, region->handle, !has_failed);
    verbs->contacts[region->peer].remote->holds--;
    region->handle = NULL;
}

/* Keeps the stripes that can send. If one is full they all wait, so that the rails share evenly. */
static bool keep_ready(struct stripes *stripes, struct tt_queue **queues, size_t bytes)
{
    int ready = 0;
    for (int i = 0;
         i < stripes->count && (ready == 0 || bytes / (size_t)(ready + 1) >= SMALLEST_STRIPE);
         i++) {
        struct tt_queue *queue = tt_path_queue(stripes->paths[i]);
        if (queue && !tt_marker_fits(stripes->paths[i], queue, 1))
            return false;
        queues[ready] = queue;
        stripes->paths[ready] = stripes->paths[i];
        ready += queue != NULL;
    }
    stripes->count = ready;
    return ready > 0;
}

/* While a rail may be about to join, writes go one at a time, which leaves it its share. */
static bool has_room_for_write(const struct tt_remote *remote, int stripes, size_t bytes)
{
    int rails = tt_min_int(remote->verbs->near_count, remote->address.near_count);
    bool expects_a_rail = (size_t)stripes < tt_min((size_t)rails, bytes / SMALLEST_STRIPE) &&
                          !tt_paths_are_surveyed(remote);
    return remote->writes_started - remote->writes_done < (expects_a_rail ? 1 : TT_WRITE_GROUPS);
}

size_t tt_direct_write(struct tt_transport *self, const struct tt_region *region, struct iovec data,
                       struct tt_target target)
{
    struct tt_remote *remote = tt_verbs_of(self)->contacts[region->peer].remote;
    const struct tt_registration *source = region->handle;
    unsigned registered = 0;
    for (int i = 0; i < TT_MAX_RAILS; i++)
        registered |= (source->regions[i] ? 1U : 0) << i;
    struct stripes stripes = find_stripes(remote, registered, target.rails);
    struct tt_queue *queues[TT_MAX_RAILS];
    if (stripes.count == 0 && !remote->has_failed)
        return TT_CANNOT_WRITE;
    if (!keep_ready(&stripes, queues, data.iov_len) || remote->has_failed ||
        !has_room_for_write(remote, stripes.count, data.iov_len))
        return 0;

    unsigned group = remote->writes_started++ % TT_WRITE_GROUPS;
    /* The extra count keeps the group from completing before the caller knows that it started. */
    remote->open_stripes[group] = (uint8_t)(stripes.count + 1);
    remote->lost_groups &= ~(1U << group);
    size_t started = 0;
    for (int i = 0; i < stripes.count && !remote->has_failed; i++) {
        struct tt_path *path = stripes.paths[i];
        size_t bytes = tt_min((data.iov_len - started) / (size_t)(stripes.count - i),
                              tt_min(path->rail->port.attributes.max_msg_sz, 1024 * TT_MIB));
        char room[TT_CACHE_LINE];
        struct tt_work works[] = {
            {path, IBV_WR_RDMA_WRITE,
             .data = {(uintptr_t)data.iov_base + started, (uint32_t)bytes,
                      source->regions[path->rail->index]->lkey},
             .address = target.address + started, .key = target.keys[path->their_rail]},
            tt_marker(path, queues[i], room),
        };
        works[1].write_group = (int8_t)(group + 1);
        tt_queue_post(queues[i], works, 2);
        started += bytes;
    }
    if (--remote->open_stripes[group] == 0) {
        remote->writes_started--;
        return remote->has_failed ? 0 : TT_CANNOT_WRITE;
    }
    return remote->has_failed ? 0 : started;
}
