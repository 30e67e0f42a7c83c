/* The ways to copy. Each is named for where the data goes, and picks its instructions by the
 * processor. To stream is to write with non-temporal stores, which go past the caches to memory.
 * Where the processor has none, they are plain stores.
 *
 * All but tt_long_copy take the addresses of views too. */
#ifndef TT_MEM_COPY_H
#define TT_MEM_COPY_H

#include <stdatomic.h>
#include <string.h>

#include "datatype/view.h"
#include "mem/processor.h"

/* How early to ask for data from memory. The processor's own prefetching stops at each page. */
#define TT_MEMORY_AHEAD (4 * TT_KIB)
#define TT_SHORT_COPY (2 * TT_KIB)

/* These two may stream, so another core is sure to see the bytes only after tt_streaming_fence. The
 * first is for data that will not be read before it has left the caches. The second is for a reader
 * that shares no cache with this core. */
void tt_stream_copy(char *to, const char *from, size_t bytes);
void tt_far_copy(char *to, const char *from, size_t bytes);

/* For a source that another core has written, and that this core will write next. */
void tt_swap_copy(char *to, const char *from, size_t bytes);

void tt_long_copy(char *to, const char *from, size_t bytes);

/* This is memcpy, without its slow cases. */
static inline void tt_plain_copy(char *to, const char *from, size_t bytes)
{
    if (tt_either_is_view(to, from))
        tt_view_copy(to, from, bytes);
    else if (bytes > TT_SHORT_COPY)
        tt_long_copy(to, from, bytes);
    else if (bytes > 0)
        memcpy(to, from, bytes);
}

/* The same for what is mostly a few bytes, where a call would cost as much as all the rest. The
 * first of these two takes no view. */
TT_FOLDED void tt_copy_few(char *to, const char *from, size_t bytes)
{
    if (bytes >= 8 && bytes <= 16) {
        memcpy(to, from, 8);
        memcpy(to + bytes - 8, from + bytes - 8, 8);
    } else if (bytes == 4) {
        memcpy(to, from, 4);
    } else {
        tt_plain_copy(to, from, bytes);
    }
}

TT_FOLDED void tt_copy_small(char *to, const char *from, size_t bytes)
{
    if (tt_either_is_view(to, from))
        tt_view_copy(to, from, bytes);
    else
        tt_copy_few(to, from, bytes);
}

/* Times the load of a line that another core has just written. Returns whether that took about as
 * long as a load from memory does. */
bool tt_is_as_far_as_memory(const _Atomic uint64_t *line);

static inline void tt_prefetch_for_write(const char *line)
{
#ifdef __x86_64__
    __asm__ volatile("prefetchw %0" : : "m"(*line));
#else
    __builtin_prefetch(line, 1);
#endif
}

static inline void tt_streaming_fence(void)
{
#ifdef __x86_64__
    __builtin_ia32_sfence();
#endif
}

static inline void tt_relax(void)
{
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("yield");
#endif
}

#endif
