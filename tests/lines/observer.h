/* Counts the cache lines of shared memory that would move between cores, with one thread playing
 * all ranks. A line moves when a rank touches it after another has written it, and does not yet
 * have that version. */
#ifndef TESTS_LINES_OBSERVER_H
#define TESTS_LINES_OBSERVER_H

#include <stddef.h>
#include <stdint.h>

enum {
    MOST_RANKS = 192
};

struct observer {
    int rank; /* that the thread plays just now, or -1 */
    int sockets[MOST_RANKS];
    uint64_t moved_to[MOST_RANKS];
    uint64_t moved_to_socket[2]; /* from the other one */
};

extern struct observer observer;

/* Forgets all lines, and watches these ranges from now on. */
void observe(const char *bulk, size_t bulk_bytes, const char *room, size_t room_bytes);

#endif
