/* What the ranks and the master say to each other.
 *
 * The master greets first, so a rank sends nothing to a stranger that holds the port. A caller
 * counts as a rank only once it has sent a whole record, so no stranger takes a rank's place. */
#ifndef TT_BOOT_MASTER_PROTOCOL_H
#define TT_BOOT_MASTER_PROTOCOL_H

#include "boot/master/master.h"

#define TT_MASTER_MAGIC UINT64_C(0x316d2d6974747574) /* "tutti-m1" */

/* Where rank 0 listens. The token tells it from an earlier rank 0 of a job that has restarted. */
struct tt_master_place {
    uint64_t token;
    uint64_t port;
};

struct tt_master_greeting {
    uint64_t magic;
    uint64_t token;
    uint64_t size;
};

enum tt_master_verb {
    TT_MASTER_PUBLISH, /* a record follows, and the reply comes once all ranks have sent theirs */
    TT_MASTER_FETCH,   /* the answer is the bare records of `count` ranks from `rank` on */
};

struct tt_master_request {
    uint64_t magic;
    uint32_t verb;
    uint32_t rank;
    uint32_t count;
    uint32_t bytes; /* of one record */
};

/* While a round waits, a reply with TUTTI_ERR_PENDING says now and then for whom. */
struct tt_master_reply {
    uint32_t status;
    char text[204];
};

/* address.c. It listens at `place->port`, and sets that if it is 0. */
tutti_status tt_master_listen(const struct tt_master *master, struct tt_master_place *place,
                              int *fd);

/* server.c. It listens in that way, sets the token, and gives rank 0 a socket to the server. */
struct tt_master_server;
tutti_status tt_master_serve(const struct tt_master *master, struct tt_master_place *place,
                             struct tt_master_server **server, int *own_socket);
/* It waits a little for the ranks that still read the last round. `server` may be NULL. */
void tt_master_stop(struct tt_master_server *server);

/* line.c. A line is a connection on which every wait is watched as a part of the start-up. */
struct tt_line {
    struct tt_boot *boot;
    struct tt_boot_wait *wait;
    int fd;           /* -1 if it is closed */
    int64_t deadline; /* 0 if there is none */
};

/* These return TUTTI_ERR_PEER if the other end fails or misses the deadline, which may be worth
 * another try. Any other error ends the start-up. */
tutti_status tt_line_dial(struct tt_line *line, const char *host, int port);
tutti_status tt_line_write(const struct tt_line *line, const void *data, size_t bytes);
tutti_status tt_line_read(const struct tt_line *line, void *data, size_t bytes);
void tt_line_close(struct tt_line *line);

/* store.c. Both are for a line to torchrun's store. The second fails with TUTTI_ERR_PEER if there
 * is no entry yet, and may give that of an earlier job. */
tutti_status tt_store_post(const struct tt_line *line, const struct tt_master_place *place);
tutti_status tt_store_look_up(const struct tt_line *line, struct tt_master_place *place);
/* This comes first on each such line. */
tutti_status tt_store_greet(const struct tt_line *line);

#endif
