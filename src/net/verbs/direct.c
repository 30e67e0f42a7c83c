/* Large messages: RDMA writes straight into the peer's buffer, striped over the rails.
 *
 * Nothing is ordered across queue pairs, so each stripe tells the peer of itself, by its immediate
 * data. The peer counts the bytes, and needs no word from this rank once they are all there. */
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

/* A peer that the near rails do not reach writes to the one on which it has been heard. */
void tt_direct_open_target(struct tt_transport *self, int peer, struct tt_region *region,
                           struct tt_target *target)
{
    struct tt_verbs *verbs = tt_verbs_of(self);
    const struct tt_contact *contact = &verbs->contacts[peer];
    const struct tt_connection *ring = contact->remote ? contact->remote->ring : NULL;
    unsigned rails = near_rails(verbs) | 1U << (ring ? ring->queue.rail->index : contact->heard_on);
    if (tt_registry_get_keys(&verbs->registry, region, rails, target->keys))
        target->rails = rails;
}

void tt_direct_release(struct tt_transport *self, struct tt_region *region, bool has_failed)
{
    tt_registry_put(&tt_verbs_of(self)->registry, region, !has_failed);
}

static bool has_room_for_stripe(const struct tt_path *path, const struct tt_queue *queue)
{
    return path->theirs->has_srq ? tt_queue_room(queue) > 0 : tt_notice_fits(path, queue, 1);
}

/* Keeps the stripes that can send. If one is full they all wait, so that the rails share evenly. */
static bool keep_ready(struct stripes *stripes, struct tt_queue **queues, size_t bytes)
{
    int ready = 0;
    for (int i = 0;
         i < stripes->count && (ready == 0 || bytes / (size_t)(ready + 1) >= SMALLEST_STRIPE);
         i++) {
        struct tt_queue *queue = tt_path_queue(stripes->paths[i]);
        if (queue && !has_room_for_stripe(stripes->paths[i], queue))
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

/* A device without a shared receive queue may be iWARP, which has no immediate data either. */
static void post_stripe(struct tt_queue *queue, struct tt_work write, uint32_t ticket,
                        unsigned group)
{
    char room[TT_MAX_INLINE];
    struct tt_work works[2] = {write};
    int count = 1;
    if (write.path->theirs->has_srq) {
        works[0].opcode = IBV_WR_RDMA_WRITE_WITH_IMM;
        works[0].immediate = TT_NO_SEGMENT | ticket;
    } else {
        works[count++] =
            tt_notice_work(write.path, queue, (struct tt_notice){ticket, write.data.length}, room);
    }
    works[count - 1].write_group = (int8_t)(group + 1);
    tt_queue_post(queue, works, count);
}

static size_t write_stripes(const struct stripes *stripes, struct tt_queue **queues,
                            const struct tt_registration *source, struct iovec data,
                            struct tt_target target)
{
    struct tt_remote *remote = stripes->paths[0]->remote;
    unsigned group = remote->writes_started++ % TT_WRITE_GROUPS;
    /* The extra count keeps the group from completing before the caller knows that it started. */
    remote->open_stripes[group] = (uint8_t)(stripes->count + 1);
    remote->lost_groups &= ~(1U << group);
    size_t started = 0;
    for (int i = 0; i < stripes->count && !remote->has_failed; i++) {
        struct tt_path *path = stripes->paths[i];
        size_t bytes = tt_min((data.iov_len - started) / (size_t)(stripes->count - i),
                              tt_min(path->rail->port.attributes.max_msg_sz, 1024 * TT_MIB));
        struct tt_work write = {path,
                                IBV_WR_RDMA_WRITE,
                                .is_direct = true,
                                .data = {(uintptr_t)data.iov_base + started, (uint32_t)bytes,
                                         source->regions[path->rail->index]->lkey},
                                .address = target.address + started,
                                .key = target.keys[path->their_rail]};
        post_stripe(queues[i], write, target.ticket, group);
        started += bytes;
    }
    if (--remote->open_stripes[group] == 0) {
        remote->writes_started--;
        return remote->has_failed ? 0 : TT_CANNOT_WRITE;
    }
    return remote->has_failed ? 0 : started;
}

size_t tt_direct_write(struct tt_transport *self, int peer, struct tt_region *region,
                       struct iovec data, struct tt_target target)
{
    struct tt_verbs *verbs = tt_verbs_of(self);
    struct tt_remote *remote = tt_remote_get(verbs, peer);
    struct tt_queue *queues[TT_MAX_RAILS];
    if (!remote)
        return 0;
    struct stripes stripes = find_stripes(remote, ~0U, target.rails);
    /* If the stream cannot go either, no path has answered yet, and one that has a key still may.
     */
    if (stripes.count == 0)
        return tt_path_best(remote, -1, queues) ? TT_CANNOT_WRITE : 0;
    tt_paths_survey(remote);
    const struct tt_registration *source = tt_registry_get(
        &verbs->registry, region, near_rails(verbs) | 1U << stripes.paths[0]->rail->index);
    if (!source)
        return TT_CANNOT_WRITE;
    if (!keep_ready(&stripes, queues, data.iov_len) || remote->has_failed ||
        !has_room_for_write(remote, stripes.count, data.iov_len))
        return 0;
    return write_stripes(&stripes, queues, source, data, target);
}
