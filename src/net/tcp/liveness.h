/* Tells a dead rank from a stopped one, and both from a lost node, by asking its kernel.
 *
 * Each rank listens on a TCP port that carries no data. The kernel refuses a call to it once the
 * process has ended, accepts it even while the process is stopped, and is silent if the node is
 * gone. Only a rank that has left a question unanswered is called, so a healthy job makes no
 * connection. */
#ifndef TT_NET_TCP_LIVENESS_H
#define TT_NET_TCP_LIVENESS_H

#include "net/tcp/listener.h"

enum tt_sign {
    TT_SIGN_NONE,
    TT_SIGN_EXISTS, /* the process exists, but may be stopped */
    TT_SIGN_RUNS,   /* the process has just answered */
    TT_SIGN_ENDED,  /* its node is there, but the process is not */
};

enum {
    TT_PROBED_ROUTES = 4
};

/* A liveness probe connects to a rank by its best few routes at once. */
struct tt_probe {
    uint16_t port;
    int count;
    struct tt_route routes[TT_PROBED_ROUTES];
    int sockets[TT_PROBED_ROUTES];
    /* The route that last led to the rank, or else the best. A refusal on another proves nothing,
     * since it may come from some other host that has the same address. */
    int trusted;
    bool was_refused; /* on the trusted route */
    int64_t last_sign;
    int64_t dialled;
};

tutti_status tt_liveness_open(struct tt_listener *listener, struct tt_address_book *book);
/* Fails if a firewall would make probes lie. No rank may keep its listener then. */
tutti_status tt_liveness_prove(const struct tt_listener *listener);
void tt_liveness_close(struct tt_listener *listener);
/* Shows callers that this process runs. */
void tt_liveness_answer(const struct tt_listener *listener);

/* `now` is in nanoseconds, on any clock. Returns false if there is no way to probe. */
bool tt_probe_start(struct tt_probe *probe, const struct tt_listener *listener, int rank,
                    int64_t now);
enum tt_sign tt_probe_read(struct tt_probe *probe, int64_t now);
void tt_probe_stop(struct tt_probe *probe);

#endif
