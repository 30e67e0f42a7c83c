/* Reliable broadcasts over multicast, among the node leaders of one communicator.
 *
 * The group's broadcasts are numbered. A root sends one datagram, and every member keeps the latest
 * ones that it has had. A member that misses one asks its parent in that broadcast's tree, again
 * and again, until the parent has it too and passes it on by the reliable stream.
 *
 * The broadcasts fall into epochs. At the end of each, the members vote up a fixed tree, and the
 * verdict comes down it. The verdict says how the epoch after the next one travels, so it is mostly
 * there before it is needed. It also proves that nobody will ask for the epoch's datagrams again.
 *
 * A group starts out on trial: its broadcasts go by the tree, while the members join and listen for
 * empty datagrams. It goes by multicast once all have heard one. It goes back to the tree for good
 * if some never do, or come to need more repairs than datagrams. */
#ifndef TT_NET_MULTICAST_GROUP_H
#define TT_NET_MULTICAST_GROUP_H

#include "net/net.h"

enum {
    TT_GROUP_FAN_OUT = 8,
    TT_GROUP_EPOCH = 16, /* broadcasts */
    TT_RECENTLY_CLOSED = 64,
};

struct tt_group;

/* All that a net has. */
struct tt_groups {
    struct tt_link all;
    struct tt_index by_context;
    int joined;
    int histories;
    /* Votes may still come for these contexts, and must not make their groups anew. */
    uint64_t recently_closed[TT_RECENTLY_CLOSED];
    unsigned closings;
    uint64_t datagrams; /* these two count the broadcasts that came each way */
    uint64_t repairs;
};

/* A member's neighbours in the tree of votes, as ranks of the job. */
struct tt_voters {
    int parent; /* -1 at the top */
    int child_count;
    int children[TT_GROUP_FAN_OUT];
};

/* Returns NULL if there is no memory. */
struct tt_group *tt_group_open(struct tt_net *net, uint64_t context,
                               const struct tt_voters *voters);
void tt_group_close(struct tt_group *group);

struct tt_broadcast {
    const struct tt_signature *signature;
    char *data;
    size_t bytes;
    int parent; /* a rank of the job; -1 at the root */

    /* After a mismatch, these say what the root sent. */
    int root;
    struct tt_signature theirs;
    size_t sent_bytes;
};

enum tt_broadcast_state {
    TT_BROADCAST_WAITS, /* call again with the same broadcast */
    TT_BROADCAST_IS_OVER,
    TT_BROADCAST_NEEDS_TREE, /* all members get this answer, and send it themselves */
    TT_BROADCAST_MISMATCHES,
};

enum tt_broadcast_state tt_group_broadcast(struct tt_group *group, struct tt_broadcast *broadcast);
/* Returns the job rank that a waiting broadcast needs to hear from, or -1 if none waits. */
int tt_group_awaited(const struct tt_group *group);

const struct tt_groups *tt_net_groups(const struct tt_net *net);

/* These are for the net itself. */
void tt_group_hear(struct tt_net *net, int rank, const struct tt_frame *frame, const char *payload);
void tt_groups_destroy(struct tt_net *net);

#endif
