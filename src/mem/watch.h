/* Tells when memory is unmapped or its pages are dropped, so that a cached registration is never
 * stale. It uses userfaultfd, and so patches no code and sees even a raw system call. */
#ifndef TT_MEM_WATCH_H
#define TT_MEM_WATCH_H

#include "base/util.h"

struct tt_range {
    uintptr_t start;
    uintptr_t end;
};

/* One reader's place in the process's log of changes. */
struct tt_watcher {
    uint64_t seen;
    struct tt_range watched[8]; /* some that need not be looked up again */
    unsigned next;
    bool is_broken; /* the program closed the descriptor, so nothing is watched any more */
};

/* False if the kernel does not allow it. */
bool tt_watcher_open(struct tt_watcher *watcher);

/* False unless the range is private, anonymous memory, whose pages only this process can drop.
 * Else it sets `watched` to the range, or to the whole mappings that hold it. */
bool tt_watch(struct tt_watcher *watcher, struct tt_range range, struct tt_range *watched);

/* Gives the next range that has changed, or false once all changes until now have been given. */
bool tt_watcher_next(struct tt_watcher *watcher, struct tt_range *changed);

static inline bool tt_range_contains(struct tt_range outer, struct tt_range inner)
{
    return outer.start <= inner.start && inner.end <= outer.end;
}

static inline bool tt_ranges_overlap(struct tt_range a, struct tt_range b)
{
    return a.start < b.end && b.start < a.end;
}

#endif
