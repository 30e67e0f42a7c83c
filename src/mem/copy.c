#include "mem/copy.h"

#include <string.h>

/* The C library copies long runs by `rep movsb`, which some cores run ten times slower if the
 * target is just ahead of the source within a page, as one block from malloc is of another. */
static bool is_just_ahead(const char *to, const char *from)
{
    size_t ahead = ((uintptr_t)to - (uintptr_t)from) % (4 * TT_KIB);
    return ahead > 0 && ahead < TT_CACHE_LINE;
}

static void copy_by_library(char *to, const char *from, size_t bytes)
{
    size_t piece = is_just_ahead(to, from) ? TT_SHORT_COPY : bytes;
    for (size_t done = 0; done < bytes; done += piece)
        memcpy(to + done, from + done, tt_min(piece, bytes - done));
}

#ifdef __x86_64__

#include <x86intrin.h>

#define PREFETCH_AHEAD (2 * TT_KIB)

/* Asks early for the target's lines, which may lie in another core's cache. If this core
 * `writes_source` next, it asks for the source's lines to write too. */
__attribute__((target("avx2"))) static void copy_prefetching(char *to, const char *from,
                                                             size_t bytes, bool writes_source)
{
    for (size_t at = 0; writes_source && at < tt_min(bytes, PREFETCH_AHEAD); at += TT_CACHE_LINE)
        tt_prefetch_for_write(from + at);
    size_t done = tt_min(-(uintptr_t)to % TT_CACHE_LINE, bytes);
    memcpy(to, from, done);
    for (; done + TT_CACHE_LINE <= bytes; done += TT_CACHE_LINE) {
        size_t ahead = done + PREFETCH_AHEAD;
        if (ahead < bytes)
            tt_prefetch_for_write(to + ahead);
        if (ahead < bytes && writes_source)
            tt_prefetch_for_write(from + ahead);
        else if (ahead < bytes)
            __builtin_prefetch(from + ahead);
        const __m256i_u *source = (const void *)(from + done);
        __m256i_u *target = (void *)(to + done);
        __m256i line[] = {_mm256_loadu_si256(source), _mm256_loadu_si256(source + 1)};
        _mm256_storeu_si256(target, line[0]);
        _mm256_storeu_si256(target + 1, line[1]);
    }
    memcpy(to + done, from + done, bytes - done);
}

void tt_long_copy(char *to, const char *from, size_t bytes)
{
    if (tt_this_processor()->prefetches_for_write)
        copy_prefetching(to, from, bytes, false);
    else
        copy_by_library(to, from, bytes);
}

void tt_swap_copy(char *to, const char *from, size_t bytes)
{
    if (tt_this_processor()->prefetches_for_write && bytes > 0 && !tt_either_is_view(to, from))
        copy_prefetching(to, from, bytes, true);
    else
        tt_plain_copy(to, from, bytes);
}

static void stream_line(char *to, const char *from)
{
    const __m128i_u *source = (const void *)from;
    __m128i *target = (void *)to;
    __m128i line[] = {_mm_loadu_si128(source), _mm_loadu_si128(source + 1),
                      _mm_loadu_si128(source + 2), _mm_loadu_si128(source + 3)};
    _mm_stream_si128(target, line[0]);
    _mm_stream_si128(target + 1, line[1]);
    _mm_stream_si128(target + 2, line[2]);
    _mm_stream_si128(target + 3, line[3]);
}

TT_FOLDED void look_ahead(const char *from, size_t done, size_t bytes)
{
    if (done + TT_MEMORY_AHEAD < bytes)
        __builtin_prefetch(from + done + TT_MEMORY_AHEAD);
}

static void stream_lines(char *to, const char *from, size_t bytes)
{
    for (size_t done = 0; done < bytes; done += TT_CACHE_LINE) {
        look_ahead(from, done, bytes);
        stream_line(to + done, from + done);
    }
}

/* Writing a line by one store is up to a tenth quicker than by four. */
__attribute__((target("avx512f"))) static void stream_lines_whole(char *to, const char *from,
                                                                  size_t bytes)
{
    for (size_t done = 0; done < bytes; done += TT_CACHE_LINE) {
        look_ahead(from, done, bytes);
        _mm512_stream_si512((void *)(to + done), _mm512_loadu_si512(from + done));
    }
}

void tt_stream_copy(char *to, const char *from, size_t bytes)
{
    if (tt_either_is_view(to, from)) {
        tt_view_copy(to, from, bytes);
        return;
    }
    size_t head = tt_min(-(uintptr_t)to % TT_CACHE_LINE, bytes);
    size_t body = (bytes - head) / TT_CACHE_LINE * TT_CACHE_LINE;
    memcpy(to, from, head);
    if (__builtin_cpu_supports("avx512f"))
        stream_lines_whole(to + head, from + head, body);
    else
        stream_lines(to + head, from + head, body);
    memcpy(to + head + body, from + head + body, bytes - head - body);
}

void tt_far_copy(char *to, const char *from, size_t bytes)
{
    if (tt_this_processor()->reaches_far_by_movsb && !is_just_ahead(to, from) &&
        !tt_either_is_view(to, from))
        __asm__ volatile("rep movsb" : "+D"(to), "+S"(from), "+c"(bytes) : : "memory");
    else
        tt_stream_copy(to, from, bytes);
}

static uint64_t time_load(const _Atomic uint64_t *line)
{
    _mm_lfence();
    uint64_t start = __rdtsc();
    _mm_lfence();
    (void)*(const volatile _Atomic uint64_t *)line;
    _mm_lfence();
    return __rdtsc() - start;
}

/* Times a load from memory. It takes the quickest of a few, since only noise makes one slower. */
static uint64_t time_memory(void)
{
    static _Alignas(TT_FALSE_SHARING) _Atomic uint64_t line[TT_FALSE_SHARING / sizeof(uint64_t)];
    uint64_t quickest = UINT64_MAX;
    for (int i = 0; i < 16; i++) {
        line[0] = quickest;
        _mm_clflush((const void *)line);
        _mm_mfence();
        uint64_t ticks = time_load(line);
        quickest = ticks < quickest ? ticks : quickest;
    }
    return quickest;
}

/* A core under the same L3 answers in a quarter to a half of memory's time, and one under another
 * in all of it or more. */
bool tt_is_as_far_as_memory(const _Atomic uint64_t *line)
{
    static _Atomic uint64_t memory;
    if (memory == 0)
        memory = time_memory();
    return 4 * time_load(line) > 3 * memory;
}

#else

void tt_long_copy(char *to, const char *from, size_t bytes)
{
    copy_by_library(to, from, bytes);
}

void tt_swap_copy(char *to, const char *from, size_t bytes)
{
    tt_plain_copy(to, from, bytes);
}

void tt_stream_copy(char *to, const char *from, size_t bytes)
{
    tt_plain_copy(to, from, bytes);
}

void tt_far_copy(char *to, const char *from, size_t bytes)
{
    tt_plain_copy(to, from, bytes);
}

bool tt_is_as_far_as_memory(const _Atomic uint64_t *line)
{
    (void)line;
    return false;
}

#endif
