/* What the parts of a group share. */
#ifndef TT_NET_MULTICAST_STATE_H
#define TT_NET_MULTICAST_STATE_H

#include "net/multicast/multicast.h"
#include "net/peer.h"

/* A verdict is the least of the votes. */
enum tt_vote {
    TT_VOTE_OFF,
    TT_VOTE_TRIAL,
    TT_VOTE_ON,
};

/* The `number` of a group's frame. Its tag is an epoch, or a broadcast's sequence number. */
enum tt_group_frame {
    TT_GROUP_VOTE, /* these two have an enum tt_vote in one byte */
    TT_GROUP_VERDICT,
    TT_GROUP_REQUEST,
    TT_GROUP_REPAIR, /* it has a datagram */
};

struct tt_datagram_header {
    uint64_t context;
    uint64_t sequence; /* from 1; 0 in a datagram that is only a trial */
    struct tt_signature signature;
    int32_t root;
    uint32_t bytes;
};

struct tt_datagram {
    struct tt_datagram_header header;
    char data[TT_MULTICAST_BYTES - sizeof(struct tt_datagram_header)];
};

enum {
    /* No member is ever more than two epochs ahead of another. */
    TT_GROUP_HISTORY = 2 * TT_GROUP_EPOCH,
    TT_OPEN_BALLOTS = 2,
};

struct tt_group_ballot {
    int count;
    int voters[TT_GROUP_FAN_OUT + 1]; /* its children and itself, as they come */
    enum tt_vote least;
};

struct tt_group {
    struct tt_link link;
    struct tt_index_entry entry;
    struct tt_net *net;
    uint64_t context;
    bool is_open; /* a child's vote may make the record earlier, and its history outlives it */
    struct tt_voters voters;
    void *membership;            /* NULL unless it has asked to join */
    struct tt_datagram *history; /* by sequence number; NULL if it never has */
    int64_t opened_at;

    uint64_t finished; /* broadcasts */
    enum tt_vote mode; /* of the present epoch */
    bool has_listened; /* some broadcast has had another root */
    bool has_heard;
    uint64_t latest_heard;
    int repairs; /* in the present epoch */
    int awaited;
    int64_t ask_at; /* 0 unless a broadcast waits for its data */
    int64_t patience;

    /* These are by epoch. */
    struct tt_group_ballot ballots[TT_OPEN_BALLOTS];
    enum tt_vote verdicts[TT_OPEN_BALLOTS];
    uint64_t judged; /* the epochs whose verdict is known */
};

static inline void tt_group_tell(const struct tt_group *group, int rank, enum tt_group_frame kind,
                                 uint64_t tag, struct iovec payload)
{
    struct tt_peer *peer = tt_peer_get(group->net, rank);
    struct tt_frame frame = {TT_FRAME_GROUP, kind, payload.iov_len,
                             .envelope = {.context = group->context, .tag = tag}};
    if (peer)
        (kind == TT_GROUP_REQUEST ? tt_outbox_remind : tt_outbox_tell)(peer, &frame,
                                                                       payload.iov_base);
}

/* votes.c. `voter` is a rank of the job, and may be this one. */
void tt_group_count_vote(struct tt_group *group, uint64_t epoch, int voter, enum tt_vote vote);
void tt_group_take_verdict(struct tt_group *group, uint64_t epoch, enum tt_vote verdict);
/* Returns the neighbour that the epoch's verdict waits for. */
int tt_group_missing_voter(const struct tt_group *group, uint64_t epoch);

/* broadcast.c */
void tt_group_keep(struct tt_group *group, const char *datagram, size_t bytes, bool is_repair);
void tt_group_repair(const struct tt_group *group, int rank, uint64_t sequence);

/* group.c */
void tt_group_leave(struct tt_group *group);

#endif
