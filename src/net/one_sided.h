/* What a NIC can do to a peer's memory without the peer. It reaches every rank, this one too, since
 * its atomics are atomic only against each other. */
#ifndef TT_NET_ONE_SIDED_H
#define TT_NET_ONE_SIDED_H

#include "net/transport.h"

enum {
    TT_COUNTER_WORDS = 8 /* in one communicator's set of barrier counters */
};

enum tt_access_kind {
    TT_PUT,
    TT_GET,
    TT_FETCH_ADD,
    TT_COMPARE_SWAP,
};

/* Follows some accesses to their end. It must last until none is pending. */
struct tt_tracker {
    int pending;
    bool has_failed;
    bool is_abandoned; /* their results are no longer wanted */
    int peer;          /* of the one that failed, or else of the latest */
};

struct tt_access {
    enum tt_access_kind kind;
    int peer;
    uint64_t offset;
    char *data; /* what to put, or room for the result; an atomic's may be NULL */
    size_t bytes;
    uint64_t operand; /* what to add, or to expect */
    uint64_t desired;
};

/* How peers name a window. */
struct tt_window_key {
    uint64_t address;
    uint32_t key;
    uint8_t is_open;
    uint8_t is_on_device;
};

struct tt_one_sided_ops {
    /* Opens `host` to peers, or zeroed device memory in its stead. NULL if it can do neither. */
    void *(*open_window)(struct tt_transport *self, struct iovec host, bool prefers_device,
                         struct tt_window_key *key);
    void (*close_window)(struct tt_transport *self, void *window);
    /* Starts some of an access, and returns how many bytes. What it puts is copied at once. */
    size_t (*access)(struct tt_transport *self, const struct tt_access *access,
                     const struct tt_window_key *key, struct tt_tracker *tracker);

    /* Sets of counters are numbered from 1, and start at zero. 0 means that none is free. */
    int (*take_counters)(struct tt_transport *self);
    void (*return_counters)(struct tt_transport *self, int set);
    uint64_t (*read_counter)(struct tt_transport *self, int set, int word);
    /* False if it must be tried again. Adds to one peer are made in order. */
    bool (*add_to_counter)(struct tt_transport *self, int peer, int set, int word, uint64_t addend);
    /* Whether an add to that peer has yet to be confirmed. */
    bool (*is_adding)(struct tt_transport *self, int peer);
};

#endif
