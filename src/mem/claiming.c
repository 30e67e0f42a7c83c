#include "mem/claiming.h"

#include <string.h>

#define CLAIM_AHEAD (2 * TT_KIB)

#ifdef __x86_64__

#include <immintrin.h>

/* With narrower vectors, copies within the L2 take up to a fifth longer. */
#define WIDE __attribute__((target("avx2")))

static bool can_run_wide(void)
{
    return __builtin_cpu_supports("avx2");
}

WIDE TT_FOLDED void copy_line(char *to, const char *from)
{
    const __m256i_u *source = (const void *)from;
    __m256i_u *target = (void *)to;
    __m256i line[] = {_mm256_loadu_si256(source), _mm256_loadu_si256(source + 1)};
    _mm256_storeu_si256(target, line[0]);
    _mm256_storeu_si256(target + 1, line[1]);
}

#else

#define WIDE

static bool can_run_wide(void)
{
    return true;
}

TT_FOLDED void copy_line(char *to, const char *from)
{
    memcpy(to, from, TT_CACHE_LINE);
}

#endif

TT_FOLDED void ask_for_lines(struct tt_copy copy, size_t at, bool takes)
{
    tt_prefetch_for_writing(copy.to + at);
    if (takes)
        tt_prefetch_for_writing(copy.from + at);
    else
        __builtin_prefetch(copy.from + at);
}

static size_t up_to_next_line(const char *start, size_t bytes)
{
    return tt_min(-(uintptr_t)start % TT_CACHE_LINE, bytes);
}

WIDE TT_FOLDED void copy_lines(struct tt_copy copy, size_t bytes, bool takes)
{
    size_t done = up_to_next_line(copy.to, bytes);
    memcpy(copy.to, copy.from, done);
    for (; done + TT_CACHE_LINE <= bytes; done += TT_CACHE_LINE) {
        if (done + CLAIM_AHEAD < bytes)
            ask_for_lines(copy, done + CLAIM_AHEAD, takes);
        copy_line(copy.to + done, copy.from + done);
    }
    memcpy(copy.to + done, copy.from + done, bytes - done);
}

WIDE static void claim_wide(struct tt_copy copy, size_t bytes)
{
    copy_lines(copy, bytes, false);
}

WIDE static void take_wide(struct tt_copy copy, size_t bytes)
{
    tt_claim_lines(copy.from, tt_min(bytes, CLAIM_AHEAD));
    copy_lines(copy, bytes, true);
}

/* With twice the streams, each looks half as far ahead. */
WIDE static void do_both_wide(struct tt_copy taking, struct tt_copy claiming, size_t bytes)
{
    const size_t ahead = CLAIM_AHEAD / 2;
    tt_claim_lines(taking.from, tt_min(bytes, ahead));
    size_t done = up_to_next_line(taking.to, bytes);
    memcpy(taking.to, taking.from, done);
    memcpy(claiming.to, claiming.from, done);
    for (; done + TT_CACHE_LINE <= bytes; done += TT_CACHE_LINE) {
        if (done + ahead < bytes) {
            ask_for_lines(taking, done + ahead, true);
            ask_for_lines(claiming, done + ahead, false);
        }
        copy_line(taking.to + done, taking.from + done);
        copy_line(claiming.to + done, claiming.from + done);
    }
    memcpy(taking.to + done, taking.from + done, bytes - done);
    memcpy(claiming.to + done, claiming.from + done, bytes - done);
}

void tt_claiming_copy(char *to, const char *from, size_t bytes)
{
    if (can_run_wide())
        claim_wide((struct tt_copy){to, from}, bytes);
    else
        memcpy(to, from, bytes);
}

void tt_taking_copy(char *to, const char *from, size_t bytes)
{
    if (can_run_wide())
        take_wide((struct tt_copy){to, from}, bytes);
    else
        memcpy(to, from, bytes);
}

void tt_copy_side_by_side(struct tt_copy taking, struct tt_copy claiming, size_t bytes)
{
    if (can_run_wide()) {
        do_both_wide(taking, claiming, bytes);
        return;
    }
    memcpy(taking.to, taking.from, bytes);
    memcpy(claiming.to, claiming.from, bytes);
}
