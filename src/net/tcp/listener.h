/* A TCP port on each rank, which the ranks have shown that they can call. */
#ifndef TT_NET_TCP_LISTENER_H
#define TT_NET_TCP_LISTENER_H

#include "net/tcp/address.h"

struct tt_listener {
    struct tt_address_book *book;
    int fd; /* -1 if there is none */
    uint16_t port;
    struct tt_field ports;
};

tutti_status tt_listener_open(struct tt_listener *listener, struct tt_address_book *book);
/* Posts the port for the next round. The listener need not be open. */
void tt_listener_post(struct tt_boot *boot, struct tt_listener *listener);
void tt_listener_close(struct tt_listener *listener);

/* Finds a rank's port and the routes to it. The caller frees the list, even after a failure. */
tutti_status tt_listener_find(const struct tt_listener *listener, int rank, uint16_t *port,
                              struct tt_routes *routes);

/* reach.c. Calls a few ranks on other nodes, and so proves a route for the address book. It fails
 * if one cannot be reached within `patience` nanoseconds. */
tutti_status tt_check_reach(const struct tt_listener *listener, int64_t patience);

#endif
