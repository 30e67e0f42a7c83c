/* Spreads a stream over several connections, so that large messages use several interfaces.
 *
 * A rank that has much to send to a peer dials further *lanes*, which carry data one way. From an
 * agreed place in the stream on, the lanes take stripes of equal length in turn. The first
 * connection is one of them. Both ends count bytes, so the stripes need no headers. */
#ifndef TT_NET_TCP_STRIPES_H
#define TT_NET_TCP_STRIPES_H

#include "net/tcp/socket.h"

/* The connection that a stream's next bytes take, and how many of them at most. */
struct tt_stripe {
    struct tt_socket *socket; /* NULL if it is not ready */
    size_t bytes;
};

/* `link` is the first connection to a peer, and `waiting` the bytes that are to be sent. */
struct tt_stripe tt_stripe_to_send(struct tt_tcp *tcp, struct tt_socket *link, size_t waiting);
struct tt_stripe tt_stripe_to_receive(const struct tt_socket *link);
/* Counts what has been received. Only the lane whose turn it is may wake this rank. */
void tt_stripes_advance(struct tt_tcp *tcp, struct tt_socket *link, size_t bytes);

/* Takes a caller that wants to be a lane, or returns false. */
bool tt_stripes_adopt(struct tt_tcp *tcp, struct tt_socket *caller);
/* Reads the first bytes of the link's new lanes, which say when their turns are. */
void tt_stripes_hear(struct tt_tcp *tcp, struct tt_socket *link);
/* Follows the closing of any socket. A link takes its lanes along. */
void tt_stripes_forget(struct tt_tcp *tcp, struct tt_socket *sock);

#endif
