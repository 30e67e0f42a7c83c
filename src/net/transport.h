/* The one narrow interface behind which verbs, TCP and shared memory sit.
 *
 * A transport is a reliable byte stream to each peer, connected on first use, and optionally a way
 * to write straight into a peer's memory. It knows nothing of messages, tags or communicators.
 * Peers are ranks of the job. No call blocks, and the caller serialises them. */
#ifndef TT_NET_TRANSPORT_H
#define TT_NET_TRANSPORT_H

#include <sys/uio.h>

#include "base/settings.h"
#include "boot/directory.h"
#include "mem/copy.h"
#include "mem/heap.h"

struct tt_frame;
struct tt_net;
struct tt_transport;

/* A buffer that the data of one or more transfers lies in. The transport registers it when the
 * first of them needs that, and it stays registered until the region is released. */
struct tt_region {
    struct iovec buffer;
    bool is_writable; /* peers may come to write into it */
    bool is_shared;   /* by several transfers, which can each try for themselves if it is refused */
    bool may_grow;    /* the next call may well pass a longer part of the same memory */

    /* These are the transport's, and start as zeros. */
    bool is_refused;
    void *registration;
    void *window;
};

/* In the place of a write's bytes: no more can be written, so use the stream. */
#define TT_CANNOT_WRITE SIZE_MAX

enum {
    TT_TICKET_BITS = 31
};

/* Where a peer wants its data written. */
struct tt_target {
    uint64_t address;
    uint32_t keys[TT_MAX_RAILS];
    uint32_t rails;  /* that have a key, as bits; 0: send it down the stream instead */
    uint32_t ticket; /* names the receive among all of the peer's */
};

struct tt_transport_ops {
    enum tt_transport_id id;
    /* Up to this size, a message goes without waiting for its receive. */
    size_t eager_limit;

    /* Appends what fits of the two parts to the stream, and returns how much that was. The second
     * may be in a view. */
    size_t (*send)(struct tt_transport *self, int peer, const struct iovec parts[2]);
    /* Moves things along and calls the tt_stream functions. True if anything happened. */
    bool (*poll)(struct tt_transport *self);
    /* Whether all that was sent would reach its peer even if this process ended now. */
    bool (*is_drained)(struct tt_transport *self);
    /* Adds a few words on the link to `peer`, or for -1 on the transport itself. */
    void (*describe)(struct tt_transport *self, int peer, char *text, size_t room);
    void (*close)(struct tt_transport *self);

    /* Optional, both or none, for exchanges. The first sends a frame and its payload whole, or
     * returns false and sends nothing. The second takes in one thing at most, and leaves the rest
     * to `poll`.
     */
    bool (*send_whole)(struct tt_transport *self, int peer, const struct tt_frame *frame,
                       const char *payload);
    void (*poll_once)(struct tt_transport *self);

    /* Optional: a descriptor that becomes readable when polling is worth while again. */
    int (*arm)(struct tt_transport *self);

    /* Optional, both or none. `doze` returns a descriptor that a peer's `wake` makes readable. */
    int (*doze)(struct tt_transport *self);
    void (*wake)(struct tt_transport *self, int peer);

    /* Optional, for the tt_net functions of these names. */
    void (*do_housekeeping)(struct tt_transport *self);
    void (*check_liveness)(struct tt_transport *self, int peer);
    const char *(*outage)(struct tt_transport *self, int peer);
    void (*give_up)(struct tt_transport *self, int peer);

    /* Optional: the job is ending, so from now on sends must be seen through. */
    void (*leave)(struct tt_transport *self);
    /* Optional: this part of the heap is about to lose its pages. */
    void (*forget)(struct tt_transport *self, struct iovec memory);
    /* Optional: prints lines for TUTTI_REPORT. */
    void (*report)(struct tt_transport *self);

    /* Optional, all or none. This sets the target's keys and rails, unless it declines. */
    void (*open_target)(struct tt_transport *self, int peer, struct tt_region *region,
                        struct tt_target *target);
    /* Returns how much it started. tt_stream_written follows here, and tt_stream_landed at the
     * peer. Neither is ordered with the stream. */
    size_t (*write)(struct tt_transport *self, int peer, struct tt_region *region,
                    struct iovec data, struct tt_target target);
    /* If a transfer `has_failed`, peers must lose their access to the region for good. */
    void (*release)(struct tt_transport *self, struct tt_region *region, bool has_failed);
};

struct tt_transport {
    const struct tt_transport_ops *ops;
    struct tt_net *net;
    const struct tt_one_sided_ops *one_sided; /* NULL unless this rank's NICs have atomics */
    const struct tt_multicast_ops *multicast; /* NULL unless all ranks' NICs may have it */
    const uint16_t *nic_distances;            /* by rank; NULL if ranks of one node never differ */
    bool lacks_cache;                         /* of registrations, on some rank */
    uint16_t nic;                             /* tells this rank's first from the node's others */
};

/* What a transport may know of the job. It outlives the transport. */
struct tt_transport_context {
    struct tt_net *net;
    struct tt_boot *boot;
    const struct tt_settings *settings;
    const struct tt_directory *directory;
    uint64_t secret; /* known to the job's ranks alone */
    const struct tt_heap *heap;
    struct tt_address_book *addresses;
};

/* What a transport reports to the layer above. */

void tt_stream_deliver(struct tt_net *net, int rank, const void *data, size_t bytes);
/* The same for bytes that are aligned as a frame is, and may well be one whole. */
void tt_stream_deliver_aligned(struct tt_net *net, int rank, const void *data, size_t bytes);
/* Where the stream's next bytes belong, if that is known, so that they can be read right there. */
struct iovec tt_stream_window(struct tt_net *net, int rank);
void tt_stream_filled(struct tt_net *net, int rank, size_t bytes);
/* The oldest `write` to the peer is done with its source. */
void tt_stream_written(struct tt_net *net, int rank, bool has_landed);
/* A peer has written so many bytes for the target with that ticket. */
void tt_stream_landed(struct tt_net *net, uint32_t ticket, size_t bytes);
/* The link is gone for good; this thread's error message says why. `net` may be NULL. */
void tt_stream_lost(struct tt_net *net, int rank);
/* Something went wrong that the transport has got round; the same message says what. */
void tt_stream_warn(struct tt_net *net);

/* Copies up to `room` bytes of the two parts to `out`, and returns how many. */
static inline size_t tt_copy_parts(char *out, size_t room, const struct iovec parts[2])
{
    size_t first = tt_min(parts[0].iov_len, room);
    size_t second = tt_min(parts[1].iov_len, room - first);
    tt_plain_copy(out, parts[0].iov_base, first);
    tt_copy_small(out + first, parts[1].iov_base, second);
    return first + second;
}

#endif
