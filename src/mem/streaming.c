#include "mem/streaming.h"

#include <string.h>

/* AMD's cores run `rep movsb` ten times slower if the target is just ahead of the source within a
 * page, as one block from malloc is of another. */
static bool is_just_ahead(const char *to, const char *from)
{
    size_t ahead = ((uintptr_t)to - (uintptr_t)from) % (4 * TT_KIB);
    return ahead > 0 && ahead <= TT_CACHE_LINE;
}

/* From a little over 2 KiB, glibc copies by `rep movsb`. A Skylake Xeon takes up to a third longer
 * for that than for a loop. */
void tt_long_copy(char *to, const char *from, size_t bytes)
{
    if (tt_processor() == TT_SKYLAKE_XEON) {
        tt_claiming_copy(to, from, bytes);
        return;
    }
    size_t piece = is_just_ahead(to, from) ? TT_SHORT_COPY : bytes;
    for (size_t done = 0; done < bytes; done += piece)
        memcpy(to + done, from + done, tt_min(piece, bytes - done));
}

#ifdef __x86_64__

#include <x86intrin.h>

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

/* One store a line is up to a tenth quicker. */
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
    size_t head = tt_min(-(uintptr_t)to % TT_CACHE_LINE, bytes);
    size_t body = (bytes - head) / TT_CACHE_LINE * TT_CACHE_LINE;
    memcpy(to, from, head);
    if (__builtin_cpu_supports("avx512f"))
        stream_lines_whole(to + head, from + head, body);
    else
        stream_lines(to + head, from + head, body);
    memcpy(to + head + body, from + head + body, bytes - head - body);
}

/* On Zen 5, `rep movsb` gets lines to a core under another L3 up to a fifth sooner than
 * streaming does. On Zen 3, streaming is the quicker. */
void tt_far_copy(char *to, const char *from, size_t bytes)
{
    if (tt_processor() == TT_ZEN_5 && !is_just_ahead(to, from))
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

/* The quickest of a few, since nothing but noise makes one slower. */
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

void tt_stream_copy(char *to, const char *from, size_t bytes)
{
    memcpy(to, from, bytes);
}

void tt_far_copy(char *to, const char *from, size_t bytes)
{
    memcpy(to, from, bytes);
}

bool tt_is_as_far_as_memory(const _Atomic uint64_t *line)
{
    (void)line;
    return false;
}

#endif
