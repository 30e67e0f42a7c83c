/* Opens and closes groups, and hands each its frames and datagrams. */
#include <stdlib.h>

#include "base/clock.h"
#include "net/multicast/state.h"

enum {
    /* A fabric has about a thousand groups for all its jobs. */
    MOST_JOINED = 4,
    /* A child may ask for a repair after its parent has freed the communicator, so a history lasts
     * as long as the job. So many take 2 MiB. */
    MOST_HISTORIES = 64,
};

static struct tt_index_key key_of(uint64_t context)
{
    return (struct tt_index_key){.context = context};
}

static struct tt_group *find(const struct tt_net *net, uint64_t context)
{
    struct tt_index_entry *entry = tt_index_find(&net->groups.by_context, key_of(context));
    return entry ? TT_CONTAINER(entry, struct tt_group, entry) : NULL;
}

static struct tt_group *make(struct tt_net *net, uint64_t context)
{
    struct tt_group *group = calloc(1, sizeof *group);
    if (!group)
        return NULL;
    group->net = net;
    group->context = context;
    group->mode = TT_VOTE_TRIAL;
    group->awaited = -1;
    tt_list_append(&net->groups.all, &group->link);
    tt_index_add(&net->groups.by_context, &group->entry, key_of(context));
    return group;
}

/* A member that cannot join votes against multicast. */
static void try_to_join(struct tt_group *group)
{
    struct tt_groups *groups = &group->net->groups;
    struct tt_transport *transport = group->net->remote;
    if (groups->joined == MOST_JOINED || groups->histories == MOST_HISTORIES)
        return;
    group->history = calloc(TT_GROUP_HISTORY, sizeof *group->history);
    groups->histories += group->history != NULL;
    if (group->history)
        group->membership = transport->multicast->join(transport, group->context);
    groups->joined += group->membership != NULL;
}

struct tt_group *tt_group_open(struct tt_net *net, uint64_t context, const struct tt_voters *voters)
{
    struct tt_group *group = find(net, context);
    if (!group)
        group = make(net, context);
    if (!group)
        return NULL;
    group->is_open = true;
    group->voters = *voters;
    group->opened_at = tt_now();
    try_to_join(group);
    return group;
}

void tt_group_leave(struct tt_group *group)
{
    struct tt_transport *transport = group->net->remote;
    if (!group->membership)
        return;
    transport->multicast->leave(transport, group->membership);
    group->membership = NULL;
    group->net->groups.joined--;
}

static void destroy(struct tt_group *group)
{
    tt_group_leave(group);
    group->net->groups.histories -= group->history != NULL;
    tt_list_remove(&group->link);
    tt_index_remove(&group->entry);
    free(group->history);
    free(group);
}

/* Datagrams are kept from the third epoch on, so a shorter life leaves nothing to repair. */
void tt_group_close(struct tt_group *group)
{
    struct tt_groups *groups = &group->net->groups;
    tt_group_leave(group);
    if (group->history && group->finished > (uint64_t)TT_OPEN_BALLOTS * TT_GROUP_EPOCH)
        return;
    groups->recently_closed[groups->closings++ % TT_RECENTLY_CLOSED] = group->context;
    destroy(group);
}

void tt_groups_destroy(struct tt_net *net)
{
    TT_FOR_EACH (at, &net->groups.all)
        destroy(TT_CONTAINER(at, struct tt_group, link));
}

static bool was_closed(const struct tt_groups *groups, uint64_t context)
{
    for (size_t i = 0; i < tt_min(groups->closings, TT_RECENTLY_CLOSED); i++)
        if (groups->recently_closed[i] == context)
            return true;
    return false;
}

void tt_group_hear(struct tt_net *net, int rank, const struct tt_frame *frame, const char *payload)
{
    uint64_t context = frame->envelope.context;
    uint64_t tag = frame->envelope.tag;
    struct tt_group *group = find(net, context);
    if (!group && frame->number == TT_GROUP_VOTE && !was_closed(&net->groups, context)) {
        group = make(net, context);
        if (!group)
            tt_peer_drop(net, net->peers[rank], "out of memory for a multicast group");
    }
    if (!group)
        return;
    bool has_vote = frame->bytes == 1 && (uint8_t)*payload <= TT_VOTE_ON;
    if (frame->number == TT_GROUP_VOTE && has_vote)
        tt_group_count_vote(group, tag, rank, (enum tt_vote)(*payload));
    else if (frame->number == TT_GROUP_VERDICT && has_vote)
        tt_group_take_verdict(group, tag, (enum tt_vote)(*payload));
    else if (frame->number == TT_GROUP_REQUEST)
        tt_group_repair(group, rank, tag);
    else if (frame->number == TT_GROUP_REPAIR)
        tt_group_keep(group, payload, frame->bytes, true);
}

void tt_multicast_arrived(struct tt_net *net, const void *data, size_t bytes)
{
    uint64_t context = 0;
    memcpy(&context, data, tt_min(bytes, sizeof context));
    struct tt_group *group = find(net, context);
    if (group)
        tt_group_keep(group, data, bytes, false);
}

const struct tt_groups *tt_net_groups(const struct tt_net *net)
{
    return &net->groups;
}
