/* Stores that go past the caches to memory, and how to tell when that pays. Where the processor has
 * none, they are plain stores, and no rank is ever found to be far. */
#ifndef TT_MEM_STREAMING_H
#define TT_MEM_STREAMING_H

#include <stdatomic.h>
#include <string.h>

#include "base/processor.h"
#include "base/util.h"
#include "mem/claiming.h"

/* How early to ask for data from memory. The processor's own prefetching stops at each page. */
#define TT_MEMORY_AHEAD (4 * TT_KIB)

/* Another core is sure to see the bytes only after tt_streaming_fence. */
void tt_stream_copy(char *to, const char *from, size_t bytes);
/* For a reader that shares no cache with this core. It may stream, and so needs the fence too. */
void tt_far_copy(char *to, const char *from, size_t bytes);

#define TT_SHORT_COPY (2 * TT_KIB)
void tt_long_copy(char *to, const char *from, size_t bytes);

/* memcpy, without its slow case. */
static inline void tt_plain_copy(char *to, const char *from, size_t bytes)
{
    if (bytes > TT_SHORT_COPY)
        tt_long_copy(to, from, bytes);
    else if (bytes > 0)
        memcpy(to, from, bytes);
}

/* The same for a few bytes, where a call to memcpy would cost as much as all the rest. */
TT_FOLDED void tt_copy_small(char *to, const char *from, size_t bytes)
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

/* Whether a line that another core has just written takes about as long to read as memory does. */
bool tt_is_as_far_as_memory(const _Atomic uint64_t *line);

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
