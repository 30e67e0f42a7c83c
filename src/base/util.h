/* Arithmetic that every layer needs. */
#ifndef TT_BASE_UTIL_H
#define TT_BASE_UTIL_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define TT_LENGTH(array) (sizeof(array) / sizeof((array)[0]))
#define TT_CONTAINER(pointer, type, member)                                                        \
    ((type *)(void *)((char *)(pointer)-offsetof(type, member)))
#define TT_PRINTF(format_at, first_at) __attribute__((format(printf, format_at, first_at)))
/* This forces inlining, for code whose arguments are mostly constants where it is called. */
#define TT_FOLDED static inline __attribute__((always_inline))
#define TT_UNLIKELY(condition) __builtin_expect(!!(condition), 0)

#define TT_KIB ((size_t)1 << 10)
#define TT_MIB ((size_t)1 << 20)

/* Words that different cores write stay this far apart: x86 prefetches lines in pairs. */
#define TT_FALSE_SHARING 128
#define TT_CACHE_LINE 64

static inline size_t tt_min(size_t a, size_t b)
{
    return a < b ? a : b;
}

static inline size_t tt_max(size_t a, size_t b)
{
    return a > b ? a : b;
}

static inline int tt_min_int(int a, int b)
{
    return a < b ? a : b;
}

static inline int tt_max_int(int a, int b)
{
    return a > b ? a : b;
}

static inline size_t tt_divide_up(size_t value, size_t divisor)
{
    return value / divisor + (value % divisor != 0);
}

static inline size_t tt_round_up(size_t value, size_t multiple)
{
    return tt_divide_up(value, multiple) * multiple;
}

/* Returns how much of [start, start + length) lies below `end`. */
static inline size_t tt_clip(size_t start, size_t length, size_t end)
{
    return start < end ? tt_min(length, end - start) : 0;
}

static inline bool tt_is_power_of_two(int value)
{
    return value > 0 && (value & (value - 1)) == 0;
}

/* Turns an address back into a pointer, after an interface has kept it as a number. */
static inline void *tt_pointer(uint64_t address)
{
    return (void *)(uintptr_t)address; // NOLINT(performance-no-int-to-ptr)
}

#define TT_HASH_SEED UINT64_C(0xcbf29ce484222325)

/* FNV-1a: folds `bytes` into `hash`. For telling things apart, not for secrets. */
static inline uint64_t tt_hash(uint64_t hash, const void *data, size_t bytes)
{
    for (size_t i = 0; i < bytes; i++)
        hash = (hash ^ ((const unsigned char *)data)[i]) * UINT64_C(0x100000001b3);
    return hash;
}

#endif
