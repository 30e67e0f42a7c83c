/* Messages between the job's ranks, matched by sender, context and tag, in the order sent.
 *
 * A small message goes at once. A large one is offered first, and moves straight into the buffer
 * that the receiver then grants, so no byte is written before the signatures have been compared.
 * The caller serialises all calls. */
#ifndef TT_NET_NET_H
#define TT_NET_NET_H

#include "base/list.h"
#include "base/signature.h"
#include "net/transport.h"

struct tt_envelope {
    uint64_t context;
    uint64_t tag;
    struct tt_signature signature;
};

/* The header of everything in a stream. With 8 bytes of data it fills one cache line. */
struct tt_frame {
    uint32_t kind;
    uint32_t offer; /* pairs a large message's frames */
    uint64_t bytes;
    union {
        struct tt_envelope envelope;
        struct tt_target target;
    };
};

/* A send or a receive. It must stay where it is until it is done or cancelled. */
struct tt_transfer {
    /* Set by the caller. */
    int peer;
    char *data;
    size_t bytes;
    struct tt_envelope envelope;
    /* A send: wait for the receive, however small. A receive: take only this size and signature. */
    bool strict;

    /* The outcome. After a receive, even a mismatched one, `envelope` is the sender's. */
    bool done;
    tutti_status status;
    size_t sent_bytes;

    /* The net's own. */
    struct tt_link link;
    struct tt_frame frame;
    size_t streamed; /* of the frame and its payload */
    struct tt_region region;
    struct tt_target target;
    size_t written;
    uint64_t last_write;
    bool disposable;
};

/* A word from one rank's watchdog to another's, which needs no receive. */
struct tt_notice {
    int peer;
    struct tt_envelope envelope;
    char text[TT_ERROR_MAX];
};

/* It keeps the state of up to `peer_cache` idle peers. */
tutti_status tt_net_create(int rank, int size, int peer_cache, struct tt_net **net);
/* Closes its transports too. */
void tt_net_destroy(struct tt_net *net);

/* `local` serves the peers on this rank's node, and `remote` all others. Either may be NULL. */
void tt_net_connect(struct tt_net *net, const struct tt_directory *directory,
                    struct tt_transport *local, struct tt_transport *remote);

void tt_net_send(struct tt_net *net, struct tt_transfer *transfer);
void tt_net_receive(struct tt_net *net, struct tt_transfer *transfer);
/* Afterwards nothing touches the transfer or its data. */
void tt_net_cancel(struct tt_net *net, struct tt_transfer *transfer);

/* Whether the peer has yet to make the send or receive that goes with it. */
bool tt_transfer_is_unmatched(const struct tt_transfer *transfer);

/* Best effort. */
void tt_net_notify(struct tt_net *net, const struct tt_notice *notice);
bool tt_net_next_notice(struct tt_net *net, struct tt_notice *notice);

/* A reliable message that needs no receive, of up to TT_LETTER_MAX bytes. */
#define TT_LETTER_MAX (16 * TT_KIB)
struct tt_letter {
    int peer;
    struct tt_envelope envelope;
    struct iovec data;
};

/* The data is copied. If it cannot be, the link is lost. */
void tt_net_post(struct tt_net *net, const struct tt_letter *letter);
/* Shows `read` those that have come, in order. True if there were any. */
bool tt_net_read_letters(struct tt_net *net,
                         void (*read)(const struct tt_letter *letter, void *reader), void *reader);

/* The transport between nodes, or NULL. */
struct tt_transport *tt_net_remote(const struct tt_net *net);

/* True if anything happened. */
bool tt_net_progress(struct tt_net *net);
bool tt_net_is_drained(struct tt_net *net);
/* A descriptor to sleep on after one more round of progress, or -1. */
int tt_net_arm(struct tt_net *net);

/* For a peer other than this rank. */
enum tt_transport_id tt_net_transport_to(struct tt_net *net, int peer);
/* Grows as messages to or from `rank` move, however long they are. Notices do not count. */
uint64_t tt_net_bytes_moved(const struct tt_net *net, int rank);
/* Why transfers with `rank` fail, or NULL if the link stands. */
const char *tt_net_loss(const struct tt_net *net, int rank);
/* Adds a few words on the link to `peer`, or for -1 on all transports. */
void tt_net_describe(struct tt_net *net, int peer, char *text, size_t room);

#endif
