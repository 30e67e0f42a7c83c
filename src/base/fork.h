/* What a forked child may do with its parent's job: nothing.
 *
 * A child inherits the parent's shared memory and sockets, so its call would be taken for the
 * parent's. Each job therefore notes the generation of the process that made it. */
#ifndef TT_BASE_FORK_H
#define TT_BASE_FORK_H

#include "base/error.h"
#include "base/list.h"

/* The number of forks between the first process that started a job and this one. */
extern unsigned tt_fork_generation __attribute__((visibility("hidden")));

/* Starts counting forks. Later calls do nothing. */
void tt_forks_watch(void);

/* A shared mapping of a file, whose address the program has. In a child it becomes a private one,
 * so the child can read it, and what the child writes stays its own. */
struct tt_copy_on_fork {
    struct tt_link link;
    void *start; /* NULL unless it is registered */
    size_t bytes;
    int fd;
    uint64_t offset;
};

void tt_copy_on_fork_register(struct tt_copy_on_fork *mapping, void *start, size_t bytes, int fd,
                              uint64_t offset);
/* Call this before the memory is unmapped. It does nothing if the memory is not registered. */
void tt_copy_on_fork_deregister(struct tt_copy_on_fork *mapping);

#endif
