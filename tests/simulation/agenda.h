/* Future events, earliest first, and of those at one time the oldest first. */
#ifndef TESTS_AGENDA_H
#define TESTS_AGENDA_H

#include <stddef.h>
#include <stdint.h>

struct event {
    int kind;
    int rank;
    int chunk;
    int at; /* an instruction of that rank */
    int rounds;
};

enum {
    RECENT_MOMENTS = 1 << 14
};

/* Ranks do much in step, so events are kept by the moment, and only moments are sorted. */
struct agenda {
    struct moment **heap; /* from index 1 on */
    size_t count;
    size_t capacity;
    uint64_t serials;
    struct moment *recent[RECENT_MOMENTS]; /* by a hash of their time */
};

void agenda_add(struct agenda *agenda, double time, struct event event);
/* It must not be empty. */
struct event agenda_take(struct agenda *agenda, double *time);
void agenda_destroy(struct agenda *agenda);

#endif
