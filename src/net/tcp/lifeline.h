/* Tells a dead rank from a stopped one, and both from a lost node, by asking its kernel.
 *
 * Each rank listens on a TCP port that carries no data. The kernel refuses a call to it once the
 * process has ended, accepts it even while the process is stopped, and is silent if the node is
 * gone. Only a rank that has left a question unanswered is called, so a healthy job makes no
 * connection. */
#ifndef TT_NET_TCP_LIFELINE_H
#define TT_NET_TCP_LIFELINE_H

#include "boot/directory.h"
#include "net/tcp/address.h"

struct tt_lifeline {
    const struct tt_directory *directory;
    int listener; /* -1 if the job has no lifelines */
    int round;
    struct tt_tcp_endpoint endpoint;
};

enum tt_sign {
    TT_SIGN_NONE,        /* yet */
    TT_SIGN_EXISTS,      /* the process does, but may be stopped */
    TT_SIGN_RUNS,        /* it has just been seen to */
    TT_SIGN_ENDED,       /* its node is there, and it is not */
    TT_SIGN_UNREACHABLE, /* its node has been silent for TT_LIFELINE_PATIENCE */
};

enum {
    TT_LIFELINE_PATIENCE = 10 /* seconds */
};

/* A call to all of a rank's addresses at once. */
struct tt_probe {
    struct tt_tcp_endpoint endpoint;
    int sockets[TT_TCP_MAX_ADDRESSES];
    int64_t last_sign;
    int64_t dialled;
    bool was_refused;
};

/* Collective. Where a firewall or the lack of IP would make them lie, no rank gets a lifeline. */
tutti_status tt_lifeline_open(struct tt_lifeline *lifeline, const struct tt_directory *directory);
void tt_lifeline_close(struct tt_lifeline *lifeline);
/* Shows callers that this process runs. */
void tt_lifeline_answer(const struct tt_lifeline *lifeline);

/* `now` is in nanoseconds, on any clock. False if there is no way to probe. */
bool tt_probe_start(struct tt_probe *probe, const struct tt_lifeline *lifeline, int rank,
                    int64_t now);
enum tt_sign tt_probe_read(struct tt_probe *probe, int64_t now);
void tt_probe_stop(struct tt_probe *probe);

#endif
