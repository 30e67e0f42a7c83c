/* One broadcast of a group, and the repair of its datagram. */
#include "base/clock.h"
#include "net/multicast/state.h"

/* A lost datagram cannot be told from a late root, so a member asks less and less often. */
#define FIRST_PATIENCE (300 * TT_MICROSECOND)
#define LONGEST_PATIENCE (50 * TT_MILLISECOND)
/* A busy subnet manager may take seconds to answer a join. */
#define LONGEST_TRIAL (10 * TT_SECOND)

static struct tt_datagram *place_of(const struct tt_group *group, uint64_t sequence)
{
    return &group->history[sequence % TT_GROUP_HISTORY];
}

static struct iovec bytes_of(struct tt_datagram *datagram)
{
    return (struct iovec){datagram, sizeof datagram->header + datagram->header.bytes};
}

void tt_group_keep(struct tt_group *group, const char *datagram, size_t bytes, bool is_repair)
{
    struct tt_datagram_header header;
    if (!group->history || bytes < sizeof header || bytes > sizeof(struct tt_datagram))
        return;
    memcpy(&header, datagram, sizeof header);
    group->has_heard |= !is_repair && header.root != group->net->rank;
    struct tt_datagram *place = place_of(group, header.sequence);
    if (header.sequence <= group->finished ||
        header.sequence > group->finished + TT_GROUP_HISTORY ||
        header.sequence == place->header.sequence || header.bytes != bytes - sizeof header)
        return;
    memcpy(place, datagram, bytes);
    group->latest_heard = tt_max(group->latest_heard, header.sequence);
    group->repairs += is_repair;
    ++*(is_repair ? &group->net->groups.repairs : &group->net->groups.datagrams);
}

void tt_group_repair(const struct tt_group *group, int rank, uint64_t sequence)
{
    if (group->history && place_of(group, sequence)->header.sequence == sequence)
        tt_group_tell(group, rank, TT_GROUP_REPAIR, sequence, bytes_of(place_of(group, sequence)));
}

static bool has_joined(const struct tt_group *group)
{
    struct tt_transport *transport = group->net->remote;
    return group->membership && transport->multicast->has_joined(transport, group->membership);
}

static enum tt_vote own_vote(const struct tt_group *group, uint64_t epoch)
{
    if (!group->membership || group->repairs > TT_GROUP_EPOCH / 2)
        return TT_VOTE_OFF;
    /* A root that is always the same hears nobody, but the others' votes say whether it is heard.
     */
    if (has_joined(group) && (group->has_heard || !group->has_listened))
        return TT_VOTE_ON;
    bool has_had_its_chance = epoch > 0 && tt_now() - group->opened_at > LONGEST_TRIAL;
    return has_had_its_chance ? TT_VOTE_OFF : TT_VOTE_TRIAL;
}

static void finish(struct tt_group *group)
{
    uint64_t epoch = group->finished++ / TT_GROUP_EPOCH;
    group->ask_at = 0;
    if (group->finished % TT_GROUP_EPOCH != 0)
        return;
    tt_group_count_vote(group, epoch, group->net->rank, own_vote(group, epoch));
    group->repairs = 0;
    /* The root of many broadcasts in a row waits for nothing, and so would not send its vote. */
    tt_net_progress(group->net);
}

static void send_datagram(const struct tt_group *group, struct tt_datagram *datagram)
{
    struct tt_transport *transport = group->net->remote;
    transport->multicast->send(transport, group->membership, bytes_of(datagram));
}

static void send_trial(const struct tt_group *group)
{
    struct tt_datagram trial;
    trial.header = (struct tt_datagram_header){group->context, .root = group->net->rank};
    send_datagram(group, &trial);
}

static void send_data(const struct tt_group *group, const struct tt_broadcast *broadcast)
{
    uint64_t sequence = group->finished + 1;
    struct tt_datagram *datagram = place_of(group, sequence);
    /* Members have asked for this one if the root is late. Read now, their requests find nothing to
     * repair, and the datagram answers them all. */
    tt_net_progress(group->net);
    datagram->header = (struct tt_datagram_header){group->context, sequence, *broadcast->signature,
                                                   group->net->rank, (uint32_t)broadcast->bytes};
    if (broadcast->bytes > 0)
        tt_copy_small(datagram->data, broadcast->data, broadcast->bytes);
    send_datagram(group, datagram);
}

/* A later datagram shows that this one is lost, or at best overtaken, so it is asked for at once.
 */
static void ask_parent(struct tt_group *group, int parent, uint64_t sequence)
{
    int64_t now = tt_now();
    if (group->ask_at == 0) {
        group->patience = FIRST_PATIENCE;
        group->ask_at = group->latest_heard > sequence ? now : now + group->patience;
    }
    if (now < group->ask_at)
        return;
    tt_group_tell(group, parent, TT_GROUP_REQUEST, sequence, (struct iovec){NULL, 0});
    if (group->patience < LONGEST_PATIENCE)
        group->patience *= 2;
    group->ask_at = now + group->patience;
}

static enum tt_broadcast_state receive_data(struct tt_group *group, struct tt_broadcast *broadcast)
{
    uint64_t sequence = group->finished + 1;
    const struct tt_datagram *datagram = place_of(group, sequence);
    if (datagram->header.sequence != sequence) {
        group->awaited = broadcast->parent;
        ask_parent(group, broadcast->parent, sequence);
        return TT_BROADCAST_WAITS;
    }
    broadcast->root = datagram->header.root;
    broadcast->theirs = datagram->header.signature;
    broadcast->sent_bytes = datagram->header.bytes;
    if (broadcast->sent_bytes != broadcast->bytes ||
        !tt_signature_equal(&broadcast->theirs, broadcast->signature))
        return TT_BROADCAST_MISMATCHES;
    if (broadcast->bytes > 0)
        tt_copy_small(broadcast->data, datagram->data, broadcast->bytes);
    return TT_BROADCAST_IS_OVER;
}

/* Sets the mode from the verdict that governs the present epoch, or returns false for want of it.
 */
static bool learn_mode(struct tt_group *group)
{
    uint64_t epoch = group->finished / TT_GROUP_EPOCH;
    if (group->mode == TT_VOTE_OFF || epoch < TT_OPEN_BALLOTS ||
        group->finished % TT_GROUP_EPOCH != 0)
        return true;
    uint64_t governing = epoch - TT_OPEN_BALLOTS;
    if (group->judged <= governing) {
        group->awaited = tt_group_missing_voter(group, governing);
        return false;
    }
    group->mode = group->verdicts[governing % TT_OPEN_BALLOTS];
    if (group->mode == TT_VOTE_OFF)
        tt_group_leave(group);
    return true;
}

enum tt_broadcast_state tt_group_broadcast(struct tt_group *group, struct tt_broadcast *broadcast)
{
    group->awaited = -1;
    if (!learn_mode(group))
        return TT_BROADCAST_WAITS;
    if (group->mode == TT_VOTE_OFF)
        return TT_BROADCAST_NEEDS_TREE;
    bool is_root = broadcast->parent < 0;
    group->has_listened |= !is_root;
    enum tt_broadcast_state state = TT_BROADCAST_IS_OVER;
    if (group->mode == TT_VOTE_TRIAL) {
        if (is_root && has_joined(group))
            send_trial(group);
        state = TT_BROADCAST_NEEDS_TREE;
    } else if (is_root) {
        send_data(group, broadcast);
    } else {
        state = receive_data(group, broadcast);
    }
    if (state == TT_BROADCAST_IS_OVER || state == TT_BROADCAST_NEEDS_TREE)
        finish(group);
    return state;
}

int tt_group_awaited(const struct tt_group *group)
{
    return group->awaited;
}
