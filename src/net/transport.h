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

struct tt_net;
struct tt_transport;

/* Memory that the NIC may reach. */
struct tt_region {
    void *handle; /* NULL if there is none */
    int peer;
    /* A write from it may be lost while the link stands. So its end is announced only once it is
     * known, and if it failed the data goes down the stream. */
    bool may_lose_writes;
};

/* In the place of a write's bytes: no more can be written, so use the stream. */
#define TT_CANNOT_WRITE SIZE_MAX

/* Where a peer wants its data written. */
struct tt_target {
    uint64_t address;
    uint32_t keys[TT_MAX_RAILS];
    uint32_t rails; /* that have a key, as bits; 0: send it down the stream instead */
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

    /* Optional, all or none. The first two may decline by leaving the region empty. */
    void (*register_target)(struct tt_transport *self, int peer, struct iovec data,
                            struct tt_region *region, struct tt_target *target);
    void (*register_source)(struct tt_transport *self, int peer, struct iovec data,
                            struct tt_region *region, const struct tt_target *target);
    /* If the transfer `has_failed`, the peer must lose its access for good. */
    void (*deregister)(struct tt_transport *self, struct tt_region *region, bool has_failed);
    /* Returns how much it started, which lands before whatever is sent next is delivered.
     * tt_stream_written follows. */
    size_t (*write)(struct tt_transport *self, const struct tt_region *region, struct iovec data,
                    struct tt_target target);
};

struct tt_transport {
    const struct tt_transport_ops *ops;
    struct tt_net *net;
    const struct tt_one_sided_ops *one_sided; /* NULL unless this rank's NICs have atomics */
    const uint16_t *nic_distances;            /* by rank; NULL if ranks of one node never differ */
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
/* Where the stream's next bytes belong, if that is known, so that they can be read right there. */
struct iovec tt_stream_window(struct tt_net *net, int rank);
void tt_stream_filled(struct tt_net *net, int rank, size_t bytes);
/* The oldest `write` to the peer is done with its source. */
void tt_stream_written(struct tt_net *net, int rank, bool has_landed);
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
