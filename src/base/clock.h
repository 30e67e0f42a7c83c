/* Monotonic time. */
#ifndef TT_BASE_CLOCK_H
#define TT_BASE_CLOCK_H

#include <stdint.h>
#include <time.h>

#define TT_MICROSECOND INT64_C(1000)
#define TT_MILLISECOND INT64_C(1000000)
#define TT_SECOND INT64_C(1000000000)

/* Returns the nanoseconds since some moment in the past. */
static inline int64_t tt_now(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * TT_SECOND + now.tv_nsec;
}

static inline struct timespec tt_timespec(int64_t nanoseconds)
{
    return (struct timespec){.tv_sec = nanoseconds / TT_SECOND, .tv_nsec = nanoseconds % TT_SECOND};
}

#endif
