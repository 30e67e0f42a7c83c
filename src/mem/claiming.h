/* Copies that ask for their lines early, for writing: those lines may lie in another core's cache.
 */
#ifndef TT_MEM_CLAIMING_H
#define TT_MEM_CLAIMING_H

#include "base/util.h"

struct tt_copy {
    char *to;
    const char *from;
};

void tt_claiming_copy(char *to, const char *from, size_t bytes);
/* It claims the source too, which this core will write next. */
void tt_taking_copy(char *to, const char *from, size_t bytes);
/* One of each in turns, line by line, so that the near one fills the waits of the far one. */
void tt_copy_side_by_side(struct tt_copy taking, struct tt_copy claiming, size_t bytes);

static inline void tt_prefetch_for_writing(const char *line)
{
#ifdef __x86_64__
    __asm__ volatile("prefetchw %0" : : "m"(*line));
#else
    __builtin_prefetch(line, 1);
#endif
}

static inline void tt_prefetch_lines(const char *start, size_t bytes)
{
    for (size_t at = 0; at < bytes; at += TT_CACHE_LINE)
        __builtin_prefetch(start + at);
}

static inline void tt_claim_lines(const char *start, size_t bytes)
{
    for (size_t at = 0; at < bytes; at += TT_CACHE_LINE)
        tt_prefetch_for_writing(start + at);
}

#endif
