/* The one narrow interface behind which verbs, TCP and shared memory sit.
 *
 * A transport is a reliable byte stream to each peer, connected on first use, and optionally a way
 * to write straight into a peer's memory. It knows nothing of messages, tags or communicators.
 * Peers are ranks of the job. No call blocks, and the caller serialises them. */
#ifndef TT_NET_TRANSPORT_H
#define TT_NET_TRANSPORT_H

#include <sys/uio.h>

#include "base/settings.h"
#include "boot/boot.h"
#include "topo/host.h"

struct tt_net;
struct tt_transport;

/* Memory that the NIC may reach. */
struct tt_region {
    void *handle; /* NULL if there is none */
    uint32_t key;
};

/* Where a peer wants its data written. */
struct tt_target {
    uint64_t address;
    uint32_t key;
    uint32_t writable; /* 0: send it down the stream instead */
};

struct tt_transport_ops {
    enum tt_transport_id id;
    /* Up to this size, a message goes without waiting for its receive. */
    size_t eager_limit;

    /* Appends what fits of the two parts to the stream, and returns how much that was. */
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

    /* Optional, all or none. `expose` may decline by leaving the region empty. `write` returns how
     * much it started, which lands before whatever is sent next; tt_stream_written follows. */
    void (*expose)(struct tt_transport *self, void *data, size_t bytes, bool to_peer,
                   struct tt_region *region);
    void (*conceal)(struct tt_transport *self, struct tt_region *region);
    size_t (*write)(struct tt_transport *self, int peer, const struct tt_region *region,
                    struct iovec data, struct tt_target target);
};

struct tt_transport {
    const struct tt_transport_ops *ops;
    struct tt_net *net;
};

/* What a transport may know of the job. It outlives the transport. */
struct tt_transport_context {
    struct tt_net *net;
    struct tt_boot *boot;
    const struct tt_settings *settings;
    const struct tt_host *hosts; /* by rank */
    uint64_t secret;             /* known to the job's ranks alone */
};

/* What a transport reports to the layer above. */

void tt_stream_deliver(struct tt_net *net, int rank, const void *data, size_t bytes);
/* Where the stream's next bytes belong, if that is known, so that they can be read right there. */
struct iovec tt_stream_window(struct tt_net *net, int rank);
void tt_stream_filled(struct tt_net *net, int rank, size_t bytes);
/* The oldest `write` to the peer is done with its source. */
void tt_stream_written(struct tt_net *net, int rank);
/* The link is gone for good; this thread's error message says why. */
void tt_stream_lost(struct tt_net *net, int rank);

/* Copies up to `room` bytes of the two parts to `out`, and returns how many. */
size_t tt_copy_parts(char *out, size_t room, const struct iovec parts[2]);

#endif
