/* A launcher in a few lines, which starts a job in milliseconds and never ends it by itself. */
#ifndef TESTS_CREW_H
#define TESTS_CREW_H

#include <stdatomic.h>
#include <stdbool.h>
#include <sys/types.h>

#include "../scenarios/job.h"

enum {
    MOST_MEMBERS = 8
};

struct crew {
    int size;
    const char *hosts; /* a letter for each rank; NULL for one host */
    void (*work)(const tutti_options *options, void *argument);
    void *argument;

    pid_t pids[MOST_MEMBERS];
    int statuses[MOST_MEMBERS];
    struct meeting *meeting;
};

/* Zeroed memory that stays shared with the members. */
void *share(size_t bytes);
double seconds_now(void);

/* Each job gets a fabric of its own for the verbs model. */
void crew_start(struct crew *crew);
/* False if they had to be killed. */
bool crew_wait(struct crew *crew, double seconds);

#endif
