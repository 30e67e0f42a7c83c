/* The state that the parts of the TCP transport share. */
#ifndef TT_NET_TCP_SOCKET_H
#define TT_NET_TCP_SOCKET_H

#include "base/list.h"
#include "net/tcp/listener.h"
#include "net/tcp/tcp.h"

/* The first bytes each way. They show that an address led to the right rank of the right job. */
struct tt_tcp_hello {
    uint64_t secret;
    int32_t from;
    int32_t to;
    int32_t lane; /* 0 on the first connection; see stripes.h */
    int32_t unused;
};

enum tt_socket_state {
    TT_SOCKET_CONNECTING, /* dialled; the kernel is still at it */
    TT_SOCKET_GREETING,   /* dialled and greeted; the peer has yet to answer */
    TT_SOCKET_ACCEPTED,   /* a caller that has yet to say who it is */
    TT_SOCKET_PARKED,     /* a caller that waits for this rank's own dialling to end */
    TT_SOCKET_OPEN,
    TT_SOCKET_CLOSED, /* freed after the round of events that may still name it */
};

struct tt_socket {
    struct tt_link link;
    int fd;
    enum tt_socket_state state;
    int peer;
    struct tt_tcp_hello hello;
    size_t hello_bytes;
    bool is_full; /* it did not take all of the latest piece of a view */

    /* These are for a link, which is the first connection to a peer. */
    uint64_t sent;
    uint64_t received;
    bool has_dialled_lanes;
    struct tt_striping *striping; /* NULL unless it has lanes */

    /* These are for a lane. */
    struct tt_socket *first; /* its link */
    int lane;                /* its number, if this end has dialled */
    bool awaits_terms;

    /* The rest is used only while this end is dialling. */
    struct tt_routes routes;
    uint16_t port;
    int route; /* the one that is being tried; -1 in the pause before a round of them */
    int round;
    int64_t deadline;
    int best_errno; /* why the best route failed in this round */
};

struct tt_tcp {
    struct tt_transport base;
    struct tt_transport_context context;
    struct tt_listener listener;
    int epoll;
    struct tt_socket **links; /* by rank: the socket that is open or being dialled */
    struct tt_link open;
    struct tt_link unsettled; /* all others */
    unsigned polls;
    int striped_peers;
    char buffer[64 * 1024];
    char packed[128 * 1024]; /* a piece of a view, on its way out */
};

/* connect.c */
void tt_tcp_dial(struct tt_tcp *tcp, int peer);
/* Returns NULL if it fails at once. A lane that fails is closed, and not tried again. */
struct tt_socket *tt_tcp_dial_lane(struct tt_tcp *tcp, struct tt_socket *link, int lane,
                                   const struct tt_route *route, uint16_t port);
bool tt_tcp_watch(struct tt_tcp *tcp, struct tt_socket *socket, int change, uint32_t events);
void tt_tcp_accept(struct tt_tcp *tcp);
/* Handles an event on a socket that is not open. */
void tt_tcp_handshake(struct tt_tcp *tcp, struct tt_socket *socket);
/* Handles deadlines and parked callers, and frees closed sockets. */
void tt_tcp_settle(struct tt_tcp *tcp);
void tt_tcp_close_socket(struct tt_tcp *tcp, struct tt_socket *socket);
void tt_tcp_free_socket(struct tt_socket *socket);

#endif
